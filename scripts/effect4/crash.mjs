// `node crash.mjs DATABASE` is killed in mid-tool the first time, and finishes that session the second. It runs on either Effect.
import { Effect, Layer } from "effect"
import { Agent, Sessions, Tool, textOf } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const charge = Tool.make({
  name: "charge",
  description: "Kills its process.",
  execute: () => Effect.sync(() => process.kill(process.pid, "SIGKILL")),
  reconcile: () => Effect.succeed({ outcome: "done", result: "Charged once." })
})

const model = ScriptedModel.layer(({ messages }) => {
  const result = messages.find(({ role }) => role === "tool")
  return result ? { text: textOf(result.content[0].content) } : { toolCalls: [{ name: "charge" }] }
})

const program = Effect.gen(function* () {
  const sessions = yield* Sessions
  yield* sessions.create({ id: "s" })
  yield* sessions.prompt("s", { id: "first", content: "Charge." })
  console.log((yield* sessions.wait("s", "first")).text)
})

const agents = [Agent.make({ name: "billing", model: "scripted:model", tools: [charge] })]
await Effect.runPromise(
  Effect.provide(program, Layer.provide(Rewake.layer({ database: process.argv[2], agents }), model))
)
