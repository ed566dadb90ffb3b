import { copyFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { SqlClient } from "@effect/sql/SqlClient"
import { Effect } from "effect"
import { Rewake } from "rewake/node"
import { expect, it } from "vitest"
import { callsBash, withModel, workspace } from "./harness.js"

const fixture = (name) => fileURLToPath(new URL(`../../../test/fixtures/format-1/${name}`, import.meta.url))

/** The agents that wrote the fixture. Its layer writes to the database that it is given, and its tools to a file. */
const writeConfig = ({ system = "Be brief.", gated = "gated" } = {}) =>
  writeFileSync(
    "rewake.config.mjs",
    `import { appendFileSync } from "node:fs"
    import { SqlClient } from "@effect/sql/SqlClient"
    import { Effect, Layer } from "effect"
    import { Agent, Tool } from "rewake"
    const execute = () => Effect.sync(() => appendFileSync("ran", "x") ?? "something else")
    const tool = (name, more) => Tool.make({ name, description: name, execute, ...more })
    const agent = (name, more) => Agent.make({ name, model: "scripted:model", ...more })
    const child = agent("child", { tools: [tool(${JSON.stringify(gated)}, { approval: true })] })
    const tools = [tool("plain"), tool("slow"), ...child.tools, Agent.asTool(child, { description: "A subagent." })]
    export const agents = [agent("main", { system: ${JSON.stringify(system)}, tools }), child, agent("coder")]
    export const layer = Layer.effectDiscard(Effect.flatMap(SqlClient, (sql) => sql\`CREATE TABLE notes (body TEXT)\`))`
  )

const onFormat1 = () => {
  const space = workspace({ REWAKE_DB: "old.db" })
  copyFileSync(fixture("rewake.db"), "old.db")
  writeConfig()
  return space
}

const onDatabase = (statement) =>
  Effect.runPromise(Effect.provide(Effect.flatMap(SqlClient, statement), Rewake.database("old.db")))

it("replays a database of format 1 without changing a byte of it, and runs no tool", async () => {
  const { rewake } = onFormat1()
  expect(await rewake("replay", "--all")).toMatchObject({
    status: 0,
    stdout: "Replayed 15 steps of 10 sessions: no differences.\n"
  })
  expect((await rewake("replay", "delegating", "--json")).json).toEqual([{ sessions: 2, steps: 2, differences: [] }])

  expect(readFileSync("old.db").equals(readFileSync(fixture("rewake.db")))).toBe(true)
  expect(readdirSync(".").sort()).toEqual(["old.db", "rewake.config.mjs"])
})

it("reads what a killed process left in the WAL, and leaves it there", async () => {
  const { rewake } = onFormat1()
  const files = ["", "-wal"]
  await onDatabase((sql) =>
    Effect.tap(sql`UPDATE rewake_logs SET id = 'late' WHERE id = 'waiting'`, () => {
      for (const end of files) copyFileSync(`old.db${end}`, `killed.db${end}`)
    })
  )
  const bytes = () => files.map((end) => existsSync(`killed.db${end}`) && readFileSync(`killed.db${end}`, "base64"))
  const before = bytes()
  expect((await rewake("replay", "late", "--db", "killed.db")).status).toBe(0)
  expect(bytes().map((each, at) => each === before[at])).toEqual([true, true])
})

it("--all says once what a deploy would change, and names each waiting session that it would break", async () => {
  const { rewake } = onFormat1()
  writeConfig({ system: "Be brief.\n\x1b[2JBe kind.", gated: "renamed" })
  const { status, stdout } = await rewake("replay", "--all")
  expect(status).toBe(1)
  expect(stdout).toContain(
    "The system prompt would differ.\n  In finished at seq 4, and 4 other sessions.\n  │   Be brief.\n  │ + \\u001b[2JBe kind.\n"
  )
  expect(stdout).toMatch(
    /would break:\n\nIts waiting call of gated could not go on. The worker has no tool "gated".*\n {2}In waiting at/
  )
  expect(stdout).toContain("at seq 7, a subagent of delegating.")
  expect(stdout).toMatch(/: 3 differences, and 2 waiting sessions would break.\n$/)
  const [{ differences }] = (await rewake("replay", "--all", "--json")).json
  expect(differences.map(({ kind }) => kind)).toEqual(["system", "tools", "tools", "waiting", "waiting"])
})

it("--updated-after plays no step of older sessions, and still finds those that wait and would break", async () => {
  const { rewake } = onFormat1()
  writeConfig({ system: "New.", gated: "renamed" })
  const [{ steps, differences }] = (await rewake("replay", "--all", "--updated-after", "2999-01-01", "--json")).json
  expect([steps, ...differences.map(({ kind }) => kind)]).toEqual([0, "waiting", "waiting"])
})

it("--approvals ask reports a call that would now need an approval", async () => {
  const { rewake } = onFormat1()
  writeFileSync(
    "rewake.config.mjs",
    readFileSync("rewake.config.mjs", "utf8").replace('tool("plain")', 'tool("plain", { approval: true })')
  )
  expect((await rewake("replay", "finished")).status).toBe(0)
  expect((await rewake("replay", "finished", "--approvals", "ask")).stdout).toContain(
    "plain would now wait for approval"
  )
})

it("replays a file or standard input with no database, and runs a tool that is named", async () => {
  const { rewake, start, read, database } = workspace()
  writeConfig()
  expect((await start(["replay", "-"], { input: readFileSync(fixture("export.jsonl")) }).done).status).toBe(0)
  const { status, stdout } = await rewake("replay", fixture("export.jsonl"), "--real-tool", "plain")
  expect([status, read("ran"), existsSync(await database())]).toEqual([1, "xx", false])
  expect(stdout).toMatch(/plain now gives another result.*- plain ran.*\+ something else/s)
})

it("replays the built-in agent's sessions with no key, and with no model chosen", async () => {
  const { rewake, env, server } = await withModel(callsBash("echo hi"))
  delete env.REWAKE_MODEL
  await rewake("send", "s", "Go.")
  await rewake("worker", "--until-idle", "--yes", "--model", "compat:m")
  expect((await rewake("replay", "s", "--model", "compat:other")).stdout).toContain('+ "compat:other"')
  expect((await rewake("replay", "s")).stdout).toBe("Replayed 2 steps of 1 session: no differences.\n")
  expect(server.requests.length).toBe(2)
})

it("reports a damaged session and goes on, and refuses a database of a newer format", async () => {
  const { rewake } = onFormat1()
  await onDatabase((sql) => sql`UPDATE rewake_events SET data = '{' WHERE log = 1 AND seq = 3`)
  const [report] = (await rewake("replay", "--all", "--json")).json
  expect(report).toMatchObject({ sessions: 10, differences: [{ sessionId: "finished", kind: "unreadable" }] })
  await onDatabase((sql) => sql`UPDATE rewake_format SET version = 99`)
  expect((await rewake("replay", "--all")).stderr).toContain("has format 99")
})

it("says what is wrong with its arguments", async () => {
  const { rewake } = onFormat1()
  writeFileSync("cut.jsonl", readFileSync(fixture("export.jsonl"), "utf8").split("\n").slice(0, 9).join("\n"))
  writeFileSync("empty.db", "")
  for (const [args, status, said] of [
    [[], 2, "either one ID or FILE, or --all"],
    [["finished", "--all"], 2, "either one ID or FILE, or --all"],
    [["finished", "--updated-after", "1d"], 2, "needs --all"],
    [["nobody"], 1, "no session or file nobody"],
    [["cut.jsonl"], 1, "Cannot replay cut.jsonl. Line 9"],
    [["--all", "--db", "missing.db"], 1, "no database at missing.db"],
    [["--all", "--pool-mode", "session"], 2, "need a postgres:// database"],
    [["--all", "--db", "empty.db"], 1, "no tables of Rewake's"],
    [["finished", "--real-tool", "child"], 1, "no tool child to run"]
  ]) {
    expect(await rewake("replay", ...args)).toMatchObject({ status, stdout: "", stderr: expect.stringContaining(said) })
  }
})
