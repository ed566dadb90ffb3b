// A provider may refuse one session's reasoning or media for reasons that can't be seen from here: a new key, a damaged
// image, a gateway's own limit. The request then goes again with less. The response notes what was left out, so that later
// requests, in any process, leave out the same without being refused first.
import type { AssistantPart, Message, ModelError } from "rewake"
import { field } from "#shared/json"
import { countMedia, withoutMedia } from "./media.js"
import { type Origin, withOrigin, withoutOrigin } from "./origin.js"
import { isWork } from "./providerWork.js"

/** `reasoning` leaves out all reasoning and signatures so far. `keptMedia` keeps only that many, the newest. */
export type Omissions = NonNullable<Origin["omissions"]>

/** What a refusal suggests leaving out of a request that carried `mediaCount` images and files. */
export const omissionsFor = ({ kind, status, detail }: ModelError, mediaCount: number): ReadonlyArray<Omissions> => {
  const blames = (subject: RegExp): boolean =>
    status !== undefined && kind === "invalid-request" && subject.test(detail)
  const blamesReasoning = blames(
    /signature|thinking|reasoning|encrypted|server_tool_use|srvtoolu|citation|item .{0,80}not found|container/i
  )
  const blamesMedia = status === 413 || blames(/image|vision|multimodal|\b(pdf|document|file|media)/i)
  return [
    ...(blamesReasoning ? [{ reasoning: true }] : []),
    ...(blamesMedia && mediaCount > 0 ? [{ keptMedia: Math.floor(mediaCount / 2) }] : [])
  ]
}

const withoutReasoning = (message: Message): Message =>
  message.role === "assistant"
    ? { ...message, content: message.content.filter((part) => !isWork(part)).map(withoutOrigin) }
    : message

/** Applies what earlier responses of this model noted to the messages before them, and `now` to all. */
export const applyOmissions = (
  messages: ReadonlyArray<Message>,
  model: string,
  now: Omissions
): ReadonlyArray<Message> => {
  let reasoningFrom = 0
  let mediaFrom = 0
  const apply = (omissions: unknown, index: number): void => {
    const keptMedia = field(omissions, "keptMedia")
    if (field(omissions, "reasoning") === true) reasoningFrom = index
    if (typeof keptMedia === "number") mediaFrom = Math.max(mediaFrom, countMedia(messages.slice(0, index)) - keptMedia)
  }
  for (const [index, { role, content }] of messages.entries()) {
    if (role !== "assistant") continue
    for (const { provider } of content)
      if (provider?.omissions && provider.model === model) apply(provider.omissions, index)
  }
  apply(now, messages.length)
  const kept =
    reasoningFrom === 0
      ? messages
      : messages.map((message, index) => (index < reasoningFrom ? withoutReasoning(message) : message))
  return mediaFrom === 0 ? kept : withoutMedia(kept, (position) => position < mediaFrom)
}

/** Puts the note on a part that every later request will see. */
export const noteOmissions = (
  response: ReadonlyArray<AssistantPart>,
  omissions: Omissions
): ReadonlyArray<AssistantPart> => {
  if (Object.keys(omissions).length === 0) return response
  const carrier = response.find(
    (part) => part.type === "tool-call" || (part.type === "text" && part.text.trim() !== "")
  )
  return response.map((part) => (part === carrier ? withOrigin(part, { omissions }) : part))
}
