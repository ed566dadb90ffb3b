// Small operations on the parts of a message.
import type { AssistantPart, Content, ToolCallPart, ToolResultPart } from "../schema/Message.js"

export const text = (value: string): ReadonlyArray<Content> => [{ type: "text", text: value }]

/** The text parts of a message's or a result's content, joined. */
export const textOf = (parts: ReadonlyArray<Content | AssistantPart | ToolResultPart>): string =>
  parts.map((part) => (part.type === "text" ? part.text : "")).join("")

export const callsOf = (parts: ReadonlyArray<AssistantPart>): ReadonlyArray<ToolCallPart> =>
  parts.filter((part) => part.type === "tool-call")

/** The JSON that a text consists of. Models that have no structured format often put a code fence around it. */
export const jsonIn = (answer: string): { readonly value: unknown } | undefined => {
  const trimmed = answer.trim()
  const fenced = trimmed.startsWith("```") && trimmed.endsWith("```")
  try {
    return { value: JSON.parse(fenced ? trimmed.slice(3, -3).replace(/^json/i, "") : trimmed) }
  } catch {
    return undefined
  }
}
