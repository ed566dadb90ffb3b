// The agent asks its user a question. The session waits in the database, and any process can bring the answer.
import { Effect, Layer, Schema } from "effect"
import { Agent, Sessions, Tool, textOf } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const Question = Schema.Struct({ question: Schema.String })

// It has no `execute`: its result is the answer, or an error if none comes in time.
const askCustomer = Tool.external({
  name: "ask_customer",
  description: "Ask the customer a question.",
  parameters: Question,
  answer: Schema.NonEmptyString,
  timeout: "3 days"
})

const model = ScriptedModel.layer(({ messages }) => {
  const result = messages.findLast((message) => message.role === "tool")?.content[0]
  if (result === undefined) return { toolCalls: [{ name: "ask_customer", input: { question: "Which size?" } }] }
  return { text: result.isError ? "I got no answer." : `Ordered in size ${textOf(result.content)}.` }
})

const Live = Rewake.layer({
  database: ".rewake/question.db",
  agents: [Agent.make({ name: "shop", model: "anthropic:claude-sonnet-5-5", tools: [askCustomer] })]
}).pipe(Layer.provide(model))

// A request handler returns whichever comes first: the result, or what the session needs someone for.
const order = Effect.gen(function* () {
  const sessions = yield* Sessions
  const { id } = yield* sessions.create()
  const input = yield* sessions.prompt(id, { content: "I'd like the blue shirt." })
  const { waits = [] } = yield* sessions.resultOrWaits(id, input.id)
  return { input, waits }
})
const { input, waits } = await Effect.runPromise(Effect.provide(order, Live))

// That runtime is closed. This one could be tomorrow's.
const reply = Effect.gen(function* () {
  const sessions = yield* Sessions
  for (const wait of waits) {
    const { question } = yield* Schema.decodeUnknown(Question)(wait.input)
    console.log(`The agent asks: ${question}`)
    yield* sessions.answer(input.sessionId, wait.key, "M", { by: "customer" })
  }
  console.log((yield* sessions.wait(input.sessionId, input.id)).text)
})
await Effect.runPromise(Effect.provide(reply, Live))
