// Narrows a normalized schema to the few keywords that Gemini and Moonshot take: no references, one type to a schema,
// and `anyOf` only on its own. What is taken out is told in the description.
import { type JsonObject, listOf, mapValues, objectOf, objectsOf, without } from "#shared/json"
import { mergeAll } from "./merge.js"
import { targetOf, withNamesLike, withNote } from "./walk.js"

/** References that share targets can double the schema at each level. */
const maxExpansions = 200

const keptFor: Readonly<Record<string, ReadonlyArray<string>>> = {
  object: ["properties", "required"],
  array: ["items", "minItems", "maxItems"],
  string: ["minLength", "maxLength", "pattern", "enum"],
  number: ["minimum", "maximum"],
  integer: ["minimum", "maximum"]
}

/** These say nothing of which values fit, or nothing that a model needs. */
const omittedKeywords = ["type", "description", "title", "$defs", "examples", "additionalProperties", "prefixItems"]

const typesOf = (node: JsonObject): ReadonlyArray<unknown> => {
  if (node.type !== undefined) return [node.type].flat()
  if (node.enum !== undefined) {
    return [
      ...new Set(
        listOf(node.enum).map((value) => (value === null ? "null" : Array.isArray(value) ? "array" : typeof value))
      )
    ]
  }
  return "properties" in node ? ["object"] : "items" in node || "prefixItems" in node ? ["array"] : []
}

export const simplify = (root: JsonObject): JsonObject => {
  let expansions = 0

  const either = (branches: ReadonlyArray<JsonObject>, path: ReadonlyArray<unknown>): JsonObject => {
    const anyOf = branches
      .map((branch) => convert(branch, path))
      .flatMap((branch) => (branch.anyOf ? objectsOf(branch.anyOf) : [branch]))
    return anyOf.length === 1 ? (anyOf[0] ?? {}) : { anyOf }
  }

  const typed = (node: JsonObject, type: unknown, path: ReadonlyArray<unknown>): JsonObject => {
    const keys = (keptFor[String(type)] ?? []).filter((key) => key in node)
    const kept: Record<string, unknown> = {
      type,
      description: node.description,
      ...Object.fromEntries(keys.map((key) => [key, node[key]]))
    }
    if (kept.enum !== undefined) kept.enum = listOf(node.enum).filter((value) => typeof value === "string")
    if (kept.properties !== undefined)
      kept.properties = mapValues(objectOf(node.properties), (child) => convert(objectOf(child), path))
    if (kept.required !== undefined)
      kept.required = listOf(node.required).filter((name) => Object.hasOwn(objectOf(node.properties), String(name)))
    if (type === "array") {
      const rest = Object.keys(objectOf(node.items)).length > 0 || !node.prefixItems ? [objectOf(node.items)] : []
      kept.items = either([...objectsOf(node.prefixItems), ...rest], path)
    }
    const values =
      typeof node.additionalProperties === "object" ? { additionalProperties: node.additionalProperties } : {}
    // llama.cpp takes a property named `$ref` for a reference.
    return withNote(
      withNamesLike(kept, /^(?!\$ref$)/),
      type === "null" ? {} : { ...without(node, [...omittedKeywords, ...keys]), ...values }
    )
  }

  const convert = (schema: JsonObject, path: ReadonlyArray<unknown>): JsonObject => {
    const { $ref, allOf, anyOf, oneOf, const: constant, ...plain } = schema
    if ($ref !== undefined) {
      const target = targetOf(root, $ref)
      const isCut = path.includes($ref) || expansions++ >= maxExpansions
      const inline = isCut ? { type: target.type, description: target.description } : target
      return convert(mergeAll([without(schema, ["$ref"]), inline]), [...path, $ref])
    }
    if (allOf !== undefined) {
      const branches = objectsOf(allOf).map((branch) => convert(branch, path))
      return convert(mergeAll([without(schema, ["allOf"]), ...branches]), path)
    }
    const node = constant === undefined ? plain : { ...plain, enum: [constant] }
    const branches = objectsOf(anyOf ?? oneOf)
    if (branches.length > 0)
      return either(
        branches.map((branch) => mergeAll([branch, node])),
        path
      )
    const types = typesOf(node)
    if (types.length > 1) return { anyOf: types.map((type) => typed(node, type, path)) }
    return typed(node, types[0], path)
  }

  return convert(root, [])
}
