// Whether a file is text, and how it was saved.
import { countOf, type Encoding, encodingOf, makeDecoder } from "#shared/text"

/** How much of a file decides its format. */
export const sampleSize = 1024 * 1024

/** How a text file was saved. The model sees none of it: for the model, text is Unicode and lines end with LF. */
export interface TextFormat {
  readonly encoding: Encoding
  readonly hasBom: boolean
  /** The commonest. It is CR only in a file without any LF. */
  readonly lineEnd: "\n" | "\r\n" | "\r"
}

// A log may hold a stray NUL. Binary data has many, or other control characters beside them.
const isBinary = (text: string): boolean => {
  const nuls = countOf(text, "\0")
  return text.startsWith("%PDF-") || (nuls > 0 && (nuls * 20 > text.length || /[^\0\t\n\f\r -\uFFFF]/.test(text)))
}

const lineEndOf = (text: string): TextFormat["lineEnd"] => {
  const all = countOf(text, "\n")
  if (all === 0) return text.includes("\r") ? "\r" : "\n"
  return countOf(text, "\r\n") * 2 > all ? "\r\n" : "\n"
}

/** The text of a file's first `bytes`, or of all of them, and its format. It throws if the file is not text. */
export const decodeFile = (bytes: Buffer, isWhole: boolean): { readonly text: string; readonly format: TextFormat } => {
  const encoding = encodingOf(bytes)
  const start = new TextDecoder(encoding, { ignoreBOM: true }).decode(bytes.subarray(0, 8192))
  if (isBinary(start)) throw new Error("It is binary, or text that is neither UTF-8 nor UTF-16 with a BOM.")
  const text = makeDecoder({ allowNul: true })(bytes, isWhole)
  return { text, format: { encoding, hasBom: start.startsWith("\uFEFF"), lineEnd: lineEndOf(text) } }
}

/** The reverse of `decodeFile`. */
export const encodeFile = (text: string, { encoding, hasBom }: TextFormat): Buffer => {
  const bytes = Buffer.from((hasBom ? "\uFEFF" : "") + text.toWellFormed(), encoding === "utf-8" ? "utf8" : "utf16le")
  return encoding === "utf-16be" ? bytes.swap16() : bytes
}

/** A file's text with its line ends as the model sees them. */
export const withLf = (text: string, format: TextFormat): string =>
  text.replace(format.lineEnd === "\r" ? /\r\n?/g : /\r\n/g, "\n")
