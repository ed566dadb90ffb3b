// The notes that a stored part carries for the provider that wrote it.
import type { JSONValue, SharedV3ProviderMetadata } from "@ai-sdk/provider"
import * as Predicate from "effect/Predicate"
import type { AssistantPart } from "rewake"
import type { JsonObject } from "#shared/json"

/** What is stored in a part's `provider` field. */
export type Origin = {
  /** The model that wrote the part, as the request named it. */
  readonly model?: string
  /** The AI SDK's own notes: signatures, encrypted content, item ids. */
  readonly metadata?: SharedV3ProviderMetadata | undefined
  /** A fingerprint of all that came before signed reasoning. */
  readonly prefix?: string
  /** The id of the Responses item that followed reasoning. */
  readonly next?: string
  /** The sources of a text. Each has a `url` or a `filename`, and what else the provider said of it. */
  readonly citations?: ReadonlyArray<JsonObject> | undefined
  /** Fields of the Chat Completions message that hold signed reasoning. */
  readonly fields?: JsonObject | undefined
  /** The field in which the reasoning came, if that was not `reasoning_content`. */
  readonly textField?: string | undefined
  /** The Responses item that goes back as it is. */
  readonly item?: JsonObject
  /** What a provider's tool goes back as, if not as a call and its result. */
  readonly holds?: "call" | "result" | "text" | "custom" | "nothing"
  /** The AI SDK's notes on that result. */
  readonly resultMetadata?: SharedV3ProviderMetadata | undefined
  /** What had to be left out of the history before the provider would write this part. */
  readonly omissions?: { readonly reasoning?: boolean; readonly keptMedia?: number }
  /** Set on a call whose arguments the model wrote as `{ value }`. */
  readonly wrapped?: JsonObject
}

// The field can also come from an import or a hook, so it is checked rather than trusted.
const isMetadata = (value: unknown): value is SharedV3ProviderMetadata =>
  Predicate.isRecord(value) && Object.values(value).every(Predicate.isRecord)

export const metadataOf = (
  { provider }: AssistantPart,
  key: "metadata" | "resultMetadata" = "metadata"
): SharedV3ProviderMetadata => {
  const metadata = provider?.[key]
  return isMetadata(metadata) ? metadata : {}
}

/** A field of the metadata, under whichever provider's name it is. */
export const noteOf = (part: AssistantPart, field: string): JSONValue | undefined =>
  Object.values(metadataOf(part)).find((notes) => typeof notes[field] === "string")?.[field]

export const withOrigin = (part: AssistantPart, origin: Origin): AssistantPart => {
  const notes = Object.entries(origin).filter(([, value]) => value !== undefined)
  return notes.length === 0 ? part : { ...part, provider: { ...part.provider, ...Object.fromEntries(notes) } }
}

export const withoutOrigin = (part: AssistantPart): AssistantPart => {
  if (part.provider === undefined) return part
  const { provider: _provider, ...bare } = part
  return bare
}
