// Two subscriptions that every worker offers to serve, and the checks of what they were given.
import { SqlClient } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"

const types = ["input/admitted", "tool/result", "turn/end"]

export const subscriptionNames = ["plain", "transactional"]

export const createDeliveries = Effect.flatMap(SqlClient, (sql) =>
  Effect.zipRight(
    sql`CREATE TABLE torture_deliveries (session TEXT, seq INTEGER, nth INTEGER)`,
    sql`CREATE INDEX torture_deliveries_session ON torture_deliveries (session)`
  )
)

/** `nth` keeps the order in which a session's rows were written. */
const store = ({ sessionId, seq }) =>
  Effect.flatMap(
    SqlClient,
    (sql) => sql`INSERT INTO torture_deliveries (session, seq, nth)
      SELECT ${sessionId}, ${seq}, count(*) FROM torture_deliveries WHERE session = ${sessionId}`
  )

export const storedFor = (sessionId) =>
  Effect.flatMap(SqlClient, (sql) => sql`SELECT seq FROM torture_deliveries WHERE session = ${sessionId} ORDER BY nth`)

/** Now and then a handler fails after its work, so that the event must come again. */
const mayFail = Effect.suspend(() => (Math.random() < 0.01 ? Effect.fail("Try again.") : Effect.void))

export const subscribe = (sessions, { ledger, worker }) => {
  const note = ({ sessionId, seq }) => Effect.sync(() => ledger.add(sessionId, { kind: "delivered", seq, worker }))
  const common = { types, from: "start" }
  return Effect.all(
    [
      sessions.subscribe({ ...common, name: "plain" }, (event) => Effect.zipRight(note(event), mayFail)),
      sessions.subscribe({ ...common, name: "transactional", transactional: true }, (event) =>
        Effect.zipRight(store(event), mayFail)
      )
    ],
    { concurrency: "unbounded" }
  ).pipe(Effect.retry({ while: ({ _tag }) => _tag === "StorageError", schedule: Schedule.spaced(100) }))
}

/** A delivery may be repeated, so order is judged by each event's first. */
export function* checkDeliveries(log, ledger, stored) {
  const due = log.filter(({ type }) => types.includes(type)).map(({ seq }) => seq)
  const plain = [...new Set(ledger.filter(({ kind }) => kind === "delivered").map(({ seq }) => seq))]
  for (const [name, given] of Object.entries({ plain, transactional: stored.map(({ seq }) => seq) })) {
    if (`${given}` !== `${due}`) yield `The ${name} subscription got the events ${given}, and not ${due}.`
  }
}
