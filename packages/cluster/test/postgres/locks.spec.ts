import { SqlClient } from "@effect/sql/SqlClient"
import { describe, expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Schema, Stream } from "effect"
import { Database, Tool } from "rewake"
import { RewakeCluster } from "rewake/cluster"
import { agentNamed, driverAt, freshUrl, nodeAt, rows, until } from "./harness.js"
import { proxyTo } from "./proxy.js"

const withCounters = Effect.tap(freshUrl, (url) =>
  rows(url, "CREATE TABLE counters (id INT PRIMARY KEY, n INT); INSERT INTO counters VALUES (1, 0), (2, 0)")
)
const bump = "UPDATE counters SET n = n + 1 WHERE id = ?"
const bumpWith = (driver) => Effect.flatMap(driver.begin, (tx) => Effect.zipRight(tx.write(bump, [1]), tx.commit))

/** A node whose model calls a transactional tool, and then repeats the result. */
const nodeWithTool = (url, execute) => {
  const parameters = Schema.Struct({})
  const tool = Tool.make({ name: "sql", description: "Runs SQL.", parameters, transactional: true, execute })
  const script = ({ messages }) =>
    messages.length === 1 ? { toolCalls: [{ name: "sql" }] } : { text: JSON.stringify(messages.at(-1)) }
  return nodeAt(url, { agents: [agentNamed("agent", [tool])], script })
}

/** Two of these, one for each row, deadlock on their first tries. */
const crossing = () => {
  const [both, seen] = [Effect.unsafeMakeLatch(false), []]
  const cross = (sql, first) =>
    Effect.gen(function* () {
      yield* sql`UPDATE counters SET n = n + 1 WHERE id = ${first}`
      if (seen.push(first) === 2) yield* both.open
      yield* both.await
      yield* sql`UPDATE counters SET n = n + 1 WHERE id = ${3 - first}`
      return "Crossed."
    })
  return { cross, seen }
}

describe("a deadlock", () => {
  it.scopedLive("between commit hooks is retried, and each takes effect once", () =>
    Effect.gen(function* () {
      const url = yield* withCounters
      const { sessions, sql } = yield* nodeAt(url, { worker: false })
      const { cross, seen } = crossing()
      const send = (first) =>
        Effect.flatMap(sessions.create(), ({ id }) =>
          sessions.prompt(id, { content: "Go.", commit: cross(sql, first) })
        )
      yield* Effect.forEach([1, 2], send, { concurrency: 2 })
      expect(seen.length).toBeGreaterThan(2)
      expect(yield* rows(url, "SELECT n FROM counters")).toEqual([{ n: 2 }, { n: 2 }])
    })
  )

  it.scopedLive("between transactional tools is retried, and the model never hears of it", () =>
    Effect.gen(function* () {
      const url = yield* withCounters
      const { cross, seen } = crossing()
      const execute = (_, { sessionId }) => Effect.flatMap(SqlClient, (sql) => cross(sql, Number(sessionId)))
      const { ask } = yield* nodeWithTool(url, execute)
      const results = yield* Effect.forEach(["1", "2"], (id) => ask(id), { concurrency: 2 })
      for (const { text } of results) expect(text).toContain("Crossed.")
      expect(seen.length).toBeGreaterThan(2)
      expect(yield* rows(url, "SELECT n FROM counters")).toEqual([{ n: 2 }, { n: 2 }])
    })
  )
})

