// An agent with one tool, on SQLite. Swap the scripted model for `Providers.layer` to use a real one.
import { Effect, Layer, Schema } from "effect"
import { Agent, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const weather = Tool.make({
  name: "weather",
  description: "Today's weather in a city.",
  parameters: Schema.Struct({ city: Schema.String }),
  replay: "safe",
  execute: ({ city }) => Effect.succeed({ city, sky: "clear" })
})

const guide = Agent.make({ name: "guide", model: "anthropic:claude-sonnet-5-5", tools: [weather] })

// It goes by the tool's result, wherever that stands: after a crash, a note from Rewake may follow it.
const model = ScriptedModel.layer(({ messages }) => {
  const result = messages.findLast((message) => message.role === "tool")?.content[0]
  if (result === undefined) return { toolCalls: [{ name: "weather", input: { city: "Oslo" } }] }
  return { text: result.isError ? "I couldn't get the forecast." : "Clear skies in Oslo." }
})

const program = Effect.gen(function* () {
  const sessions = yield* Sessions
  const session = yield* sessions.create({ agent: "guide" })
  const input = yield* sessions.prompt(session.id, { content: "Do I need an umbrella in Oslo?" })
  const result = yield* sessions.wait(session.id, input.id)
  console.log(`${result.text} (${result.steps} steps)`)
})

const Live = Rewake.layer({ database: ".rewake/quick-start.db", agents: [guide] }).pipe(Layer.provide(model))
await Effect.runPromise(Effect.provide(program, Live))
