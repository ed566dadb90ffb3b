// Reads a schema that `normalize` made, and keeps in a description what a provider has no keyword for.
import { field, type JsonObject, listOf, objectOf, objectsOf, stringOf, without } from "#shared/json"
import { mapChildren } from "#shared/jsonSchema"

/** The schema and all that are inside it. References are not followed. */
export const nodesOf = (schema: JsonObject): ReadonlyArray<JsonObject> => {
  const children: Array<unknown> = []
  mapChildren(schema, (child) => children.push(child))
  return [schema, ...objectsOf(children).flatMap(nodesOf)]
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
