import { execFileSync } from "node:child_process"
import * as fs from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { SqlClient } from "@effect/sql/SqlClient"
import { expect, it } from "@effect/vitest"
import { Context, Effect, Exit, Layer, Schedule, Schema, Scope } from "effect"
import { Agent, Database, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"
import { onTestFinished, vi } from "vitest"
import { openDatabases } from "#shared/databaseFiles"

const newFile = () => {
  const top = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "rewake-lost-")))
  onTestFinished(() => fs.rmSync(top, { recursive: true }))
  return join(top, "data", "a.db")
}

const open = Effect.fnUntraced(function* (
  database,
  { script = () => ({ text: "Done." }), tools = [], worker = false } = {}
) {
  const scope = yield* Effect.acquireRelease(Scope.make(), Scope.close)
  const layer = Rewake.layer({ database, worker, agents: [Agent.make({ name: "main", model: "test:one", tools })] })
  const context = yield* Layer.buildWithScope(Layer.provide(layer, ScriptedModel.layer(script)), scope)
  const [sessions, sql, { backup }] = [Sessions, SqlClient, Database].map((tag) => Context.get(context, tag))
  return { sessions, sql, backup, close: Scope.close(scope, Exit.void) }
})

const idsIn = (database) =>
  open(database).pipe(
    Effect.flatMap(({ sessions }) => sessions.list()),
    Effect.map(({ sessions }) => sessions.map(({ id }) => id).sort()),
    Effect.scoped
  )

/** Another process copies, since a copy made in this one would drop the locks. */
const replace = (path) => {
  execFileSync("cp", ["-R", path, `${path}.copy`])
  fs.rmSync(path, { recursive: true })
  fs.renameSync(`${path}.copy`, path)
}

const mishaps = {
  removed: (path) => fs.rmSync(path, { recursive: true }),
  renamed: (path) => fs.renameSync(path, `${path}.old`),
  replaced: replace
}
const victims = {
  "main file": (file) => file,
  log: (file) => `${file}-wal`,
  index: (file) => `${file}-shm`,
  folder: dirname
}
const cases = Object.keys(victims).flatMap((victim) => Object.keys(mishaps).map((mishap) => [victim, mishap]))
const lost = {
  _tag: "StorageError",
  reason: "lost",
  message: expect.stringContaining("removed, renamed or replaced")
}

it.scopedLive.each(cases)("once the %s is %s, nothing is acknowledged, and what was is kept", ([victim, mishap]) =>
  Effect.gen(function* () {
    const file = newFile()
    const { sessions, sql, close } = yield* open(file)
    yield* sessions.create({ id: "before" })
    mishaps[mishap](victims[victim](file))
    const error = yield* Effect.flip(sessions.create({ id: "after" }))
    expect([error, yield* Effect.flip(sessions.list())]).toMatchObject([lost, lost])
    expect(yield* Effect.flip(sql`CREATE TABLE mine (a)`)).toMatchObject({ _tag: "SqlError", cause: lost })
    yield* close
    const copy = /saved in (\S+)\. /.exec(error.message)?.[1]
    if (victim !== "index") expect(yield* idsIn(copy)).toEqual(["before"])
    if (victim === "index" || victim === "log") expect(yield* idsIn(file)).toEqual(["before"])
  })
)

it.scopedLive.each(Object.keys(victims))("a commit notices a lost %s when the folder had long been still", (victim) =>
  Effect.gen(function* () {
    const file = newFile()
    const { sessions } = yield* open(file)
    const spies = [vi.spyOn(Date, "now").mockReturnValue(Date.now() + 60_000), vi.spyOn(performance, "now")]
    onTestFinished(() => spies.forEach((spy) => void spy.mockRestore()))
    // The folder's time must lie in an earlier tick, and no periodic check may come to the rescue.
    yield* Effect.sleep(30)
    spies[1].mockReturnValue(performance.now() + 1000)
    yield* sessions.create({ id: "before" })
    mishaps.renamed(victims[victim](file))
    expect(yield* Effect.flip(sessions.create({ id: "after" }))).toMatchObject(lost)
  })
)

