// Each encoding as code units, so that an edit can change some bytes of a file and leave all others as they are.
import iconv from "iconv-lite"
import { decodeText, type Encoding as EncodingName, makeDecoder } from "#shared/text"

/** How a file's characters are stored. */
export interface Encoding {
  readonly name: string
  /** The bytes in one code unit. */
  readonly width: number
  /** One character for each code unit, valid or not, so that an index in it is a place in the file. */
  readonly units: (bytes: Buffer) => string
  /** The reverse of `units`. */
  readonly bytes: (units: string) => Buffer
  /** A decoder for a file's chunks, which ends on `undefined`. It drops a BOM. What is not valid becomes U+FFFD. */
  readonly decoder: () => (chunk: Buffer | undefined) => string
  readonly encode: (text: string) => Buffer
  /** The first character of `text` that `encode` can't store. */
  readonly lacks: (text: string) => string | undefined
}

export const utf8: Encoding = {
  name: "UTF-8",
  width: 1,
  units: (bytes) => bytes.toString("latin1"),
  bytes: (units) => Buffer.from(units, "latin1"),
  decoder: () => makeDecoder("utf-8"),
  encode: (text) => Buffer.from(text),
  lacks: () => undefined
}

const utf16 = (name: "utf-16le" | "utf-16be"): Encoding => ({
  name: name.toUpperCase(),
  width: 2,
  units: (bytes) => iconv.decode(bytes, name, { stripBOM: false }),
  bytes: (units) => iconv.encode(units, name),
  decoder: () => makeDecoder(name),
  encode: (text) => iconv.encode(text.toWellFormed(), name),
  lacks: () => undefined
})

// The library has no characters for the five bytes that Windows leaves unused. They are read as in Latin-1.
const toWindows1252 = (text: string): Buffer =>
  utf8.bytes(text.replace(/[^\0-\xFF]+/g, (run) => utf8.units(iconv.encode(run, "windows-1252"))))

export const windows1252: Encoding = {
  name: "Windows-1252",
  width: 1,
  units: utf8.units,
  bytes: utf8.bytes,
  decoder: () => makeDecoder("windows-1252"),
  encode: toWindows1252,
  lacks: (text) =>
    [...new Set(text)].find(
      (character) => decodeText(toWindows1252(character), makeDecoder("windows-1252")) !== character
    )
}

export const encodings: Readonly<Record<EncodingName, Encoding>> = {
  "utf-8": utf8,
  "utf-16le": utf16("utf-16le"),
  "utf-16be": utf16("utf-16be"),
  "windows-1252": windows1252
}
