// Reads JUnit XML reports, as the common test runners write them.
import { isAbsolute, posix, relative } from "node:path"
import { fileURLToPath } from "node:url"
import * as Either from "effect/Either"
import { XMLParser, XMLValidator } from "fast-xml-parser"
import { messageOf } from "#shared/errors"
import { toText } from "#shared/text"
import type { TestResult } from "../record/cursor.js"
import { clip, plain } from "../text.js"
import { isSourceFile } from "./paths.js"

interface Element {
  readonly tag: string
  readonly attributes: ReadonlyMap<string, string>
  readonly children: ReadonlyArray<Element>
  readonly text: string
}

// Entities are decoded here, so that a report's own DOCTYPE can define none.
const parser = new XMLParser({
  preserveOrder: true,
  ignoreAttributes: false,
  attributeNamePrefix: "@",
  cdataPropName: "#cdata",
  processEntities: false,
  parseTagValue: false,
  removeNSPrefix: true,
  trimValues: false
})

const named = new Map(Object.entries({ lt: "<", gt: ">", amp: "&", quot: '"', apos: "'" }))

const unescaped = (text: string): string =>
  text.replace(/&(?:#(x[\da-f]+|\d+)|(\w+));/gi, (entity, digits: string | undefined, name: string) => {
    if (digits === undefined) return named.get(name) ?? entity
    const point = Number(`0${digits}`)
    return point <= 0x10ffff ? String.fromCodePoint(point) : entity
  })

const entriesOf = (value: unknown): ReadonlyArray<readonly [string, unknown]> =>
  typeof value === "object" && value !== null ? Object.entries(value) : []

const nodesOf = (list: unknown): ReadonlyArray<ReadonlyMap<string, unknown>> =>
  entriesOf(list).map(([, node]) => new Map(entriesOf(node)))

const textOf = (list: unknown, read: (text: string) => string): string =>
  nodesOf(list)
    .map((node) => (node.has("#cdata") ? textOf(node.get("#cdata"), String) : read(String(node.get("#text") ?? ""))))
    .join("")

const elementsOf = (list: unknown): ReadonlyArray<Element> =>
  nodesOf(list).flatMap((node) => {
    const tag = [...node.keys()].find((key) => /^\w/.test(key))
    if (tag === undefined) return []
    const attributes = entriesOf(node.get(":@")).map(
      ([key, value]) => [key.slice(1), unescaped(String(value))] as const
    )
    const content = node.get(tag)
    return { tag, attributes: new Map(attributes), children: elementsOf(content), text: textOf(content, unescaped) }
  })

/** Node 20 names no file, but the stack has a frame for the test's own function. */
const fileInStack = (stack: string): string | undefined => {
  const place = /\bat (?:async )?TestContext\.\S+ \((.+):\d+:\d+\)/.exec(stack)?.[1]
  return place?.startsWith("file:") ? Either.getOrUndefined(Either.try(() => fileURLToPath(place))) : place
}

/** GoogleTest and CTest mark a disabled test by its status. */
const notRun = /^(?:notrun|disabled|skipped)$/

const isFault = ({ tag }: Element): boolean => tag === "failure" || tag === "error"
const isSuite = ({ tag }: Element): boolean => tag === "testsuite" || tag === "testsuites"

const resultsIn = (roots: ReadonlyArray<Element>, directory: string): ReadonlyArray<TestResult> => {
  const results: Array<TestResult> = []
  const local = (path: string): string =>
    posix.normalize((isAbsolute(path) ? relative(directory, path) : path).replaceAll("\\", "/"))

  const addCase = ({ attributes, children }: Element, suites: ReadonlyArray<Element>): void => {
    const [name = "", group] = [attributes.get("name"), attributes.get("classname")]
    const fault = children.find(isFault)
    const fromNode = group === "test"
    const titles = suites.flatMap((suite) => suite.attributes.get("name") ?? [])
    const stated = [attributes, ...suites.map((suite) => suite.attributes).reverse()].map((of) => of.get("file"))
    // Node reports a file that has no test, or that failed as a whole, as a case with the file's name.
    const wholeFile = fromNode && suites.length === 0 && isSourceFile(name) && (isAbsolute(name) || !name.includes(" "))
    const guesses = fromNode
      ? [wholeFile ? name : fileInStack(fault?.text ?? "")]
      : [group, ...titles].filter(isSourceFile)
    const path = [...stated, ...guesses].find(Boolean)
    const file = path === undefined ? undefined : local(path)
    // Node escapes quotes twice.
    const tidy = (text: string): string => plain(fromNode ? text.replaceAll("&quot;", '"') : text)
    const within = new Set([...titles, fromNode ? undefined : group].filter((title) => title && local(title) !== file))
    const test = { file, name: tidy([...within, wholeFile ? local(name) : name].join(" > ")) }

    // A test that is marked as to do may fail, and says both.
    if (children.some(({ tag }) => tag === "skipped") || notRun.test(attributes.get("status") ?? ""))
      results.push({ ...test, outcome: "skipped" })
    else if (fault === undefined) results.push({ ...test, outcome: "passed" })
    else {
      const lines = plain(fault.text)
        .split("\n")
        .filter((line) => line.trim() !== "")
      const failure = {
        ...test,
        message: clip(tidy(fault.attributes.get("message") || (lines[0] ?? "")).trim(), 500),
        lines: lines.slice(0, 12).map((line) => clip(line.trimEnd(), 300))
      }
      results.push({ ...test, outcome: "failed", failure })
    }
  }

  const visit = (element: Element, suites: ReadonlyArray<Element>): void => {
    if (element.tag === "testcase") addCase(element, suites)
    if (!isSuite(element)) return
    // Some runners hang a failed set-up on the suite itself.
    if (element.children.some(isFault)) addCase(element, suites)
    for (const child of element.children) visit(child, element.tag === "testsuite" ? [...suites, element] : suites)
  }
  for (const root of roots) visit(root, [])
  return results
}

/** Reads a report, with paths relative to `directory`, or says why it cannot be read. */
export const parseReport = (bytes: Buffer, directory: string): Either.Either<ReadonlyArray<TestResult>, string> =>
  Either.try({
    try: () => {
      // A test may have printed a NUL.
      const xml = toText(bytes, { allowNul: true }).trimStart()
      if (xml === "") throw new Error("it is empty")
      // The parser alone would take half a report for a whole one.
      const validity = XMLValidator.validate(xml)
      if (validity !== true) throw new Error(`line ${validity.err.line}: ${validity.err.msg}`)
      const roots = elementsOf(parser.parse(xml)).filter(isSuite)
      if (roots.length === 0) throw new Error("it has no testsuite element")
      return resultsIn(roots, directory)
    },
    catch: (error) => clip(plain(messageOf(error)).replace(/\s+/g, " "), 200)
  })
