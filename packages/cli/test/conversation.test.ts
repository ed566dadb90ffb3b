import { execFileSync } from "node:child_process"
import { writeFileSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { calling, obedient, until, withModel } from "./harness.js"
import { onTerminal } from "./terminal.js"

const sh = (command: string) => calling("bash", { command })
const untilExists = (file: string) => `until [ -e ${file} ]; do sleep 0.05; done`
const [ctrlC, ctrlD] = ["\x03", "\x04"]

const converse = (space, flags = "") => onTerminal(space, `rewake run --no-sandbox ${flags}`)

describe.runIf(process.platform === "linux")("a conversation on a terminal", () => {
  it("goes through a steer, an approval, an undo, a kill -9 and --continue", async () => {
    const space = await withModel(obedient)
    execFileSync("git", ["init", "-q"])
    writeFileSync(".gitignore", "*.log\n")
    writeFileSync("AGENTS.md", "Use two spaces.")
    const first = converse(space)
    await first.shows("/help lists the commands")

    first.type(sh(untilExists("go")))
    await first.shows("The model is given AGENTS.md.")
    await first.shows("Allow it?")
    first.type("y")
    await first.shows("● bash")
    first.type("and be brief")
    await until(async () => (await space.rewake("list", "--json")).json[0].pendingInputs === 1)
    writeFileSync("go", "")
    await first.shows("Heard: and be brief")
    await first.shows("2 steps")
    expect(JSON.stringify(space.server.requests[0])).toContain("Use two spaces.")

    first.type(calling("write", { path: "a.txt", content: "a" }))
    await first.shows("1 all edits")
    await first.shows("Allow it?")
    first.type("1")
    await first.shows("2 steps")
    first.type(sh("echo b > b.txt; echo c > c.log"))
    await first.shows("Allow it?")
    first.type("y")
    await first.shows("2 steps")
    first.type("/diff")
    await first.shows("added b.txt")
    first.type("/undo")
    await first.shows(
      "Restored 1 file:\n  b.txt\nNot restored, because snapshots leave out ignored files and commits:\n  c.log"
    )
    expect(["a.txt", "b.txt"].map(space.read)).toEqual(["a", undefined])

    first.type(sh("echo once >> ran.txt; sleep 600"))
    await first.shows("Allow it?")
    first.type("y")
    await until(() => space.read("ran.txt"))
    first.kill()
    await first.status

    const second = converse(space, "--continue")
    await second.shows("The process that ran this turn stopped.")
    await second.shows("2 steps")
    expect(second.screen()).not.toContain("a.txt")
    expect(space.read("ran.txt")).toBe("once\n")
    second.type(calling("write", { path: "d.txt", content: "d" }))
    await second.shows("Created d.txt")
    expect(second.screen()).not.toContain("Allow it?")
    await second.shows("2 steps")
    second.press(ctrlD)
    expect(await second.status).toBe(0)
    expect((await space.rewake("verify")).status).toBe(0)
  })

  it("asks again after a kill, never takes a half-typed line for the answer, and stops at Ctrl-C", async () => {
    let answer: (value?: unknown) => void
    const answering = new Promise((resolve) => (answer = resolve))
    const space = await withModel((request) => answering.then(() => obedient(request)))
    const first = converse(space)
    await first.shows("/help")
    first.type(sh("touch ran; sleep 600"))
    first.press("y")
    await first.shows("\n> y")
    answer()
    await until(() => first.screen().includes("needs approval"))
    first.type("")
    await first.shows("Allow it?")
    first.kill()
    await first.status
    expect(space.read("ran")).toBeUndefined()

    const second = converse(space, "--continue")
    await second.shows("Allow it?")
    second.type("y")
    await until(() => space.read("ran") === "")
    second.type("too late")
    await until(async () => (await space.rewake("list", "--json")).json[0].pendingInputs === 2)
    second.press(ctrlC)
    await until(() => /Not sent: too late/.test(second.screen()) && /ended as aborted/.test(second.screen()))
    await until(async () => (await space.rewake("list", "--json")).json[0].state === "idle")
    second.press(ctrlC)
    await second.shows("Press Ctrl-C again")
    second.press(ctrlC)
    expect(await second.status).toBe(0)
  })

  it("sends a paste as one message, wraps at words, and has commands for the model and the cost", async () => {
    const space = await withModel(obedient)
    const long = "several words ".repeat(8).trim()
    const terminal = converse(space)
    await terminal.shows("/help")
    terminal.type(`\x1b[200~one\r${long}\x1b[201~`)
    await terminal.shows("1 step")
    expect(terminal.screen().split("\n").slice(1, 7)).toEqual([
      "> one",
      `  ${long}`.slice(0, 79),
      `  ${long}`.slice(80),
      "Heard: one",
      long.slice(0, 77),
      long.slice(78)
    ])
    for (const [typed, said] of [
      ["/model nonsense", "nonsense"],
      ["/model compat:other", "from the next step on"],
      ["/usr/bin is no command", "1 step"],
      ["/cost", "2 steps ·"],
      ["/undo now", "takes nothing"],
      ["/nothing", "There is no /nothing"]
    ]) {
      terminal.type(typed)
      await terminal.shows(typed)
      await terminal.shows(said)
    }
    expect(space.server.requests.map(({ model }) => model)).toEqual(["m", "other"])
  })

  it("asks on the terminal when the prompt came from a pipe", async () => {
    const space = await withModel(obedient)
    const terminal = onTerminal(space, `echo '${sh("touch ran")}' | rewake run --no-sandbox`)
    await terminal.shows("Allow it?")
    terminal.type("y")
    expect(await terminal.status).toBe(0)
    expect(space.read("ran")).toBe("")
  })

  it("waits for a slow pipe, and adds it to the prompt", async () => {
    const space = await withModel(obedient)
    const terminal = onTerminal(space, `(${untilExists("go")}; echo PIPED) | rewake run --no-sandbox Review.`)
    await terminal.shows("Waiting for the end of standard input")
    writeFileSync("go", "")
    await terminal.shows("Heard: Review.\n\nPIPED")
    expect(await terminal.status).toBe(0)
  })
})

describe("--continue", () => {
  it("takes the session that was used last, and says so if there is none", async () => {
    const { rewake } = await withModel(obedient)
    expect((await rewake("run", "Hi.", "--continue")).stderr).toContain("no session to continue")
    for (const session of ["old", "new", "old"]) await rewake("run", "Hi.", "--session", session)
    expect((await rewake("run", "Hi.", "--continue", "--json")).json.at(-1).sessionId).toBe("old")
  })
})
