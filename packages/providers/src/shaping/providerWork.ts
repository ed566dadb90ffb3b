// Tools that the provider runs itself: how they are offered, and how their calls and results are sent back.
import type * as Sdk from "@ai-sdk/provider"
import * as Predicate from "effect/Predicate"
import type { AssistantPart, Message, ModelSettings, ProviderToolPart } from "rewake"
import { objectOf, stringOf } from "#shared/json"
import { invalidRequest } from "../classify.js"
import { customNote } from "../specification.js"
import { metadataOf } from "./origin.js"

export type SdkAssistantPart = Extract<Sdk.LanguageModelV3Message, { role: "assistant" }>["content"][number]
type ReasoningPart = Extract<AssistantPart, { type: "reasoning" }>

/** A Responses item passes through the SDK as the encrypted content of a reasoning item: this, and then its JSON. */
export const verbatimPrefix = "rewake-verbatim-item:"

export const isThought = (part: AssistantPart): part is ReasoningPart => part.type === "reasoning"

/** Whether a part is work on the way to an answer, which goes back only to the model that did it. */
export const isWork = (part: AssistantPart | undefined): part is ReasoningPart | ProviderToolPart =>
  part?.type === "reasoning" || part?.type === "provider-tool"

/** The provider defines these, and the client is meant to run them. */
const clientTool = /^(anthropic\.(bash|computer|text_editor|memory)|openai\.(local_shell|apply_patch|computer|custom))/

/** The tools in `providerOptions.NAME.providerTools`, for each `NAME` that is in the name of this provider. */
export const providerToolsOf = (
  { providerOptions = {} }: ModelSettings,
  provider: string
): Array<Sdk.LanguageModelV3ProviderTool> => {
  const names = provider.replace(/^azure\b/, "openai").split(/[.-]/)
  return Object.entries(providerOptions).flatMap(([maker, { providerTools }]) => {
    if (providerTools === undefined || !names.includes(maker)) return []
    if (maker === "compat")
      throw invalidRequest("Chat Completions has no `providerTools`. Use the server's own fields.")
    if (!Predicate.isRecord(providerTools))
      throw invalidRequest("`providerTools` must be an object, such as { web_search: {} }.")
    return Object.entries(providerTools).map(([kind, args]) => {
      const id = `${maker}.${kind}` as const
      if (clientTool.test(id)) throw invalidRequest(`The provider doesn't run ${id} itself. Write it with Tool.make.`)
      return { type: "provider", id, name: kind.replace(/_\d{8}$/, ""), args: objectOf(args) }
    })
  })
}

/**
 * Leaves out a provider's call whose result never came, and a result whose call a compaction has taken. A call in the last
 * assistant message stays while only results follow: the provider is still running it.
 */
export const withPairedWork = (messages: ReadonlyArray<Message>): ReadonlyArray<Message> => {
  const isHalf = ({ provider }: AssistantPart): boolean => provider?.holds === "call" || provider?.holds === "result"
  const keyOf = (part: AssistantPart, holds: unknown): string => `${holds} ${part.type === "provider-tool" && part.id}`
  const halves = new Set<string>()
  for (const { role, content } of messages) {
    if (role === "assistant")
      for (const part of content) if (isHalf(part)) halves.add(keyOf(part, part.provider?.holds))
  }
  const lastUser = messages.findLastIndex(({ role }) => role === "user")
  const holds = (part: AssistantPart, isOpen: boolean): boolean => {
    if (part.provider?.holds === "call") return isOpen || halves.has(keyOf(part, "result"))
    return part.provider?.holds === "result" ? halves.has(keyOf(part, "call")) : part.provider?.holds !== "nothing"
  }
  return messages.map((message, index) =>
    message.role === "assistant" && message.content.some(({ type }) => type === "provider-tool")
      ? { ...message, content: message.content.filter((part) => holds(part, index > lastUser)) }
      : message
  )
}

/** A reasoning part, or the work of a provider's tool, as the SDK takes it back. */
export const workParts = (part: ReasoningPart | ProviderToolPart): ReadonlyArray<SdkAssistantPart> => {
  const { provider } = part
  const providerOptions = metadataOf(part)
  if (provider?.item !== undefined) {
    const reasoningEncryptedContent = verbatimPrefix + JSON.stringify(provider.item)
    const openai = { itemId: providerOptions.openai?.itemId, reasoningEncryptedContent }
    return [{ type: "reasoning", text: "", providerOptions: { openai } }]
  }
  if (part.type === "reasoning") return [{ type: "reasoning", text: part.text, providerOptions }]
  if (provider?.holds === "text") return [{ type: "text", text: stringOf(part.output), providerOptions }]
  if (provider?.holds === "custom") {
    return [{ type: "reasoning", text: "", providerOptions: { ...providerOptions, [customNote]: { kind: part.name } } }]
  }
  const names = { toolCallId: part.id, toolName: part.name }
  const call = { type: "tool-call", ...names, input: part.input, providerExecuted: true, providerOptions } as const
  const output = {
    type: part.isError ? "error-json" : "json",
    value: JSON.parse(JSON.stringify(part.output ?? null))
  } as const
  const result = { type: "tool-result", ...names, output, providerOptions: metadataOf(part, "resultMetadata") } as const
  return provider?.holds === "call" ? [call] : provider?.holds === "result" ? [result] : [call, result]
}
