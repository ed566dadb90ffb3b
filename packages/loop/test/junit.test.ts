import { spawnSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { expect, it } from "@effect/vitest"
import { Either, FastCheck as fc } from "effect"
import { parseReport } from "../src/check/junit.js"
import { folder } from "./repository.js"

const suite = (imports) => `${imports}
describe("outer", () => {
  describe("inner", () => {
    it("same", () => { throw new Error('no <"luck"> & \\u001b[31mred') })
    it.skip("skipped", () => {})
  })
  it("same", () => {})
})
it('a "quoted" <name>', async () => { await null; throw new Error("late") })
`

const tally = (results) => ({
  passed: results.filter(({ outcome }) => outcome === "passed").length,
  skipped: results.filter(({ outcome }) => outcome === "skipped").length,
  failures: results.flatMap(({ failure }) => failure ?? [])
})

const reportOf = (imports, ...args) => {
  const { root, write, path } = folder()
  write("test/a.test.mjs", suite(imports))
  write("test/b.test.mjs", "syntax error(")
  spawnSync(process.execPath, args, { cwd: root, env: { PATH: process.env.PATH } })
  return tally(Either.getOrThrow(parseReport(readFileSync(path("report.xml")), root)))
}

const expectSuite = ({ passed, skipped, failures }) => {
  expect([passed, skipped]).toEqual([1, 1])
  expect(failures.toSorted((a, b) => a.name.localeCompare(b.name))).toMatchObject([
    { file: "test/a.test.mjs", name: 'a "quoted" <name>', message: "late" },
    { file: "test/a.test.mjs", name: "outer > inner > same", message: expect.stringContaining('no <"luck"> & ') },
    { file: "test/b.test.mjs", name: "test/b.test.mjs" }
  ])
  expect(failures.find(({ message }) => message === "late").lines[0]).toContain("late")
}

it("a report from Vitest is read", () => {
  const vitest = fileURLToPath(new URL("../../../node_modules/vitest/vitest.mjs", import.meta.url))
  expectSuite(reportOf("", vitest, "run", "--globals", "--pool=threads", "--reporter=junit", "--outputFile=report.xml"))
})

it("a report from node --test is read", () => {
  const flags = ["--test", "--test-reporter=junit", "--test-reporter-destination=report.xml"]
  expectSuite(reportOf('import { describe, it } from "node:test"', ...flags))
})

const read = (xml) => parseReport(Buffer.from(xml), "/repo")

it("errors, CDATA, character references and a failing to-do are read, and a DOCTYPE's entities are not", () => {
  const report = read(`<!DOCTYPE x [<!ENTITY big "boom">]><testsuite name="pytest">
    <testcase classname="tests.TestA" file="/repo/tests/a.py" name="caf&#233; &#x1F389; &big;">
      <error><![CDATA[a &lt; <b>]]></error></testcase>
    <testcase name="todo"><skipped/><failure/></testcase><testcase name="off" status="notrun"/></testsuite>`)
  expect(tally(Either.getOrThrow(report))).toMatchObject({
    skipped: 2,
    failures: [{ file: "tests/a.py", name: "pytest > tests.TestA > café 🎉 &big;", message: "a &lt; <b>" }]
  })
})

const cases = fc.array(fc.record({ name: fc.string({ unit: "grapheme", minLength: 1 }), red: fc.boolean() }), {
  maxLength: 8
})
const xmlOf = (all) => {
  const escaped = (text) => text.replace(/[<>&"']/g, (character) => `&#${character.charCodeAt(0)};`)
  const body = all.map(({ name, red }) => `<testcase name="${escaped(name)}">${red ? "<failure/>" : ""}</testcase>`)
  return `<testsuites><testsuite name="a.test.js">${body.join("\r\n")}</testsuite></testsuites>`
}

it("any names come back as they were written, from UTF-8 and UTF-16", () => {
  const property = fc.property(cases, fc.constantFrom("utf8", "utf16le"), (all, encoding) => {
    const { failures } = tally(Either.getOrThrow(parseReport(Buffer.from(`\uFEFF${xmlOf(all)}`, encoding), "/repo")))
    expect(failures.map(({ name }) => name)).toEqual(all.filter(({ red }) => red).map(({ name }) => name))
  })
  fc.assert(property, { seed: 8, numRuns: 200 })
})

it("a report that is cut short is refused, and a mangled one never throws", () => {
  const property = fc.property(cases, fc.nat(), fc.uint8Array({ maxLength: 6 }), (all, pick, noise) => {
    const bytes = Buffer.from(xmlOf(all))
    const at = pick % (bytes.length - 1)
    expect(Either.isLeft(parseReport(bytes.subarray(0, at), "/repo"))).toBe(true)
    const mangled = parseReport(Buffer.concat([bytes.subarray(0, at), noise, bytes.subarray(at + 1)]), "/repo")
    expect(Either.isRight(mangled) || mangled.left.length > 0).toBe(true)
  })
  fc.assert(property, { seed: 8, numRuns: 400 })
})
