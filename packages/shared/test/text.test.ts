import { expect, it } from "vitest"
import { decodeText, makeDecoder, toText } from "#shared/text"

const utf16 = (text) => Buffer.from(text, "utf16le")
const savings = {
  "UTF-8": (text) => Buffer.from(text),
  "UTF-8 with a BOM": (text) => Buffer.from(`\uFEFF${text}`),
  "UTF-16LE": (text) => utf16(`\uFEFF${text}`),
  "UTF-16BE": (text) => utf16(`\uFEFF${text}`).swap16()
}
const json = `{"a":"${"日本語一é😀".repeat(200)}"}`

const byteByByte = (bytes) => {
  const decode = makeDecoder()
  return [...bytes].map((byte) => decode(Uint8Array.of(byte), false)).join("") + decode(new Uint8Array(), true)
}

it.each(Object.entries(savings))("reads %s, whole and a byte at a time", (_, save) => {
  for (const text of ["", "a", "{}", "一一 and more", "é and more\r\n", "a \uFFFD b", json])
    expect([toText(save(text)), byteByByte(save(text))]).toEqual([text, text])
})

it.each([
  ["Windows-1252", Buffer.from("one\r\ntwo \xe9\r\n", "latin1"), 2],
  ["a stray byte after CR line ends", Buffer.from("one\rtwo\r\xff", "latin1"), 3],
  ["a character that is cut short", Buffer.from("one\né").subarray(0, -1), 2],
  ["UTF-16 with half a character", utf16("\uFEFFone\n\uD800 two"), 2],
  ["UTF-16LE without a BOM", utf16("one"), 1],
  ["UTF-16BE without a BOM", utf16("one").swap16(), 1],
  ["UTF-32", Buffer.from("\xff\xfe\0\0a\0\0\0", "latin1"), 1]
])("refuses %s with its line, and tells a model that it is left out", (name, bytes, line) => {
  const nul = /without a BOM|32/.test(name) ? ": it has a NUL" : ""
  const message = `Line ${line} is not UTF-8 text${nul}. Save it as UTF-8, or as UTF-16 with a BOM.`
  expect(() => toText(bytes)).toThrow(message)
  expect(() => byteByByte(bytes)).toThrow(message)
  expect(decodeText(bytes)).toBe(`[Its content is left out. ${message}]`)
})