describe("a node that stops inside a transaction", () => {
  it.scopedLive("loses its locks to a timeout, and its COMMIT then fails", () =>
    Effect.gen(function* () {
      const url = yield* withCounters
      const frozen = yield* (yield* driverAt(url, { idleTransactionTimeout: 1000 })).begin
      yield* frozen.query(bump, [1])
      yield* bumpWith(yield* driverAt(url))
      expect(yield* Effect.flip(frozen.commit)).toMatchObject({ reason: "unavailable" })
      expect(yield* rows(url, "SELECT n FROM counters WHERE id = 1")).toEqual([{ n: 1 }])
    })
  )

  it.scopedLive("loses them too if it stopped half way through sending, where the server's timeout doesn't run", () =>
    Effect.gen(function* () {
      const url = yield* withCounters
      const proxy = yield* proxyTo(url)
      const frozen = yield* (yield* driverAt(proxy.url, { idleTransactionTimeout: 300 })).begin
      yield* frozen.write(bump, [1])
      proxy.intercept("halfway", ({ chunk, upstream }) => upstream.write(chunk.subarray(0, chunk.indexOf("halfway"))))
      yield* Effect.fork(Effect.ignore(frozen.query("SELECT 'halfway'")))
      const free = rows(url, "SELECT 1 FROM counters WHERE id = 1 FOR UPDATE SKIP LOCKED")
      yield* until(Effect.map(free, (found) => found.length === 0))
      const other = yield* driverAt(url, { idleTransactionTimeout: 300, lockTimeout: 1000 })
      expect(yield* Effect.flip(bumpWith(other))).toMatchObject({ reason: "busy" })
      yield* bumpWith(other)
      expect(yield* rows(url, "SELECT n FROM counters WHERE id = 1")).toEqual([{ n: 1 }])
    })
  )

  it.scopedLive("doesn't cost its lease to a node whose writers wait for it", () =>
    Effect.gen(function* () {
      const url = yield* freshUrl
      const [called, answer] = [yield* Deferred.make(), yield* Deferred.make()]
      const script = () => Effect.zipRight(Deferred.succeed(called, true), answer)
      const node = yield* nodeAt(url, { script, lease: 500, maxTransactions: 2 })
      const turn = yield* Effect.fork(node.ask("running"))
      yield* called
      yield* node.sessions.create({ id: "locked" })
      const frozen = yield* (yield* driverAt(url, { idleTransactionTimeout: "1 minute" })).begin
      yield* frozen.query("SELECT 1 FROM rewake_logs WHERE id = 'locked' FOR UPDATE")
      const stuck = yield* Effect.fork(node.sessions.pause("locked"))

      const beat = Effect.map(rows(url, "SELECT beat FROM rewake_owners"), ([row]) => Number(row.beat))
      const before = yield* beat
      yield* until(Effect.map(beat, (now) => now > before + 12))
      expect(stuck.unsafePoll()).toBe(null)
      yield* frozen.rollback
      yield* Deferred.succeed(answer, { text: "Done." })
      expect(yield* Fiber.join(turn)).toMatchObject({ finishReason: "completed" })
    })
  )
})

describe("a transactional tool", () => {
  const circular = {}
  circular.self = circular

  it.scopedLive.each([
    ["swallows a statement's error", (sql) => Effect.as(Effect.ignore(sql`SELECT 1 / 0`), "Fine."), "division by zero"],
    ["gives too few parameters", (sql) => sql.unsafe("SELECT $1::int, $2::int", [1]), "requires 2"],
    ["gives a parameter that pg refuses", (sql) => sql.unsafe("SELECT $1::json", [circular]), "circular"]
  ])("that %s fails once, and is rolled back", ([, misuse, said]) =>
    Effect.gen(function* () {
      const url = yield* withCounters
      const execute = () =>
        Effect.flatMap(SqlClient, (sql) => Effect.zipRight(sql`UPDATE counters SET n = 1`, misuse(sql)))
      const { text } = yield* (yield* nodeWithTool(url, execute)).ask("s")
      expect(text).toContain(said)
      expect(yield* rows(url, "SELECT n FROM counters")).toEqual([{ n: 0 }, { n: 0 }])
    })
  )

  it.scopedLive("that loses its connection runs again, and takes effect once", () =>
    Effect.gen(function* () {
      const url = yield* withCounters
      const proxy = yield* proxyTo(url)
      const lost = proxy.intercept("'second'", ({ client, upstream }) => [client.destroy(), upstream.destroy()])
      const execute = () =>
        Effect.flatMap(SqlClient, (sql) =>
          Effect.zipRight(sql`UPDATE counters SET n = n + 1`, sql`SELECT 'second' AS it`)
        )
      const { text } = yield* (yield* nodeWithTool(proxy.url, execute)).ask("s")
      yield* Effect.promise(() => lost)
      expect(text).toContain("second")
      expect(yield* rows(url, "SELECT n FROM counters")).toEqual([{ n: 1 }, { n: 1 }])
    })
  )
})

