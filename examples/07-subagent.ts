// An agent is another's tool. Each call is a child session, as durable as its parent.
import { Effect, Layer } from "effect"
import { Agent, Sessions } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const researcher = Agent.make({ name: "researcher", model: "anthropic:claude-haiku-5-5", system: "Find facts." })

const editor = Agent.make({
  name: "editor",
  model: "anthropic:claude-sonnet-5-5",
  tools: [Agent.asTool(researcher, { description: "Looks one thing up." })]
})

const model = ScriptedModel.layer(({ system, messages }) => {
  const usage = { outputTokens: 10 }
  if (system === researcher.system) return { text: "It is 8,849 m high.", usage }
  const result = messages.findLast((message) => message.role === "tool")?.content[0]
  if (result !== undefined) return { text: result.isError ? "The research failed." : "The article is written.", usage }
  return { toolCalls: [{ name: "researcher", input: { prompt: "How high is Everest?" } }], usage }
})

const program = Effect.gen(function* () {
  const sessions = yield* Sessions
  const { id } = yield* sessions.create({ agent: "editor" })
  const input = yield* sessions.prompt(id, { content: "Write about Everest." })
  const { text, usage } = yield* sessions.wait(id, input.id)
  const children = yield* sessions.list({ parentId: id })
  console.log(`${text} (${children.sessions.length} subagent, ${usage.outputTokens} tokens in all)`)
})

const Live = Rewake.layer({ database: ".rewake/subagent.db", agents: [editor] }).pipe(Layer.provide(model))
await Effect.runPromise(Effect.provide(program, Live))
