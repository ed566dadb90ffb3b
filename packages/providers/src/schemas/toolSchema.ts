// A tool's schema in the form that a provider takes. It may allow more than the original, against which the call is still checked.

import { type JsonObject, mapValues, objectOf, objectsOf, without } from "#shared/json"
import type { AllQuirks } from "../facts/quirks.js"
import { canBeObject, mergeAll, mergeAny } from "./merge.js"
import { normalize } from "./normalize.js"
import { simplify } from "./simplify.js"
import { targetOf, withNamesLike, withNote } from "./walk.js"

/** A call's arguments must be an object, so those of a tool that takes anything else are this property of one. */
export const valueKey = "value"

interface ToolSchema {
  readonly schema: JsonObject
  readonly isWrapped: boolean
}

/** Anthropic and OpenAI refuse these at the root. */
const notAtRoot = ["anyOf", "oneOf", "enum", "const", "not", "if", "then", "else"]

/** Anthropic's rule for the names of top-level properties. */
const portableName = /^[\w.-]{1,64}$/

/** The schema as one object, with its references followed and its branches folded in. */
const asObject = (schema: JsonObject, root: JsonObject, path: ReadonlyArray<unknown> = []): JsonObject => {
  const { $ref } = schema
  const inner = (branch: JsonObject): JsonObject => asObject(branch, root, [...path, $ref])
  const unions = [schema.anyOf, schema.oneOf]
    .filter(Boolean)
    .map((branches) => objectsOf(branches).map(inner).filter(canBeObject))
  const merged = mergeAll([
    without(schema, ["$ref", "allOf", "anyOf", "oneOf"]),
    ...($ref === undefined || path.includes($ref) ? [] : [inner(targetOf(root, $ref))]),
    ...objectsOf(schema.allOf).map(inner),
    ...unions.map(mergeAny)
  ])
  return unions.some((branches) => branches.length === 0) ? { type: "null" } : merged
}

const fullSchema = (parameters: JsonObject): ToolSchema => {
  const root = normalize(parameters)
  const merged = asObject(root, root)
  if (!canBeObject(merged)) {
    const { $defs, ...value } = root
    return {
      schema: { type: "object", properties: { [valueKey]: value }, required: [valueKey], $defs },
      isWrapped: true
    }
  }
  const removed = Object.fromEntries(notAtRoot.filter((key) => key in root).map((key) => [key, root[key]]))
  const schema = { type: "object", properties: {}, ...without(merged, [...notAtRoot, "type"]) }
  return { schema: withNamesLike(withNote(schema, removed), portableName), isWrapped: false }
}

/** The last resort: each property has only its type, and its whole schema in words. */
const flatten = (simple: JsonObject): JsonObject => ({
  ...simple,
  properties: mapValues(objectOf(simple.properties), (property) => {
    const { description, ...rest } = objectOf(property)
    const type = rest.type ?? objectsOf(rest.anyOf).find((branch) => branch.type !== "null")?.type ?? "string"
    const flat = {
      type,
      description,
      ...(type === "array" && { items: { type: objectOf(rest.items).type ?? "string" } })
    }
    return withNote(flat, Object.keys(without(rest, ["type"])).length > 0 ? rest : {})
  })
})

const forms: Record<AllQuirks["toolSchemas"], (full: JsonObject) => JsonObject> = {
  full: (full) => full,
  simple: simplify,
  flat: (full) => flatten(simplify(full))
}

const maxKept = 2000
const kept = new Map<string, ToolSchema>()

/** Each request offers its tools again, so each schema is rewritten once. */
export const toolSchema = (parameters: JsonObject, form: AllQuirks["toolSchemas"]): ToolSchema => {
  const key = form + JSON.stringify(parameters)
  const known = kept.get(key)
  if (known !== undefined) return known
  const { schema, isWrapped } = fullSchema(parameters)
  const made = { schema: forms[form](schema), isWrapped }
  if (kept.size >= maxKept) kept.clear()
  kept.set(key, made)
  return made
}
