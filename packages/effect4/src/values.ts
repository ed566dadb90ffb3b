// Converts schemas, durations and secrets.
import * as Duration3 from "effect/Duration"
import * as Effect3 from "effect/Effect"
import * as ParseResult3 from "effect/ParseResult"
import * as Redacted3 from "effect/Redacted"
import * as Schema3 from "effect/Schema"
import * as Duration from "effect4/Duration"
import type * as Effect from "effect4/Effect"
import * as Redacted from "effect4/Redacted"
import * as Schema from "effect4/Schema"
import type { Rule } from "./crossing.js"
import { effectDown } from "./effects.js"

const jsonSchemaOf = (given: Schema.Top): object => {
  const { schema, definitions } = Schema.toJsonSchemaDocument(given)
  // A schema with a name comes out as a reference, and an empty struct as "not null". Providers take only an object.
  const root = typeof schema.$ref === "string" ? (definitions[schema.$ref.replace("#/$defs/", "")] ?? schema) : schema
  const shown = JSON.stringify(root.not) === '{"type":"null"}' ? { type: "object", properties: {} } : root
  return JSON.stringify([shown, definitions]).includes('"$ref"') ? { ...shown, $defs: definitions } : shown
}

/** The engine gets a transformation from JSON to `unknown`. The application's schema decodes and encodes inside it. */
const schemaDown = (schema: Schema.Top): object => {
  const codec = Schema.toCodecJson(schema)
  const json = Schema3.Unknown.annotations({ jsonSchema: jsonSchemaOf(schema) })
  const through =
    (convert: (value: unknown) => Effect.Effect<unknown, Schema.SchemaError, unknown>) => (value: unknown) =>
      Effect3.mapError(effectDown(convert(value)), ({ message }) => new ParseResult3.Type(json.ast, value, message))
  return Schema3.transformOrFail(json, Schema3.Unknown, {
    decode: through(Schema.decodeUnknownEffect(codec, { errors: "all" })),
    encode: through(Schema.encodeUnknownEffect(codec))
  })
}

/** The result validates a value, but does not expose the original's fields. */
const schemaUp = (schema: Schema3.Schema.Any): object => {
  const check = Schema3.validateEither(schema)
  return Schema.Unknown.check(
    Schema.makeFilter((value) => {
      const checked = check(value)
      return checked._tag === "Right" || checked.left.message
    })
  )
}

export const values: Rule = {
  up: (value) => {
    if (Schema3.isSchema(value)) return schemaUp(value)
    if (Duration3.isDuration(value)) return Duration.millis(Duration3.toMillis(value))
    return Redacted3.isRedacted(value) ? Redacted.make(Redacted3.value(value)) : undefined
  },
  down: (value) => {
    if (Schema.isSchema(value)) return schemaDown(value)
    if (Duration.isDuration(value)) return Duration3.millis(Duration.toMillis(value))
    return Redacted.isRedacted(value) ? Redacted3.make(Redacted.value(value)) : undefined
  }
}
