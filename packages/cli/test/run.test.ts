import { execFileSync } from "node:child_process"
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "@effect/vitest"
import { callsBash, provider, until, withModel, workspace } from "./harness.js"

const gate = "echo ran >> ran.txt; until [ -e open ]; do sleep 0.02; done; echo through"
const question = "Allow it?"

it("prints only the answer into a pipe, and the work beside it", async () => {
  const { rewake, read } = await withModel(callsBash("echo hi | tee out.txt"))
  const { status, stdout, stderr } = await rewake("run", "Greet.", "--yes")
  expect([status, stdout, read("out.txt")]).toEqual([0, "Result: hi\n", "hi\n"])
  expect(stderr).toMatch(/^Session \w+\nOn it\.\n● bash echo hi \| tee out\.txt\n {2}✓ bash: hi\n2 steps/)
})

it("prints the session's events as JSON, and ends on the result", async () => {
  const { rewake } = await withModel()
  const { json, stderr } = await rewake("run", "Hello.", "--json", "--session", "s")
  expect(json.at(-1)).toMatchObject({
    type: "result",
    sessionId: "s",
    finishReason: "completed",
    text: "Heard: Hello."
  })
  expect(json.slice(0, -1)).toEqual((await rewake("log", "s", "--json")).json)
  expect(stderr).toBe("")
})

it("gives the first result again for the same id, and refuses other content under it", async () => {
  const { rewake, server } = await withModel()
  for (const [text, id] of [
    ["One.", "a"],
    ["Two.", "b"],
    ["One.", "a"]
  ]) {
    expect((await rewake("run", text, "--session", "s", "--id", id)).stdout).toBe(`Heard: ${text}\n`)
  }
  const refused = await rewake("run", "Three.", "--session", "s", "--id", "a", "--model", "compat:other")
  expect([refused.status, server.requests.length]).toEqual([1, 2])
  expect((await rewake("list", "--json")).json[0].model).toBe("compat:m")
})

it("keeps a session on its model until another is named", async () => {
  const { rewake, server, env } = await withModel()
  delete env.REWAKE_MODEL
  await rewake("run", "1", "--session", "s", "--model", "compat:a/b:7b")
  await rewake("run", "2", "--session", "s")
  await rewake("send", "s", "3", "--model", "compat:next")
  await rewake("send", "new", "4")
  await rewake("worker", "--until-idle", "--model", "compat:fallback")
  await rewake("send", "new", "5")
  await rewake("worker", "--until-idle")
  const used = Object.fromEntries(server.requests.map(({ messages, model }) => [messages.at(-1).text, model]))
  expect(used).toEqual({ 1: "a/b:7b", 2: "a/b:7b", 3: "next", 4: "fallback", 5: "fallback" })
})

it("keeps the database private, and free of keys and addresses", async () => {
  const server = await provider(callsBash("env"), { apiKey: "sk-right-0123456789" })
  const { rewake, env, database } = workspace({ ANTHROPIC_API_KEY: "sk-right-0123456789" })
  const args = ["run", "hi", "--yes", "--model", "anthropic:x", "--base-url", server.baseUrl]
  expect((await rewake(...args)).status).toBe(0)
  env.ANTHROPIC_API_KEY = "sk-wrong-0123456789"
  const refused = await rewake(...args)
  expect([refused.status, refused.stderr]).toEqual([1, expect.stringContaining("rewake: The turn failed: ")])
  const folder = dirname(await database())
  const stored = readdirSync(folder).map((name) => readFileSync(join(folder, name), "latin1"))
  for (const secret of ["-0123456789", new URL(server.baseUrl).host]) {
    expect(stored.join() + refused.stderr).not.toContain(secret)
  }
  expect([folder, await database()].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600])
})

it("gives up on a silent stream after the idle timeout, and tries again", async () => {
  const { rewake } = await withModel(({ index }) =>
    index === 0 ? { text: "Half", fault: "stall" } : { text: "Whole." }
  )
  const { stdout, stderr } = await rewake("run", "hi", "--idle-timeout", "1.5")
  expect([stdout, stderr]).toEqual(["Whole.\n", expect.stringContaining("delivered nothing for 1.5 s")])
})

it("exits with 3 and a line that a shell can run, when there is nobody to ask", async () => {
  const { rewake, read, directory } = await withModel(callsBash("echo ran >> ran.txt"))
  const args = ["run", "Go.", "--session=-it's mine", "--id", "k", "--db", "my db.sqlite"]
  const { status, stderr } = await rewake(...args)
  const line = stderr.split("\n").find((text) => text.startsWith("rewake approve"))
  const words = execFileSync("bash", ["-c", `printf '%s\\n' ${line}`], { encoding: "utf8" })
    .trimEnd()
    .split("\n")
  expect([status, words.slice(2, 4)]).toEqual([3, ["--db", `${directory}/my db.sqlite`]])

  await rewake("worker", "--until-idle", "--yes", "--db", "my db.sqlite")
  expect(read("ran.txt")).toBeUndefined()
  expect((await rewake("show", ...words.slice(2, -1))).stdout).toContain(`│ echo ran >> ran.txt\n${line}\n`)
  expect((await rewake(...words.slice(1))).status).toBe(0)
  expect([(await rewake(...args)).status, read("ran.txt")]).toEqual([0, "ran\n"])
})

