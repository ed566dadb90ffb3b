// A large refund waits for a person. It costs no memory while it waits, and any process can decide it.
import { Effect, Layer, Schema, Stream } from "effect"
import { Agent, isEvent, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const refund = Tool.make({
  name: "refund",
  description: "Refund an amount of an order.",
  parameters: Schema.Struct({ order: Schema.String, amount: Schema.Number }),
  approval: ({ amount }) => amount > 100,
  execute: ({ order, amount }) => Effect.succeed(`Refunded ${amount} for order ${order}.`)
})

const Live = Rewake.layer({
  database: ".rewake/approval.db",
  agents: [Agent.make({ name: "support", model: "anthropic:claude-sonnet-5-5", tools: [refund] })]
}).pipe(
  Layer.provide(
    ScriptedModel.layer(({ messages }) =>
      messages.at(-1)?.role === "tool"
        ? { text: "Your refund is on its way." }
        : { toolCalls: [{ name: "refund", input: { order: "42", amount: 250 } }] }
    )
  )
)

const ask = Effect.gen(function* () {
  const sessions = yield* Sessions
  const { id } = yield* sessions.create()
  const input = yield* sessions.prompt(id, { content: "Please refund order 42." })
  yield* sessions.events(id, { follow: true }).pipe(
    Stream.takeUntil((event) => isEvent(event, "approval/requested")),
    Stream.runDrain
  )
  return input
})
const input = await Effect.runPromise(Effect.provide(ask, Live))

// That runtime is closed. This one could be next week's.
const decide = Effect.gen(function* () {
  const sessions = yield* Sessions
  for (const approval of (yield* sessions.get(input.sessionId)).approvals) {
    console.log(`Approving ${approval.tool} ${JSON.stringify(approval.input)}`)
    yield* sessions.approve(input.sessionId, approval.id)
  }
  console.log((yield* sessions.wait(input.sessionId, input.id)).text)
})
await Effect.runPromise(Effect.provide(decide, Live))
