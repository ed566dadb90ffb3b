// The race's workload through `rewake-effect4`, as its scenario has built it.
import { createRequire } from "node:module"
import { Effect, Layer, ManagedRuntime, Schema } from "effect4"
import { SqlClient } from "effect4/sql/SqlClient"
import { compete } from "../contest.mjs"
import { tool } from "../workload.mjs"

const { resolve } = createRequire(new URL("../../../.rewake/effect4/", import.meta.url))
const [{ Agent, Sessions, Tool }, { Rewake }, { ScriptedModel }] = await Promise.all(
  ["", "/node", "/testing"].map((subpath) => import(resolve(`rewake-effect4${subpath}`)))
)

compete(async (database, workload) => {
  const parameters = Schema.Struct({ step: Schema.Finite })
  const tools = [Tool.make({ ...tool, parameters, execute: (input) => Effect.sync(() => workload.tool(input)) })]
  const agents = [Agent.make({ name: "bench", model: "scripted:bench", compaction: false, maxSteps: 1_000_000, tools })]
  const model = ScriptedModel.layer(({ messages }) => {
    const { text, call } = workload.model(messages)
    return { text, toolCalls: call && [call] }
  })
  const runtime = ManagedRuntime.make(Layer.provide(Rewake.layer({ database, agents }), model))
  const sessions = await runtime.runPromise(Sessions)
  return {
    run: ([prompt]) =>
      sessions.create({ id: prompt }).pipe(
        Effect.andThen(sessions.prompt(prompt, { content: prompt })),
        Effect.flatMap(({ id }) => sessions.wait(prompt, id)),
        runtime.runPromise
      ),
    synchronous: async () =>
      (await runtime.runPromise(SqlClient.use((sql) => sql.withTransaction(sql`PRAGMA synchronous`))))[0],
    close: () => runtime.dispose()
  }
})
