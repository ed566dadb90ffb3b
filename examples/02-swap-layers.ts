// A test keeps the agent and the runtime, and swaps the model and the service that the tool calls.
import assert from "node:assert/strict"
import { Context, Effect, Layer, Schema } from "effect"
import { Agent, Sessions, Tool } from "rewake"
import { ScriptedModel, TestRuntime } from "rewake/testing"

class Mailer extends Context.Tag("Mailer")<Mailer, { readonly send: (to: string) => Effect.Effect<void> }>() {}

const remind = Tool.make({
  name: "remind",
  description: "Send a reminder.",
  parameters: Schema.Struct({ to: Schema.String }),
  execute: ({ to }) => Effect.flatMap(Mailer, (mailer) => Effect.as(mailer.send(to), "Sent."))
})

const assistant = Agent.make({ name: "assistant", model: "openai:gpt-6.1-sol", tools: [remind] })

const model = ScriptedModel.layer(({ messages }) => {
  const result = messages.findLast((message) => message.role === "tool")?.content[0]
  if (result === undefined) return { toolCalls: [{ name: "remind", input: { to: "billing@example.com" } }] }
  return { text: result.isError ? "The reminder may not have gone out." : "Reminded." }
})

const sent: Array<string> = []
const Test = TestRuntime.layer({ agents: [assistant] }).pipe(
  // Leave out either of these, and the program no longer compiles.
  Layer.provide([Layer.succeed(Mailer, { send: (to) => Effect.sync(() => void sent.push(to)) }), model])
)

const test = Effect.gen(function* () {
  const sessions = yield* Sessions
  const { id } = yield* sessions.create()
  const input = yield* sessions.prompt(id, { content: "Remind billing." })
  assert.equal((yield* sessions.wait(id, input.id)).finishReason, "completed")
  assert.deepEqual(sent, ["billing@example.com"])
  console.log(`Sent to ${sent.join()}`)
})

await Effect.runPromise(Effect.provide(test, Test))
