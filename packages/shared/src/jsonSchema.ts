// Walks and repairs a JSON Schema of any draft, or of OpenAPI. The validator, the providers and MCP tools all build on this.
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { field, type JsonObject, mapValues, objectOf } from "./json.js"

const oneSchema = /^(items|contains|not|if|then|else|propertyNames|(additional|unevaluated)(Items|Properties))$/
const listOfSchemas = /^(allOf|anyOf|oneOf|prefixItems|items)$/
const mapOfSchemas = /^(properties|patternProperties|dependentSchemas|\$defs|definitions)$/
const typeNames: ReadonlyArray<unknown> = ["object", "array", "string", "number", "integer", "boolean", "null"]

export const holdsSchemas = (keyword: string): boolean =>
  [oneSchema, listOfSchemas, mapOfSchemas].some((keywords) => keywords.test(keyword))

/** Replaces each schema that lies directly inside this one. `path` is such as `items`, `anyOf.0` or `properties.a`. */
export const mapChildren = (schema: JsonObject, map: (child: unknown, path: string) => unknown): JsonObject =>
  mapValues(schema, (value, keyword) => {
    const member = (child: unknown, key: string | number): unknown => map(child, `${keyword}.${key}`)
    if (Array.isArray(value) && listOfSchemas.test(keyword)) return value.map(member)
    if (Predicate.isRecord(value) && mapOfSchemas.test(keyword)) return mapValues(value, member)
    return oneSchema.test(keyword) ? map(value, keyword) : value
  })

const percentDecode = (text: string): string =>
  Either.getOrElse(
    Either.try(() => decodeURIComponent(text)),
    () => text
  )

/** What a reference such as `#/$defs/a` points to. */
export const atPointer = (root: JsonObject, reference: string): unknown =>
  reference
    .split("/")
    .slice(1)
    .reduce<unknown>((node, step) => field(node, percentDecode(step).replaceAll("~1", "/").replaceAll("~0", "~")), root)

const isSchema = (value: unknown): boolean => Predicate.isRecord(value) || Predicate.isBoolean(value)
const aSchema = 'a schema, such as { "type": "string" }'

const rules: ReadonlyArray<readonly [keywords: RegExp, isValid: (value: unknown) => boolean, expected: string]> = [
  [/^type$/, (value) => [value].flat().every((name) => typeNames.includes(name)), `one of ${typeNames.join(", ")}`],
  [/^required$/, (value) => Array.isArray(value) && value.every(Predicate.isString), "a list of names"],
  [/^enum$/, Array.isArray, "a list"],
  [/^(\$ref|pattern)$/, Predicate.isString, "a string"],
  [/^(m(in|ax)(imum|Items|Length|Properties|Contains)|multipleOf)$/, Predicate.isNumber, "a number"],
  [/^exclusiveM(in|ax)imum$/, Predicate.or(Predicate.isNumber, Predicate.isBoolean), "a number"],
  [/^items$/, (value) => isSchema(value) || Array.isArray(value), aSchema],
  [oneSchema, isSchema, aSchema],
  [listOfSchemas, Array.isArray, "a list of schemas"],
  [mapOfSchemas, Predicate.isRecord, "an object of schemas"]
]

/** What the value should have been, if it is not valid for its keyword. */
export const expectation = (keyword: string, value: unknown): string | undefined => {
  const [, isValid, expected] = rules.find(([keywords]) => keywords.test(keyword)) ?? []
  return isValid?.(value) === false ? expected : undefined
}

export const schemaExpectation = (value: unknown): string | undefined => (isSchema(value) ? undefined : aSchema)

const typesIn = (type: unknown): ReadonlyArray<string> => [
  ...new Set([type].flat().map((name) => String(name).toLowerCase()))
]

/** Gives the keywords of OpenAPI and of drafts 3 and 4 their present form. It leaves the schemas inside as they are. */
export const modernize = (given: JsonObject): JsonObject => {
  const node: Record<string, unknown> = { ...given }
  if (given.type !== undefined) {
    const names = typesIn([given.type, given.nullable === true ? "null" : []].flat())
    node.type = names.length === 1 ? names[0] : names
  }
  // Draft 4 has a flag beside the bound.
  for (const [bound, flag] of Object.entries({ minimum: "exclusiveMinimum", maximum: "exclusiveMaximum" })) {
    if (given[flag] === true) Object.assign(node, { [flag]: given[bound], [bound]: undefined })
    if (given[flag] === false) node[flag] = undefined
  }
  // Draft 3 has a flag on each required property.
  if (Predicate.isBoolean(given.required)) node.required = undefined
  const flagged = Object.entries(objectOf(given.properties)).filter(([, child]) => field(child, "required") === true)
  if (flagged.length > 0) node.required = [...new Set([node.required ?? [], flagged.map(([name]) => name)].flat())]
  return node
}

/** As much of a keyword's value as can be read. */
const salvage = (value: unknown, keyword: string): unknown => {
  if (keyword === "default" || keyword === "const") return value
  if (value === null || value === undefined) return undefined
  // PHP writes an empty object as [].
  if (mapOfSchemas.test(keyword)) return objectOf(value)
  if (Array.isArray(value) && value.length === 0 && (/^(type|enum)$/.test(keyword) || listOfSchemas.test(keyword)))
    return undefined
  if (keyword === "type") return Array.isArray(value) ? typesIn(value) : typesIn(value)[0]
  if (keyword === "required" && Array.isArray(value)) return [...new Set(value.filter(Predicate.isString))]
  if (keyword === "examples") return Array.isArray(value) ? value : undefined
  return /^(title|description|format)$/.test(keyword) && !Predicate.isString(value) ? undefined : value
}

/** Leaves out the keywords for which a provider would refuse a whole request. The result may allow more values. */
export const validKeywords = (schema: JsonObject): JsonObject =>
  Object.fromEntries(
    Object.entries(mapValues(schema, salvage)).filter(
      ([keyword, value]) => value !== undefined && expectation(keyword, value) === undefined
    )
  )
