import { describe, expect, it } from "@effect/vitest"
import { Chunk, Effect, Fiber, Queue, Stream } from "effect"
import { onPostgres } from "./databases.mjs"
import { eventually, gate, start } from "./harness.js"

const made = ({ sessions }, count = 1) => eventually(sessions.subscriptions(), (all) => all.length === count)
const caughtUp = ({ sessions }) => eventually(sessions.subscriptions(), ([only]) => only?.lag === 0)
const keyOf = ({ sessionId, seq }) => `${sessionId}/${seq}`

const listen = Effect.fnUntraced(function* (runtime, options, handler = () => Effect.void) {
  const got = []
  const fiber = yield* Effect.forkScoped(
    runtime.sessions.subscribe({ name: "crm", ...options }, (event) =>
      Effect.tap(handler(event), () => got.push(event))
    )
  )
  yield* made(runtime)
  return { got, fiber }
})

describe("subscribe", () => {
  it.scopedLive("begins when it is made, and misses nothing while no subscriber runs", () =>
    Effect.gen(function* () {
      const first = yield* start()
      yield* first.ask("Before")
      const before = (yield* first.log()).length
      yield* Fiber.interrupt((yield* listen(first)).fiber)
      yield* first.ask("After")
      const rest = (yield* first.log()).slice(before)
      expect(yield* first.sessions.subscriptions()).toEqual([{ name: "crm", lag: rest.length, failing: 0 }])
      yield* first.crash

      const second = yield* start({ location: first.location })
      const { got } = yield* listen(second, { from: "start" })
      yield* caughtUp(second)
      expect(got).toEqual(rest)
    })
  )

  it.scopedLive("reads from the start, by type and by label", () =>
    Effect.gen(function* () {
      const runtime = yield* start()
      for (const id of ["acme", "zeta"]) {
        yield* runtime.sessions.create({ id, labels: { tenant: id } })
        yield* runtime.wait(yield* runtime.sessions.prompt(id, { content: "Hi" }))
      }
      const { got } = yield* listen(runtime, { from: "start", types: ["turn/end"], labels: { tenant: "acme" } })
      yield* caughtUp(runtime)
      expect(got).toEqual(yield* runtime.events("turn/end", "acme"))
    })
  )

  it.scopedLive("holds up only the session whose handler fails, and keeps its order", () =>
    Effect.gen(function* () {
      const runtime = yield* start()
      let isDown = true
      const { got } = yield* listen(runtime, { concurrency: 1 }, (event) =>
        isDown && keyOf(event) === "bad/2" ? Effect.die("down") : Effect.void
      )
      yield* runtime.ask("Hi", {}, "bad")
      yield* runtime.ask("Hi", {}, "good")
      const [bad, good] = [yield* runtime.log("bad"), yield* runtime.log("good")]
      yield* eventually(
        runtime.sessions.subscriptions(),
        ([{ lag, failing }]) => lag === bad.length - 2 && failing === 1
      )
      expect(got.filter(({ sessionId }) => sessionId === "good")).toEqual(good)
      isDown = false
      yield* caughtUp(runtime)
      expect(got.filter(({ sessionId }) => sessionId === "bad")).toEqual(bad)
    })
  )

  it.scopedLive("commits a transactional handler's SQL once, though it fails after its write", () =>
    Effect.gen(function* () {
      const runtime = yield* start()
      const { sql } = runtime
      yield* sql`CREATE TABLE seen (seq INTEGER)`
      let tries = 0
      yield* listen(runtime, { transactional: true }, ({ seq }) =>
        Effect.tap(sql`INSERT INTO seen VALUES (${seq})`, () =>
          seq === 2 && tries++ < 2 ? Effect.fail("no") : Effect.void
        )
      )
      yield* runtime.ask("Hi")
      yield* caughtUp(runtime)
      expect(tries).toBe(3)
      expect(yield* sql`SELECT seq FROM seen ORDER BY seq`).toEqual((yield* runtime.log()).map(({ seq }) => ({ seq })))
    })
  )

  it.scopedLive("has one subscriber at a time, and another takes over from a dead one", () =>
    Effect.gen(function* () {
      const first = yield* start()
      const second = yield* start({ location: first.location, worker: false })
      const stuck = gate()
      yield* listen(first, { types: ["turn/end"] }, () => stuck.pass)
      yield* first.ask("Hi")
      yield* stuck.reached
      const { got } = yield* listen(second, { types: ["turn/end"] })
      yield* first.ask("Again")
      // A subscriber that reads the lease a second time has stood by after the first.
      const looks = () => second.counts.queries.filter(({ sql }) => sql.startsWith("SELECT holder")).length
      yield* eventually(Effect.void, () => looks() >= 2 || got.length > 0)
      expect(got).toEqual([])
      yield* first.crash
      yield* caughtUp(second)
      expect(got).toEqual(yield* second.events("turn/end"))
    })
  )

  it.scopedLive("passes to another subscriber once its own has been silent for the runtime's lease", () =>
    Effect.gen(function* () {
      const options = { worker: false, lease: 250 }
      const first = yield* start(options)
      const second = yield* start({ ...options, location: first.location })
      const { got: gotFirst } = yield* listen(first)
      yield* second.sessions.create({ id: "before" })
      yield* caughtUp(second)
      const holder = Effect.map(second.sql`SELECT holder FROM rewake_subscriptions`, ([row]) => row.holder)
      const silent = yield* holder
      yield* first.freeze
      const { got } = yield* listen(second)
      yield* eventually(holder, (now) => now !== silent)
      yield* second.sessions.create({ id: "after" })
      yield* caughtUp(second)
      expect([gotFirst.map(keyOf), got.map(keyOf)]).toEqual([["before/0"], ["after/0"]])
      yield* first.thaw
    })
  )

  it.scopedLive.runIf(onPostgres)("skips no event that commits after a later one", () =>
    Effect.gen(function* () {
      const runtime = yield* start({ worker: false })
      const { sessions, sql } = runtime
      const handling = gate()
      const { got } = yield* listen(runtime, {}, (event) => (keyOf(event) === "slow/0" ? handling.pass : Effect.void))
      yield* sessions.create({ id: "slow" })
      yield* handling.reached
      // This writer finds the session in the backlog, and commits only after the subscriber thinks it has caught up.
      const open = gate()
      const late = yield* Effect.fork(
        sql.withTransaction(Effect.tap(sessions.prompt("slow", { content: "Late" }), open.pass))
      )
      yield* open.reached
      yield* runtime.send("Early", {}, "fast")
      yield* eventually(Effect.succeed(got), () => got.length === 2)
      yield* handling.open
      yield* eventually(
        sql`SELECT 1 FROM pg_stat_activity WHERE wait_event = 'transactionid'`,
        (rows) => rows.length > 0
      )
      yield* open.open
      yield* Fiber.join(late)
      yield* caughtUp(runtime)
      expect(got.map(keyOf)).toEqual(["fast/0", "fast/1", "slow/0", "slow/1"])
    })
  )

  it.scopedLive("ends when it is removed, and then stores nothing", () =>
    Effect.gen(function* () {
      const runtime = yield* start()
      const { fiber } = yield* listen(runtime)
      yield* runtime.sessions.unsubscribe("crm")
      yield* Fiber.join(fiber)
      yield* runtime.ask("Hi")
      expect(yield* runtime.sessions.subscriptions()).toEqual([])
      expect(yield* runtime.sql`SELECT 1 FROM rewake_backlog`).toEqual([])
    })
  )

  it.scopedLive("refuses what it would not act on", () =>
    Effect.gen(function* () {
      const { sessions } = yield* start()
      for (const options of [
        { name: "" },
        { type: "turn/end" },
        { types: [] },
        { from: 3 },
        { labels: { tenant: undefined } }
      ]) {
        const error = yield* Effect.flip(sessions.subscribe({ name: "crm", ...options }, () => {}))
        expect(error._tag).toBe("InvalidArgument")
      }
      expect(yield* sessions.subscriptions()).toEqual([])
    })
  )
})