it("needs an approval named when several are pending, and tells the model why one was denied", async () => {
  const { rewake } = await withModel(callsBash("echo one", "echo two"))
  const { json } = await rewake("run", "Go.", "--session", "s", "--json")
  expect(json.at(-1)).toMatchObject({
    type: "result",
    state: "waiting",
    approvals: [{ tool: "bash" }, { tool: "bash" }]
  })
  expect((await rewake("approve", "s")).status).toBe(2)
  await rewake("deny", "s", json.at(-1).approvals[1].id, "--reason", "Not two.")
  await rewake("approve", "s")
  expect((await rewake("worker", "--until-idle")).stdout).toBe("s completed after 2 steps\n")
  expect((await rewake("show", "s")).stdout).toMatch(/Result: one\n[\s\S]*Not two\./)
  expect((await rewake("deny", "s")).stderr).toBe("rewake: Session s has no approval pending.\n")
})

it("asks on a terminal, shows all that would run, and takes no answer that was typed ahead", async () => {
  const { start, read, server } = await withModel(callsBash("echo a > a.txt\n#\x1b[2K\r\u200bsafe", "echo b > b.txt"))
  const run = start(["run", "Go."], { terminal: true })
  const asked = (times) => until(() => run.seen.stderr.split(question).length > times)
  run.type("n\n")
  await asked(1)
  expect(run.seen.stderr).toContain("  │ echo a > a.txt\n  │ #\\u001b[2K\\u000d\\u200bsafe\n")
  run.type("maybe\n")
  await asked(2)
  run.type("y\n")
  await asked(3)
  run.type("no, use c\n")
  expect([(await run.done).status, read("a.txt"), read("b.txt")]).toEqual([0, "a\n", undefined])
  expect(server.requests[1].messages.at(-1).text).toContain("use c")
})

it("stops asking once someone else has decided", async () => {
  const { start, rewake } = await withModel(callsBash("echo hi"))
  const run = start(["run", "Go.", "--session", "s"], { terminal: true })
  await run.shows(question)
  await rewake("approve", "s")
  expect(await run.done).toMatchObject({ status: 0, stdout: expect.stringContaining("Result: hi") })
})

it("streams text to a terminal as text, and on Ctrl-C keeps what came", async () => {
  const { start, rewake } = await withModel(() => ({ text: "So\x1b]0;x\x07 far\u202e", fault: "stall" }))
  const run = start(["run", "Go.", "--session", "s"], { terminal: true })
  await run.shows("So\\u001b]0;x\\u0007 far\\u202e")
  run.signal("SIGINT")
  const { status, stdout } = await run.done
  expect([status, stdout.split("far").length]).toEqual([130, 2])
  expect((await rewake("log", "s", "--json")).json.at(-1).data).toMatchObject({ finishReason: "aborted" })
  for (const args of [
    ["show", "s"],
    ["log", "s"],
    ["log", "s", "--json"],
    ["export", "s"]
  ]) {
    const printed = (await rewake(...args)).stdout
    expect([printed.includes("far\\u202e"), printed.includes("\x1b")]).toEqual([true, false])
  }
})

it("follows a session that another runtime owns, and runs no other session", async () => {
  const { start, rewake, read, server } = await withModel(callsBash(gate))
  await rewake("send", "other", "Not yours.")
  const owner = start(["run", "Go.", "--session", "s", "--yes"])
  await until(() => read("ran.txt"))
  const follower = start(["run", "And this.", "--session", "s", "--yes"])
  await owner.shows("> And this.")
  writeFileSync("open", "")
  for (const { done } of [owner, follower]) expect(await done).toMatchObject({ status: 0, stdout: "Result: through\n" })
  expect([read("ran.txt"), server.requests.length]).toEqual(["ran\n", 2])
})

it("says that it is waiting on a paused session, and goes on when that is resumed", async () => {
  const { start, rewake } = await withModel()
  await rewake("send", "s", "Later.", "--at", "1h")
  await rewake("pause", "s")
  const run = start(["run", "Now.", "--session", "s"])
  await run.shows("The session is paused. Waiting for: rewake resume s")
  await rewake("resume", "s")
  expect(await run.done).toMatchObject({ status: 0, stdout: "Heard: Now.\n" })
})

it("exits with 130 when another command interrupts its turn", async () => {
  const { start, rewake, read } = await withModel(callsBash(gate))
  const run = start(["run", "Go.", "--session", "s", "--yes"])
  await until(() => read("ran.txt"))
  await rewake("interrupt", "s", "--reason", "Enough.")
  expect(await run.done).toMatchObject({ status: 130, stderr: expect.stringContaining("ended as aborted: Enough.") })
})
