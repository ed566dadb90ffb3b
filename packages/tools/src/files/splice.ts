// Replaces a passage in a file's bytes, keeping its encoding and its line ends.
import { countOf } from "#shared/text"
import { decodeFile, encodeFile, type TextFormat, withLf } from "./format.js"

/** Where `index` of a text whose CRLFs were made LFs lies in the `original`. */
const originalIndex = (original: string, index: number): number => {
  let place = index
  for (let at = original.indexOf("\r\n"); at !== -1 && at < place; at = original.indexOf("\r\n", at + 2)) place++
  return place
}

/** How many characters `a` and `b` share at their starts, and how many more at their ends. */
const sharedEnds = (a: string, b: string): { readonly head: number; readonly tail: number } => {
  const shortest = Math.min(a.length, b.length)
  let head = 0
  let tail = 0
  while (head < shortest && a[head] === b[head]) head++
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++
  return { head, tail }
}

/** In a file with mixed line ends, new lines end as the line that they go into. */
const lineEndAt = (text: string, index: number, format: TextFormat): string => {
  const end = text.indexOf("\n", index)
  if (end === -1) return format.lineEnd
  return text[end - 1] === "\r" ? "\r\n" : "\n"
}

const loosely = (text: string): string => text.normalize("NFKC").replace(/[\s\u200B]+/g, "")

const whyNotFound = (text: string, oldText: string): string => {
  if (text === "") return "The file is empty: use write."
  return loosely(oldText) !== "" && loosely(text).includes(loosely(oldText))
    ? "A passage differs from it only in white space (tabs, no-break spaces) or in how its letters are composed."
    : "Read the file again, and copy the passage exactly."
}

/** A file's bytes with the one occurrence of `oldText` replaced, and the line where the change starts. */
export const splice = (
  file: Buffer,
  oldText: string,
  newText: string
): { readonly bytes: Buffer; readonly line: number } => {
  const { text: original, format } = decodeFile(file, true)
  const text = withLf(original, format)
  // Half of a surrogate pair must not match half of a character.
  const [before, after] = [withLf(oldText.toWellFormed(), format), withLf(newText.toWellFormed(), format)]

  const at = text.indexOf(before)
  if (at === -1) throw new Error(`oldText is not in the file. ${whyNotFound(text, oldText)}`)
  if (text.includes(before, at + 1)) {
    throw new Error("oldText is in the file more than once. Add the lines around it, so that it matches one place.")
  }
  if (before === after) throw new Error("oldText and newText are the same, line ends aside.")

  // What the model quoted only to find the place is left alone, so those lines keep their own ends.
  const { head, tail } = sharedEnds(before, after)
  const start = originalIndex(original, at + head)
  const end = originalIndex(original, at + before.length - tail)
  const inserted = after.slice(head, after.length - tail).replaceAll("\n", lineEndAt(original, start, format))
  return {
    bytes: encodeFile(original.slice(0, start) + inserted + original.slice(end), format),
    line: countOf(text.slice(0, at + head), "\n") + 1
  }
}
