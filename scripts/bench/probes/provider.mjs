import assert from "node:assert/strict"
import { createAnthropic } from "@ai-sdk/anthropic"
import { createOpenAICompatible } from "@ai-sdk/openai-compatible"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Rewake } from "rewake/node"
import { Providers } from "rewake/providers"
import { median, range, timed } from "../measure.mjs"
import { offer } from "../processes.mjs"
import { makeAgent, open } from "../runtime.mjs"
import { modelText, tool, toolText } from "../workload.mjs"

const apiKey = "not-a-key"
const batch = 10
const { name } = tool

const languageModels = {
  anthropic: (baseURL) => createAnthropic({ baseURL, apiKey }).messages("claude-sonnet-5-5"),
  compat: (baseURL) =>
    createOpenAICompatible({ baseURL, apiKey, name: "compat", includeUsage: true }).chatModel("bench")
}

const text = (value) => [{ type: "text", text: value }]

/** A prompt, exchanges and another prompt. `call` and `result` write a tool's parts in the caller's own form. */
const history = (length, call, result) => [
  { role: "user", content: text("Work.") },
  ...range((length - 2) / 2).flatMap((step) => [
    {
      role: "assistant",
      content: [...text(modelText(step)), { type: "tool-call", input: { step }, ...call(`call_${step}`) }]
    },
    { role: "tool", content: [{ type: "tool-result", ...result(`call_${step}`, toolText(step)) }] }
  ]),
  { role: "user", content: text("Go on.") }
]

const bare = ({ provider, baseUrl, messages, deltas }) => {
  const model = languageModels[provider](baseUrl)
  const options = {
    prompt: history(
      messages,
      (toolCallId) => ({ toolCallId, toolName: name }),
      (toolCallId, value) => ({ toolCallId, toolName: name, output: { type: "text", value } })
    ),
    tools: [{ type: "function", ...tool, inputSchema: { type: "object", properties: { step: { type: "number" } } } }]
  }
  const call = async () => {
    let seen = 0
    for await (const part of (await model.doStream(options)).stream) if (part.type === "text-delta") seen++
    assert.equal(seen, deltas)
  }
  return async () => {
    const times = []
    for (const _ of range(batch)) times.push(await timed(call))
    return median(times)
  }
}

/** A whole step, from one run of the tool to the next: the request, the stream and both commits. */
const rewake = async ({ provider, baseUrl, messages, deltas, database }) => {
  let toolTimes
  const execute = ({ step }) => Effect.sync(() => toolTimes.push(performance.now())).pipe(Effect.as(toolText(step)))
  const model = `${provider}:${languageModels[provider](baseUrl).modelId}`
  const agents = [{ ...makeAgent({ model, execute }), maxSteps: batch + 1 }]
  const { run, sessions } = await open(
    Layer.provide(Rewake.layer({ database, agents }), Providers.layerWith({ baseUrl, apiKey }))
  )
  // A step adds two messages, so this many are the average over a batch.
  const seed = history(
    messages - batch,
    (id) => ({ id, name }),
    (callId, value) => ({ callId, name, content: text(value) })
  )
  return async () => {
    toolTimes = []
    const { id } = await run(sessions.create({ messages: seed.slice(0, -1) }))
    const receipt = await run(sessions.prompt(id, { content: seed.at(-1).content }))
    const result = await run(sessions.wait(id, receipt.id))
    assert.equal(result.finishReason, "max-steps", result.reason)
    assert.equal(result.text, "ab ".repeat(deltas))
    assert.equal(toolTimes.length, batch + 1)
    return median(range(batch).map((step) => toolTimes[step + 1] - toolTimes[step]))
  }
}

let runBatch

offer({
  prepare: async ({ side, ...input }) => {
    runBatch = await { bare, rewake }[side](input)
  },
  batch: () => runBatch()
})
