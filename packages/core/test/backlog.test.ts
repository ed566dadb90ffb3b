import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { onPostgres } from "./databases.mjs"
import { eventually, gate, start } from "./harness.js"

/** Opens a feed, and gives the keys of all the events that it has. */
const read = ({ sessions }, options) =>
  Effect.map(Stream.runCollect(sessions.feed({ ...options, follow: false })), (items) =>
    [...items].map(({ event }) => `${event.sessionId}/${event.seq}`).sort()
  )
const entries = ({ sql }) =>
  Effect.map(
    sql`SELECT s.name, l.id FROM rewake_backlog b JOIN rewake_subscriptions s ON s.id = b.subscription
      JOIN rewake_logs l ON l.log = b.log ORDER BY s.name, l.id`,
    (rows) => rows.map(({ name, id }) => `${name}: ${id}`)
  )
const acme = { name: "acme", labels: { env: "prod", tenant: "acme" } }

describe("a subscription with labels", () => {
  const sessionsOfEachKind = ({ sessions }) =>
    Effect.forEach(
      Object.entries({
        bare: undefined,
        mine: { ...acme.labels, user: "ann" },
        test: { env: "test", tenant: "acme" },
        zeta: { env: "prod", tenant: "zeta" }
      }),
      ([id, labels]) => sessions.create({ id, labels, metadata: { text: "\0 \ud800 \\u0000" } })
    )

  it.scopedLive("stores nothing for a session that lacks one, at its first commit or a later one", () =>
    Effect.gen(function* () {
      const runtime = yield* start({ worker: false })
      yield* read(runtime, acme)
      yield* read(runtime, { name: "all" })
      const made = yield* sessionsOfEachKind(runtime)
      const expected = ["acme: mine", ...made.map(({ id }) => `all: ${id}`)]
      expect(yield* entries(runtime)).toEqual(expected)
      expect(yield* read(runtime, acme)).toEqual(["mine/0"])
      for (const { id } of made) yield* runtime.sessions.prompt(id, { content: "Hi" })
      expect(yield* entries(runtime)).toEqual(expected)
      expect(yield* read(runtime, acme)).toEqual(["mine/0", "mine/1"])
    })
  )

  it.scopedLive("gets a fork and a label of any text, and nothing again from a rebuild", () =>
    Effect.gen(function* () {
      const runtime = yield* start({ worker: false })
      const odd = { name: "odd", labels: { tenant: "\\u0000 \\\\ud800 ' \" ? 😀 \u0001" } }
      yield* read(runtime, odd)
      yield* runtime.sessions.create({ id: "s", labels: odd.labels })
      const { id } = yield* runtime.sessions.fork("s")
      expect(yield* read(runtime, odd)).toEqual(expect.arrayContaining(["s/0", `${id}/0`]))
      yield* runtime.sessions.verify({ rebuild: true })
      expect(yield* entries(runtime)).toEqual([])
    })
  )

  it.scopedLive("stores nothing for those of a long import that lack one", () =>
    Effect.gen(function* () {
      const [source, target] = [yield* start({ worker: false }), yield* start({ worker: false })]
      yield* sessionsOfEachKind(source)
      yield* source.sessions.create({ id: "long" })
      yield* Effect.replicateEffect(source.sessions.prompt("long", { content: "x".repeat(300_000) }), 3)
      yield* read(target, acme)
      yield* target.sessions.import(source.sessions.export({ all: true }))
      expect(yield* entries(target)).toEqual(["acme: mine"])
    })
  )

  it.scopedLive("begins at the start of its own sessions only, and follows a change of its filter", () =>
    Effect.gen(function* () {
      const runtime = yield* start({ worker: false })
      const made = yield* sessionsOfEachKind(runtime)
      const stuck = gate()
      const subscriber = yield* Effect.fork(runtime.sessions.subscribe({ ...acme, from: "start" }, () => stuck.pass))
      yield* stuck.reached
      expect(yield* entries(runtime)).toEqual(["acme: mine"])
      yield* Fiber.interrupt(subscriber)
      yield* runtime.sessions.unsubscribe("acme")

      const changed = { name: "acme", labels: { tenant: "zeta" } }
      yield* read(runtime, acme)
      yield* read(runtime, changed)
      for (const { id } of made) yield* runtime.sessions.prompt(id, { content: "Hi" })
      expect(yield* entries(runtime)).toEqual(["acme: zeta"])
      expect(yield* read(runtime, changed)).toEqual(["zeta/1"])
    })
  )

  it.scopedLive("is found by its rarest label, so that a shared one costs a commit nothing", () =>
    Effect.gen(function* () {
      const runtime = yield* start({ worker: false })
      for (const tenant of "abcd") yield* read(runtime, { name: tenant, labels: { env: "prod", tenant } })
      const keys = yield* runtime.sql`SELECT value FROM rewake_filters WHERE is_key = 1`
      expect(new Set(keys.map(({ value }) => value)).size).toBe(4)
    })
  )
})

