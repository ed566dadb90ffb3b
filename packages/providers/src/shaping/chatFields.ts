// The fields for reasoning and signatures on an assistant message of Chat Completions, on which no two servers agree.
import type * as Sdk from "@ai-sdk/provider"
import type { AssistantPart } from "rewake"
import { type JsonObject, objectOf, stringOf } from "#shared/json"
import type { AllQuirks } from "../facts/quirks.js"
import { noteOf } from "./origin.js"
import type { SdkAssistantPart } from "./providerWork.js"

/** What Google takes in place of a signature, on a call that Gemini did not write. */
const standIn = "skip_thought_signature_validator"

const fillers = { own: undefined, never: undefined, always: "", "non-empty": " " }

const reasoningFields = (parts: ReadonlyArray<AssistantPart>, quirks: AllQuirks): JsonObject => {
  const thought = quirks.reasoningField === "never" ? undefined : parts.find((part) => part.type === "reasoning")
  const call = parts.find((part) => part.type === "tool-call")
  const text = thought?.text || undefined
  const filler = call && fillers[quirks.reasoningField]
  const details =
    call && quirks.placeholderSignature === "reasoning_details" && !noteOf(call, "thoughtSignature")
      ? [{ type: "reasoning.encrypted", id: call.id, data: standIn, format: "google-gemini-v1" }]
      : undefined
  return {
    reasoning_content: filler === undefined ? undefined : (text ?? filler),
    reasoning_details: details,
    ...(text !== undefined && { [stringOf(thought?.provider?.textField) || "reasoning_content"]: text }),
    ...objectOf(thought?.provider?.fields)
  }
}

/** `content` is the SDK's form of `parts`. */
export const chatAssistant = (
  parts: ReadonlyArray<AssistantPart>,
  content: ReadonlyArray<SdkAssistantPart>,
  quirks: AllQuirks
): Sdk.LanguageModelV3Message => {
  const calls = parts.filter((part) => part.type === "tool-call")
  const signed = (part: SdkAssistantPart): SdkAssistantPart => {
    const call = part.type === "tool-call" ? calls.find(({ id }) => id === part.toolCallId) : undefined
    if (call === undefined) return part
    // Gemini signs only the first call of a message.
    const lacking = call === calls[0] && quirks.placeholderSignature === "extra_content" ? standIn : undefined
    // The SDK gives the signature under the provider's name, and takes it back only under `google`.
    const thoughtSignature = noteOf(call, "thoughtSignature") ?? lacking
    return thoughtSignature ? { ...part, providerOptions: { google: { thoughtSignature } } } : part
  }
  const kept = quirks.reasoningField === "never" ? content.filter(({ type }) => type !== "reasoning") : content
  const fields = reasoningFields(parts, quirks)
  const hasFields = Object.values(fields).some((value) => value !== undefined)
  // The copy is plain JSON. An `undefined` over it takes away the field that the SDK would write.
  const providerOptions = hasFields
    ? { openaiCompatible: { reasoning_content: undefined, ...JSON.parse(JSON.stringify(fields)) } }
    : undefined
  return { role: "assistant", content: kept.map(signed), providerOptions }
}
