// The differences between the AI SDK's specifications v3 (AI SDK 6) and v4 (AI SDK 7) that matter here. Requests are
// shaped in v3's form. In v4 a file's data is tagged, and a provider may add `custom` parts of its own.
import type * as Sdk from "@ai-sdk/provider"

/** What a provider of v4 needs back and the specification has no part for, such as OpenAI's compaction item. */
interface CustomPart {
  readonly type: "custom"
  readonly kind: string
  readonly providerMetadata?: Sdk.SharedV3ProviderMetadata
}

export type StreamPart = Sdk.LanguageModelV3StreamPart | CustomPart

export type Finish = Extract<StreamPart, { type: "finish" }>

const knownPart =
  /^((text|reasoning)-(start|delta|end)|tool-(input-(start|delta)|call|result)|custom|file|source|stream-start|finish|error)$/

/** Whether a part is one that a response is built from. These have the same fields in both specifications. */
export const isKnownPart = (part: { readonly type: string }): part is StreamPart => knownPart.test(part.type)

/** v3 has no custom part, so the shaping writes one as reasoning with this among its options. */
export const customNote = "rewakeCustomPart"

type Part = Exclude<Sdk.LanguageModelV3Message["content"][number], string>

const tagged = <File extends { readonly data: unknown }>(file: File): unknown => ({
  ...file,
  type: "file",
  data: { type: "data", data: file.data }
})

const v4Part = (part: Part): unknown => {
  if (part.type === "file") return tagged(part)
  if (part.type === "tool-result" && part.output.type === "content") {
    const value = part.output.value.map((item) => ("data" in item ? tagged(item) : item))
    return { ...part, output: { type: "content", value } }
  }
  const { [customNote]: custom, ...providerOptions } = part.providerOptions ?? {}
  return custom === undefined ? part : { type: "custom", kind: custom.kind, providerOptions }
}

export const v4Prompt = (prompt: Sdk.LanguageModelV3Prompt): ReadonlyArray<unknown> =>
  prompt.map((message) => (message.role === "system" ? message : { ...message, content: message.content.map(v4Part) }))
