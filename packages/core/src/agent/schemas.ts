// One form for the schemas that users give: an Effect Schema, any Standard Schema, or a JSON Schema.

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as JSONSchema from "effect/JSONSchema"
import * as ParseResult from "effect/ParseResult"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { snapshot } from "../schema/json.js"
import { type Checker, compile } from "../schema/jsonSchema.js"
import { defaultLimits } from "../schema/limits.js"
import type { JsonObject } from "../schema/Message.js"
import { toEffect } from "./promises.js"

/** A schema whose values are of the type `A`. */
export type SchemaOf<A> = (Schema.Schema.AnyNoContext & { readonly Type: A }) | StandardSchemaV1<unknown, A>

/** An Effect Schema, a Standard Schema such as zod's, or a JSON Schema. */
export type AnySchema = Schema.Schema.AnyNoContext | StandardSchemaV1 | JsonObject

/** An answer is checked in any process, and so against the JSON Schema that its wait has stored. */
export const cannotCheckAnswers = "its library gives no JSON Schema, which is needed to check an answer."

export interface Described {
  readonly jsonSchema: JsonObject
  /** Turns JSON into the schema's type, or says what is wrong with it. */
  readonly decode: (value: unknown) => Effect.Effect<unknown, string>
  /** Set if the schema can check values, but not describe them. */
  readonly isOpaque?: boolean
  /** Set for a JSON Schema that has a mistake inside it. Only `describeLeniently` gives such a one. */
  readonly mistake?: string | undefined
}

const explain = (
  issues: Iterable<{ readonly path?: ReadonlyArray<unknown> | undefined; readonly message: string }>
): string =>
  Array.from(issues, ({ path = [], message }) => {
    const keys = path.map((key) => String(Predicate.hasProperty(key, "key") ? key.key : key))
    return keys.length === 0 ? message : `${keys.join(".")}: ${message}`
  }).join("; ")

const fromEffect = (schema: Schema.Schema.AnyNoContext, extraFields: "strict" | "allow"): Described => {
  const $defs = {}
  const described =
    extraFields === "strict"
      ? JSONSchema.make(schema)
      : {
          ...JSONSchema.fromAST(schema.ast, { definitions: $defs, additionalPropertiesStrategy: "allow" }),
          ...(Object.keys($defs).length > 0 && { $defs })
        }
  const { $schema: _dialect, ...jsonSchema }: JsonObject = { ...described }
  const decode = ParseResult.decodeUnknown(schema, { errors: "all" })
  return {
    // An empty struct comes out as "an object or an array", and providers take only an object.
    jsonSchema: jsonSchema.$id === "/schemas/%7B%7D" ? { type: "object", properties: {} } : jsonSchema,
    decode: (value) =>
      ParseResult.mapError(decode(value), (issue) => explain(ParseResult.ArrayFormatter.formatIssueSync(issue)))
  }
}

/** A library throws for a draft that it doesn't write. The standard recommends these two. */
const jsonSchemaOf = (converter: StandardJSONSchemaV1.Converter): JsonObject => {
  try {
    return converter.input({ target: "draft-2020-12" })
  } catch {
    return converter.input({ target: "draft-07" })
  }
}

const fromStandard = (standard: StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>): Described => {
  const { $schema: _dialect, ...jsonSchema } = standard.jsonSchema ? jsonSchemaOf(standard.jsonSchema) : {}
  return {
    jsonSchema,
    isOpaque: standard.jsonSchema === undefined,
    decode: (value) =>
      Effect.flatMap(Effect.orDie(toEffect(() => standard.validate(value))), (result) =>
        result.issues ? Effect.fail(explain(result.issues)) : Effect.succeed(result.value)
      )
  }
}

/** Says what is wrong with a value, if anything. */
export const checkerFor = (jsonSchema: JsonObject): Checker["check"] => compile(jsonSchema).check

const shapeKeywords =
  /^(type|properties|\$ref|anyOf|oneOf|allOf|not|if|enum|const|items|required|\w+Properties|propertyNames)$/

/** A JSON Schema ignores keys that it doesn't know, so a mere list of fields would be taken for one that allows anything. */
const isJsonSchema = (given: JsonObject): boolean => {
  const { type = [], properties = {} } = given
  const hasShape = Object.keys(given).some((key) => shapeKeywords.test(key))
  const onlyAnnotates = Object.entries(given).every(
    ([key, value]) => /^(\$\w+|title|description)$/.test(key) && typeof value === "string"
  )
  return (hasShape || onlyAnnotates) && [type].flat().every(Predicate.isString) && Predicate.isRecord(properties)
}

const fromJsonSchema = (given: unknown): Described => {
  const copy = Either.getOrUndefined(snapshot(given, "schema", defaultLimits))
  if (!Predicate.isRecord(copy) || !isJsonSchema(copy)) {
    throw new Error(
      "it is not an Effect Schema, a Standard Schema or a JSON Schema. Fields go in Schema.Struct or z.object"
    )
  }
  const { check, mistake } = compile(copy)
  // With a mistake in the root's own type, no value at all could fit.
  if (mistake?.startsWith("type ")) throw new Error(mistake)
  return {
    jsonSchema: copy,
    mistake,
    decode: (value) =>
      Effect.suspend(() => {
        const problem = check(value)
        return problem === undefined ? Effect.succeed(value) : Effect.fail(problem)
      })
  }
}

/** Some libraries hide that property on the JSON Schemas that they write. Those stay JSON Schemas. */
const isStandard = (given: unknown): given is StandardSchemaV1 =>
  Predicate.hasProperty(given, "~standard") &&
  (Object.getPrototypeOf(given) !== Object.prototype ||
    Object.keys(given).includes("~standard") ||
    !("$schema" in given))

/** As `describeSchema`, but a mistake inside a JSON Schema is only noted. */
export const describeLeniently = (
  given: unknown,
  extraFields: "strict" | "allow" = "strict"
): Either.Either<Described, string> =>
  Either.try({
    try: () => {
      // Whoever takes the schema has put the services that it needs into their own type.
      if (Schema.isSchema(given)) return fromEffect(given as Schema.Schema.AnyNoContext, extraFields)
      return isStandard(given) ? fromStandard(given["~standard"]) : fromJsonSchema(given)
    },
    catch: (error) =>
      `${(error instanceof Error ? error.message : String(error)).replaceAll("\n", " ").replace(/\.$/, "")}.`
  })

/** Describes a schema, or says why it cannot be used. `extraFields` is what an Effect Schema says of unknown fields. */
export const describeSchema = (given: unknown, extraFields?: "strict" | "allow"): Either.Either<Described, string> =>
  Either.filterOrLeft(
    describeLeniently(given, extraFields),
    ({ mistake }) => mistake === undefined,
    ({ mistake }) => `${mistake}.`
  )
