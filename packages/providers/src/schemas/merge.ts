// Folds the branches of `allOf`, `anyOf` and `oneOf` into one object schema, for providers that take no such keyword there.
import { type JsonObject, listOf, objectOf, objectsOf } from "#shared/json"

const distinct = (schemas: ReadonlyArray<JsonObject>): ReadonlyArray<JsonObject> => [
  ...new Map(schemas.map((schema) => [JSON.stringify(schema), schema])).values()
]

const propertiesOf = (
  branches: ReadonlyArray<JsonObject>,
  join: (schemas: ReadonlyArray<JsonObject>) => JsonObject
): JsonObject => {
  const byName = new Map<string, Array<JsonObject>>()
  for (const { properties } of branches) {
    for (const [name, schema] of Object.entries(objectOf(properties)))
      byName.set(name, [...(byName.get(name) ?? []), objectOf(schema)])
  }
  return Object.fromEntries(Array.from(byName, ([name, schemas]) => [name, join(distinct(schemas))]))
}

/** What fits all of the branches. Where two state the same keyword, the first is kept. */
export const mergeAll = (branches: ReadonlyArray<JsonObject>): JsonObject => {
  const first = branches[0] ?? {}
  if (branches.length <= 1) return first
  const properties = propertiesOf(branches, mergeAll)
  const required = [...new Set(branches.flatMap((branch) => listOf(branch.required)))]
  return {
    ...Object.fromEntries(branches.toReversed().flatMap((branch) => Object.entries(branch))),
    ...(Object.keys(properties).length > 0 && { properties }),
    ...(required.length > 0 && { required })
  }
}

export const canBeObject = (schema: JsonObject): boolean => {
  const branches = objectsOf(schema.anyOf ?? schema.oneOf)
  const values = "const" in schema ? [schema.const] : listOf(schema.enum)
  return (
    (schema.type === undefined || [schema.type].flat().includes("object")) &&
    (branches.length === 0 || branches.some(canBeObject)) &&
    (values.length === 0 || objectsOf(values).length > 0)
  )
}

/** An object with the properties of all the branches, which requires what each of them requires. */
export const mergeAny = (branches: ReadonlyArray<JsonObject>): JsonObject => ({
  properties: propertiesOf(branches, (schemas) => (schemas.length === 1 ? (schemas[0] ?? {}) : { anyOf: schemas })),
  required: listOf(branches[0]?.required).filter((name) =>
    branches.every(({ required }) => listOf(required).includes(name))
  )
})
