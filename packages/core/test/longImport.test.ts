import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { SessionProjector } from "rewake"
import { eventually, gate, start } from "./harness.js"

/** An export of several batches, with a session that spans three of them. */
const sessionSizes = { first: 3, long: 600, last: 2 }
const lines = [
  { format: "rewake", version: 3 },
  ...Object.entries(sessionSizes).flatMap(([sessionId, size]) =>
    Array.from({ length: size }, (_, seq) => ({
      ...{ sessionId, seq, type: seq === 0 ? "session/created" : "note", time: 1 },
      ...(seq === 0 ? { data: { agent: "main", labels: { tenant: "acme" } } } : { data: {}, ignorable: true })
    }))
  ),
  { end: true, sessions: 3, events: 605 }
].map((line) => `${JSON.stringify(line)}\n`)

/** Starts the import, and holds its source up once two batches are stored. */
const halfImported = Effect.fnUntraced(function* ({ sessions }, rest = lines.slice(550)) {
  const source = gate()
  const held = Stream.unwrap(Effect.as(source.pass, Stream.fromIterable(rest)))
  const fiber = yield* Effect.fork(sessions.import(Stream.concat(Stream.fromIterable(lines.slice(0, 550)), held)))
  yield* source.reached
  return { finish: Effect.zipRight(source.open, Fiber.join(fiber)) }
})

const tables = ["events", "logs", "facts", "claims", "sessions", "labels", "backlog", "imports", "staged_logs"]
const tablesInUse = ({ sql }) =>
  Effect.filter(tables, (table) => Effect.map(sql`SELECT 1 FROM ${sql(`rewake_${table}`)}`, (rows) => rows.length > 0))
const exportAll = ({ sessions }) => Stream.mkString(sessions.export({ all: true }, { without: ["subscriptions"] }))
const feedOf = ({ sessions }, name) =>
  Effect.map(Stream.runCollect(sessions.feed({ name, follow: false })), (items) => [...items])

it.scopedLive("a long import lets others write, shows nothing until its end, and then shows all", () =>
  Effect.gen(function* () {
    const runtime = yield* start()
    const { sessions, sql } = runtime
    yield* feedOf(runtime, "before")
    const { finish } = yield* halfImported(runtime)
    expect(yield* sql`SELECT 1 FROM rewake_events`).toHaveLength(511)

    const other = yield* start({ location: runtime.location })
    expect((yield* other.ask("Hi")).finishReason).toBe("completed")
    yield* other.sessions.delete("s")
    yield* other.sessions.prune({ olderThan: 0 })
    expect((yield* sessions.list({ labels: { tenant: "acme" } })).sessions).toEqual([])
    expect((yield* Effect.flip(sessions.get("first")))._tag).toBe("SessionNotFound")
    expect(yield* feedOf(runtime, "before")).toEqual([])
    yield* feedOf(runtime, "during")
    expect(yield* sessions.verify()).toEqual({ sessions: 0, events: 0, problems: [] })

    expect(yield* finish).toEqual(Object.keys(sessionSizes))
    expect(yield* exportAll(runtime)).toBe(lines.join(""))
    for (const name of ["before", "during"]) expect(yield* feedOf(runtime, name)).toHaveLength(605)
    expect((yield* sessions.verify()).problems).toEqual([])
    expect(yield* tablesInUse(runtime)).toEqual(tables.slice(0, 6))
  })
)

it.scopedLive("a long import that is cut short leaves nothing", () =>
  Effect.gen(function* () {
    const runtime = yield* start()
    const { finish } = yield* halfImported(runtime, [])
    expect(yield* Effect.flip(finish)).toMatchObject({ _tag: "InvalidExport", line: 550 })
    expect(yield* tablesInUse(runtime)).toEqual([])
  })
)

it.scopedLive.each(["first", "long"])("a long import stores nothing if the id %s is taken meanwhile", (id) =>
  Effect.gen(function* () {
    const runtime = yield* start()
    const { finish } = yield* halfImported(runtime)
    yield* runtime.sessions.create({ id, agent: "other" })
    const before = yield* exportAll(runtime)
    expect(yield* Effect.flip(finish)).toMatchObject({ _tag: "SessionExists", sessionId: id, agent: "other" })
    expect([yield* exportAll(runtime), yield* runtime.sql`SELECT type FROM rewake_events`]).toEqual([
      before,
      [{ type: "session/created" }]
    ])
  })
)

it.scopedLive("the next worker removes what an import left when its process died", () =>
  Effect.gen(function* () {
    const dying = yield* start()
    yield* halfImported(dying)
    yield* dying.crash
    const next = yield* start({ location: dying.location })
    yield* eventually(tablesInUse(next), (inUse) => inUse.length === 0)
    expect(yield* next.sessions.import(Stream.fromIterable(lines))).toHaveLength(3)
  })
)

it.scopedLive("an import that was given up cannot publish the rest", () =>
  Effect.gen(function* () {
    const runtime = yield* start({ worker: false })
    const { finish } = yield* halfImported(runtime)
    yield* runtime.sql`DELETE FROM rewake_imports`
    yield* runtime.sessions.prune({ olderThan: 0 })
    expect(yield* Effect.flip(finish)).toMatchObject({
      _tag: "StorageError",
      detail: expect.stringMatching("gave it up")
    })
    expect(yield* tablesInUse(runtime)).toEqual([])
  })
)

it.scopedLive("a long import joins its caller's transaction", () =>
  Effect.gen(function* () {
    const runtime = yield* start()
    const { sessions, sql } = runtime
    const seen = Effect.zipRight(sessions.import(Stream.fromIterable(lines)), sessions.list())
    expect((yield* Effect.flip(sql.withTransaction(Effect.flatMap(seen, Effect.fail)))).sessions).toHaveLength(3)
    expect(yield* tablesInUse(runtime)).toEqual([])
  })
)

it.scopedLive("a long import that fails leaves nothing in a projection's table", () =>
  Effect.gen(function* () {
    const { sessions, sql, get } = yield* start()
    yield* sql`CREATE TABLE seen (id TEXT)`
    yield* get(SessionProjector).register({
      name: "seen",
      types: ["session/created"],
      project: ({ sessionId }) => sql`INSERT INTO seen VALUES (${sessionId})`
    })
    yield* Effect.flip(sessions.import(Stream.fromIterable(lines.slice(0, -1))))
    expect(yield* sql`SELECT id FROM seen`).toEqual([])
    yield* sessions.import(Stream.fromIterable(lines))
    expect(yield* sql`SELECT id FROM seen`).toHaveLength(3)
  })
)