describe("feed", () => {
  const take = (stream, count) => Effect.map(Stream.runCollect(Stream.take(stream, count)), Chunk.toArray)

  it.scopedLive("holds about a megabyte at a time, and can end once it has caught up", () =>
    Effect.gen(function* () {
      const { send, sessions } = yield* start({ worker: false })
      for (let n = 0; n < 6; n++) yield* send("x".repeat(600_000))
      const feed = sessions.feed({ name: "big", types: ["input/admitted"], from: "start", follow: false })
      expect(yield* take(feed, 7)).toHaveLength(6)
      expect([...(yield* Stream.runCollect(Stream.chunks(feed)))].map(Chunk.size)).toEqual([2, 2, 2])
    })
  )

  it.scopedLive("numbers events, and goes on after any position in another process", () =>
    Effect.gen(function* () {
      const first = yield* start()
      const options = { name: "hooks", types: ["turn/end"], from: "start" }
      for (const id of ["a", "b", "c"]) yield* first.ask("Hi", {}, id)
      const items = yield* take(first.sessions.feed(options), 3)
      expect(items.map(({ position }) => position)).toEqual([1, 2, 3])
      expect(items.map(({ event }) => event.sessionId).sort()).toEqual(["a", "b", "c"])

      const second = yield* start({ location: first.location, worker: false })
      const queue = yield* Queue.unbounded()
      yield* Effect.forkScoped(
        Stream.runForEach(second.sessions.feed({ ...options, after: 2 }), (item) => queue.offer(item))
      )
      expect(yield* queue.take).toEqual(items[2])
      yield* first.ask("Hi", {}, "d")
      expect(yield* queue.take).toMatchObject({ position: 4, event: { sessionId: "d" } })
      expect(yield* Effect.flip(take(first.sessions.feed({ ...options, after: 9 }), 1))).toMatchObject({
        path: "after"
      })
      expect(yield* Effect.flip(first.sessions.subscribe({ name: "hooks" }, () => {}))).toMatchObject({ path: "name" })
    })
  )
})
