// The agents under torture: one for each provider protocol, with a tool of each kind.
import { SqlClient } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Agent, Extension, Tool } from "rewake"

export const models = { anthropic: "anthropic:claude-sonnet-5-5", openai: "openai:gpt-6.1-sol", compat: "compat:local" }

export const createBookings = Effect.flatMap(SqlClient, (sql) => sql`CREATE TABLE torture_bookings (ticket TEXT)`)
export const readBookings = Effect.flatMap(SqlClient, (sql) => sql`SELECT ticket FROM torture_bookings`)

/** The model gives each call a ticket of its own, so the ledger knows a call without trusting the runtime. */
const parameters = Schema.Struct({ ticket: Schema.String, millis: Schema.Number })

export const workloadOf = ({ worker, ledger, onWork }) => {
  const execute = ({ ticket, millis }, { sessionId, idempotencyKey: key }) =>
    Effect.gen(function* () {
      ledger.add(sessionId, { kind: "start", ticket, key, worker })
      onWork()
      yield* Effect.sleep(millis)
      ledger.add(sessionId, { kind: "effect", ticket, key, worker })
      yield* Effect.sleep(millis / 2)
      return `${ticket} by ${worker}`
    })
  const reconcile = ({ ticket, millis }, { sessionId, idempotencyKey }) =>
    Effect.map(Effect.sleep(millis), () => {
      const effect = ledger.read(sessionId).find(({ kind, key }) => kind === "effect" && key === idempotencyKey)
      return effect ? { outcome: "done", result: `${ticket} by ${effect.worker}` } : { outcome: "never-happened" }
    })
  const book = ({ ticket }) =>
    Effect.flatMap(SqlClient, (sql) => Effect.as(sql`INSERT INTO torture_bookings (ticket) VALUES (${ticket})`, ticket))

  const tools = Object.entries({
    unsafe: { execute },
    safe: { execute, replay: "safe" },
    reconciled: { execute, reconcile },
    approved: { execute, approval: true },
    transactional: { execute: book, transactional: true }
  }).map(([name, behaviour]) => Tool.make({ name, description: `A call that is ${name}.`, parameters, ...behaviour }))

  const common = { system: "Use the tools.", maxRetries: 50, maxConsecutiveMistakes: 1000 }
  const subagent = Agent.asTool(Agent.make({ ...common, name: "subagent", model: models.compat, tools }), {
    description: "Hand a task on."
  })
  const witness = Extension.make({
    name: "witness",
    setup: Effect.succeed({
      onEvent: ({ sessionId, seq }) => Effect.sync(() => ledger.add(sessionId, { kind: "wrote", seq, worker }))
    })
  })
  return {
    agents: Object.entries(models).map(([name, model]) =>
      Agent.make({ ...common, name, model, tools: [...tools, subagent] })
    ),
    extensions: [witness]
  }
}
