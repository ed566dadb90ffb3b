import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import * as fs from "node:fs"
import { createRequire } from "node:module"
import { dirname, join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { diffOf } from "../src/terminal/diff.js"
import { callsBash, withModel, workspace } from "./harness.js"

const old = ".rewake/rewake.db"
const git = (...args) => execFileSync("git", args, { stdio: "pipe" })
const ids = async (rewake, ...flags) => (await rewake("list", "--json", ...flags)).json.map(({ id }) => id).sort()
const where = async (rewake) => (await rewake("where")).stdout.trim()

const enter = (folder) => {
  fs.mkdirSync(folder, { recursive: true })
  process.chdir(folder)
}

/** Another program, which opens the old file and runs each statement that it is sent. */
const otherProgram = async () => {
  const library = createRequire(import.meta.url).resolve("better-sqlite3")
  const source = `const db = new (process.getBuiltinModule("node:sqlite")?.DatabaseSync ?? require(process.argv[1]))("${old}")
    process.on("message", (sql) => { try { db.exec(sql); process.send("done") } catch (e) { process.send(e.message) } })
    process.send("open")`
  const child = spawn(process.execPath, ["-e", source, library], { stdio: ["ignore", "ignore", "ignore", "ipc"] })
  onTestFinished(() => void child.kill("SIGKILL"))
  await once(child, "message")
  const run = async (sql) => child.send(sql) && (await once(child, "message"))[0]
  return { run, kill: () => child.kill("SIGKILL") && once(child, "close") }
}

it("keeps sessions through the agent's git clean, and goes on with them from a subfolder", async () => {
  const { rewake, state } = await withModel(callsBash("git clean -fdx"))
  git("init")
  expect((await rewake("run", "Tidy up.", "--session", "s", "--yes")).status).toBe(0)
  expect(fs.readdirSync(".")).toEqual([".git"])
  enter("src/deep")
  expect(await ids(rewake)).toEqual(["s"])
  expect(dirname(dirname(await where(rewake)))).toBe(join(state, "rewake/projects"))
})

it("finds the config module from a subfolder, but not from a repository inside its folder", async () => {
  const { rewake, directory } = workspace()
  fs.writeFileSync("rewake.config.mjs", "export const agents = [{ name: 'mine', model: 'compat:m' }]")
  enter("src")
  await rewake("send", "s", "Hi.")
  expect((await rewake("list", "--json")).json[0].agent).toBe("mine")
  expect((await rewake("where", "--json")).json).toMatchObject([
    { project: directory, config: join(directory, "rewake.config.mjs") }
  ])
  git("init")
  expect((await rewake("where", "--json")).json).toMatchObject([{ project: join(directory, "src"), config: null }])
})

it("says where the database is without making it, and hides a password", async () => {
  const { rewake, state, directory } = workspace()
  expect([fs.existsSync(await where(rewake)), fs.readdirSync(state)]).toEqual([false, []])
  expect((await rewake("where", "--db", "a.db")).stdout).toBe(`${directory}/a.db\n`)
  expect((await rewake("where", "--db", "postgres://me:hunter2@127.0.0.1/app")).stdout).toBe(
    "postgres://me@127.0.0.1/app\n"
  )
  expect(await rewake("where", "--db", "postgre://me:hunter2@127.0.0.1/app")).toMatchObject({ status: 2, stdout: "" })
})

it("moves a database out of the project, with what a killed process left in its log, and leaves a link", async () => {
  const { rewake, state, directory } = workspace()
  git("init")
  await rewake("send", "a", "Hi.", "--db", old)
  const other = await otherProgram()
  await other.run("CREATE TABLE last_words (text)")
  await other.kill()
  enter("src")
  await rewake("send", "b", "Hi.")
  process.chdir(directory)
  expect(await where(rewake)).toContain(state)
  expect(await ids(rewake, "--db", old)).toEqual(["a", "b"])
  expect(await (await otherProgram()).run("SELECT * FROM last_words")).toBe("done")
  git("clean", "-fdx")
  expect(await ids(rewake)).toEqual(["a", "b"])
})

it("uses a database where it is while another process has it open, and moves it afterwards", async () => {
  const { rewake, state, directory } = workspace()
  await rewake("send", "a", "Hi.", "--db", old)
  const other = await otherProgram()
  await other.run("SELECT * FROM sqlite_master")
  await rewake("send", "b", "Hi.")
  expect(await where(rewake)).toBe(join(directory, old))
  await other.kill()
  await rewake("send", "c", "Hi.")
  expect([await where(rewake), await ids(rewake)]).toEqual([expect.stringContaining(state), ["a", "b", "c"]])
})

it("stops a process that opened the old path just before the move from keeping a log of its own", async () => {
  const { rewake } = workspace()
  await rewake("send", "a", "Hi.", "--db", old)
  const late = await otherProgram()
  await rewake("send", "b", "Hi.")
  expect(await late.run("CREATE TABLE unseen (a)")).toContain("unable to open database file")
  expect([await ids(rewake), (await rewake("verify")).status]).toEqual([["a", "b"], 0])
})

it("finishes a move that a crash cut short", async () => {
  const { rewake } = workspace()
  await rewake("send", "unused", "Hi.")
  const moved = await where(rewake)
  fs.rmSync(moved)
  await rewake("send", "a", "Hi.", "--db", old)
  fs.linkSync(old, moved)
  fs.symlinkSync(moved, `${old}.link`)
  await rewake("send", "b", "Hi.")
  fs.rmSync(".rewake", { recursive: true })
  expect(await ids(rewake)).toEqual(["a", "b"])
})

const elsewhere =
  fs.existsSync("/dev/shm") && fs.statSync("/dev/shm").dev !== fs.statSync(process.env.XDG_STATE_HOME).dev

it.runIf(elsewhere)("moves it into the git directory when the home is on another file system", async () => {
  const { rewake, directory } = workspace()
  const home = fs.mkdtempSync("/dev/shm/rewake-state-")
  onTestFinished(() => fs.rmSync(home, { recursive: true }))
  process.env.XDG_STATE_HOME = home
  await rewake("send", "a", "Hi.", "--db", old)
  await rewake("send", "b", "Hi.")
  expect(await where(rewake)).toBe(join(directory, old))
  git("init")
  await rewake("send", "c", "Hi.")
  git("clean", "-fdx")
  expect([await where(rewake), await ids(rewake)]).toEqual([join(directory, ".git/rewake/rewake.db"), ["a", "b", "c"]])
})

it("keeps apart the databases that a repository's folders had", async () => {
  const { rewake, directory } = workspace()
  git("init")
  for (const folder of [".", "tool"]) await rewake("send", `in ${folder}`, "Hi.", "--db", join(folder, old))
  for (const folder of ["tool/src", "docs"]) {
    enter(join(directory, folder))
    await rewake("send", `from ${folder}`, "Hi.")
  }
  for (const folder of [".", "tool"]) fs.rmSync(join(directory, folder, ".rewake"), { recursive: true })
  expect(await ids(rewake)).toEqual(["from docs", "in ."])
  enter("../tool")
  expect(await ids(rewake)).toEqual(["from tool/src", "in tool"])
})

it("remembers where the user's own link led", async () => {
  const { rewake, directory } = workspace()
  await rewake("send", "a", "Hi.", "--db", "data/rewake.db")
  fs.symlinkSync("data", ".rewake")
  await rewake("send", "b", "Hi.")
  fs.rmSync(".rewake")
  expect([await where(rewake), await ids(rewake)]).toEqual([join(directory, "data/rewake.db"), ["a", "b"]])
})

it("refuses to choose between two databases, and keeps both", async () => {
  const { rewake, directory } = workspace()
  await rewake("send", "a", "Hi.")
  const first = await where(rewake)
  await rewake("send", "b", "Hi.", "--db", old)
  const { status, stderr } = await rewake("send", "c", "Hi.")
  expect([status, stderr]).toEqual([1, expect.stringContaining(`two databases, ${join(directory, old)} and ${first}`)])
  expect([await ids(rewake, "--db", first), await ids(rewake, "--db", old)]).toEqual([["a"], ["b"]])
})

it.each(["run Again. --session s", "worker", "worker --until-idle", "serve --port 0"])(
  "%s ends, and says where the sessions are saved, when the agent removes its database",
  async (command) => {
    const { rewake } = await withModel(callsBash("rm -r data"))
    const flags = ["--db", "data/a.db", "--yes"]
    await rewake("send", "s", "Tidy up.", ...flags)
    const { status, stderr } = await rewake(...command.split(" "), ...flags)
    const copy = /^rewake: .*a\.db was removed.* saved in (\S+)\. /m.exec(stderr)?.[1]
    expect([status, await ids(rewake, "--db", copy)]).toEqual([1, ["s"]])
  }
)

it("does not open the database to import it, or to show what a write would change", async () => {
  const { rewake } = workspace()
  await rewake("send", "s", "Hi.", "--db", old)
  await (await otherProgram()).run("SELECT * FROM sqlite_master")
  expect((await rewake("import", `${old}-shm`)).stderr).toContain("It belongs to a database that is in use.")
  expect(diffOf("write", { path: `${old}-wal`, content: "" }, ".")).toBeUndefined()
})
