import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { SafeIntegers, SqlClient } from "@effect/sql/SqlClient"
import { expect, it } from "@effect/vitest"
import { Chunk, Context, Deferred, Effect, Fiber, Layer, Stream } from "effect"
import { Agent, Database, Host, Sessions } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"
import { stranger } from "./stranger.js"

const folder = () => mkdtempSync(join(tmpdir(), "rewake-"))

const open = Effect.fnUntraced(function* (options = {}) {
  const { database = join(folder(), "new", "test.db"), script = () => ({ text: "Done." }), ...rest } = options
  const layer = Rewake.layer({ agents: [Agent.make({ name: "main", model: "test:one" })], ...rest, database })
  const context = yield* Layer.build(Layer.provide(layer, ScriptedModel.layer(script)))
  const [sessions, sql, { backup }] = [Sessions, SqlClient, Database].map((tag) => Context.get(context, tag))
  const send = (id, content = "Hi") => Effect.zipRight(sessions.create({ id }), sessions.prompt(id, { content }))
  const wait = (receipt) => sessions.wait(receipt.sessionId, receipt.id)
  return { database, sessions, sql, backup, send, wait, ask: (...args) => Effect.flatMap(send(...args), wait) }
})

it.scopedLive.each([
  [undefined, 2],
  ["process", 1]
])(
  "durability %s keeps synchronous at %i after a write, in files that only their owner reads",
  ([durability, synchronous]) =>
    Effect.gen(function* () {
      const { sql, ask, database } = yield* open({ durability })
      yield* ask("s")
      expect(yield* sql`PRAGMA synchronous`).toEqual([{ synchronous }])
      expect(["", "-wal", "-shm"].map((suffix) => statSync(database + suffix).mode & 0o777)).toEqual([
        0o600, 0o600, 0o600
      ])
    })
)

it.scopedLive("a path that is no database gets a typed error, and is left as it is", () =>
  Effect.gen(function* () {
    const notes = join(folder(), "notes.txt")
    const text = "These are somebody's notes. ".repeat(50)
    writeFileSync(notes, text)
    const errors = yield* Effect.forEach([notes, folder(), join(notes, "under", "a.db")], (database) =>
      Effect.flip(open({ database }))
    )
    expect(errors).toMatchObject([
      { detail: `${notes} is not a SQLite database.` },
      { reason: "unavailable" },
      { reason: "unavailable" }
    ])
    expect(readFileSync(notes, "utf8")).toBe(text)
  })
)

it.scopedLive("the application's client takes booleans, streams, and forgets a table that was missing", () =>
  Effect.gen(function* () {
    const { sql } = yield* open()
    const read = sql`SELECT done FROM jobs`
    expect((yield* Effect.flip(read)).message).toMatch("no such table")
    yield* sql`CREATE TABLE jobs (done INTEGER)`
    yield* sql`INSERT INTO jobs VALUES (${true})`
    expect([yield* read, Chunk.toArray(yield* Stream.runCollect(read.stream)), yield* read.values]).toEqual([
      [{ done: 1 }],
      [{ done: 1 }],
      [[1]]
    ])
  })
)

it.scopedLive("once SQLite has rolled a transaction back by itself, nothing more of it is written", () =>
  Effect.gen(function* () {
    const { sql } = yield* open()
    yield* sql`CREATE TABLE things (n INTEGER UNIQUE)`
    const careless = Effect.forEach([1, 1, 2], (n) => Effect.ignore(sql`INSERT OR ROLLBACK INTO things VALUES (${n})`))
    expect([yield* Effect.flip(sql.withTransaction(careless)), yield* sql`SELECT n FROM things`]).toMatchObject([
      { _tag: "SqlError" },
      []
    ])
  })
)

it.scopedLive("a stock client's transaction and ours stay apart, whichever is inside", () =>
  Effect.gen(function* () {
    const { sql, sessions } = yield* open()
    const theirs = yield* stranger(join(folder(), "other.db"))
    for (const client of [sql, theirs]) yield* client`CREATE TABLE things (name TEXT)`
    const undone = (outer, inside) => Effect.flip(outer.withTransaction(Effect.zipRight(inside, Effect.fail("undo"))))
    yield* undone(theirs, Effect.zipRight(sql`INSERT INTO things VALUES ('ours')`, sessions.create({ id: "s" })))
    yield* undone(sql, theirs`INSERT INTO things VALUES ('theirs')`)
    expect([
      yield* sql`SELECT name FROM things`,
      yield* theirs`SELECT name FROM things`,
      (yield* sessions.get("s")).id
    ]).toEqual([[{ name: "ours" }], [{ name: "theirs" }], "s"])
  })
)

