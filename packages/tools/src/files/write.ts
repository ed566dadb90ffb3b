// The `write` tool.
import { basename } from "node:path"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { Tool } from "rewake"
import { tolerate } from "#shared/errors"
import { offersForEdit } from "../offers.js"
import { Path } from "../parameters.js"
import { attempt, idOf } from "../workspace.js"
import { hasOthersChanges, noteSeen, reconcileWrite, startOf } from "./content.js"
import { decodeFile, encodeFile, sampleSize } from "./format.js"
import { withFile } from "./locate.js"
import { spelledOut } from "./spelling.js"

/** Models write LF whatever the file had. A line that the `old` text has gets the end that it had there. */
const withLineEnds = (text: string, old: string, commonest: string): string => {
  if (!old.includes("\r")) return text
  const ends = new Map<string, Array<string>>()
  for (const piece of old.split("\n").slice(0, -1).reverse()) {
    const line = piece.replace(/\r$/, "")
    const known = ends.get(line) ?? []
    known.push(line === piece ? "\n" : "\r\n")
    ends.set(line, known)
  }
  const lines = text.split(/\r?\n/)
  return lines
    .map((line, at) => (at === lines.length - 1 ? line : line + (ends.get(line)?.pop() ?? commonest)))
    .join("")
}

/** `content` in the format of the file that starts with `sample`, and a note if it had to change. */
const encode = (content: string, sample: Buffer): { readonly bytes: Buffer; readonly note: string } => {
  const old = Either.try(() => decodeFile(sample, sample.length < sampleSize))
  if (Either.isLeft(old)) return { bytes: Buffer.from(content), note: " It is now UTF-8, which it was not before." }
  const { text, format } = old.right
  const lines = withLineEnds(format.hasBom ? content.replace(/^\uFEFF/, "") : content, text, format.lineEnd)
  return { bytes: encodeFile(lines, format), note: "" }
}

/** Guessing would either replace the wrong file, or make two that nobody can tell apart. */
const looksLikeAnother = (file: string): Error =>
  new Error(
    `A file that only looks the same is there: ${spelledOut(basename(file))}. ` +
      "To replace it, give that name with its escapes. For a new file, choose another name."
  )

/** Creates or replaces a file inside the session's directory, atomically. It waits for approval. */
export const write: Tool = Tool.make({
  name: "write",
  description:
    "Create a text file in the working directory, with any missing folders, or replace all of one. " +
    "An existing file keeps its encoding and line ends.",
  access: "write",
  exactWrites: true,
  inspectable: true,
  parameters: Schema.Struct({
    path: Path,
    content: Schema.String.annotations({ description: "The whole text of the file." })
  }),
  approval: true,
  offers: offersForEdit,
  reconcile: reconcileWrite,
  execute: ({ path, content }, call) =>
    attempt(`write ${path}`, () =>
      withFile(call, path, async (located) => {
        if (located.isLookalike) throw looksLikeAnother(located.file)
        const old = await startOf(located, sampleSize).catch(tolerate("ENOENT"))
        if (old !== undefined && (await hasOthersChanges(located, old)))
          throw new Error(
            "It has changed since you last saw it. Read it again, so that you don't overwrite that change."
          )
        const { bytes, note } = encode(content, old ?? Buffer.alloc(0))
        await located.workspace.write(located.file, bytes, idOf(call))
        await noteSeen(located, bytes)
        return `${old === undefined ? "Created" : "Replaced"} ${path} (${bytes.length} bytes).${note}`
      })
    ).pipe(Effect.uninterruptible)
})
