import { once } from "node:events"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Schema, Stream } from "effect"
import { Tool } from "rewake"
import { agentNamed, driverAt, freshUrl, nodeAt, rows, until } from "./harness.js"
import { proxyTo } from "./proxy.js"

/** A driver behind a proxy, and a transaction that has read, and now holds a write back for its COMMIT. */
const aboutToCommit = (options) =>
  Effect.gen(function* () {
    const url = yield* freshUrl
    yield* rows(url, "CREATE TABLE notes (text TEXT)")
    const proxy = yield* proxyTo(url)
    const driver = yield* driverAt(proxy.url, options)
    const tx = yield* driver.begin
    yield* tx.query("SELECT 1")
    yield* tx.write("INSERT INTO notes VALUES (?)", ["precious"])
    return { url, proxy, driver, tx, notes: rows(url, "SELECT text FROM notes") }
  })

const loseTheAnswer = async ({ chunk, client, upstream }) => {
  upstream.write(chunk)
  await once(upstream, "data")
  client.destroy()
  upstream.end()
}

describe("a COMMIT whose connection breaks", () => {
  it.scopedLive("succeeds if the server had committed", () =>
    Effect.gen(function* () {
      const { proxy, tx, notes } = yield* aboutToCommit()
      const lost = proxy.intercept("precious", loseTheAnswer)
      yield* tx.commit
      yield* Effect.promise(() => lost)
      expect(yield* notes).toEqual([{ text: "precious" }])
    })
  )

  it.scopedLive("fails if it never reached the server, and the next transaction works", () =>
    Effect.gen(function* () {
      const { proxy, driver, tx, notes } = yield* aboutToCommit()
      proxy.intercept("precious", ({ client, upstream }) => [client.destroy(), upstream.destroy()])
      expect(yield* Effect.flip(tx.commit)).toMatchObject({ reason: "unavailable" })
      const next = yield* driver.begin
      yield* next.write("INSERT INTO notes VALUES ('next')")
      yield* next.commit
      expect(yield* notes).toEqual([{ text: "next" }])
    })
  )

  it.scopedLive("waits for a COMMIT that is still on its way, and reports what that did", () =>
    Effect.gen(function* () {
      const { url, proxy, tx, notes } = yield* aboutToCommit()
      // Not by its text, which a signal for followers also carries.
      const caught = proxy.intercept("precious", (ends) => ends.client.destroy() && ends)
      const commit = yield* Effect.fork(tx.commit)
      const { chunk, upstream } = yield* Effect.promise(() => caught)
      const waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%refused%'"
      yield* until(Effect.map(rows(url, waiting), (found) => found.length))
      upstream.write(chunk)
      yield* Fiber.join(commit)
      expect(yield* notes).toHaveLength(1)
    })
  )

  it.scopedLive("stays failed even if the whole transaction reaches the server afterwards", () =>
    Effect.gen(function* () {
      const { proxy, driver, tx, notes } = yield* aboutToCommit()
      yield* tx.rollback
      const unsent = yield* driver.begin
      yield* unsent.write("INSERT INTO notes VALUES (?)", ["late"])
      // Not by its text, which a signal for followers also carries.
      const caught = proxy.intercept("late", (ends) => ends.client.destroy() && ends)
      expect(yield* Effect.flip(unsent.commit)).toMatchObject({ reason: "unavailable" })
      const { chunk, upstream } = yield* Effect.promise(() => caught)
      upstream.write(chunk)
      yield* Effect.promise(() => once(upstream, "data"))
      expect(yield* notes).toEqual([])
    })
  )

  it.scopedLive("is settled when the server only goes silent", () =>
    Effect.gen(function* () {
      const { proxy, tx, notes } = yield* aboutToCommit({ lockTimeout: 500 })
      proxy.intercept("precious", ({ chunk, upstream }) => upstream.write(chunk))
      yield* tx.commit
      expect(yield* notes).toHaveLength(1)
    })
  )

  it.scopedLive("says that it doesn't know, if the server stays away", () =>
    Effect.gen(function* () {
      const { proxy, tx } = yield* aboutToCommit({ lockTimeout: 500 })
      proxy.intercept("precious", () => {
        proxy.down = true
        proxy.dropAll()
      })
      expect(yield* Effect.flip(tx.commit)).toMatchObject({ reason: "unsettled" })
    })
  )
})

