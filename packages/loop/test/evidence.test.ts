import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { covers, isTrigger } from "../src/check/paths.js"
import { rewrittenParts } from "../src/evidence/definition.js"
import { failsAlike } from "../src/evidence/failures.js"
import { faultsOf, newFailures } from "../src/evidence/judge.js"
import { afterCheck, fromBaseline } from "../src/evidence/ledger.js"

const passed = (file, name = "works") => ({ file, name, outcome: "passed" })
const skipped = (file, name = "works") => ({ file, name, outcome: "skipped" })
const failed = (file, name = "works", message = "no") => ({
  ...{ file, name, outcome: "failed" },
  failure: { file, name, message, lines: [] }
})
const standard = (ledger, more = {}) => ({
  ...{ ledger, tests: [], own: [], narrows: true, alters: [], pending: [], edits: [] },
  ...more
})
const owning = (...own) => ({ own, tests: own })
const unknown = undefined

describe("a failure", () => {
  const fresh = (results, ledger, more) => newFailures(results, standard(ledger, more))

  it("is old only with the same file and name, and each old one excuses one", () => {
    expect(fresh([failed("b"), failed("a"), failed("a")], [failed("a")])).toEqual([failed("b"), failed("a")])
    expect(fresh([failed(unknown), failed("a")], [failed("a")])).toEqual([failed(unknown)])
    expect(fresh([failed("a"), passed(unknown)], [passed(unknown), failed("b")])).toEqual([failed("a")])
  })

  it("of the task's own is never old, but one elsewhere is, where the command runs everything", () => {
    const both = [failed("t/a.js"), failed("u/b.js"), failed(unknown, "nameless")]
    expect(fresh(both, both, { ...owning("./t/"), narrows: false })).toEqual([both[0], both[2]])
    expect(fresh([failed("dist/a.js")], [failed("dist/a.js")], owning("src/a.ts"))).toHaveLength(1)
  })

  it("that changed is new, unless a later task owns it or this one alters it", () => {
    const [results, ledger] = [[failed("a", "works", "7 is not 3")], [failed("a", "works", "12 is not 3")]]
    expect(fresh(results, ledger)).toEqual(results)
    expect([fresh(results, ledger, { pending: ["a"] }), fresh(results, ledger, { alters: ["works"] })]).toEqual([
      [],
      []
    ])
  })

  it("is new once its test has passed, also after a narrow check or a second baseline", () => {
    expect(fresh([failed("a")], afterCheck([failed("a")], [passed(unknown)], ["a"]))).toHaveLength(1)
    expect(fresh([failed("a")], fromBaseline([failed("a")], [passed(unknown)]))).toHaveLength(1)
    expect(fresh([failed("b")], afterCheck([failed("b")], [passed(unknown)], ["a"]))).toEqual([])
  })

  const failure = (message, ...lines) => ({ message, lines })

  it.each([
    ["took 12.5ms", "took 1,340 ms"],
    ["no '/tmp/run-a8Xq/out.json'", "no '/tmp/run-77Zp/out.json'"],
    ["in src/a.ts:12:3, line 4", "in src/a.ts:140:11, line 9"],
    ["refused 127.0.0.1:41233 at 2031-01-02T10:00:00.123Z", "refused 127.0.0.1:5001 at 2031-01-03T11:12:13.999Z"],
    [
      "<Cart at 0x7f3a2c10> 0b9f6a52-1c1e-4a0e-9d55-3f6a1c2b7e10",
      "<Cart at 0x55d0aa98> 7c1d0e44-9b7a-4f0c-8a21-0e9d8c7b6a55"
    ]
  ])("is the same as %j and as %j", (before, now) => {
    expect(failsAlike(failure(before, "  at a (x.js:1:1)"), failure(now, "  at b (y.js:2:2)", "more"))).toBe(true)
  })

  it("differs in a value, or in a diff below its message, but not in a word that a second run shows to be random", () => {
    expect(failsAlike(failure("expected 404"), failure("expected 500"))).toBe(false)
    expect(failsAlike(failure("not equal", "- a: 1"), failure("not equal", "- a: 2"))).toBe(false)
    expect(failsAlike(failure("job x7 gave 404"), failure("job q2 gave 404"), failure("job k9 gave 404"))).toBe(true)
    expect(failsAlike(failure("job x7 gave 404"), failure("job q2 gave 500"), failure("job k9 gave 500"))).toBe(false)
  })
})

