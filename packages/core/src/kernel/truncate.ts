// Cuts a tool's output to a size that the model can take.
import type { Content } from "../schema/Message.js"
import { textOf } from "./messages.js"

export const defaultOutputBytes = 64 * 1024

const continuesCharacter = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80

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
