import { SqlClient } from "@effect/sql/SqlClient"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Schema } from "effect"
import { Tool } from "rewake"
import { startPgBouncer } from "../../../../scripts/pgbouncer.mjs"
import { endsConnection } from "../../src/postgres/errors.js"
import { detectPoolMode } from "../../src/postgres/poolMode.js"
import { agentNamed, driverAt, freshDatabaseUrl, migrated, nodeAt, rows, until } from "./harness.js"

const behind = (mode, settings = {}) =>
  Effect.gen(function* () {
    const direct = yield* freshDatabaseUrl
    const { url } = yield* Effect.acquireRelease(
      Effect.promise(() => startPgBouncer(direct, { pool_mode: mode, ...settings })),
      (pooler) => Effect.promise(pooler.stop)
    )
    return { direct, url }
  })

const listening = (url, options) =>
  Effect.map(driverAt(url, options), ({ signals }) => {
    const heard = []
    signals.listen(({ sessionId }) => heard.push(sessionId))
    return { heard, tell: (sessionId) => signals.send({ type: "changed", sessionId, runnable: false }) }
  })

describe.each(["session", "transaction"])("behind PgBouncer in %s mode", (mode) => {
  it.scopedLive("the mode is detected, however the pooler picks its connections", () =>
    Effect.gen(function* () {
      for (const server_round_robin of [0, 1]) {
        const { url } = yield* behind(mode, { server_round_robin })
        yield* Effect.replicateEffect(rows(url, "SELECT pg_sleep(0.05)"), 2, { concurrency: 2 })
        const server = { config: { connectionString: url }, silenceMillis: 60_000 }
        expect(yield* Effect.promise(() => detectPoolMode(server))).toBe(mode)
      }
    })
  )

  it.scopedLive("runners and a client that start at once run many sessions, and each tool takes effect once", () =>
    Effect.gen(function* () {
      const { url } = yield* behind(mode, { default_pool_size: mode === "session" ? 70 : 5 })
      yield* rows(url, "CREATE TABLE effects (session TEXT)")
      const execute = (_, { sessionId }) =>
        Effect.flatMap(SqlClient, (sql) => sql`INSERT INTO effects VALUES (${sessionId})`)
      const parameters = Schema.Struct({})
      const tool = Tool.make({ name: "sql", description: "Writes.", parameters, transactional: true, execute })
      const script = ({ messages }) => (messages.length === 1 ? { toolCalls: [{ name: "sql" }] } : { text: "Done." })
      const [client] = yield* Effect.forEach(
        [{ worker: false }, { listen: 0 }, { listen: 0 }],
        (role) => nodeAt(url, { agents: [agentNamed("agent", [tool])], script, ...role }),
        { concurrency: 3 }
      )
      const ids = Array.from({ length: 30 }, (_, index) => `s${index}`)
      const results = yield* Effect.forEach(ids, (id) => client.ask(id), { concurrency: "unbounded" })
      expect(results.map(({ text }) => text)).toEqual(ids.map(() => "Done."))
      expect((yield* rows(url, "SELECT * FROM effects")).map(({ session }) => session).sort()).toEqual(ids.sort())
      expect((yield* client.sessions.verify()).problems).toEqual([])
    })
  )

  it.scopedLive("the timeouts hold, and the pooler's other clients don't get them", () =>
    Effect.gen(function* () {
      const { url } = yield* behind(mode)
      yield* rows(url, "CREATE TABLE counter AS SELECT 0 AS n")
      const bump = "UPDATE counter SET n = n + 1"
      const holder = yield* (yield* driverAt(url, { idleTransactionTimeout: "10 minutes" })).begin
      yield* holder.query(bump)
      const hasty = yield* driverAt(url, { lockTimeout: 500, idleTransactionTimeout: 1000 })
      expect(yield* Effect.flip(hasty.query(bump))).toMatchObject({ reason: "busy" })
      const blocked = yield* hasty.begin
      expect(yield* Effect.flip(blocked.query(bump))).toMatchObject({ reason: "busy" })
      yield* Effect.all([blocked.rollback, holder.rollback])
      expect(yield* rows(url, "SHOW lock_timeout")).toEqual([{ lock_timeout: "0" }])

      const frozen = yield* hasty.begin
      yield* frozen.query(bump)
      yield* rows(url, bump)
      expect(yield* Effect.flip(frozen.commit)).toMatchObject({ reason: "unavailable" })
      expect(yield* rows(url, "SELECT n FROM counter")).toEqual([{ n: 1 }])
    })
  )

  it.scopedLive("an interrupted statement is cancelled on the server, inside a transaction and outside", () =>
    Effect.gen(function* () {
      const { url, direct } = yield* behind(mode)
      const { sql } = yield* nodeAt(url, { worker: false })
      const sleepers = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
      for (const slow of [sql`SELECT pg_sleep(600)`, sql.withTransaction(sql`SELECT pg_sleep(600)`)]) {
        const fiber = yield* Effect.fork(slow)
        yield* until(Effect.map(rows(direct, sleepers), (found) => found.length))
        yield* Fiber.interrupt(fiber)
        expect(yield* rows(direct, sleepers)).toEqual([])
      }
    })
  )

  it.scopedLive("a signal reaches the others once, and does not come back to its sender", () =>
    Effect.gen(function* () {
      const { url, direct } = yield* behind(mode)
      yield* migrated(direct)
      const options = mode === "transaction" ? { signalsUrl: direct } : {}
      const [a, b, plain] = yield* Effect.all([listening(url, options), listening(url, options), listening(url)])
      // Each begins to listen a moment after it is asked to.
      yield* until(() => plain.tell("ready?") ?? (a.heard.length && b.heard.length))
      a.tell("from a")
      yield* until(() => b.heard.includes("from a"))
      plain.tell("from plain")
      yield* until(() => a.heard.includes("from plain") && b.heard.includes("from plain"))
      const told = [a, b].map(({ heard }) => heard.filter((text) => text !== "ready?"))
      expect(told).toEqual([["from plain"], ["from a", "from plain"]])
    })
  )
})

it.scopedLive("a signalsUrl that can't listen is refused", () =>
  Effect.gen(function* () {
    const { url } = yield* behind("transaction")
    expect((yield* Effect.flip(driverAt(url, { signalsUrl: url }))).message).toContain("a pooler in transaction mode")
  })
)

it.scopedLive("a connection that the pooler gave up on is known to be lost, and is not used again", () =>
  Effect.gen(function* () {
    const { url } = yield* behind("transaction", { default_pool_size: 1, query_wait_timeout: 1 })
    const [holder, waiter] = [yield* nodeAt(url, { worker: false }), yield* driverAt(url)]
    const select = Effect.scoped(
      Effect.flatMap(waiter.reserve, (connection) => connection.execute("SELECT 1 AS n", []))
    )
    yield* select
    const [held, release] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
    const holding = yield* Effect.fork(
      holder.sql.withTransaction(Effect.all([holder.sql`SELECT 1`, held.open, release.await]))
    )
    yield* held.await
    const error = yield* Effect.flip(select)
    expect([error.message, endsConnection(error)]).toEqual(["query_wait_timeout", true])
    const next = yield* Effect.fork(select)
    yield* Effect.zipRight(release.open, holding)
    expect(yield* next).toEqual([{ n: 1 }])
  })
)
