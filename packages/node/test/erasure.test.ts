import { execFileSync } from "node:child_process"
import { mkdtempSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import { Context, Effect, Exit, Layer, Schedule, Scope } from "effect"
import { Database, Driver, Sessions } from "rewake"
import { Rewake } from "rewake/node"
import { stranger } from "./stranger.js"

/** Two sessions whose rows share pages. The secret's prompts are of many sizes, so some overflow their page. */
const withSecret = Effect.gen(function* () {
  const path = join(mkdtempSync(join(tmpdir(), "rewake-")), "a.db")
  const scope = yield* Effect.acquireRelease(Scope.make(), Scope.close)
  const context = yield* Rewake.layer({ worker: false }).pipe(
    Layer.provide(Database.layer),
    Layer.provideMerge(Rewake.driver(path, { durability: "process" })),
    Layer.buildWithScope(scope)
  )
  const sessions = Context.get(context, Sessions)
  for (const id of ["kept", "erased"]) yield* sessions.create({ id, agent: "a" })
  for (let n = 1; n <= 40; n++) {
    yield* sessions.prompt("erased", { content: "SECRET-0042 ".repeat(n * n) })
    yield* sessions.prompt("kept", { content: "Hello. ".repeat(n) })
  }
  // Read by another process: closing a file here would drop this one's locks on it.
  const isOnDisk = Effect.sync(() =>
    execFileSync("sh", ["-c", 'cat "$0"*', path], { maxBuffer: 1 << 28 }).includes("SECRET-0042")
  )
  expect(yield* isOnDisk).toBe(true)
  const erase = Effect.zipRight(sessions.delete("erased"), Context.get(context, Driver).scrub)
  return { path, sessions, isOnDisk, erase, close: Scope.close(scope, Exit.void) }
})

const readerOf = (path) =>
  Effect.tap(stranger(path), (sql) => Effect.all([sql`BEGIN`, sql`SELECT count(*) FROM sqlite_master`]))

it.scopedLive("a deleted session's text is gone from the files while the database is still open", () =>
  Effect.gen(function* () {
    const { erase, isOnDisk, sessions } = yield* withSecret
    yield* erase
    expect(yield* isOnDisk).toBe(false)
    expect(yield* sessions.inputs("kept")).toHaveLength(40)
  })
)

it.scopedLive("somebody's long read neither fails a delete nor holds it up, and the text goes when it ends", () =>
  Effect.gen(function* () {
    const { erase, isOnDisk, path } = yield* withSecret
    const reader = yield* readerOf(path)
    yield* erase
    expect(yield* isOnDisk).toBe(true)
    yield* reader`COMMIT`
    yield* Effect.repeat(isOnDisk, { while: Boolean, schedule: Schedule.spaced(50) })
  })
)

it.scopedLive("closing finishes the job, though another connection keeps the log from being removed", () =>
  Effect.gen(function* () {
    const { erase, isOnDisk, path, close } = yield* withSecret
    const reader = yield* readerOf(path)
    yield* Effect.all([erase, reader`COMMIT`, close])
    expect(yield* isOnDisk).toBe(false)
  })
)

it.scopedLive.each([
  ["rebuilds a small file, which clears the copies that moved rows leave behind", "n INTEGER PRIMARY KEY", false],
  ["doesn't rebuild a file if that would renumber an application's rows", "n", true]
])("closing after a delete %s", ([, column, isLeft]) =>
  Effect.gen(function* () {
    const { erase, isOnDisk, path, close } = yield* withSecret
    const sql = yield* stranger(path)
    yield* sql.unsafe(`CREATE TABLE mine (${column}, note)`)
    yield* sql`INSERT INTO mine (rowid, note) VALUES (7, 'Kept.')`
    // Stale bytes for certain: only some layouts of rows make SQLite leave its own.
    yield* sql`PRAGMA secure_delete = OFF`
    yield* sql`INSERT INTO mine (rowid, note) VALUES (8, ${"SECRET-0042 ".repeat(20)})`
    yield* sql`DELETE FROM mine WHERE rowid = 8`
    yield* Effect.all([erase, close])
    expect([yield* isOnDisk, yield* sql`SELECT rowid AS id FROM mine`]).toEqual([isLeft, [{ id: 7 }]])
  })
)
