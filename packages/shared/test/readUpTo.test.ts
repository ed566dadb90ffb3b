import { expect, it } from "vitest"
import { readUpTo } from "#shared/readUpTo"

it("gives all of a source that fits", async () => {
  expect(String(await readUpTo([Buffer.from("ab"), Buffer.from("cd")], 4))).toBe("abcd")
})

it("gives one byte too many of a source that never ends", async () => {
  function* endless() {
    for (;;) yield Buffer.from("abc")
  }
  expect(String(await readUpTo(endless(), 3))).toBe("abca")
})
