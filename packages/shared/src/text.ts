// Bytes into text, for every file, body and stream that Rewake reads. `TextDecoder` does the decoding.
// The encoding is named here because chardet and jschardet misread short files, and UTF-16 that has no BOM.

export type Encoding = "utf-8" | "utf-16le" | "utf-16be" | "windows-1252"

/** How much of a file decides its encoding. */
export const sampleSize = 1024 * 1024

/** What a strict decoder throws. */
export class NotText extends Error {
  constructor(
    readonly encoding: Encoding,
    /** The text of the last chunk, up to the invalid bytes. */
    readonly validText: string
  ) {
    super(`The bytes are not ${encoding.toUpperCase()} text.`)
  }
}

const countOf = (text: string, pattern: RegExp): number => text.length - text.replace(pattern, "").length

/** UTF-16 shows in its BOM, or in ASCII characters, which have a zero byte on one side. */
const unicodeEncodingOf = (bytes: Uint8Array): Encoding => {
  const evidenceFor = (encoding: Encoding): number => {
    const text = new TextDecoder(encoding, { ignoreBOM: true }).decode(bytes.subarray(0, 8192))
    const asciiShare = (start: string): number => countOf(start, /[\t-~]+/g) / start.length
    const share = Math.max(asciiShare(text.slice(0, 256)), asciiShare(text))
    return text.startsWith("\uFEFF") ? 2 : share + (/^[\t-~]{2}/.test(text) ? 1 / 4 : 0)
  }
  const [little, big] = [evidenceFor("utf-16le"), evidenceFor("utf-16be")]
  return Math.max(little, big) > 1 / 4 ? (little >= big ? "utf-16le" : "utf-16be") : "utf-8"
}

/** The encoding of the file that starts with `bytes`. A few stray bytes don't make a UTF-8 file something else. */
export const encodingOf = (bytes: Uint8Array): Encoding => {
  const unicode = unicodeEncodingOf(bytes)
  if (unicode !== "utf-8") return unicode
  const sample = bytes.subarray(0, sampleSize)
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(sample, { stream: sample.length === sampleSize })
  // U+FFFD may also be in the file itself, and is valid there.
  const mostlyInvalid = countOf(text, /\uFFFD/g) * 2 > countOf(text, /[\x80-\uFFFF]+/g)
  const valid = (): boolean => new TextEncoder().encode(text).length <= sample.length
  return mostlyInvalid && !text.startsWith("\uFEFF") && !valid() ? "windows-1252" : "utf-8"
}

/** Takes a stream's chunks, and then nothing at its end. It drops a BOM. */
export type Decoder = (chunk?: Uint8Array) => string

/** What is not valid in `encoding` becomes U+FFFD. */
export const makeDecoder = (encoding: Encoding): Decoder => {
  const decoder = new TextDecoder(encoding)
  // Unless it streams, Node 20 reads Windows-1252 as Latin-1.
  return (chunk) => decoder.decode(chunk, { stream: chunk !== undefined })
}

/** For data such as JSON, where a guess could change a value. It takes UTF-8 and UTF-16, and throws `NotText`. */
export const makeStrictDecoder = (): Decoder => {
  let decoder: InstanceType<typeof TextDecoder> | undefined
  let encoding: Encoding = "utf-8"
  let start: Uint8Array = new Uint8Array()
  return (chunk) => {
    let bytes = chunk ?? new Uint8Array()
    if (decoder === undefined) {
      start = bytes = start.length === 0 ? bytes : Uint8Array.from([...start, ...bytes])
      if (bytes.length < 4 && chunk !== undefined) return ""
      encoding = unicodeEncodingOf(bytes.subarray(0, 4))
      decoder = new TextDecoder(encoding, { fatal: true })
    }
    try {
      return decoder.decode(bytes, { stream: chunk !== undefined })
    } catch {
      // The chunk may begin in the middle of a character.
      throw new NotText(encoding, /^\uFFFD*([^\uFFFD]*)/.exec(makeDecoder(encoding)(bytes))?.[1] ?? "")
    }
  }
}

/** A whole file's text, however it was saved. */
export const decodeText = (bytes: Uint8Array, decode: Decoder = makeDecoder(encodingOf(bytes))): string =>
  decode(bytes) + decode()
