// A worker that takes calls of `Sessions` over IPC. It is run from inside either build, and uses only what both have.
import { Effect, Layer, ManagedRuntime, Schema } from "effect"
import { Agent, SessionRuntime, Sessions, Tool } from "rewake"
import { RewakeCluster } from "rewake/cluster"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const [location] = process.argv.slice(2)
let finishCharge
const charge = Tool.make({
  name: "charge",
  description: "Charge the card.",
  parameters: Schema.Struct({}),
  execute: () =>
    Effect.async((resume) => {
      finishCharge = () => resume(Effect.succeed("Charged."))
      process.send({ charging: true })
    })
})
const model = ScriptedModel.layer(({ messages }) =>
  messages.length === 1 ? { toolCalls: [{ name: "charge" }] } : { text: "Done." }
)
const database = location.startsWith("postgres") ? RewakeCluster.database(location) : Rewake.database(location)
const agents = [Agent.make({ name: "main", model: "test:one", tools: [charge] })]
const runtime = ManagedRuntime.make(Layer.provide(SessionRuntime.layer({ agents, lease: 2000 }), [model, database]))

process.on("message", async ({ method, args }) => {
  if (method === "finishCharge") return process.send({ value: finishCharge() })
  const call = Effect.flatMap(Sessions, (sessions) => sessions[method](...args))
  const answer = Effect.match(call, {
    onSuccess: (value) => ({ value }),
    onFailure: ({ message }) => ({ error: message })
  })
  process.send(await runtime.runPromise(answer))
})
await runtime.runtime()
process.send({ ready: true })
