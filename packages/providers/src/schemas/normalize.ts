// Rewrites a JSON Schema of any draft, or of OpenAPI, as plain draft 2020-12. Providers refuse a whole request for one
// keyword of an older draft. In the result every reference is `#/$defs/NAME` and has its target, no property is a bare
// `true` or `false`, every array has `items`, and the root is no reference.
import { unescape as percentDecode } from "node:querystring"
import * as Predicate from "effect/Predicate"
import { field, type JsonObject, listOf, mapValues, objectOf, stringOf, without } from "../json.js"
import { definitionsPath, subschemaKeywords, withNote } from "./walk.js"

const types = ["object", "array", "string", "number", "integer", "boolean", "null"]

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

/** What a keyword's value must be. A provider refuses anything else, where most validators pass over it. */
const fits = (key: string, value: unknown): boolean => {
  if (/^(m(in|ax)(imum|Items|Length|Properties|Contains)|exclusiveM(in|ax)imum|multipleOf)$/.test(key))
    return typeof value === "number"
  if (/^(title|description|format|pattern)$/.test(key)) return typeof value === "string"
  if (key === "enum" || subschemaKeywords.list.includes(key)) return listOf(value).length > 0
  if (key === "required" || key === "examples") return Array.isArray(value)
  if (key === "default" || key === "const") return true
  // An object under an unknown keyword is dropped, because it may hold identifiers and references of its own.
  const isKnown = [...subschemaKeywords.one, ...subschemaKeywords.map, "type", "dependentRequired"].includes(key)
  return value !== null && value !== undefined && (isKnown || typeof value !== "object")
}

const fromOlderDrafts = (old: JsonObject): JsonObject => {
  const node: Record<string, unknown> = { ...without(old, ["additionalItems", "dependencies"]) }
  if (Array.isArray(old.items)) Object.assign(node, { prefixItems: old.items, items: old.additionalItems })
  for (const [bound, exclusive] of [
    ["minimum", "exclusiveMinimum"],
    ["maximum", "exclusiveMaximum"]
  ] as const) {
    if (old[exclusive] === true) Object.assign(node, { [exclusive]: old[bound], [bound]: undefined })
  }
  for (const [name, needs] of Object.entries(objectOf(old.dependencies))) {
    const key = Array.isArray(needs) ? "dependentRequired" : "dependentSchemas"
    node[key] = { ...objectOf(node[key]), [name]: needs }
  }
  if (old.type !== undefined) {
    const named = [old.type, old.nullable === true ? "null" : []].flat().map((type) => String(type).toLowerCase())
    const known = [...new Set(named)].filter((type) => types.includes(type))
    node.type = known.length > 1 ? known : known[0]
  }
  const flagged = Object.entries(objectOf(old.properties)).flatMap(([name, schema]) =>
    field(schema, "required") === true ? [name] : []
  )
  if (Array.isArray(old.required) || flagged.length > 0)
    node.required = [...new Set([...listOf(old.required), ...flagged])].filter(Predicate.isString)
  // OpenAI refuses an array without a schema for its items, a closed tuple too.
  if (node.items === false) Object.assign(node, { items: {}, maxItems: listOf(node.prefixItems).length })
  if ([node.type].flat().includes("array")) node.items ??= {}
  return node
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
  reference === "#" || reference.startsWith("#/")
    ? reference
        .split("/")
        .slice(1)
        .reduce<unknown>(
          (node, step) => field(node, percentDecode(step).replaceAll("~1", "/").replaceAll("~0", "~")),
          root
        )
    : findNamed(root, reference)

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

  const convertValue = (key: string, value: unknown): unknown => {
    if (key === "$ref") return define(stringOf(value))
    if (subschemaKeywords.list.includes(key)) return listOf(value).map(convert)
    if (subschemaKeywords.map.includes(key)) return mapValues(objectOf(value), convert)
    const takesBoolean = /^(additional|unevaluated)/.test(key) && typeof value === "boolean"
    return subschemaKeywords.one.includes(key) && !takesBoolean ? convert(value) : value
  }

  const convert = (schema: unknown): JsonObject => {
    if (schema === false) return { not: {} }
    const { $dynamicRef, $recursiveRef, ...rest } = objectOf(schema)
    const node = fromOlderDrafts({ ...rest, $ref: rest.$ref ?? $dynamicRef ?? $recursiveRef })
    const isUnportable = unportablePattern.test(stringOf(node.pattern))
    const entries = Object.entries(without(node, isUnportable ? [...dropped, "pattern"] : dropped))
      .filter(([key, value]) => fits(key, value))
      .map(([key, value]) => [key, convertValue(key, value)] as const)
    return withNote(
      Object.fromEntries(entries.filter(([, value]) => value !== undefined)),
      isUnportable ? { pattern: node.pattern } : {}
    )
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