describe("a turn whose commit is in doubt", () => {
  const turnWith = (act, options) =>
    Effect.gen(function* () {
      const url = yield* freshUrl
      const proxy = yield* proxyTo(url)
      let runs = 0
      const execute = () => Effect.sync(() => `run ${++runs}`)
      const tool = Tool.make({ name: "once", description: "Once.", parameters: Schema.Struct({}), execute })
      const script = ({ messages }) =>
        messages.length === 1 ? { text: "I will call it.", toolCalls: [{ name: "once" }] } : { text: "Done." }
      // Not by its text, which a signal for followers also carries.
      const caught = proxy.intercept('"stopReason":"tool-calls"', (ends) => act(ends, proxy, worker))
      const worker = yield* nodeAt(proxy.url, { agents: [agentNamed("agent", [tool])], script, ...options })
      const client = yield* nodeAt(url, { worker: false })
      expect(yield* client.ask("s")).toMatchObject({ finishReason: "completed", text: "Done." })
      yield* Effect.promise(() => caught)
      expect((yield* client.sessions.verify()).problems).toEqual([])
      const events = [...(yield* Stream.runCollect(client.sessions.events("s")))]
      return { runs, results: events.filter(({ type }) => type === "tool/result").map(({ data }) => data.code) }
    })

  it.scopedLive("goes on as if nothing had happened when the answer was lost", () =>
    Effect.map(turnWith(loseTheAnswer), (turn) => expect(turn).toEqual({ runs: 1, results: [undefined] }))
  )

  it.scopedLive("writes again when the COMMIT was lost", () =>
    Effect.map(
      turnWith(({ client, upstream }) => [client.destroy(), upstream.destroy()]),
      (turn) => expect(turn).toEqual({ runs: 1, results: [undefined] })
    )
  )

  it.scopedLive("is recovered from the log, and not written again, when that could not be settled", () =>
    Effect.gen(function* () {
      const outage = async (ends, proxy, worker) => {
        proxy.down = true
        await loseTheAnswer(ends)
        proxy.dropAll()
        await Effect.runPromise(until(Effect.map(worker.execution.active, (ids) => ids.length === 0)))
        proxy.down = false
      }
      const turn = yield* turnWith(outage, { lockTimeout: 500 })
      expect(turn).toEqual({ runs: 0, results: ["TOOL_OUTCOME_UNKNOWN"] })
    })
  )
})

describe("a COMMIT that the server refuses", () => {
  it.scopedLive("is a failure when a statement's error was swallowed, and names that error", () =>
    Effect.gen(function* () {
      const { sql, sessions } = yield* nodeAt(yield* freshUrl, { worker: false })
      const swallowing = Effect.zipRight(sessions.create({ id: "s" }), Effect.ignore(sql`SELECT 1 / 0`))
      expect((yield* Effect.flip(sql.withTransaction(swallowing))).message).toMatch(/rolled back.*division by zero/)
      expect(Exit.isFailure(yield* Effect.exit(sessions.get("s")))).toBe(true)
    })
  )

  it.scopedLive("reports a held write's own error, and stores none of the transaction", () =>
    Effect.gen(function* () {
      const { url, tx, notes } = yield* aboutToCommit()
      yield* rows(url, "ALTER TABLE notes ADD UNIQUE (text) DEFERRABLE INITIALLY DEFERRED")
      yield* tx.write("INSERT INTO notes VALUES (?)", ["precious"])
      expect(yield* Effect.flip(tx.commit)).toMatchObject({ reason: "constraint" })
      expect(yield* notes).toEqual([])
    })
  )
})
