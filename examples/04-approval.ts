// A large refund waits for a person. It costs no memory while it waits, and any process can decide it.
import { Effect, Layer, Schema } from "effect"
import { Agent, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const refund = Tool.make({
  name: "refund",
  description: "Refund an amount of an order.",
  parameters: Schema.Struct({ order: Schema.String, amount: Schema.Number }),
  approval: ({ amount }) => amount > 100,
  execute: ({ order, amount }) => Effect.succeed(`Refunded ${amount} for order ${order}.`)
})

const model = ScriptedModel.layer(({ messages }) => {
  const result = messages.findLast((message) => message.role === "tool")?.content[0]
  if (result === undefined) return { toolCalls: [{ name: "refund", input: { order: "42", amount: 250 } }] }
  return { text: result.isError ? "I can't confirm your refund." : "Your refund is on its way." }
})

const Live = Rewake.layer({
  database: ".rewake/approval.db",
  agents: [Agent.make({ name: "support", model: "anthropic:claude-sonnet-5-5", tools: [refund] })]
}).pipe(Layer.provide(model))

const ask = Effect.gen(function* () {
  const sessions = yield* Sessions
  const { id } = yield* sessions.create()
  const input = yield* sessions.prompt(id, { content: "Please refund order 42." })
  // It ends with the result, or as soon as the session needs someone.
  yield* sessions.resultOrWaits(id, input.id)
  return input
})
const input = await Effect.runPromise(Effect.provide(ask, Live))

// That runtime is closed. This one could be next week's.
const decide = Effect.gen(function* () {
  const sessions = yield* Sessions
  for (const approval of (yield* sessions.get(input.sessionId)).approvals) {
    console.log(`Approving ${approval.tool} ${JSON.stringify(approval.input)}`)
    yield* sessions.approve(input.sessionId, approval.id, { by: "supervisor" })
  }
  console.log((yield* sessions.wait(input.sessionId, input.id)).text)
})
await Effect.runPromise(Effect.provide(decide, Live))
