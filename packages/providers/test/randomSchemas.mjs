// Random JSON Schemas as Effect, zod, pydantic and OpenAPI write them, in several drafts. Each comes with a value that fits it.
import * as fc from "effect/FastCheck"

const leaves = [
  [{ type: "string", minLength: 1, format: "uri-reference" }, "a"],
  [{ type: "string", pattern: "^\\p{L}+$" }, "é"],
  [{ type: "string", pattern: "^(?!x)\\w+$", description: "Half \ud83d" }, "a"],
  [{ type: "string", nullable: true }, null],
  [{ type: ["integer", "null"], multipleOf: 2 }, 4],
  [{ type: "number", minimum: 0, exclusiveMinimum: true }, 0.5],
  [{ type: "number", exclusiveMaximum: 1, default: null }, 0],
  [{ type: "boolean", required: true }, true],
  [{ enum: [1, "two", null] }, 1],
  [{ type: "integer", enum: [1, 2] }, 2],
  [{ const: "only" }, "only"],
  [{ type: "array" }, []],
  [{ type: "any" }, "x"],
  [{ $id: "/schemas/unknown", title: "unknown" }, { any: 1 }],
  [true, [1]],
  [{ $ref: "#/definitions/Tree" }, { children: [{ children: [] }] }],
  [{ $ref: "#/$defs/a~1b%20c", description: "A name." }, "n"],
  [{ $ref: "#/definitions/Tree/properties/children" }, []],
  [{ $ref: "#anchored" }, 3],
  [{ $ref: "https://example.com/elsewhere.json" }, 1]
].map(([schema, value]) => ({ schema, value }))

const definitions = {
  definitions: {
    Tree: { type: "object", properties: { children: { type: "array", items: { $ref: "#/definitions/Tree" } } } }
  },
  $defs: { "a/b c": { type: "string" }, number: { $anchor: "anchored", type: "integer" } }
}

const names = ["a", "items", "type", "$ref", "filter[name]", "required", "constructor"]

const { any, object } = fc.letrec((tie) => ({
  any: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(...leaves),
    tie("object"),
    tie("any").map(({ schema, value }) => ({
      schema: { type: "array", items: schema, uniqueItems: true },
      value: [value]
    })),
    fc.tuple(tie("any"), tie("any"), fc.nat(5)).map(([a, b, kind]) => {
      const both = [a.schema, b.schema]
      return [
        { schema: { type: "array", items: both, additionalItems: false }, value: [a.value, b.value] },
        { schema: { type: "array", prefixItems: both, items: false }, value: [a.value, b.value] },
        { schema: { anyOf: both, description: "Either." }, value: b.value },
        { schema: { oneOf: [a.schema, false] }, value: a.value },
        { schema: { allOf: [a.schema], description: "Wrapped." }, value: a.value },
        {
          schema: { type: "object", additionalProperties: a.schema, propertyNames: { maxLength: 9 } },
          value: { k: a.value }
        }
      ][kind]
    })
  ),
  object: fc
    .tuple(
      fc.uniqueArray(fc.tuple(fc.constantFrom(...names), tie("any")), { maxLength: 3, selector: ([name]) => name }),
      fc.boolean()
    )
    .map(([fields, isClosed]) => ({
      schema: {
        type: "object",
        properties: Object.fromEntries(fields.map(([name, { schema }]) => [name, schema])),
        required: fields.slice(1).map(([name]) => name),
        ...(isClosed && { additionalProperties: false })
      },
      value: Object.fromEntries(fields.map(([name, { value }]) => [name, value]))
    }))
}))

const tagged = ({ schema, value }, tag) => ({
  schema: {
    ...schema,
    properties: { ...schema.properties, tag: { const: tag } },
    required: [...schema.required, "tag"]
  },
  value: { ...value, tag }
})

/** Schemas of whole tools. */
export const rootSchemas = fc.noBias(fc.tuple(object, object, any, fc.nat(7))).map(([first, second, other, kind]) => {
  const [a, b] = [tagged(first, "a"), tagged(second, "b")]
  const typed = typeof other.schema === "object" && ["string", "array"].includes(other.schema.type) ? other : first
  const { schema, value } = [
    first,
    { schema: { anyOf: [a.schema, b.schema] }, value: b.value },
    { schema: { oneOf: [{ $ref: "#/components/A" }, b.schema], components: { A: a.schema } }, value: a.value },
    { schema: { allOf: [a.schema, { required: ["tag"] }] }, value: a.value },
    {
      schema: { ...a.schema, oneOf: [{ required: ["tag"] }, { required: ["absent"] }], not: { required: ["no"] } },
      value: a.value
    },
    { schema: { $ref: "#/components/A", components: { A: a.schema } }, value: a.value },
    {
      schema: { ...a.schema, dependencies: { tag: ["tag"] }, $schema: "http://json-schema.org/draft-07/schema#" },
      value: a.value
    },
    typed
  ][kind]
  return { schema: { ...schema, ...definitions }, value }
})
