import { once } from "node:events"
import { describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Layer, Logger, Stream } from "effect"
import pg from "pg"
import { driverAt, freshDatabaseUrl, freshUrl, migrated, nodeAt, rows, until } from "./harness.js"
import { proxyTo } from "./proxy.js"

const clientAt = (url) =>
  Effect.acquireRelease(
    Effect.promise(async () => {
      const client = new pg.Client(url).on("error", () => {})
      await client.connect()
      return client
    }),
    (client) => Effect.sync(() => client.connection.stream.destroy())
  )

it.scopedLive.each(["ACCESS SHARE", "ROW EXCLUSIVE"])(
  "a lock timeout spares a slow dump or restore of the same role, which holds our tables in %s mode",
  (mode) =>
    Effect.gen(function* () {
      const url = yield* freshUrl
      const { sessions } = yield* nodeAt(url, { worker: false, lockTimeout: 1000, idleTransactionTimeout: 500 })
      yield* sessions.create({ id: "s" })
      const [dump, holder] = yield* Effect.all([clientAt(url), clientAt(url)])
      yield* Effect.promise(() => dump.query(`BEGIN; LOCK rewake_commits IN ${mode} MODE`))
      dump.connection.stream.pause()
      const dumped = dump.query("SELECT repeat('x', 1000) FROM generate_series(1, 40000)").catch((error) => error)
      const stalled = "SELECT 1 FROM pg_stat_activity WHERE pid = $1 AND wait_event = 'ClientWrite'"
      yield* until(Effect.map(rows(url, stalled, [dump.processID]), (found) => found.length))

      yield* Effect.promise(() => holder.query("BEGIN; SELECT * FROM rewake_logs FOR UPDATE"))
      expect(yield* Effect.flip(sessions.prompt("s", { content: "Hi." }))).toMatchObject({ reason: "busy" })
      dump.connection.stream.resume()
      expect((yield* Effect.promise(() => dumped)).rowCount).toBe(40000)
    })
)

describe("an application that uses up its connections", () => {
  it.scopedLive("doesn't hold up the runtime, and each of its transactions gets its turn", () =>
    Effect.gen(function* () {
      const { sql, ask } = yield* nodeAt(yield* freshUrl)
      const finish = yield* Deferred.make()
      const begun = []
      const slow = (n) => sql.withTransaction(Effect.suspend(() => begun.push(n) && finish))
      const all = yield* Effect.fork(Effect.forEach([...Array(40).keys()], slow, { concurrency: "unbounded" }))
      yield* until(() => begun.length >= 6)
      expect(yield* ask("s")).toMatchObject({ finishReason: "completed" })
      expect(begun).toHaveLength(6)
      yield* Deferred.succeed(finish, true)
      expect(yield* Fiber.join(all)).toHaveLength(40)
    })
  )

  it.scopedLive("gets them all back when it is interrupted, those that it was still waiting for too", () =>
    Effect.gen(function* () {
      const url = yield* freshUrl
      const { sql } = yield* nodeAt(url, { worker: false })
      const asleep = "SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(602)' AND wait_event = 'PgSleep'"
      for (let round = 0; round < 2; round++) {
        const all = yield* Effect.fork(Effect.replicateEffect(sql`SELECT pg_sleep(602)`, 20, { concurrency: 20 }))
        yield* until(Effect.map(rows(url, asleep), (found) => found.length === 6))
        yield* Fiber.interrupt(all)
        expect(yield* rows(url, asleep)).toEqual([])
      }
    })
  )
})

it.scopedLive("a stream of rows is read only as far as it is taken, and reports the server's errors", () =>
  Effect.gen(function* () {
    const { sql } = yield* nodeAt(yield* freshUrl, migrated, { worker: false })
    const endless = sql`WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT n FROM t`.stream
    expect(yield* Stream.runSum(Stream.map(Stream.take(endless, 3000), ({ n }) => n))).toBe(4_501_500)
    const failing = sql`SELECT 1 / (900 - n) FROM generate_series(1, 1000) n`.stream
    expect(yield* Effect.flip(Stream.runDrain(failing))).toMatchObject({ message: "division by zero" })
    expect(yield* sql`SELECT 1 AS n`).toEqual([{ n: 1 }])
  })
)

it.scopedLive("a node that connected while the database was read-only writes once it no longer is", () =>
  Effect.gen(function* () {
    const url = yield* freshDatabaseUrl
    const first = yield* nodeAt(url, { worker: false })
    yield* first.sessions.create({ id: "s" })
    yield* first.sql`CREATE TABLE mine (n INT)`
    const readOnly = (value) =>
      first.sql.unsafe(`ALTER DATABASE ${new URL(url).pathname.slice(1)} SET default_transaction_read_only = ${value}`)
    const { sessions, sql } = yield* nodeAt(url, { worker: false })
    yield* sessions.create({ id: "other" })
    yield* readOnly("on")
    const driver = yield* driverAt(url)
    const insert = "INSERT INTO mine VALUES (1)"
    const writes = [
      driver.query(insert),
      sql.unsafe(insert),
      sql.withTransaction(sql.unsafe(insert)),
      Effect.scoped(Effect.flatMap(driver.reserve, (connection) => connection.executeRaw(insert, [])))
    ]
    for (const write of writes) expect((yield* Effect.flip(write)).message).toContain("read-only")
    const idle = yield* driverAt(url)
    yield* readOnly("off")
    yield* Effect.all(writes)
    // This one's connection has had no write refused, and is replaced for its age.
    yield* until(Effect.map(idle.query("SHOW transaction_read_only"), ([row]) => row.transaction_read_only === "off"))
  })
)

it.scopedLive("a listener's defect and an outage of signals are logged, and signals go on", () =>
  Effect.gen(function* () {
    const url = yield* migrated(yield* freshUrl)
    const proxy = yield* proxyTo(url)
    const [logged, heard] = [[], []]
    const logger = Logger.make(({ message }) => logged.push(String(message)))
    const node = yield* Effect.provide(driverAt(proxy.url), Layer.fresh(Logger.replace(Logger.defaultLogger, logger)))
    const other = yield* driverAt(url)
    node.signals.listen(({ sessionId }) => {
      if (heard.push(sessionId) === 1) throw new Error("a defect")
    })
    const tell = () => other.signals.send({ type: "changed", sessionId: "s", runnable: false })
    yield* until(() => tell() ?? heard.length)
    proxy.down = true
    proxy.dropAll()
    for (let tries = 0; tries < 2; tries++) yield* Effect.promise(() => once(proxy.server, "connection"))
    proxy.down = false
    const before = heard.length
    yield* until(() => tell() ?? heard.length > before)
    expect(logged).toEqual([expect.stringContaining("a defect"), expect.stringContaining("so this process polls")])
  })
)