describe("an application's SQL", () => {
  it.scopedLive("is cancelled on the server when its transaction is interrupted", () =>
    Effect.gen(function* () {
      const url = yield* withCounters
      const { sql } = yield* nodeAt(url, { worker: false })
      const slow = Effect.zipRight(sql`UPDATE counters SET n = 9`, sql`SELECT pg_sleep(601)`)
      const fiber = yield* Effect.fork(sql.withTransaction(slow))
      const asleep = "SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(601)' AND wait_event = 'PgSleep'"
      yield* until(Effect.map(rows(url, asleep), (found) => found.length))
      yield* Fiber.interrupt(fiber)
      expect(yield* sql`SELECT n FROM counters FOR UPDATE NOWAIT`).toEqual([{ n: 0 }, { n: 0 }])
    })
  )

  it.scopedLive("may choose its isolation, or only read", () =>
    Effect.gen(function* () {
      const { sql } = yield* nodeAt(yield* freshUrl, { worker: false })
      const under = (mode, setting) =>
        sql.withTransaction(
          Effect.zipRight(sql.unsafe(`SET TRANSACTION ${mode}`), sql.unsafe(`SHOW ${setting}`).values)
        )
      expect(yield* under("ISOLATION LEVEL SERIALIZABLE", "transaction_isolation")).toEqual([["serializable"]])
      expect(yield* under("READ ONLY", "transaction_read_only")).toEqual([["on"]])
    })
  )

  it.scopedLive("has pg's own types and the server's errors, inside a transaction and outside", () =>
    Effect.gen(function* () {
      const { sql } = yield* nodeAt(yield* freshUrl, { worker: false })
      const checks = Effect.gen(function* () {
        const at = new Date(5)
        expect(
          yield* sql`SELECT ${true}::bool AS yes, ${at}::timestamptz AS at, '{"a":1}'::jsonb ? 'a' AS has`
        ).toEqual([{ yes: true, at, has: true }])
        expect([...(yield* Stream.runCollect(sql`SELECT generate_series(1, 300)`.stream))]).toHaveLength(300)
        const error = yield* Effect.flip(sql.withTransaction(sql`SELECT * FROM nowhere`))
        expect(error).toMatchObject({ message: 'relation "nowhere" does not exist', cause: { code: "42P01" } })
      })
      yield* checks
      yield* sql.withTransaction(checks)
      expect((yield* Effect.flip(sql`SELECT 1 / 0`)).message).toBe("division by zero")
    })
  )
})

describe("sessions that a slow transaction has locked", () => {
  const patient = { idleTransactionTimeout: "1 minute" }
  const lock = (url, statement) =>
    Effect.flatMap(driverAt(url, patient), ({ begin }) => Effect.tap(begin, (tx) => tx.query(statement)))
  const blocked = (url) =>
    until(
      Effect.map(
        rows(url, "SELECT 1 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted"),
        (found) => found.length
      )
    )

  it.scopedLive("delay no other, however many they are, and keep the order of their writes", () =>
    Effect.gen(function* () {
      const url = yield* freshUrl
      // One writer, so that all sessions share it.
      const { sessions, ask } = yield* nodeAt(url, { maxTransactions: 2, lockTimeout: "1 minute" })
      const ids = ["a", "b", "c", "d"]
      for (const id of ids) yield* sessions.create({ id })
      const slow = yield* lock(url, "SELECT 1 FROM rewake_logs WHERE id <> 'd' FOR UPDATE")
      const brief = yield* lock(url, "SELECT 1 FROM rewake_logs WHERE id = 'd' FOR UPDATE")
      const send = (input) =>
        Effect.forEach(ids, (id) => Effect.fork(sessions.prompt(id, { id: input, content: "Go.", resume: false })))
      const first = yield* send("first")
      yield* blocked(url)
      const second = yield* send("second")
      expect(yield* ask("free")).toMatchObject({ finishReason: "completed" })
      yield* brief.rollback
      yield* Fiber.join(second.at(-1))
      yield* slow.rollback
      yield* Fiber.joinAll([...first, ...second, ...(yield* send("third"))])
      const inputs = yield* rows(url, "SELECT id FROM rewake_inputs WHERE wake = 0 ORDER BY log, seq")
      expect(inputs.map(({ id }) => id)).toEqual(ids.flatMap(() => ["first", "second", "third"]))
    })
  )

  it.scopedLive("fail their writes after lockTimeout, and work again once they are free", () =>
    Effect.gen(function* () {
      const url = yield* freshUrl
      const { sessions } = yield* nodeAt(url, { worker: false, lockTimeout: 600 })
      yield* sessions.create({ id: "s" })
      const slow = yield* lock(url, "SELECT 1 FROM rewake_logs FOR UPDATE")
      const prompt = sessions.prompt("s", { content: "Go." })
      expect(yield* Effect.flip(prompt)).toMatchObject({ reason: "busy" })
      yield* slow.rollback
      expect(yield* prompt).toMatchObject({ seq: 1 })
    })
  )

  it.scopedLive("are waited for by a write that hides its statement's error", () =>
    Effect.gen(function* () {
      const url = yield* withCounters
      const database = Context.get(yield* Layer.build(RewakeCluster.database(url)), Database)
      const slow = yield* lock(url, "SELECT 1 FROM counters FOR UPDATE")
      let tries = 0
      const { sql } = database
      const hiding = Effect.ignore(sql.withTransaction(sql`UPDATE counters SET n = n + 1`))
      const writing = yield* Effect.fork(database.write("s", () => Effect.tap(hiding, () => tries++)))
      yield* until(() => tries > 0)
      yield* slow.rollback
      yield* Fiber.join(writing)
      expect(yield* rows(url, "SELECT n FROM counters")).toEqual([{ n: 1 }, { n: 1 }])
    })
  )
})
