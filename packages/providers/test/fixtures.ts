import { Effect, Layer, Logger } from "effect"
import { Model } from "rewake"
import { Providers } from "rewake/providers"
import { StrictServer } from "rewake/testing"

export const key = "test-key-0123456789"
export const [claude, gpt, deepseek] = ["anthropic:claude-sonnet-4-5", "openai:gpt-5", "compat:org/deepseek:7b"]
export const models = [claude, gpt, deepseek]

export const text = (text) => ({ type: "text", text })
export const user = (...parts) => ({ role: "user", content: parts.map((p) => (typeof p === "string" ? text(p) : p)) })
export const assistant = (...content) => ({ role: "assistant", content })
export const call = (id, input = {}) => ({ type: "tool-call", id, name: "read", input })
export const result = (callId, content = [text("Done.")], isError = false) => ({
  role: "tool",
  content: [{ type: "tool-result", callId, name: "read", content, isError }]
})
export const image = (length = 40, digit = "A") => ({
  type: "image",
  mediaType: "image/png",
  data: digit.repeat(length)
})
export const pdf = { type: "file", mediaType: "application/pdf", data: btoa("%PDF-1.7") }
export const read = { name: "read", description: "Reads.", parameters: { type: "object", properties: {} } }

/** Answers with each reply in turn, and then with the last again. */
export const inTurn =
  (...replies) =>
  ({ index }) =>
    replies[Math.min(index, replies.length - 1)]

/** Calls a `Model` layer with defaults for all that a test leaves out. */
export const caller = (layer) =>
  Effect.gen(function* () {
    const model = yield* Effect.provide(Model, yield* Layer.build(layer))
    const [deltas, warnings, signs] = [[], [], { ofThinking: 0 }]
    const logger = Logger.replace(
      Logger.defaultLogger,
      Logger.make(({ message }) => warnings.push(String(message)))
    )
    const ask = (name, messages = [user("Hi")], { sessionId = "s", purpose = "step", metadata, ...request } = {}) =>
      model
        .call(
          { model: name, system: "Be brief.", settings: {}, tools: [read], messages, ...request },
          { sessionId, purpose, metadata, onDelta: (delta) => deltas.push(delta), onThinking: () => signs.ofThinking++ }
        )
        .pipe(Effect.provide(logger))
    return { ask, deltas, warnings, signs, info: model.info }
  })

/** A strict server, and the real adapter pointed at it. */
export const serve = (script, { server: limits, ...options } = {}) =>
  Effect.gen(function* () {
    const server = yield* StrictServer.make(typeof script === "function" ? script : () => script, limits)
    const layer = Providers.layerWith({ baseUrl: server.baseUrl, apiKey: key, ...options })
    const sent = (index = -1) => server.requests.at(index)
    return { ...(yield* caller(layer)), server, layer, sent, body: (index) => JSON.parse(sent(index).body) }
  })
