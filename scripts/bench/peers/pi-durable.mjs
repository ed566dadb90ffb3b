// The model is a minimal provider, since pi's own test provider spends time on estimating tokens.
import assert from "node:assert/strict"
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context"
import { createAssistantMessageEventStream } from "@earendil-works/pi-ai"
import { createModels, createProvider } from "@earendil-works/pi-ai/models"
import { fauxAssistantMessage, fauxProvider, fauxText, fauxToolCall } from "@earendil-works/pi-ai/providers/faux"
import { createRegistry, defineExtension, defineTool, Harness } from "@earendil-works/pi-durable"
import { SqliteStorage } from "@earendil-works/pi-durable/storage/sqlite"
import { openNodeSqliteDatabase } from "@earendil-works/pi-durable/storage/sqlite/node"
import { compete, durablePragmas } from "../contest.mjs"
import { tool } from "../workload.mjs"

const model = { ...fauxProvider({ api: "faux" }).getModel(), contextWindow: 1e9 }

// pi's own faux provider prints the whole history at each call to estimate tokens, which would count against pi.
const scriptedProvider = (workload) => {
  const stream = (_model, { messages }) => {
    // The one system message declares the tool.
    const { text, call } = workload.model(messages, 1)
    const message = call
      ? fauxAssistantMessage([fauxText(text), fauxToolCall(call.name, call.input, call)], { stopReason: "toolUse" })
      : fauxAssistantMessage(text)
    const events = createAssistantMessageEventStream()
    events.push({ type: "done", reason: message.stopReason, message })
    events.end(message)
    return events
  }
  return createProvider({
    id: model.provider,
    auth: { apiKey: { name: "None", resolve: async () => ({ auth: {} }) } },
    models: [model],
    api: { stream, streamSimple: stream }
  })
}

compete(async (file, workload) => {
  const models = createModels()
  models.setProvider(scriptedProvider(workload))
  const lookup = defineTool({
    ...tool,
    parameters: { type: "object", properties: { step: { type: "number" } }, required: ["step"] },
    execute: async (input) => ({ output: [{ type: "text", text: workload.tool(input) }] })
  })
  const registry = createRegistry()
  registry.install(defineExtension({ name: "bench", tools: [lookup] }))
  const database = await openNodeSqliteDatabase(file)
  await database.exec(durablePragmas)
  const settings = { compaction: { enabled: false } }
  const harness = await Harness.open(await SqliteStorage.open(database), { models, registry, settings }, context)
  const agent = { model: { provider: model.provider, modelId: model.id } }
  return {
    run: async (prompts) => {
      const conversation = await harness.createConversation({ ownership: { kind: "ownerless" }, agent }, context)
      for (const prompt of prompts) {
        const submission = await conversation.submit({ type: "input", content: prompt }, context)
        const settled = await submission.wait(context)
        assert.equal(settled.status, "done", JSON.stringify(settled))
      }
    },
    synchronous: () => database.get("PRAGMA synchronous"),
    close: () => harness.close(context)
  }
})
