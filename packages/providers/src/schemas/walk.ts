// Finds the schemas inside a JSON Schema, and keeps in a description what a provider has no keyword for.
import * as Predicate from "effect/Predicate"
import { field, type JsonObject, listOf, objectOf, objectsOf, stringOf, without } from "../json.js"

/** The keywords of draft 2020-12 whose value is one schema, a list of them, or a map of them. */
export const subschemaKeywords = {
  one: [
    "items",
    "additionalProperties",
    "contains",
    "not",
    "if",
    "then",
    "else",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties"
  ],
  list: ["allOf", "anyOf", "oneOf", "prefixItems"],
  map: ["properties", "patternProperties", "dependentSchemas", "$defs"]
}

/** The schema and all that are inside it. References are not followed. */
export const nodesOf = (schema: JsonObject): ReadonlyArray<JsonObject> => {
  const children = [
    ...subschemaKeywords.one.map((key) => schema[key]),
    ...subschemaKeywords.list.flatMap((key) => objectsOf(schema[key])),
    ...subschemaKeywords.map.flatMap((key) => Object.values(objectOf(schema[key])))
  ]
  return [schema, ...children.filter(Predicate.isRecord).flatMap(nodesOf)]
}

export const definitionsPath = "#/$defs/"

/** What a reference points to, in a schema that `normalize` made. */
export const targetOf = (root: JsonObject, reference: unknown): JsonObject =>
  objectOf(field(root.$defs, stringOf(reference).slice(definitionsPath.length)))

export const hasCycle = (root: JsonObject): boolean => {
  const cleared = new Set<unknown>()
  const leadsBack = (schema: JsonObject, path: ReadonlyArray<unknown>): boolean =>
    nodesOf(schema).some(({ $ref }) => {
      if ($ref === undefined || cleared.has($ref)) return false
      if (path.includes($ref) || leadsBack(targetOf(root, $ref), [...path, $ref])) return true
      cleared.add($ref)
      return false
    })
  return leadsBack(root, [])
}

/** Tells the model in words of the keywords that had to be taken out. */
export const withNote = (schema: JsonObject, removed: JsonObject): JsonObject =>
  Object.keys(removed).length === 0
    ? schema
    : {
        ...schema,
        description: `${stringOf(schema.description)} Must also fit the JSON Schema ${JSON.stringify(removed)}`.trim()
      }

/** Moves the properties whose names a provider refuses into the description. The model can still write them. */
export const withNamesLike = (schema: JsonObject, accepted: RegExp): JsonObject => {
  const properties = objectOf(schema.properties)
  const odd = Object.keys(properties).filter((name) => !accepted.test(name))
  if (odd.length === 0) return schema
  const isOdd = (name: unknown): boolean => odd.includes(String(name))
  const required = listOf(schema.required)
  return withNote(
    {
      ...without(schema, ["additionalProperties"]),
      properties: without(properties, odd),
      required: required.filter((name) => !isOdd(name))
    },
    { properties: Object.fromEntries(odd.map((name) => [name, properties[name]])), required: required.filter(isOdd) }
  )
}
