import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { AssistantPart, JsonObject, Message } from "./Message.js"
import { Usage } from "./Usage.js"

/** How the model should answer. Settings are stored in the log, so they never hold a key or an address. */
export const ModelSettings = Schema.Struct({
  maxOutputTokens: Schema.optional(Schema.Number),
  temperature: Schema.optional(Schema.Number),
  topP: Schema.optional(Schema.Number),
  stopSequences: Schema.optional(Schema.Array(Schema.String)),
  /**
   * Whether the model may (`auto`), must (`required`) or must not (`none`) call a tool, or which one it must call. A call
   * is forced only in the first step after an input, so that the turn can end.
   */
  toolChoice: Schema.optional(
    Schema.Union(Schema.Literal("auto", "required", "none"), Schema.Struct({ tool: Schema.String }))
  ),
  /** Options of one provider, under its name: `{ anthropic: { thinking: { type: "enabled" } } }`. */
  providerOptions: Schema.optional(Schema.Record({ key: Schema.String, value: JsonObject }))
})
export type ModelSettings = typeof ModelSettings.Type

/** All of a request but its messages. */
export const RequestHeader = Schema.Struct({
  model: Schema.String,
  settings: ModelSettings,
  system: Schema.String,
  /** `parameters` is a JSON Schema. */
  tools: Schema.Array(Schema.Struct({ name: Schema.String, description: Schema.String, parameters: JsonObject })),
  /** A JSON Schema that the turn's final text must fit. */
  output: Schema.optional(JsonObject)
})
export type RequestHeader = typeof RequestHeader.Type

/** What a `Model` is given: the history as it happened. Fitting it to a provider is the `Model`'s job. */
export const ModelRequest = Schema.Struct({ ...RequestHeader.fields, messages: Schema.Array(Message) })
export type ModelRequest = typeof ModelRequest.Type

export const stopReasons = ["stop", "tool-calls", "max-tokens", "refused"] as const

export const ModelResponse = Schema.Struct({
  content: Schema.Array(AssistantPart),
  stopReason: Schema.Literal(...stopReasons),
  usage: Schema.optional(Usage)
})
/** A whole response. A stream that was cut short is a `ModelError`, never a response. */
export type ModelResponse = typeof ModelResponse.Type

/** A piece of a response as it streams. */
export interface ModelDelta {
  readonly kind: "text" | "reasoning" | "tool-input"
  readonly text: string
}

/** What a `Model` knows of a call besides its request. */
export interface ModelCall {
  readonly sessionId: string
  /** `compaction` asks for a summary of the history, and offers no tools. */
  readonly purpose: "step" | "compaction"
  /** Shows content to live followers. A call that goes without one for the idle timeout has failed. */
  readonly onDelta: (delta: ModelDelta) => void
  /** Says that the model is thinking and has nothing to show yet. That counts as life for ten times the idle timeout. */
  readonly onThinking?: (() => void) | undefined
  /** The session's metadata, and over it that of the turn's inputs. */
  readonly metadata?: JsonObject | undefined
}

/** A model's limits and abilities. */
export interface ModelInfo {
  /** In tokens. Without it, a session compacts only when the provider reports an overflow. */
  readonly contextWindow?: number | undefined
  readonly maxOutputTokens?: number | undefined
  readonly images: boolean
  /** Whether it reads PDF files. */
  readonly files: boolean
}

/** A failed model call. `detail` is stored, so it must hold no key. */
export class ModelError extends Schema.TaggedError<ModelError>()("ModelError", {
  /** `transient` and `rate-limit` are retried. `overflow` compacts the history. The others end the turn. */
  kind: Schema.Literal("transient", "rate-limit", "overflow", "auth", "quota", "invalid-request"),
  detail: Schema.String,
  status: Schema.optional(Schema.Number),
  /** How long the provider asked us to wait. */
  retryAfterMs: Schema.optional(Schema.Number)
}) {
  override get message(): string {
    return this.detail
  }
}

/** What a `Model` implements. */
export interface ModelService {
  readonly call: (request: ModelRequest, call: ModelCall) => Effect.Effect<ModelResponse, ModelError>
  /** Left out, a model has no known window, and takes images and files. */
  readonly info?: ((model: string) => ModelInfo) | undefined
}

/** One model call. `rewake/providers` and `rewake/testing` have layers, and `Layer.succeed(Model, …)` makes your own. */
export class Model extends Context.Tag("rewake/Model")<Model, ModelService>() {}
