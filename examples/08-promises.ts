// An application that is not written in Effect keeps one `ManagedRuntime`, and awaits it.
import { Layer, ManagedRuntime, Schema } from "effect"
import { Agent, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const countStock = async (item: string): Promise<number> => item.length

const stock = Tool.make({
  name: "stock",
  description: "How many of an item are left.",
  parameters: Schema.Struct({ item: Schema.String }),
  replay: "safe",
  execute: ({ item }) => countStock(item)
})

const model = ScriptedModel.layer(({ messages }) => {
  const result = messages.findLast((message) => message.role === "tool")?.content[0]
  if (result === undefined) return { toolCalls: [{ name: "stock", input: { item: "lamp" } }] }
  return { text: result.isError ? "I couldn't count them." : "In stock." }
})

const runtime = ManagedRuntime.make(
  Rewake.layer({
    database: ".rewake/promises.db",
    agents: [Agent.make({ name: "clerk", model: "openai:gpt-6.1-sol", tools: [stock] })]
  }).pipe(Layer.provide(model))
)

const sessions = await runtime.runPromise(Sessions)
const session = await runtime.runPromise(sessions.create())
const input = await runtime.runPromise(sessions.prompt(session.id, { content: "Any lamps?" }))
const result = await runtime.runPromise(sessions.wait(session.id, input.id))
console.log(result.text)

// Lets running tools finish, and hands unfinished sessions to the next process.
await runtime.dispose()
