// Keeps a request within its provider's limits on images and files.
import type { Content, Message } from "rewake"

interface MediaLimits {
  /** For all of the messages, text included. */
  readonly bytes: number
  readonly count: number
  readonly imageBytes: number
}

type Media = Exclude<Content, { type: "text" }>

export const isMedia = (part: Content): part is Media => part.type !== "text"

const mediaOf = (message: Message): ReadonlyArray<Media> => {
  if (message.role === "assistant") return []
  if (message.role === "user") return message.content.filter(isMedia)
  // `flatMap` is slow, and this runs for every message of every request.
  const hasMedia = message.content.some(({ content }) => content.some(isMedia))
  return hasMedia ? message.content.flatMap(({ content }) => content.filter(isMedia)) : []
}

export const countMedia = (messages: ReadonlyArray<Message>): number =>
  messages.reduce((count, message) => count + mediaOf(message).length, 0)

const sizes = new WeakMap<Message, number>()

/** Errs on the large side: each protocol wraps a part in its own way. */
const sizeOf = (message: Message): number => {
  const size = sizes.get(message) ?? Buffer.byteLength(JSON.stringify(message)) + 200 * message.content.length
  sizes.set(message, size)
  return size
}

/** The positions, among all media, of those that must go. */
const overLimit = (messages: ReadonlyArray<Message>, limits: MediaLimits): ReadonlySet<number> => {
  const dropped = new Set<number>()
  const kept: Array<{ readonly position: number; readonly size: number }> = []
  let position = 0
  let total = 0
  const dropOldestUntil = (share: number, spare: number): void => {
    while (kept.length > spare && (total > limits.bytes * share || kept.length > Math.ceil(limits.count * share))) {
      for (const oldest of kept.splice(0, 1)) {
        dropped.add(oldest.position)
        total -= oldest.size
      }
    }
  }
  for (const message of messages) {
    total += sizeOf(message)
    for (const { type, data } of mediaOf(message)) {
      if (data.length > limits.bytes || (type === "image" && data.length > limits.imageBytes)) {
        dropped.add(position)
        total -= data.length
      } else kept.push({ position, size: data.length })
      position++
    }
    // Dropping one at each step would change the start of every request, and the prompt cache would never be read.
    if (total > limits.bytes || kept.length > limits.count) {
      dropOldestUntil(0.75, 1)
      dropOldestUntil(1, 0)
    }
  }
  return dropped
}

/** Turns the media at the chosen positions into placeholders. */
export const withoutMedia = (
  messages: ReadonlyArray<Message>,
  isDropped: (position: number) => boolean
): ReadonlyArray<Message> => {
  let position = 0
  const replace = (part: Content): Content =>
    isMedia(part) && isDropped(position++)
      ? { type: "text", text: `[Media (${part.mediaType}) left out: it is beyond what the provider accepts.]` }
      : part
  return messages.map((message) => {
    if (message.role === "assistant" || mediaOf(message).length === 0) return message
    return message.role === "user"
      ? { ...message, content: message.content.map(replace) }
      : { ...message, content: message.content.map((result) => ({ ...result, content: result.content.map(replace) })) }
  })
}

/** Keeps the newest media that fit. */
export const fitMedia = (messages: ReadonlyArray<Message>, limits: MediaLimits): ReadonlyArray<Message> => {
  if (countMedia(messages) === 0) return messages
  const dropped = overLimit(messages, limits)
  return dropped.size === 0 ? messages : withoutMedia(messages, (position) => dropped.has(position))
}
