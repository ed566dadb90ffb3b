// A web process admits prompts and waits for results. A worker process beside it runs them. They share only the file.
import { fork } from "node:child_process"
import { fileURLToPath } from "node:url"
import { Effect, Layer } from "effect"
import { Agent, SessionRecovery, Sessions } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const database = ".rewake/background.db"

const worker = Effect.flatMap(SessionRecovery, (recovery) => recovery.untilIdle).pipe(
  // A worker that stays is `Layer.launch` of this same layer.
  Effect.provide(
    Rewake.layer({ database, agents: [Agent.make({ name: "writer", model: "openai:gpt-6.1-sol" })] }).pipe(
      Layer.provide(ScriptedModel.layer(() => ({ text: "The report is ready." })))
    )
  )
)

const web = Effect.gen(function* () {
  const sessions = yield* Sessions
  const { id } = yield* sessions.create({ agent: "writer" })
  const input = yield* sessions.prompt(id, { content: "Write the report." })
  console.log("Accepted, with no worker running yet.")
  const jiti = new URL("lib/jiti-cli.mjs", import.meta.resolve("jiti/package.json"))
  fork(jiti, [fileURLToPath(import.meta.url), "worker"])
  console.log((yield* sessions.wait(id, input.id)).text)
}).pipe(Effect.provide(Rewake.layer({ database, worker: false })))

await (process.argv.includes("worker") ? Effect.runPromise(worker) : Effect.runPromise(web))
