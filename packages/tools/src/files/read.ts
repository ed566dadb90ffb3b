// The `read` tool.
import type { FileHandle } from "node:fs/promises"
import * as Schema from "effect/Schema"
import { Tool } from "rewake"
import { makeDecoder } from "#shared/text"
import { imageOf, imageTypeOf, maxImageBytes } from "../image.js"
import { lineCount, Path } from "../parameters.js"
import { attempt, closing, openFile, startOf } from "./disk.js"
import { decodeFile, sampleSize, type TextFormat, withLf } from "./format.js"
import { withFile } from "./locate.js"

const defaultLimit = 2000
// Under the runtime's own limit on a result, which would cut lines from the middle of a page.
const maxBytes = 60_000

/** A file's text, piece by piece, as the model sees it. */
async function* textOf(handle: FileHandle, format: TextFormat, signal: AbortSignal): AsyncGenerator<string> {
  const decode = makeDecoder({ allowNul: true })
  const buffer = Buffer.allocUnsafe(256 * 1024)
  let position = 0
  let held = ""
  while (true) {
    signal.throwIfAborted()
    const { bytesRead } = await handle.read(buffer, 0, buffer.length, position)
    if (bytesRead === 0) break
    position += bytesRead
    const text = held + decode(buffer.subarray(0, bytesRead), false)
    // The LF that belongs to this CR may be in the next chunk.
    held = text.endsWith("\r") ? "\r" : ""
    yield withLf(text.slice(0, text.length - held.length), format)
  }
  yield withLf(held + decode(new Uint8Array(), true), format)
}

/** The text from line `offset` on, until it is more than a page holds. */
const textFrom = async (pieces: AsyncIterable<string>, offset: number): Promise<string> => {
  let line = 1
  let lineBegun = false
  let text = ""
  for await (const piece of pieces) {
    let start = 0
    for (let end = piece.indexOf("\n"); line < offset && end !== -1; end = piece.indexOf("\n", start)) {
      start = end + 1
      line++
    }
    if (piece !== "") lineBegun = start < piece.length
    if (line === offset) text += piece.slice(start)
    if (text.length > maxBytes) break
  }
  if (text !== "" || offset === 1) return text
  throw new Error(`Line ${offset} is past its end: the last is line ${lineBegun ? line : line - 1}.`)
}

/** As many whole lines of `text` as fit, and how to go on. */
const pageOf = (text: string, offset: number, limit: number): string => {
  if (text === "") return "[The file is empty.]"
  const fitting = text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(maxBytes)).read)
  let end = 0
  let lines = 0
  for (; lines < limit && fitting.includes("\n", end); lines++) end = fitting.indexOf("\n", end) + 1
  if (fitting === text && (lines < limit || end === text.length)) return text
  const next = offset + lines
  return lines === 0
    ? `${fitting}\n\n[Line ${offset} is cut here, as it is over ${maxBytes} bytes. Any next line is at offset ${next + 1}.]`
    : `${text.slice(0, end)}\n[Lines ${offset} to ${next - 1}. The file goes on at offset ${next}.]`
}

/** Reads a page of a text file, or an image, inside the session's directory. It is replayed after a crash. */
export const read: Tool = Tool.make({
  name: "read",
  description:
    "Read a text file, or a PNG, JPEG, GIF or WebP image, in the working directory. " +
    "A long file comes in pages, each ending with the offset of the next.",
  access: "read",
  parameters: Schema.Struct({
    path: Path,
    offset: Schema.optional(lineCount("The line to start at, counted from 1.")),
    limit: Schema.optional(lineCount(`The most lines to read. Default ${defaultLimit}.`))
  }),
  replay: "safe",
  execute: ({ path, offset = 1, limit = defaultLimit }, call) =>
    attempt("read", path, async (signal) =>
      // Only the opening takes a turn: a later write puts a new file in place and leaves this one whole.
      closing(await withFile(call, path, openFile), async (handle) => {
        const sample = await startOf(handle, sampleSize)
        const imageType = imageTypeOf(sample)
        if (imageType !== undefined) {
          if (!call.model.images) throw new Error(`It is an image (${imageType}), and this model takes no images.`)
          return Tool.content(imageOf(await startOf(handle, maxImageBytes + 1)))
        }
        const { format } = decodeFile(sample, sample.length < sampleSize)
        return pageOf(await textFrom(textOf(handle, format, signal), offset), offset, limit)
      })
    )
})
