// Rewrites a JSON Schema of any draft, or of OpenAPI, as plain draft 2020-12. Providers refuse a whole request for one
// keyword of an older draft. In the result every reference is `#/$defs/NAME` and has its target, no property is a bare
// `true` or `false`, every array has `items`, and the root is no reference.
import * as Predicate from "effect/Predicate"
import { field, type JsonObject, listOf, objectOf, stringOf, without } from "#shared/json"
import { atPointer, holdsSchemas, mapChildren, modernize, validKeywords } from "#shared/jsonSchema"
import { definitionsPath, withNote } from "./walk.js"

/** Identifiers would change what the references mean. A definition is added back if something refers to it. */
const dropped = [
  "$schema",
  "$id",
  "id",
  "$anchor",
  "$dynamicAnchor",
  "$recursiveAnchor",
  "$comment",
  "$defs",
  "definitions",
  "nullable"
]

/** Providers compile patterns with engines that lack Unicode properties, lookaround, named groups and backreferences. */
const unportablePattern = /\\[pPk1-9]|\\u\{|\(\?<|\(\?[=!]|\[\^?\]/

/** An object under any other keyword is dropped, because it may hold identifiers and references of its own. */
const holdsData = /^(type|enum|const|default|examples|required|dependentRequired)$/

/** Only what draft 2020-12 has, and what is valid in it. */
const latestDraft = (old: JsonObject): JsonObject => {
  const moved: Record<string, unknown> = { ...without(old, ["additionalItems", "dependencies"]) }
  if (Array.isArray(old.items)) Object.assign(moved, { prefixItems: old.items, items: old.additionalItems })
  for (const [name, needs] of Object.entries(objectOf(old.dependencies))) {
    const key = Array.isArray(needs) ? "dependentRequired" : "dependentSchemas"
    moved[key] = { ...objectOf(moved[key]), [name]: needs }
  }
  const node: Record<string, unknown> = { ...modernize(moved) }
  // OpenAI refuses an array without a schema for its items, a closed tuple too.
  if (node.items === false) Object.assign(node, { items: {}, maxItems: listOf(node.prefixItems).length })
  if ([node.type].flat().includes("array")) node.items = objectOf(node.items)
  return validKeywords(node)
}

/** Searches all values, since an older draft keeps its schemas under other keywords. */
const findNamed = (value: unknown, reference: string): unknown => {
  if (!Predicate.isObject(value)) return undefined
  const names = [
    field(value, "$id"),
    field(value, "id"),
    `#${field(value, "$anchor") ?? field(value, "$dynamicAnchor")}`
  ]
  return names.includes(reference)
    ? value
    : Object.values(value)
        .map((child) => findNamed(child, reference))
        .find(Boolean)
}

const resolve = (root: JsonObject, reference: string): unknown =>
  reference === "#" || reference.startsWith("#/") ? atPointer(root, reference) : findNamed(root, reference)

export const normalize = (root: JsonObject): JsonObject => {
  const names = new Map<unknown, string>()
  const definitions = new Map<string, JsonObject>()

  const define = (reference: string): string | undefined => {
    const target = resolve(root, reference)
    if (target === undefined) return undefined
    const known = names.get(target)
    if (known !== undefined) return definitionsPath + known
    let name = reference.replace(/^.*[/#]/s, "").replace(/[^\w-]/g, "_") || "root"
    while (definitions.has(name)) name += "_"
    names.set(target, name)
    // The name is taken before the target is read, which may refer to it again.
    definitions.set(name, {})
    definitions.set(name, convert(target))
    return definitionsPath + name
  }

  const convert = (schema: unknown): JsonObject => {
    if (schema === false) return { not: {} }
    const { $dynamicRef, $recursiveRef, ...rest } = objectOf(schema)
    const node = latestDraft({ ...rest, $ref: rest.$ref ?? $dynamicRef ?? $recursiveRef })
    const isUnportable = unportablePattern.test(stringOf(node.pattern))
    const entries = Object.entries(without(node, isUnportable ? [...dropped, "pattern"] : dropped))
      .filter(([key, value]) => typeof value !== "object" || holdsSchemas(key) || holdsData.test(key))
      .map(([key, value]) => [key, key === "$ref" ? define(stringOf(value)) : value])
    const kept = mapChildren(Object.fromEntries(entries.filter(([, value]) => value !== undefined)), (child, path) =>
      typeof child === "boolean" && /^(additional|unevaluated)/.test(path) ? child : convert(child)
    )
    return withNote(kept, isUnportable ? { pattern: node.pattern } : {})
  }

  // A named Effect Schema has only a reference at its root.
  let top = root
  for (const seen = new Set<unknown>(); typeof top.$ref === "string" && !seen.has(top.$ref); ) {
    seen.add(top.$ref)
    top = { ...objectOf(resolve(root, top.$ref)), ...without(top, ["$ref"]) }
  }
  const converted = convert(without(top, ["$ref"]))
  return definitions.size === 0 ? converted : { ...converted, $defs: Object.fromEntries(definitions) }
}