it.scopedLive("read-then-write transactions on two connections all succeed", () =>
  Effect.gen(function* () {
    const { sql, database } = yield* open({ durability: "process" })
    yield* Effect.all([sql`CREATE TABLE counter (n INTEGER)`, sql`INSERT INTO counter VALUES (0)`])
    const count = (client) =>
      client`SELECT n FROM counter`.pipe(
        Effect.tap(Effect.yieldNow()),
        Effect.flatMap(([{ n }]) => client`UPDATE counter SET n = ${n + 1}`),
        client.withTransaction,
        Effect.repeatN(99)
      )
    yield* Effect.forEach([sql, sql, (yield* open({ database, durability: "process" })).sql], count, { concurrency: 3 })
    expect(yield* sql`SELECT n FROM counter`).toEqual([{ n: 300 }])
  })
)

it.scopedLive("under a lock held from outside, timers and reads go on, and held work is stored afterwards", () =>
  Effect.gen(function* () {
    const [called, answered] = [yield* Deferred.make(), yield* Deferred.make()]
    const script = () => Effect.zipRight(Deferred.succeed(called, 0), answered)
    const { sessions, send, wait, database } = yield* open({ script, lockTimeout: 200 })
    const patient = yield* open({ database, worker: false })
    const receipt = yield* send("s")
    yield* called
    const outside = yield* stranger(database)
    yield* outside`BEGIN IMMEDIATE`
    yield* Deferred.succeed(answered, { text: "Kept." })
    const waiting = yield* Effect.fork(patient.send("later"))
    // The lock is this thread's own, so a wait that blocked the event loop would never get here.
    for (const _ of [1, 2, 3])
      expect(yield* Effect.flip(send("refused"))).toMatchObject({ _tag: "StorageError", reason: "busy" })
    expect((yield* sessions.get("s")).state).toBe("running")
    yield* outside`COMMIT`
    expect([yield* wait(receipt), yield* wait(yield* Fiber.join(waiting))]).toMatchObject(
      Array(2).fill({ text: "Kept.", steps: 1 })
    )
    expect((yield* sessions.list()).sessions.map(({ id }) => id)).toEqual(["later", "s"])
  })
)

it.scopedLive("a backup made while sessions run is whole and private, and replaces no file", () =>
  Effect.gen(function* () {
    const { ask, backup } = yield* open()
    yield* ask("first")
    const busy = yield* Effect.fork(Effect.forEach(Array(20).keys(), (n) => ask(`s${n}`), { concurrency: 4 }))
    yield* ask("second")
    const place = folder()
    const copy = join(place, "it's a copy.db")
    yield* Effect.zipRight(backup(copy), Fiber.join(busy))
    expect([readdirSync(place), statSync(copy).mode & 0o777]).toEqual([["it's a copy.db"], 0o600])
    expect((yield* Effect.flip(backup(copy))).message).toMatch("exists already")
    const { sessions } = yield* open({ database: copy, worker: false })
    expect([(yield* sessions.get("second")).steps, (yield* sessions.verify()).problems]).toEqual([1, []])
  })
)

it.scopedLive("a deleted session's space is used again", () =>
  Effect.gen(function* () {
    const { sessions, sql, ask } = yield* open()
    const cycle = Effect.all([ask("s", "x".repeat(1e6)), sessions.delete("s"), sql`PRAGMA page_count`])
    expect((yield* cycle)[2]).toEqual((yield* Effect.repeatN(cycle, 2))[2])
  })
)

it.effect("a process is dead once it is gone or its pid is another's, and unknown in another boot or namespace", () =>
  Effect.gen(function* () {
    const { identity, probe } = yield* Host
    const like = (changes) => probe(JSON.stringify({ ...JSON.parse(identity), ...changes }))
    const child = spawn(process.execPath, ["-e", ""])
    yield* Effect.promise(() => once(child, "close"))
    expect(like({ pid: child.pid })).toBe("dead")
    expect([
      ...["boot", "namespace", "hostname"].map((key) => like({ [key]: "other", pid: child.pid })),
      probe("{")
    ]).toEqual(Array(4).fill("unknown"))
    if (process.platform === "linux") expect([like({}), like({ started: "1" })]).toEqual(["alive", "dead"])
  }).pipe(Effect.provide(Rewake.host))
)

it.scopedLive("an application's SafeIntegers does not reach the runtime's statements", () =>
  Effect.gen(function* () {
    const { sql, sessions, ask } = yield* open()
    const [rows] = yield* sql
      .withTransaction(Effect.all([sql`SELECT 1 AS n`, sessions.create({ id: "s" })]))
      .pipe(Effect.provideService(SafeIntegers, true))
    expect([rows, (yield* ask("s")).text]).toEqual([[{ n: 1n }], "Done."])
  })
)

it.scopedLive("a backup of a newer format is refused with not a byte changed", () =>
  Effect.gen(function* () {
    const { sql, backup } = yield* open()
    const database = join(folder(), "copy.db")
    yield* Effect.zipRight(sql`UPDATE rewake_format SET version = 99`, backup(database))
    const before = readFileSync(database)
    expect((yield* Effect.flip(Effect.scoped(open({ database })))).reason).toBe("incompatible")
    expect(readFileSync(database).equals(before)).toBe(true)
  })
)
