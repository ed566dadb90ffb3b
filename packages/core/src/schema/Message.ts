// Messages and their parts, in the one form that the log keeps for every provider.
import * as Schema from "effect/Schema"

/** An enum that a newer version may extend: a value that this one doesn't know reads as `fallback`. */
export const openEnum = <const Values extends ReadonlyArray<string>>(
  values: Values,
  fallback: Values[number]
): Schema.Schema<Values[number], string> =>
  Schema.transform(Schema.String, Schema.Literal(...values), {
    strict: false,
    decode: (value) => (values.includes(value) ? value : fallback),
    encode: (value) => value
  })

export const JsonObject = Schema.Record({ key: Schema.String, value: Schema.Unknown })
/** A plain object of JSON values. */
export type JsonObject = typeof JsonObject.Type

/** What a provider needs back with a part, such as a signature. Only the `Model` that wrote it reads it. */
const provider = Schema.optional(JsonObject)

const TextPart = Schema.Struct({ type: Schema.Literal("text"), text: Schema.String, provider })

/** `data` is base64. */
const ImagePart = Schema.Struct({ type: Schema.Literal("image"), mediaType: Schema.String, data: Schema.String })

/** `data` is base64. */
const FilePart = Schema.Struct({
  type: Schema.Literal("file"),
  mediaType: Schema.String,
  data: Schema.String,
  name: Schema.optional(Schema.String)
})

/** Work that the model did on its way to an answer. It goes back only to the model that did it. */
const ReasoningPart = Schema.Struct({
  type: Schema.Literal("reasoning"),
  text: Schema.String,
  /** Set if the work was a tool that the provider ran itself, such as a web search. Rewake never runs it. */
  providerTool: Schema.optional(
    Schema.Struct({
      id: Schema.String,
      name: Schema.String,
      input: Schema.Unknown,
      output: Schema.optional(Schema.Unknown),
      isError: Schema.optional(Schema.Boolean)
    })
  ),
  provider
})

const ToolCallPart = Schema.Struct({
  type: Schema.Literal("tool-call"),
  /** As the provider gave it, so it may be odd, empty or repeated. */
  id: Schema.String,
  name: Schema.String,
  input: Schema.Unknown,
  /** Set when the arguments were not JSON. `input` is then the text that the model wrote. */
  malformed: Schema.optional(Schema.Boolean),
  provider
})

/** Text, an image or a file: what prompts and tool results are made of. */
export const Content = Schema.Union(TextPart, ImagePart, FilePart)
export type Content = typeof Content.Type

const ToolResultPart = Schema.Struct({
  type: Schema.Literal("tool-result"),
  callId: Schema.String,
  name: Schema.String,
  content: Schema.Array(Content),
  isError: Schema.optional(Schema.Boolean)
})

export const AssistantPart = Schema.Union(TextPart, ReasoningPart, ToolCallPart)
/** A part of what the model answered. */
export type AssistantPart = typeof AssistantPart.Type
/** The model's request to run a tool. */
export type ToolCallPart = typeof ToolCallPart.Type
/** The answer to a tool call. */
export type ToolResultPart = typeof ToolResultPart.Type

/** One message of a conversation. */
export const Message = Schema.Union(
  Schema.Struct({
    role: Schema.Literal("user"),
    content: Schema.Array(Content),
    /** Absent on a caller's prompt. The runtime marks its own: `continuation`, `warning`, `guidance`, `summary`. */
    source: Schema.optional(Schema.String)
  }),
  Schema.Struct({
    role: Schema.Literal("assistant"),
    content: Schema.Array(AssistantPart),
    /** The model that wrote it, as the request named it. */
    model: Schema.optional(Schema.String)
  }),
  Schema.Struct({ role: Schema.Literal("tool"), content: Schema.Array(ToolResultPart) })
)
export type Message = typeof Message.Type