describe("the backlog", () => {
  it.scopedLive("serves sessions in the order in which they became due", () =>
    Effect.gen(function* () {
      const { sessions, sql } = yield* start({ worker: false })
      const [got, stuck] = [[], gate()]
      const handler = ({ sessionId }) => {
        if (got.push(sessionId) === 1) return Effect.fail("once")
        return sessionId === "stuck" ? stuck.pass : Effect.void
      }
      for (const id of ["retried", "stuck"]) yield* sessions.create({ id })
      yield* Effect.forkScoped(sessions.subscribe({ name: "crm", from: "start", concurrency: 1 }, handler))
      yield* stuck.reached
      yield* sql`UPDATE rewake_backlog SET due = due - 60000 WHERE failures > 0`
      yield* sessions.create({ id: "newer" })
      yield* stuck.open
      yield* eventually(Effect.void, () => got.length === 4)
      expect(got.filter((id) => id !== "stuck")).toEqual(["retried", "retried", "newer"])
    })
  )

  it.scopedLive("serves a session that has never failed, though the clock has gone back", () =>
    Effect.gen(function* () {
      const runtime = yield* start({ worker: false })
      yield* read(runtime, { name: "all" })
      yield* runtime.sessions.create({ id: "s" })
      yield* runtime.sql`UPDATE rewake_backlog SET due = ${Date.now() + 3_600_000}`
      expect(yield* read(runtime, { name: "all" })).toEqual(["s/0"])
    })
  )
})

describe.runIf(onPostgres)("beside a slow transaction", () => {
  /** A runtime, and another's open transaction that has made the session `slow`. */
  const withSlowTransaction = Effect.fnUntraced(function* (before = () => Effect.void) {
    const runtime = yield* start({ worker: false })
    const { sessions, sql } = yield* start({ location: runtime.location, worker: false })
    yield* before(runtime)
    const open = gate()
    const slow = yield* Effect.fork(sql.withTransaction(Effect.tap(sessions.create({ id: "slow" }), open.pass)))
    yield* open.reached
    return { runtime, commit: Effect.zipRight(open.open, Fiber.join(slow)) }
  })
  const listed = ({ sessions }, count) => eventually(sessions.subscriptions(), (all) => all.length === count)

  it.scopedLive("the first subscription holds up no writer", () =>
    Effect.gen(function* () {
      const { runtime, commit } = yield* withSlowTransaction()
      const reading = yield* Effect.fork(read(runtime, { name: "first", from: "start" }))
      const waiting = runtime.sql`SELECT 1 FROM pg_locks WHERE relation = to_regclass('rewake_logs') AND NOT granted`
      yield* eventually(waiting, (rows) => rows.length > 0)
      yield* runtime.sessions.create({ id: "fast" })
      yield* commit
      expect(yield* Fiber.join(reading)).toEqual(["fast/0", "slow/0"])
    })
  )

  it.scopedLive("a feed goes on past a session that is locked", () =>
    Effect.gen(function* () {
      const { sessions, sql } = yield* start({ worker: false })
      yield* read({ sessions }, { name: "all" })
      for (const id of ["locked", "free"]) yield* sessions.create({ id })
      const [open, got] = [gate(), []]
      const feed = sessions.feed({ name: "all", follow: false })
      yield* Effect.fork(sql.withTransaction(Effect.tap(sessions.prompt("locked", { content: "Hi" }), open.pass)))
      yield* open.reached
      const reading = yield* Effect.fork(
        Stream.runForEach(feed, ({ event }) => Effect.sync(() => got.push(event.sessionId)))
      )
      yield* eventually(Effect.void, () => got.length > 0)
      yield* Effect.zipRight(open.open, Fiber.join(reading))
      expect(got).toEqual(["free", "locked", "locked"])
    })
  )

  it.scopedLive("subscriptions come and go, and one that was interrupted as it began misses nothing", () =>
    Effect.gen(function* () {
      const { runtime, commit } = yield* withSlowTransaction((runtime) => read(runtime, { name: "first" }))
      yield* runtime.sessions.unsubscribe("first")
      const interrupted = yield* Effect.fork(read(runtime, { name: "second", from: "start" }))
      yield* listed(runtime, 1)
      yield* Fiber.interrupt(interrupted)
      const reading = yield* Effect.fork(read(runtime, { name: "second" }))
      yield* runtime.sessions.create({ id: "fast" })
      const looks = () => runtime.counts.queries.filter(({ sql }) => sql.includes("pg_locks")).length
      const before = looks()
      yield* eventually(Effect.void, () => looks() > before + 1 || reading.unsafePoll() !== null)
      yield* commit
      expect(yield* Fiber.join(reading)).toEqual(["fast/0", "slow/0"])
    })
  )
})
