// An export becomes a regression test: it shows what a change to the agent would do to a recorded session.
import { Console, Effect, Layer, Schema, Stream } from "effect"
import { Agent, Sessions, Tool } from "rewake"
import { Replay, ScriptedModel, TestRuntime } from "rewake/testing"

const refund = { name: "refund", description: "Refund an order.", execute: () => Effect.succeed("Refunded.") }

const support = Agent.make({
  name: "support",
  model: "scripted:model",
  system: "Be brief.\nRefund up to $100.",
  tools: [Tool.make({ ...refund, parameters: Schema.Struct({ order: Schema.String }) })]
})

const changed = Agent.make({
  ...support,
  system: "Be brief.\nRefund up to $50.",
  tools: [Tool.make({ ...refund, parameters: Schema.Struct({ id: Schema.String }) })]
})

const model = ScriptedModel.layer(({ messages }) =>
  messages.length === 1 ? { toolCalls: [{ name: "refund", input: { order: "42" } }] } : { text: "It is refunded." }
)

// In real life this comes from production, as `rewake export order-42`.
const record = Effect.gen(function* () {
  const sessions = yield* Sessions
  const session = yield* sessions.create({ id: "order-42" })
  const input = yield* sessions.prompt(session.id, { content: "Refund order 42." })
  yield* sessions.wait(session.id, input.id)
  return yield* Stream.mkString(sessions.export(session.id))
}).pipe(Effect.provide(Layer.provide(TestRuntime.layer({ agents: [support] }), model)))

const program = Effect.gen(function* () {
  const recording = yield* record
  for (const agent of [support, changed]) {
    const { steps, differences } = yield* Replay.run({ recording, agents: [agent] })
    yield* Console.log(`${steps} steps, ${differences.length} differences`)
    for (const { seq, summary } of differences) yield* Console.log(`\nAt seq ${seq}: ${summary}`)
  }
})

await Effect.runPromise(program)
