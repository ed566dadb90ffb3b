import { execFileSync } from "node:child_process"
import { once } from "node:events"
import { createServer } from "node:http"
import { Workspace } from "rewake/tools"
import { describe, expect, it, onTestFinished } from "vitest"
import { prefixesOf } from "../src/shell/prefixes.js"
import { coder, sh } from "./coder.js"
import { hasSandbox } from "./harness.js"

describe("the beginnings of a command line", () => {
  it.each([
    ["ls -la src", ["ls"]],
    ["git status --short", ["git status"]],
    ["npm run test -- a 2>&1 | tail -5", ["npm run test", "tail"]],
    ["cd src && python -m pytest tests -q", ["cd", "python -m pytest tests"]],
    ["git -C other push", ["git -C other push"]],
    ["grep 'a; rm b' . 2>/dev/null", ["grep"]],
    ["ls; make -s clean", ["ls", "make -s clean"]],
    ["ls\nmake x || make y", ["ls", "make x", "make y"]]
  ])("of %j are those of all its commands", (line, prefixes) => expect(prefixesOf(line)).toEqual(prefixes))

  it.each([
    ...["ls $(rm x)", "ls `rm x`", 'ls "$(rm x)"', "ls <(rm x)", "ls & rm x", "ls |& rm x", "ls > x", "ls >/dev/nullx"],
    ...[
      "ls \\\n; rm x",
      "ls # '\nrm x\n'",
      "ls $'\\''; rm x; '",
      "(rm x)",
      "{ rm x; }",
      "ls\rrm x",
      "cat <<E\nx\nE",
      ""
    ],
    ...[
      "PATH=. ls",
      "env rm x",
      "/usr/bin/env rm x",
      "ls | xargs rm",
      "timeout 5 rm x",
      "find . -exec rm {} +",
      "find . '-delete'"
    ],
    ...["ls | sh", "ls | python3 -u", "ls | node - x", "rm -rf build"],
    ...["if ls; then rm x; fi", "'l's", "l* x", "git 'st\u202eatus'"]
  ])("%j has none", (line) => expect(prefixesOf(line)).toEqual([]))
})

/** Gives the waits of the first call that needs a person, or the turn's text. */
const asking =
  ({ sessions }) =>
  async (...calls) => {
    const { id } = await sessions.prompt("s", { content: JSON.stringify(calls) })
    const { result, waits = [] } = await sessions.resultOrWaits("s", id)
    const decide = async (options) => {
      await (options ? sessions.approve("s", waits[0].key, options) : sessions.deny("s", waits[0].key))
      return (await sessions.wait("s", id)).text
    }
    return { ...waits[0], text: result?.text, decide }
  }

it("an allowed beginning lets no chained command through, and edits reach nothing that git would run", async () => {
  const space = await coder({ "a.txt": "a" }, Workspace.host, { approvals: "ask" })
  const ask = asking(space)
  const first = await ask(sh("ls"))
  expect(first.offers).toEqual(["commands that begin with `ls`"])
  await first.decide({ standing: first.offers[0] })
  expect((await ask(sh("ls -a"))).text).toContain("a.txt")
  for (const line of ["ls && rm a.txt", "ls $(rm a.txt)", "lsof"])
    expect(await (await ask(sh(line))).decide()).toContain("denied")
  await (await ask(["write", { path: "b", content: "" }])).decide({ standing: "all edits" })
  expect((await ask(["edit", { path: "a.txt", oldText: "a", newText: "b" }])).text).toContain("Edited")
  expect(await (await ask(["write", { path: "x/../.git/config", content: "" }])).decide()).toContain("denied")
})

describe.runIf(hasSandbox)("a command that asks for the network", () => {
  const fetching = async () => {
    const server = createServer((_, response) => response.end("REACHED")).listen(0, "127.0.0.1")
    onTestFinished(() => void server.close())
    await once(server, "listening")
    return `exec 3<>/dev/tcp/127.0.0.1/${server.address().port} && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3`
  }

  it.each(["ask", "waive"])(
    "is a question of its own under %s, and shares the network with nothing else",
    async (approvals) => {
      const [space, command] = [await coder({}, Workspace.sandbox({ network: "ask" }), { approvals }), await fetching()]
      const ask = asking(space)
      const job = await ask(sh("sleep 600 &"))
      const started = job.text ?? (await job.decide({ standing: "all that the sandbox confines" }))
      expect(started).toContain("goes on in the background")
      for (const _time of [1, 2]) {
        const asked = await ask(["bash", { command: `${command}; sleep 601 &`, network: true }])
        expect(asked).toMatchObject({ reason: "The command asks for the network." })
        expect(asked.offers).toBeUndefined()
        expect(await asked.decide({})).toMatch(/REACHED.*was stopped/s)
      }
      expect((await ask(sh(command))).text).toContain("refused")
      expect((await ask(["jobs", { action: "list" }])).text).toMatch(/^\w+ running "sleep 600 &"$/)
      expect(execFileSync("ps", ["-eo", "args"], { encoding: "utf8" })).not.toMatch(/^sleep 601/m)
    }
  )

  it("is refused by the default sandbox, whoever approves", async () => {
    const [space, command] = [await coder({}, Workspace.sandbox(), { approvals: "ask" }), await fetching()]
    const asked = await asking(space)(["bash", { command, network: true }])
    expect(await asked.decide({})).toContain("gives commands no network")
  })
})

it("a rewind names the ignored files and the commits that it could not take back", async () => {
  const ignored = { ".env": "1", "old.log": "1", "same.log": "1", "build/deep/a": "1", "cache/a": "1" }
  const { sessions, turn, directory } = await coder({ ".gitignore": ".env\n*.log\nbuild\ncache\n", ...ignored })
  execFileSync("git", ["init", "-q"], { cwd: directory })
  const commit = "git -c user.name=n -c user.email=e commit -q --allow-empty -m one"
  await turn("a", [sh(`echo 2 >> .env; rm old.log; touch new.log; echo 2 >> build/deep/a; ${commit}`)])
  await turn("b", [["write", { path: "cache/b", content: "" }], sh("git status")])
  expect(await sessions.rewind("s", { before: "b", files: true })).toEqual({
    restored: [],
    kept: [],
    unrecorded: ["cache/b"]
  })
  const { unrecorded } = await sessions.rewind("s", { before: "a", files: true })
  expect(unrecorded).toEqual([".env", ".git/", "build/", "cache/b", "new.log", "old.log"])
  expect((await turn("c", [])).text).toContain("could not be taken back")
})
