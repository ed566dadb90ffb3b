import { execFileSync } from "node:child_process"
import { expect, it } from "@effect/vitest"
import { Effect, Either, FastCheck } from "effect"
import { onTestFinished, vi } from "vitest"
import { stepOf } from "#shared/transcript/steps"
import { dueTime } from "../src/parsing/time.js"
import { parseAnswer } from "../src/parsing/values.js"
import { noticeText } from "../src/run/noticeText.js"
import { hintFor } from "../src/sessions/hint.js"
import { providerToolTexts } from "../src/terminal/describe.js"
import { escapeControls, escapeInvisible, quoted, render, withoutPasswords } from "../src/terminal/text.js"

const now = Date.parse("2030-01-01T00:00Z")
const read = (text) => {
  vi.stubEnv("TZ", "Europe/Berlin")
  onTestFinished(() => void vi.unstubAllEnvs())
  return Either.match(dueTime(text, now), { onLeft: ({ message }) => message, onRight: (at) => new Date(at).toJSON() })
}

it.each([
  ["10m", "2030-01-01T00:10:00.000Z"],
  ["1h30m", "2030-01-01T01:30:00.000Z"],
  ["in 2 days", "2030-01-03T00:00:00.000Z"],
  ["1.5s", "2030-01-01T00:00:01.500Z"],
  ["2030-06-01T09:00Z", "2030-06-01T09:00:00.000Z"],
  ["2030-06-01 09:00:05.25-0330", "2030-06-01T12:30:05.250Z"],
  ["2030-06-01T09:00", "2030-06-01T07:00:00.000Z"]
])("reads the time %s", (text, instant) => expect(read(text)).toBe(instant))

it.each([
  ["01/02/2030", "ambiguous: day and month"],
  ["1.2.2030 09:00", "ambiguous: day and month"],
  ["2030-06-01", "ambiguous: it has no time of day"],
  ["09:00", "ambiguous: it has no date"],
  ["10", "ambiguous: it has no unit"],
  ["1M", "ambiguous: M may be months"],
  ["2030-10-27T02:30", "ambiguous: it comes twice"],
  ["2030-03-31T02:30", "is skipped"],
  ["2030-02-30T09:00Z", "not on the calendar"],
  ["2030-06-01T09:00+99", "an offset that no place has"],
  ["99999w", "over a century"],
  ["3 months", "is not a time"],
  ["", "is not a time"]
])("does not guess at the time %j", (text, said) => expect(read(text)).toContain(said))

it.each([
  ["42", { type: "string" }, "42"],
  ['"42"', { type: "string" }, "42"],
  ["42", undefined, 42],
  ["the blue one", undefined, "the blue one"],
  ["No", { type: "boolean" }, false],
  ["007", { properties: { code: { type: "string" } } }, { code: "007" }],
  ['{"code":"7"}', { properties: { code: { type: "string" } } }, { code: "7" }]
])("reads the answer %s by the schema %j", (text, schema, value) => {
  expect(Either.getOrThrow(parseAnswer(text, schema))).toEqual(value)
})

it("spells out what would command a terminal, and keeps all other text", () => {
  expect(escapeControls("\x1b[2J\x9b\u202e\rx\r\n\tשלום 👩‍👧")).toBe("\\u001b[2J\\u009b\\u202e\\u000dx\n\tשלום 👩‍👧")
  expect(escapeInvisible("rm\u00a0a\u200b\r\nb c")).toBe("rm\\u00a0a\\u200b\\u000d\nb c")
})

it("loses nothing of JSON in making it harmless", () => {
  FastCheck.assert(
    FastCheck.property(FastCheck.string({ unit: "binary" }), (text) => {
      const value = `${text}\u2066\x7f\\\x85`
      return JSON.parse(escapeControls(JSON.stringify(value))) === value
    }),
    { seed: 1 }
  )
})

it("quotes any word so that a shell reads it back", () => {
  const words = ["plain", "", "two words", "it's", "$(echo no) `x` \\", "~", "*", "é\n\x1b[0m'\u202e"]
  const echoed = execFileSync("bash", ["-c", `printf '%s\\0' ${words.map(quoted).join(" ")}`], { encoding: "utf8" })
  expect(echoed.split("\0").slice(0, -1)).toEqual(words)
})

it("takes passwords out of URLs", () => {
  expect(withoutPasswords("at postgres://me:p@ss/w:d@db:5432/x?password=y&a=b now")).toBe(
    "at postgres://me@db:5432/x?password=&a=b now"
  )
  expect(withoutPasswords("postgres://db:5432/x?password=p@ss")).toBe("postgres://db:5432/x?password=")
})

it.each([
  ["postgres://me:two words@db/x", "postgres://me@db/x"],
  ["postgres://me:p@ss@/x?host=/run", "postgres://me@/x?host=/run"],
  ["postgres://db:5432/x?user=me@corp&password=p@ss word", "postgres://db:5432/x?user=me@corp&password="]
])("hints at the same database as %s, without its password", (db, shown) => {
  expect(Effect.runSync(hintFor({ db }))("list")).toBe(`rewake list --db ${quoted(shown)}`)
})

it("a tool that the provider ran has a line, and the provider's bookkeeping has none", () => {
  const search = { type: "provider-tool", id: "s", name: "web_search", input: { query: "tides" } }
  const parts = [search, { ...search, isError: true }, { ...search, name: "compaction", input: null }]
  expect(providerToolTexts(stepOf(1, parts)).map((line) => render(line, false))).toEqual([
    "● web_search tides (run by the provider)",
    "● web_search tides (failed at the provider)"
  ])
})

it("a task's steps and sleeps are not narrated under the running call", () => {
  const step = { type: "durable/result", data: { name: "fetch", outcome: "done" } }
  for (const { type, data } of [step, { type: "wait/started", data: { kind: "time" } }]) {
    expect(noticeText({ type, data })).toBeDefined()
    expect(noticeText({ type, data: { ...data, task: 4 } })).toBeUndefined()
  }
})
