// Writes the JSON Schema of a zod schema that has no converter of its own: zod 3, `zod/mini`, and zod 4 before 4.2.
// The libraries take long to load, so import this module only for such a schema.
import { zodSchema } from "@ai-sdk/provider-utils"
import * as Predicate from "effect/Predicate"
import type { ZodType } from "zod/v3"
import { $ZodType, toJSONSchema } from "zod/v4/core"

type JsonSchema = Record<string, unknown>

/** zod 3's references are paths from the root, so a recursive one leads to its own ancestor. */
const isRecursive = (node: unknown, path: string): boolean =>
  Predicate.isObject(node) &&
  Object.entries(node).some(([key, value]) =>
    key === "$ref" ? path.startsWith(`${value}/`) : isRecursive(value, `${path}/${key}`)
  )

const fromZod3 = (schema: ZodType, extraFields: "strict" | "allow"): JsonSchema => {
  const referring = zodSchema(schema, { useReferences: true }).jsonSchema
  // Models follow references badly, so only recursion gets them.
  const described = isRecursive(referring, "#") ? referring : zodSchema(schema).jsonSchema
  // The converter forbids the extra fields that zod would only drop.
  const keep = (key: string, value: unknown): unknown =>
    extraFields === "allow" && key === "additionalProperties" && value === false ? undefined : value
  return JSON.parse(JSON.stringify(described, keep))
}

const fromZod4 = (schema: $ZodType): JsonSchema => ({
  ...toJSONSchema(schema, {
    io: "input",
    // An older copy of zod keeps descriptions in a registry of its own.
    override: ({ zodSchema, jsonSchema }) => {
      if ("description" in zodSchema && typeof zodSchema.description === "string")
        jsonSchema.description ??= zodSchema.description
    }
  })
})

const isZod3 = (schema: unknown): schema is ZodType => Predicate.hasProperty(schema, "_def")

/** It throws for a schema that JSON Schema cannot express. */
export const zodToJsonSchema = (schema: unknown, extraFields: "strict" | "allow"): JsonSchema => {
  if (schema instanceof $ZodType) return fromZod4(schema)
  if (isZod3(schema)) return fromZod3(schema, extraFields)
  throw new Error("it is of an unknown version of zod. Give a JSON Schema")
}
