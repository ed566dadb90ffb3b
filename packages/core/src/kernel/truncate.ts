// Cuts a tool's output to a size that the model can take.

import type { Content, Message } from "../schema/Message.js"
import { text, textOf } from "./messages.js"

export const defaultOutputBytes = 64 * 1024

const continuesCharacter = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80

export const isTruncated = (content: ReadonlyArray<Content>): boolean =>
  /\n\n\[\d+ bytes of output were cut here\.\]\n\n/.test(textOf(content))

/** Cuts text over `maxBytes` to its head and tail, between whole characters. Images and files stay. */
export const truncate = (content: ReadonlyArray<Content>, maxBytes: number): ReadonlyArray<Content> => {
  if (Buffer.byteLength(textOf(content)) <= maxBytes) return content
  const bytes = Buffer.from(content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n"))
  const notice = (omitted: number): string => `\n\n[${omitted} bytes of output were cut here.]\n\n`
  const half = Math.max(0, Math.floor((maxBytes - notice(bytes.length).length) / 2))
  let [headEnd, tailStart] = [half, bytes.length - half]
  while (continuesCharacter(bytes[headEnd])) headEnd--
  while (continuesCharacter(bytes[tailStart])) tailStart++
  const text = bytes.toString("utf8", 0, headEnd) + notice(tailStart - headEnd) + bytes.toString("utf8", tailStart)
  return [{ type: "text", text }, ...content.filter((part) => part.type !== "text")]
}

const cutDownBytes = 1000

export const describePart = (part: Content): string =>
  part.type === "text"
    ? "text"
    : `${part.type} ${(part.type === "file" && part.name?.slice(0, 200)) || `of the type ${part.mediaType.slice(0, 100)}`}`

/** A text goes whole, since a hook that hides secrets would not know the half of one. */
const cutDownPart = (part: Content): ReadonlyArray<Content> =>
  part.type === "text" && Buffer.byteLength(part.text) <= cutDownBytes
    ? [part]
    : text(`[The ${describePart(part)} was taken out here to make room.]`)

/** Where an attachment is saved, by its place in its message. Logs rely on this, so it must never change. */
export const savedPath = (folder: string, seq: number, index: number, name = ""): string =>
  `${folder}/${seq}-${index}-${name.replace(/[^\w.-]+/g, "_").slice(-100) || "file"}`

/** A prompt whose attachments are saved in the session's directory. */
export const withFilesSaved = (message: Message, seq: number, folder: string): Message => {
  if (message.role !== "user") return message
  const noteFor = (part: Content, index: number): ReadonlyArray<Content> =>
    part.type === "file"
      ? text(
          `[The ${describePart(part)} is too large to show. It is in the working directory: ${savedPath(folder, seq, index, part.name)}]`
        )
      : [part]
  return { ...message, content: message.content.flatMap(noteFor) }
}

/** What is left of an old result, or of an input that can't fit. Logs rely on this, so it must never change. */
export const cutDown = (message: Message): Message => {
  if (message.role === "user") return { ...message, content: message.content.flatMap(cutDownPart) }
  if (message.role === "assistant") return message
  const content = message.content.map((result) => ({
    ...result,
    content: result.content.flatMap(cutDownPart)
  }))
  return { ...message, content }
}
