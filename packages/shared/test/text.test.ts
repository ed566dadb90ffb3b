import { expect, it } from "vitest"
import { decodeText, encodingOf, makeStrictDecoder, sampleSize } from "#shared/text"

const utf16 = (text) => Buffer.from(text, "utf16le")
const savings = {
  "UTF-8": (text) => Buffer.from(text),
  "UTF-8 with a BOM": (text) => Buffer.from(`\uFEFF${text}`),
  "UTF-16LE": (text) => utf16(`\uFEFF${text}`),
  "UTF-16BE": (text) => utf16(`\uFEFF${text}`).swap16(),
  "UTF-16LE without a BOM": utf16,
  "UTF-16BE without a BOM": (text) => utf16(text).swap16()
}
const json = `{"a":"${"日本語一é😀".repeat(200)}"}`

it.each(Object.entries(savings))("reads %s, whole and a byte at a time", (_, save) => {
  for (const text of ["", "a", "{}", "一一 and more", "é and more\r\n", "a \uFFFD b", json])
    expect(decodeText(save(text))).toBe(text)
  const decode = makeStrictDecoder()
  expect([...save(json)].map((byte) => decode(Uint8Array.of(byte))).join("") + decode()).toBe(json)
})

it("reads other 8-bit text as Windows-1252, but not UTF-8 with a stray byte or a character that the sample cuts", () => {
  expect(decodeText(Buffer.from("\x93caf\xe9\x94 \x80", "latin1"))).toBe("“café” €")
  expect(decodeText(Buffer.from("caf\xe9", "latin1"))).toBe("café")
  expect(decodeText(Buffer.concat([Buffer.from("é😀 "), Buffer.of(0xff)]))).toBe("é😀 \uFFFD")
  expect(encodingOf(Buffer.from(`${"a".repeat(sampleSize - 1)}é`))).toBe("utf-8")
})

it("a strict decoder refuses invalid bytes, and says how far it got", () => {
  expect(() => decodeText(Buffer.from("one\ntwo \xe9\n", "latin1"), makeStrictDecoder())).toThrow(
    expect.objectContaining({ message: "The bytes are not UTF-8 text.", validText: "one\ntwo " })
  )
})
