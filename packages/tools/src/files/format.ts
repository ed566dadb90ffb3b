// Whether a file is text, and how it was saved.
import { encodingOf, sampleSize } from "#shared/text"
import { type Encoding, encodings, windows1252 } from "./encoding.js"

/** How a text file was saved. The model sees none of it: for the model, text is Unicode and lines end with LF. */
export interface TextFormat {
  readonly encoding: Encoding
  /** Empty if there is none. */
  readonly bom: Buffer
  /** The commonest. It is CR only in a file without any LF. */
  readonly lineEnd: "\n" | "\r\n" | "\r"
}

export const countOf = (text: string, part: string): number => {
  let count = 0
  for (let at = text.indexOf(part); at !== -1; at = text.indexOf(part, at + 1)) count++
  return count
}

// A log may hold a stray NUL. Binary data has many, or other control characters beside them.
const isBinary = (units: string): boolean => {
  const start = units.slice(0, 8192)
  const nuls = countOf(start, "\0")
  return start.startsWith("%PDF-") || (nuls > 0 && (nuls * 20 > start.length || /[^\0\t\n\f\r -\uFFFF]/.test(start)))
}

const lineEndOf = (units: string): TextFormat["lineEnd"] => {
  const all = countOf(units, "\n")
  if (all === 0) return units.includes("\r") ? "\r" : "\n"
  return countOf(units, "\r\n") * 2 > all ? "\r\n" : "\n"
}

/** The format of the file that starts with `bytes`, or `undefined` if it is not text. */
export const formatOf = (bytes: Buffer): TextFormat | undefined => {
  const sample = bytes.subarray(0, sampleSize)
  const encoding = encodings[encodingOf(sample)]
  const mark = encoding.encode("\uFEFF")
  const bom = encoding !== windows1252 && sample.subarray(0, mark.length).equals(mark) ? mark : Buffer.alloc(0)
  const units = encoding.units(sample)
  // Tables of small numbers look like UTF-16 that has no BOM, but for their control characters.
  const isTable = encoding.width === 2 && bom.length === 0 && /[^\t\n\f\r -\uFFFF]/.test(units.slice(0, 4096))
  return isTable || isBinary(units) ? undefined : { encoding, bom, lineEnd: lineEndOf(units) }
}

export const notText = "It is binary, or text in an encoding other than UTF-8, UTF-16 and Windows-1252."

/** A file's text with its line ends as the model sees them. */
export const withLf = (text: string, format: TextFormat): string =>
  text.replace(format.lineEnd === "\r" ? /\r\n?/g : /\r\n/g, "\n")
