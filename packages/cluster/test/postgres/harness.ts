import { SqlClient } from "@effect/sql/SqlClient"
import { Context, Effect, Exit, Layer, Schedule, Scope } from "effect"
import { Agent, Driver, SessionExecution, Sessions } from "rewake"
import { RewakeCluster } from "rewake/cluster"
import { ScriptedModel } from "rewake/testing"
import { freshDatabase, freshSchema, query } from "../../../../scripts/postgres.mjs"

export const server = process.env.REWAKE_TEST_POSTGRES
export const freshUrl = Effect.promise(() => freshSchema(server))
export const freshDatabaseUrl = Effect.promise(() => freshDatabase(server))
export const rows = (url, text, values) => Effect.promise(() => query(url, text, values))

export const driverAt = (url, options) =>
  Effect.map(Layer.build(RewakeCluster.driver(url, options)), Context.get(Driver))

/** Makes Rewake's tables. Signals need them, since their channel is named after a secret there. */
export const migrated = (url) => Effect.as(Effect.scoped(Layer.build(RewakeCluster.database(url))), url)

export const agentNamed = (name, tools = []) => Agent.make({ name, model: "test:model", tools })

/** A runtime that lasts until its `close`, or the test's end. */
export const nodeAt = (database, { script = () => ({ text: "Done." }), ...options } = {}) =>
  Effect.gen(function* () {
    const scope = yield* Effect.acquireRelease(Scope.make(), Scope.close)
    const layer = RewakeCluster.layer({ database, agents: [agentNamed("agent")], ...options })
    const context = yield* Layer.buildWithScope(Layer.provide(layer, ScriptedModel.layer(script)), scope)
    const [sessions, sql, execution] = [Sessions, SqlClient, SessionExecution].map((tag) => Context.get(context, tag))
    const ask = (id, agent) =>
      sessions.create({ id, agent }).pipe(
        Effect.zipRight(sessions.prompt(id, { content: "Go." })),
        Effect.flatMap((receipt) => sessions.wait(id, receipt.id))
      )
    return { sessions, sql, execution, ask, close: Scope.close(scope, Exit.void) }
  })

/** Asks again and again until the answer is truthy. The test's own timeout ends a wait in vain. */
export const until = (check) =>
  Effect.repeat(Effect.isEffect(check) ? check : Effect.sync(check), {
    until: Boolean,
    schedule: Schedule.passthrough(Schedule.spaced(25))
  })
