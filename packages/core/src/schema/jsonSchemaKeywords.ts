// Rewrites a JSON Schema into the form that the validator reads correctly, and notes each keyword that is not valid.
// Such a keyword is kept as it is, so a mistake never makes a schema allow more.
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { expectation, holdsSchemas, mapChildren, modernize, schemaExpectation } from "#shared/jsonSchema"
import type { JsonObject } from "./Message.js"

/** The validator would search these for identifiers, as it does under any keyword that it doesn't know. */
const ignored = /^(examples?|default)$/
const plainData = /^(const|enum|dependentRequired|dependencies)$/

const compiles = (pattern: string): boolean => Either.isRight(Either.try(() => new RegExp(pattern, "u")))

/** The validator compiles patterns in Unicode mode, which refuses `\_` and `[\w-.]`. Other languages allow both. */
const unicodePattern = (pattern: string): string =>
  compiles(pattern)
    ? pattern
    : pattern
        .replace(/\\([^a-z\d])/gi, (_, character: string) => `\\u{${character.charCodeAt(0).toString(16)}}`)
        .replace(/(?<=\\[wds])-|-(?=\\[wds])/gi, "\\x2d")

export interface Rewritten {
  readonly schema: JsonObject
  readonly mistakes: ReadonlyArray<string>
  /** The parts of `schema` that have a `$ref`, by their paths. */
  readonly references: ReadonlyMap<string, JsonObject>
}

/** The validator refuses a repeated identifier, so at most its first use is kept. */
export const rewrite = (root: JsonObject, { keepIds }: { readonly keepIds: boolean }): Rewritten => {
  const mistakes: Array<string> = []
  const references = new Map<string, JsonObject>()
  const ids = new Set<unknown>()

  /** `at` is undefined under an unknown keyword. A reference may lead there, but what is there need not be a schema. */
  const convert = (given: JsonObject, at: string | undefined): JsonObject => {
    const expect = (path: string, expected: string | undefined): void => {
      if (at !== undefined && expected !== undefined) mistakes.push(`${at}${path} must be ${expected}`)
    }
    const pattern = (path: string, source: string): string => {
      const mended = unicodePattern(source)
      expect(path, compiles(mended) ? undefined : "a regular expression")
      return mended
    }
    const convertValue = (keyword: string, value: unknown): unknown => {
      if (value === undefined || ignored.test(keyword)) return undefined
      if (keyword === "$id" || (keyword === "id" && Predicate.isString(value))) {
        const isFirst = !ids.has(value)
        ids.add(value)
        return keepIds && isFirst ? value : undefined
      }
      expect(keyword, expectation(keyword, value))
      if (keyword === "pattern" && Predicate.isString(value)) return pattern(keyword, value)
      if (!Predicate.isRecord(value) || plainData.test(keyword)) return value
      if (keyword === "patternProperties")
        return Object.fromEntries(
          Object.entries(value).map(([key, child]) => [pattern(`${keyword}.${key}`, key), child])
        )
      return holdsSchemas(keyword) ? value : convert(value, undefined)
    }
    const entries = Object.entries(at === undefined && Predicate.isRecord(given.type) ? given : modernize(given))
      .map(([keyword, value]) => [keyword, convertValue(keyword, value)])
      .filter(([, value]) => value !== undefined)
    const node = mapChildren(Object.fromEntries(entries), (child, path) => {
      expect(path, schemaExpectation(child))
      return Predicate.isRecord(child) ? convert(child, at === undefined ? at : `${at}${path}.`) : child
    })
    if (Predicate.isString(node.$ref) && at !== undefined) references.set(`${at}$ref`, node)
    return node
  }

  return { schema: convert(root, ""), mistakes, references }
}
