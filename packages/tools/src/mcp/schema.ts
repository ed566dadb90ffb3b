// Makes valid JSON Schema of what servers send for one, because a provider refuses a whole request for one invalid tool.
// A keyword that can't be read is left out. That is safe: the server checks its own arguments.
import { unescape as unescapeUri } from "node:querystring"
import { type Fields, fieldsOf, isFields } from "./json.js"

const typeNames = ["object", "array", "string", "number", "integer", "boolean", "null"]
const maxDepth = 64

interface Reading {
  readonly root: Fields
  readonly depth: number
}

/** Gives a keyword's value in a valid form, or `undefined`. */
type Reader = (value: unknown, reading: Reading) => unknown

const only =
  (isValid: (value: unknown) => boolean): Reader =>
  (value) =>
    isValid(value) ? value : undefined

const schema: Reader = (value, { root, depth }) => {
  if (typeof value === "boolean") return value
  if (!isFields(value) || depth > maxDepth) return {}
  const inner = { root, depth: depth + 1 }
  return Object.fromEntries(
    Object.entries(value)
      .map(([keyword, given]) => [keyword, (readers.get(keyword) ?? asGiven)(given, inner)])
      .filter(([, read]) => read !== undefined)
  )
}

const asGiven: Reader = (value) => value

const schemaList: Reader = (value, reading) =>
  Array.isArray(value) && value.length > 0 ? value.map((member) => schema(member, reading)) : undefined

// PHP writes an empty object as [].
const schemaMap: Reader = (value, reading) =>
  Object.fromEntries(Object.entries(fieldsOf(value)).map(([name, member]) => [name, schema(member, reading)]))

const type: Reader = (value) => {
  const names = [...new Set([value].flat().map((name) => String(name).toLowerCase()))]
  if (value === null || names.length === 0 || !names.every((name) => typeNames.includes(name))) return undefined
  return Array.isArray(value) ? names : names[0]
}

const required: Reader = (value) =>
  Array.isArray(value) ? [...new Set(value.filter((name) => typeof name === "string"))] : undefined

/** A pointer must lead somewhere in the same schema. */
const reference: Reader = (value, { root }) => {
  if (typeof value !== "string" || !value.startsWith("#/")) return typeof value === "string" ? value : undefined
  const steps = unescapeUri(value).split("/").slice(1)
  const follow = (at: unknown, step: string): unknown =>
    Array.isArray(at) ? at[Number(step)] : fieldsOf(at)[step.replaceAll("~1", "/").replaceAll("~0", "~")]
  return steps.reduce(follow, root) === undefined ? undefined : value
}

const forAll = (keywords: string, reader: Reader): ReadonlyArray<readonly [string, Reader]> =>
  keywords.split(" ").map((keyword) => [keyword, reader])

const readers: ReadonlyMap<string, Reader> = new Map([
  ...forAll("properties patternProperties $defs definitions dependentSchemas", schemaMap),
  ...forAll("anyOf oneOf allOf prefixItems", schemaList),
  ...forAll("additionalProperties additionalItems propertyNames contains not if then else", (value, reading) =>
    isFields(value) || typeof value === "boolean" ? schema(value, reading) : undefined
  ),
  ...forAll(
    "title description format pattern",
    only((value) => typeof value === "string")
  ),
  ...forAll("enum examples", only(Array.isArray)),
  ...forAll("minimum maximum multipleOf minLength maxLength minItems maxItems", only(Number.isFinite)),
  ["items", (value, reading) => schemaList(value, reading) ?? schema(value, reading)],
  ["type", type],
  ["required", required],
  ["$ref", reference]
])

export const validSchema = (root: Fields): Fields => fieldsOf(schema(root, { root, depth: 0 }))
