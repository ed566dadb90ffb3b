// A tool's parameters. A tool is made before there is a runtime, so whatever is wrong with it waits here for start-up.
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { JsonObject } from "../schema/Message.js"
import { awaitsConverter, type Described, describeSchema, loadConverterFor } from "./schemas.js"

/** Both are keyed by the tool's `parameters`, which a copy of the tool shares. */
const faults = new WeakMap<JsonObject, string>()
const unconverted = new WeakMap<JsonObject, Effect.Effect<void>>()

const unusable = (name: string, why: string): string => `The parameters of the tool ${name} cannot be used: ${why}`

const refusing = (): Effect.Effect<never, string> => Effect.fail("Its parameters cannot be used.")

/** The JSON Schema is filled in at start-up, once its converter has loaded. */
const describedLater = (name: string, given: unknown): Described => {
  const jsonSchema: Record<string, unknown> = {}
  let decode: Described["decode"] = refusing
  const convert = Effect.map(loadConverterFor(given), () => {
    if (!unconverted.delete(jsonSchema)) return
    const described = describeSchema(given)
    if (Either.isLeft(described)) return noteFault(jsonSchema, unusable(name, described.left))
    Object.assign(jsonSchema, described.right.jsonSchema)
    decode = described.right.decode
  })
  unconverted.set(jsonSchema, convert)
  return { jsonSchema, decode: (value) => Effect.flatMap(convert, () => decode(value)) }
}

export const describeParameters = (name: string, given: unknown): Described => {
  if (awaitsConverter(given)) return describedLater(name, given)
  return Either.getOrElse(describeSchema(given ?? { type: "object", properties: {} }), (why) => {
    const jsonSchema = { type: "object" }
    noteFault(jsonSchema, unusable(name, why))
    return { jsonSchema, decode: refusing }
  })
}

/** Makes start-up refuse the tool that has these parameters. */
export const noteFault = (parameters: JsonObject, fault: string | undefined): void => {
  if (fault !== undefined) faults.set(parameters, fault)
}

export const notedFault = (parameters: JsonObject): string | undefined => faults.get(parameters)

export const finishDescribing = (parameters: JsonObject): Effect.Effect<void> =>
  unconverted.get(parameters) ?? Effect.void
