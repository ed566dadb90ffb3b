// A request as its model gets it, from the parts that the log has.

import { briefingNameOf, isSystemBriefing } from "#shared/briefings"
import type { Message } from "../schema/Message.js"
import type { ModelRequest, RequestHeader } from "../schema/request.js"
import { textOf } from "./messages.js"

export const briefingNameIn = (message: Message): string | undefined =>
  message.role === "user" ? briefingNameOf(message.source) : undefined

/** Of the briefings that come before the conversation, those for the system prompt join it. Later ones would spoil its cache. */
export const sentRequest = (
  { model, settings, system: own, tools, output }: RequestHeader,
  changed: string | undefined,
  messages: ReadonlyArray<Message>
): ModelRequest => {
  const request = { model, settings, system: changed ?? own, tools, ...(output && { output }), messages }
  const opening = Math.max(
    0,
    messages.findIndex((message) => briefingNameIn(message) === undefined)
  )
  const moved = messages.slice(0, opening).filter((message) => isSystemBriefing(briefingNameIn(message)))
  if (moved.length === 0) return request
  return {
    ...request,
    system: [request.system, ...moved.map(({ content }) => textOf(content))].filter(Boolean).join("\n\n"),
    messages: messages.filter((message) => !moved.includes(message))
  }
}
