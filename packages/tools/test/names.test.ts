import { readdirSync, symlinkSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { edit, read, write } from "rewake/tools"
import { workspace } from "./harness.js"

it.each([
  ["Capture 9.15\u202FAM.txt", "Capture 9.15 AM.txt"],
  ["v\u00A013.05 — a\u3000b", "v 13.05 - a b"],
  ["d’e\u0301cran/“a”…/x", 'd\'écran/"a".../x'],
  ["caf\u00E9", "cafe\u0301"],
  ["\u200Ereport ❤\uFE0F", "report ❤"]
])("%j is read and edited as %j", async (name, path) => {
  const { run, text } = workspace({ [name]: "old" })
  expect(await run(read, { path })).toEqual({ ok: "old" })
  await run(edit, { path, oldText: "old", newText: "new" })
  expect(text(name)).toBe("new")
})

it("an exact name wins, and several lookalikes are listed in a form that works", async () => {
  const { run } = workspace({ "a b": "plain", "a\u00A0b": "other", "c\u00A0d": "one", "c\u202Fd": "two" })
  expect(await run(read, { path: "a b" })).toEqual({ ok: "plain" })
  expect((await run(read, { path: "c d" })).error).toContain('"c\\u00a0d", "c\\u202fd"')
  expect(await run(read, { path: "c\\u202fd" })).toEqual({ ok: "two" })
})

it("write goes into a lookalike folder, and replaces a lookalike file only by its exact name", async () => {
  const { run, text, directory } = workspace({ "it’s/a\u00A0b": "old" })
  await run(write, { path: "it's/new", content: "1" })
  expect((await run(write, { path: "it's/a b", content: "2" })).error).toContain('"a\\u00a0b"')
  expect([readdirSync(directory), text("it’s/new"), text("it’s/a\u00A0b")]).toEqual([["it’s"], "1", "old"])
  await run(write, { path: "it's/a\\u00a0b", content: "3" })
  expect(text("it’s/a\u00A0b")).toBe("3")
})

it("a lookalike that is a link to the outside is refused", async () => {
  const [{ run, path }, outside] = [workspace(), workspace({ secret: "1" })]
  symlinkSync(outside.directory, path("a\u00A0b"))
  expect((await run(read, { path: "a b/secret" })).error).toContain("leads outside")
})

it.each([
  "@src/a b.ts",
  '"src/a b.ts"',
  "src/a\\ b.ts",
  "src\\a b.ts",
  "src/a%20b.ts",
  "src/a b.ts:12:3",
  "src/a\u00A0b.ts"
])("%j is not read, and the model is told the path", async (path) => {
  const { error } = await workspace({ "src/a b.ts": "1" }).run(read, { path })
  expect(error).toContain('There is no such file. Did you mean "src/a b.ts"?')
})