describe("a test that ran before", () => {
  const faults = (results, ledger, more) => faultsOf(results, standard(ledger, more)).join()

  it.each([
    ["is missing", [], [passed("a")]],
    ["was red and is missing", [passed("b")], [failed("a"), passed("b")]],
    ["is skipped", [skipped("a")], [passed("a")]],
    ["is renamed", [passed("a", "is fine")], [passed("a")]],
    ["has only a namesake left", [passed(unknown)], [passed(unknown), passed(unknown)]],
    ["gave way to a namesake in another file", [passed("b")], [passed("a")]]
  ])("is a fault if it %s, unless the task alters it", (_, results, ledger) => {
    expect(faults(results, ledger)).toMatch(/no longer do: .*works$/)
    expect(faults(results, ledger, { alters: ["wor*"] })).toBe("")
  })

  it("in a narrow check only may lie outside the suite, but may not be skipped, or lost with a configuration", () => {
    const ledger = afterCheck([], [passed("a")], ["a"])
    expect(faults([], ledger)).toBe("")
    expect(faults([skipped("a")], ledger)).toContain("a: works")
    expect(faults([], ledger, { reconfigured: true })).toContain("a: works")
    expect(faults([{ file: "a.test.js", name: "a.test.js", outcome: "empty" }], ledger)).toContain("a: works")
  })

  it("is not missed by a narrow check of other files, nor once it is a suite, nor for a time in its name", () => {
    expect(faults([passed("a")], [passed("a"), passed("b"), passed(unknown, "c")], { tests: ["a"] })).toBe("")
    expect(faults([passed(unknown, "works > well")], [passed(unknown)])).toBe("")
    expect(faults([passed(unknown)], [failed("a.js", "a.js")])).toBe("")
    expect(faults([passed("a", "ends in 9 ms")], [passed("a", "ends in 4 ms")])).toBe("")
  })

  it.each([
    ["a.test.js", 'it("adds", f)', '// it("adds", f)', "a.test.js: adds"],
    ["a.test.js", 'it("adds", f)', 'it("adds", { todo: true }, f)', "switched off in: a.test.js"],
    ["a.test.js", 'describe("all", f)', 'describe.skip("all", f)', "switched off in: a.test.js"],
    ["test_a.py", "def test_adds():", "@pytest.mark.skip\ndef test_adds():", "switched off in: test_a.py"],
    ["a_test.go", "func TestAdds(t *T) {}", "func testAdds(t *T) {}", "a_test.go: TestAdds"],
    ["test/a.js", 'it("adds", f)', undefined, "deleted: test/a.js"]
  ])("is missed without a report, in %s: %j became %j", (path, before, after, fault) => {
    const edits = [{ path, before, after }]
    expect(faults(undefined, [], { edits })).toContain(fault)
    expect(faults(undefined, [], { edits, alters: [path] })).toBe("")
  })

  it("may be reformatted, or moved into a table that the report shows", () => {
    const edits = (after) => [{ path: "a.test.js", before: "it('adds', f)", after }]
    expect(faults(undefined, [], { edits: edits('it(\n  "adds",\n  f\n)\nit("more", g)') })).toBe("")
    expect(faults([passed(unknown, "all > adds")], [], { edits: edits("for (const name of all) it(name, f)") })).toBe(
      ""
    )
  })
})

it("each of a task's own paths needs a test that ran, and only a folder may keep its old skips", () => {
  const faults = (results, ...own) => faultsOf(results, standard(results, owning(...own))).join()
  expect(faults([], "t/a.js")).toContain("ran in: t/a.js")
  expect(faults([passed("t/a.js")], "t/a.js", "t/b.js")).toContain("ran in: t/b.js")
  const partly = [passed("t/a.js"), skipped("t/a.js", "later")]
  expect([faults(partly, "t/a.js"), faults(partly, "t")]).toEqual([expect.stringContaining("t/a.js: later"), ""])
})

it("paths are matched as files, folders and globs", () => {
  const patterns = ["t", "./t/", "t/u/a(1).js", "t/*/*.js", "**/a*.js", ".", "t/*.js", "t/u/a", "u"]
  expect(patterns.filter((pattern) => covers(pattern, "t/u/a(1).js"))).toEqual(patterns.slice(0, 6))
  const files = ["a/yarn.lock", "package.json", "vitest.config.ts", "pyproject.toml", "src/config.ts", "lock.js"]
  expect(files.filter(isTrigger)).toEqual(files.slice(0, 4))
})

it("a check is rewritten in the scripts that it runs, and not in the files that it only reads", () => {
  const manifest = (test, version = 1) => JSON.stringify({ version, scripts: { test, unit: "sh run.sh" } })
  const files = {
    "package.json": manifest("npm run unit"),
    "run.sh": "jest",
    Makefile: "a:\n\tcc\ntest: a\n\t@./run.sh\n"
  }
  const reader = (all) => (file) => Effect.succeed(all[file])
  const rewritten = (command, changes) =>
    Effect.runSync(rewrittenParts(command, { before: reader(files), after: reader({ ...files, ...changes }) }))
  expect(rewritten("CI=1 npm test", { "package.json": manifest("true") })).toEqual(["package.json"])
  expect(rewritten("npm test", { "package.json": manifest("npm run unit", 2) })).toEqual([])
  for (const command of ["npm test", "make test", "tsc && bash -x './run.sh'"])
    expect(rewritten(command, { "run.sh": "true" })).toEqual(["run.sh"])
  expect(rewritten("make test", { Makefile: files.Makefile.replace("cc", "clang") })).toEqual([])
  expect(rewritten("grep jest run.sh && sh new.sh", { "run.sh": "true", "new.sh": "true" })).toEqual([])
})
