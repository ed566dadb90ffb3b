// Rewrites a JSON Schema of any draft, or of OpenAPI, into the form that the validator reads correctly, and notes each
// keyword that is not valid. Such a keyword is kept as it is, so a mistake never makes a schema allow more.
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import type { JsonObject } from "./Message.js"

const oneSchema = /^(items|contains|not|if|then|else|propertyNames|(additional|unevaluated)(Items|Properties))$/
const listOfSchemas = /^(allOf|anyOf|oneOf|prefixItems|items)$/
const mapOfSchemas = /^(properties|patternProperties|dependentSchemas|\$defs|definitions)$/
/** The validator would search these for identifiers, as it does under any keyword that it doesn't know. */
const ignored = /^(examples?|default)$/
const plainData = /^(const|enum|dependentRequired|dependencies)$/
const numeric = /^(m(in|ax)(imum|Items|Length|Properties|Contains)|exclusiveM(in|ax)imum|multipleOf)$/
const typeNames: ReadonlyArray<unknown> = ["object", "array", "string", "number", "integer", "boolean", "null"]

const compiles = (pattern: unknown): boolean =>
  typeof pattern === "string" && Either.isRight(Either.try(() => new RegExp(pattern, "u")))

/** The validator compiles patterns in Unicode mode, which refuses `\_` and `[\w-.]`. Other languages allow both. */
const unicodePattern = (pattern: string): string =>
  compiles(pattern)
    ? pattern
    : pattern
        .replace(/\\([^a-z\d])/gi, (_, character: string) => `\\u{${character.charCodeAt(0).toString(16)}}`)
        .replace(/(?<=\\[wds])-|-(?=\\[wds])/gi, "\\x2d")

/** What the value should have been, if it is not valid for its keyword. */
const expectation = (keyword: string, value: unknown): string | undefined => {
  const unless = (isValid: boolean, expected: string): string | undefined => (isValid ? undefined : expected)
  if (keyword === "type")
    return unless(
      [value].flat().every((name) => typeNames.includes(name)),
      `one of ${typeNames.join(", ")}`
    )
  if (keyword === "required") return unless(Array.isArray(value) && value.every(Predicate.isString), "a list of names")
  if (keyword === "enum") return unless(Array.isArray(value), "a list")
  if (keyword === "pattern") return unless(compiles(value), "a regular expression")
  if (keyword === "$ref") return unless(Predicate.isString(value), "a string")
  if (keyword === "patternProperties" && Predicate.isRecord(value))
    return unless(Object.keys(value).every(compiles), "keyed by regular expressions")
  if (numeric.test(keyword)) return unless(Predicate.isNumber(value), "a number")
  if (mapOfSchemas.test(keyword)) return unless(Predicate.isRecord(value), "an object of schemas")
  return keyword !== "items" && listOfSchemas.test(keyword)
    ? unless(Array.isArray(value), "a list of schemas")
    : undefined
}

/** Gives each of these the meaning that the model is shown for it. */
const fromOtherDialects = (given: JsonObject): JsonObject => {
  const node: Record<string, unknown> = { ...given }
  const { type, nullable, required, properties, pattern, patternProperties } = given
  if (type !== undefined) {
    const names = [type, nullable === true ? "null" : []].flat().map((name) => String(name).toLowerCase())
    node.type = names.length === 1 ? names[0] : names
  }
  // Draft 4 has a flag beside the bound.
  if (Predicate.isBoolean(given.exclusiveMinimum))
    node.exclusiveMinimum = given.exclusiveMinimum ? given.minimum : undefined
  if (Predicate.isBoolean(given.exclusiveMaximum))
    node.exclusiveMaximum = given.exclusiveMaximum ? given.maximum : undefined
  // Draft 3 has a flag on each required property.
  if (Predicate.isBoolean(required)) node.required = undefined
  const flagged = Object.entries(Predicate.isRecord(properties) ? properties : {})
    .filter(([, property]) => Predicate.isRecord(property) && property.required === true)
    .map(([name]) => name)
  if (flagged.length > 0) node.required = [...new Set([node.required ?? [], flagged].flat())]
  if (Predicate.isString(pattern)) node.pattern = unicodePattern(pattern)
  if (Predicate.isRecord(patternProperties))
    node.patternProperties = Object.fromEntries(
      Object.entries(patternProperties).map(([key, schema]) => [unicodePattern(key), schema])
    )
  return node
}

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

  /** `path` is undefined under an unknown keyword. A reference may lead there, but what is there need not be a schema. */
  const child = (path: string | undefined, key: string | number): string | undefined =>
    path === undefined ? undefined : path === "" ? String(key) : `${path}.${key}`

  const schemaAt = (value: unknown, path: string | undefined): unknown => {
    if (Predicate.isRecord(value)) return objectAt(value, path)
    if (!Predicate.isBoolean(value) && path !== undefined)
      mistakes.push(`${path} must be a schema, such as { "type": "string" }`)
    return value
  }

  const valueAt = (keyword: string, value: unknown, path: string | undefined): unknown => {
    if (keyword === "$id" || (keyword === "id" && Predicate.isString(value))) {
      const isFirst = !ids.has(value)
      ids.add(value)
      return keepIds && isFirst ? value : undefined
    }
    if (ignored.test(keyword)) return undefined
    const expected = expectation(keyword, value)
    if (expected !== undefined && path !== undefined) mistakes.push(`${path} must be ${expected}`)
    if (Array.isArray(value) && listOfSchemas.test(keyword))
      return value.map((member, index) => schemaAt(member, child(path, index)))
    if (oneSchema.test(keyword)) return schemaAt(value, path)
    if (!Predicate.isRecord(value) || plainData.test(keyword)) return value
    if (!mapOfSchemas.test(keyword)) return objectAt(value, undefined)
    return Object.fromEntries(
      Object.entries(value).map(([name, member]) => [name, schemaAt(member, child(path, name))])
    )
  }

  const objectAt = (given: JsonObject, path: string | undefined): JsonObject => {
    const isSchema = path !== undefined || !Predicate.isRecord(given.type)
    const entries = Object.entries(isSchema ? fromOtherDialects(given) : given)
      .map(
        ([keyword, value]) =>
          [keyword, value === undefined ? value : valueAt(keyword, value, child(path, keyword))] as const
      )
      .filter(([, value]) => value !== undefined)
    const node = Object.fromEntries(entries)
    const referencePath = child(path, "$ref")
    if (Predicate.isString(node.$ref) && referencePath !== undefined) references.set(referencePath, node)
    return node
  }

  return { schema: objectAt(root, ""), mistakes, references }
}
