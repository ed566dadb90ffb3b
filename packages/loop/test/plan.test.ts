import { readFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Effect, FastCheck as fc } from "effect"
import { readPlan, setBox } from "../src/plan/file.js"
import { nextTask } from "../src/plan/order.js"
import { parsePlan } from "../src/plan/parse.js"
import { readAnswer } from "../src/run/prompts.js"
import { folder } from "./repository.js"

const sample = `---
title: Plan
---
- [ ] dash
# First *stage*
* [X] star
  + [ ] nested,
    and wrapped
1. [ ] numbered
2) [x] dash

\`\`\`md
- [ ] fenced
# No stage
\`\`\`

    - [ ] indented code

<!--
- [ ] commented out
-->

Second
------
> - [ ] quoted
>   twice

- [link](x)
- [] no box
- [ ]
- [ ] dash
`

it("any GitHub task list is read, with its stages, lines and occurrences", () => {
  expect(parsePlan(sample).map((task) => [task.line, task.text, task.occurrence, task.done, task.stage?.text])).toEqual(
    [
      [4, "dash", 1, false, undefined],
      [6, "star", 1, true, "First *stage*"],
      [7, "nested, and wrapped", 1, false, "First *stage*"],
      [9, "numbered", 1, false, "First *stage*"],
      [10, "dash", 2, true, "First *stage*"],
      [25, "quoted twice", 1, false, "Second"],
      [31, "dash", 3, false, "Second"]
    ]
  )
})

it.each([
  ["Do it tests=a/b.test.ts", ["a/b.test.ts"]],
  ["Do tests=a,b it tests=__c__/*.js.", ["a", "b", "__c__/*.js"]],
  ['Do it tests="a b",c', ["a b", "c"]],
  ["Do it (tests=app/(shop)/a.js)", ["app/(shop)/a.js"]],
  ["Do it `tests=a`", ["a"]],
  ["Do it tests=`a b`", ["a b"]],
  ["Do it <!-- tests=a -->", ["a"]]
])("%s declares its tests", (text, tests) => {
  expect(parsePlan(`- [ ] ${text}`)).toMatchObject([{ text: "Do it", tests }])
})

it.each([
  'Do it tests=a alters=b,"an old test"',
  'Do it (alters=b,"an old test" tests=a).',
  'Do it <!-- tests=a alters=b,"an old test" -->',
  'Do `tests=a` it [alters=b,"an old test"]'
])("%s declares what it alters", (text) => {
  expect(parsePlan(`- [ ] ${text}`)).toMatchObject([{ text: "Do it", tests: ["a"], alters: ["b", "an old test"] }])
})

it("a word that only ends in tests= declares nothing", () => {
  expect(parsePlan("- [ ] Add --max-tests=3")).toMatchObject([{ text: "Add --max-tests=3", tests: [] }])
})

it("a deferred task comes right after the one it waits for, and tasks that wait for each other still run", () => {
  const defer = (text, after) => ({
    kind: "defer",
    task: { text, occurrence: 1 },
    after: { text: after, occurrence: 1 }
  })
  const next = (plan, ...decisions) => nextTask(parsePlan(plan), decisions)?.text
  expect(next("- [ ] a\n- [ ] b\n- [ ] c", defer("a", "b"))).toBe("b")
  expect(next("- [ ] a\n- [x] b\n- [ ] c", defer("a", "b"))).toBe("a")
  expect(next("- [ ] a\n- [ ] c", defer("a", "b"))).toBe("a")
  expect(next("- [ ] a\n- [ ] b", defer("a", "b"), defer("b", "a"))).toBe("a")
})

it("a decision needs a reason, and a task that was offered", () => {
  const offered = [{ text: "b", occurrence: 1 }]
  expect(readAnswer("So:\n**Defer 1:** needs b", offered)).toEqual({
    kind: "defer",
    after: offered[0],
    reason: "needs b"
  })
  for (const answer of ["jump:", "defer 2: why", "defer: why", "I won't jump: no"])
    expect(readAnswer(answer, offered)).toBeUndefined()
})

const encodings = {
  utf8: (text) => Buffer.from(text),
  bom: (text) => Buffer.from(`\uFEFF${text}`),
  utf16le: (text) => Buffer.from(`\uFEFF${text}`, "utf16le"),
  utf16be: (text) => Buffer.from(`\uFEFF${text}`, "utf16le").swap16()
}

it.each([
  ["Windows-1252", "- [ ] One\r\n- [ ] Café\r\n", "latin1", 2],
  ["UTF-16 without a BOM", "- [ ] One\r\n", "utf16le", 1]
])("refuses a plan in %s, and names the line", async (_, text, encoding, line) => {
  const { path, write } = folder()
  write("PLAN.md", Buffer.from(text, encoding))
  const error = await Effect.runPromise(Effect.flip(readPlan(path("PLAN.md"))))
  expect(error).toMatchObject({ _tag: "InvalidPlan", detail: expect.stringContaining(`Line ${line} is not UTF-8`) })
})

it("ticking changes one byte and one task, in any text and encoding", async () => {
  const { path, write } = folder()
  const piece = (...choices) => fc.constantFrom(...choices)
  const line = fc.tuple(
    piece("", "", "  ", "\t", "> ", "    "),
    piece("- ", "* ", "+   ", "1. ", "-\t", "- - ", "-\n  ", "# ", "```", "", "---"),
    piece("[ ] ", "[ ] ", "[x] ", "[X]\t", "[\t] ", "[ ]", "[\n] ", ""),
    piece("same", "same", "café [ ] 🎉", "*a* `[x]` tests=t", "日本語", "&amp; \\[", "")
  )
  const plans = fc.tuple(
    fc.array(line, { maxLength: 10 }),
    piece("\n", "\r\n", "\r"),
    piece(...Object.values(encodings)),
    fc.nat()
  )
  const property = fc.asyncProperty(plans, async ([lines, end, encode, pick]) => {
    const before = encode(["- [ ] first", "", ...lines.map((parts) => parts.join(""))].join(end))
    write("plan.md", before)
    const { tasks } = await Effect.runPromise(readPlan(path("plan.md")))
    const open = tasks.filter(({ done }) => !done)
    const chosen = open[pick % open.length]
    await Effect.runPromise(Effect.repeatN(setBox(path("plan.md"), chosen, true), 1))
    const after = readFileSync(path("plan.md"))
    expect([after.length, after.filter((byte, at) => byte !== before[at]).join()]).toEqual([before.length, "120"])
    const expected = tasks.map((task) => (task === chosen ? { ...task, done: true } : task))
    expect((await Effect.runPromise(readPlan(path("plan.md")))).tasks).toEqual(expected)
  })
  await fc.assert(property, { seed: 8, numRuns: 150 })
})

it.each(Object.keys(encodings))("a plan saved as %s reads like a clean one", async (name) => {
  const { path, write } = folder()
  write("plan.md", encodings[name]("- [ ] café\r\n"))
  expect((await Effect.runPromise(readPlan(path("plan.md")))).tasks).toMatchObject([{ text: "café", line: 1 }])
})

it.each(Object.keys(encodings))("a box with a no-break space is ticked in %s", async (name) => {
  const { path, write } = folder()
  write("plan.md", encodings[name]("-\u00A0[\u00A0]\u00A0a\n- [ ] b\n"))
  await Effect.runPromise(setBox(path("plan.md"), { text: "a", occurrence: 1 }, true))
  const { tasks } = await Effect.runPromise(readPlan(path("plan.md")))
  expect(tasks.map(({ text, done }) => `${text} ${done}`)).toEqual(["a true", "b false"])
})
