// A webhook's event, the row that it projects and the prompt that it causes are one transaction. A redelivery adds nothing.
import { SqlClient } from "@effect/sql/SqlClient"
import { Effect, Layer, Schema } from "effect"
import { Agent, Extension, Sessions } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const builds = Extension.make({
  name: "builds",
  setup: Effect.gen(function* () {
    const sql = yield* SqlClient
    yield* sql`CREATE TABLE IF NOT EXISTS failed_builds (session TEXT NOT NULL, branch TEXT NOT NULL)`
    const failed = Extension.event({
      type: "build/failed",
      schema: Schema.Struct({ branch: Schema.String }),
      project: ({ branch }, { sessionId }) => sql`INSERT INTO failed_builds VALUES (${sessionId}, ${branch})`,
      reset: (sessionId) => sql`DELETE FROM failed_builds WHERE session = ${sessionId}`
    })
    return { events: [failed], rules: { branches: "Never push to main." } }
  })
})

const Live = Rewake.layer({
  database: ".rewake/webhook.db",
  agents: [Agent.make({ name: "medic", model: "openai:gpt-6.1-sol", system: "You mend builds." })],
  extensions: [builds]
}).pipe(Layer.provide(ScriptedModel.layer(() => ({ text: "Looking into it." }))))

const program = Effect.gen(function* () {
  const sessions = yield* Sessions
  const sql = yield* SqlClient
  const { id } = yield* sessions.create()
  const deliver = sessions.ingest(id, {
    type: "build/failed",
    data: { branch: "release" },
    input: { id: "delivery-1", content: "The build of release failed." }
  })
  yield* deliver
  yield* deliver
  const { text } = yield* sessions.wait(id, "delivery-1")
  const rows = yield* sql`SELECT branch FROM failed_builds WHERE session = ${id}`
  console.log(`${text} (${rows.length} failure recorded)`)
})

await Effect.runPromise(Effect.provide(program, Live))