it.scopedLive("a link that now leads elsewhere is a loss too, and other files in the folder are not", () =>
  Effect.gen(function* () {
    const [file, other] = [newFile(), newFile()]
    const link = join(dirname(dirname(file)), "link.db")
    yield* Effect.forEach([file, other], idsIn)
    fs.symlinkSync(file, link)
    const { sessions } = yield* open(link)
    fs.writeFileSync(`${file}.notes`, "")
    yield* sessions.create({ id: "before" })
    fs.rmSync(link)
    fs.symlinkSync(other, link)
    expect(yield* Effect.flip(sessions.create({ id: "after" }))).toMatchObject(lost)
  })
)

it.scopedLive("a transaction that was open when the file went is not committed", () =>
  Effect.gen(function* () {
    const file = newFile()
    const { sessions, sql } = yield* open(file)
    const inside = Effect.map(sessions.create({ id: "s" }), () => fs.rmSync(file))
    expect((yield* Effect.flip(sql.withTransaction(inside))).message).toContain("removed, renamed or replaced")
  })
)

it.scopedLive("a runtime that only reads stops answering from a file that is gone", () =>
  Effect.gen(function* () {
    const file = newFile()
    yield* idsIn(file)
    const { sessions } = yield* open(file)
    replace(`${file}-wal`)
    expect(yield* Effect.flip(Effect.repeat(sessions.list(), Schedule.spaced(20)))).toMatchObject(lost)
  })
)

it.scopedLive("the commits in a removed log reach the main file, even if the runtime closes at once", () =>
  Effect.gen(function* () {
    const file = newFile()
    const { sessions, close } = yield* open(file)
    yield* sessions.create({ id: "before" })
    for (const suffix of ["-wal", "-shm"]) fs.rmSync(file + suffix)
    yield* close
    expect(yield* idsIn(file)).toEqual(["before"])
  })
)

it.scopedLive("closing after a loss leaves alone what another process has committed since", () =>
  Effect.gen(function* () {
    const file = newFile()
    const { sessions, close } = yield* open(file)
    yield* sessions.create({ id: "before" })
    fs.rmSync(`${file}-shm`)
    const bin = new URL("../../cli/dist/bin.js", import.meta.url).pathname
    execFileSync(process.execPath, [bin, "send", "theirs", "Hi.", "--db", file], { cwd: dirname(file), stdio: "pipe" })
    yield* close
    expect(yield* idsIn(file)).toEqual(["before", "theirs"])
  })
)

it.scopedLive("a worker runs no tool whose start it could not store, and a caller who waits is told", () =>
  Effect.gen(function* () {
    const file = newFile()
    const execute = vi.fn(() => Effect.succeed("Paid."))
    const pay = Tool.make({ name: "pay", description: "Pay.", parameters: Schema.Struct({}), execute })
    const script = () => {
      fs.rmSync(file, { force: true })
      return { toolCalls: [{ name: "pay", input: {} }] }
    }
    const { sessions, close } = yield* open(file, { script, tools: [pay], worker: true })
    yield* sessions.create({ id: "s" })
    const { id } = yield* sessions.prompt("s", { content: "Pay." })
    expect(yield* Effect.flip(sessions.wait("s", id))).toMatchObject(lost)
    yield* close
    expect(execute).not.toHaveBeenCalled()
  })
)

it.scopedLive("a second runtime can share the file, but not under another name or with another library", () =>
  Effect.gen(function* () {
    const file = newFile()
    const { sessions, backup } = yield* open(file)
    yield* sessions.create({ id: "s" })
    fs.symlinkSync(file, `${file}.soft`)
    fs.linkSync(file, `${file}.hard`)
    expect(yield* idsIn(`${file}.soft`)).toEqual(["s"])
    for (const name of [`${file}.hard`, `${file}-shm`])
      expect((yield* Effect.flip(idsIn(name))).message).toContain(`has its files open as ${file}`)
    expect((yield* Effect.flip(backup(`${file}-journal`))).message).toContain("SQLite needs the name")
    ;[...openDatabases].find(({ path }) => path === file).library = "another copy's"
    expect((yield* Effect.flip(idsIn(file))).message).toContain("with another copy's")
  })
)
