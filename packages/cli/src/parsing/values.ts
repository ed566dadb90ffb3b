// Reads what a person gives in place of a value: an argument, standard input or a file, as text or as JSON.

import { readFile } from "node:fs/promises"
import type { Readable } from "node:stream"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { readUpTo } from "#shared/readUpTo"
import { toText } from "#shared/text"
import { Failure, messageOf, wrongUsage } from "../Failure.js"
import { Output } from "../Output.js"

type JsonObject = Readonly<Record<string, unknown>>

const readText = (what: string, bytes: () => Promise<Uint8Array>): Effect.Effect<string, Failure> =>
  Effect.tryPromise({
    try: async () => toText(await bytes()),
    catch: (error) => new Failure({ message: `Cannot read ${what}: ${messageOf(error)}` })
  })

/** No runtime of the command's takes more in one input. */
const maxMebibytes = 32

const bytesOf = async (input: Readable): Promise<Uint8Array> => {
  const bytes = await readUpTo(input, maxMebibytes * 2 ** 20)
  if (bytes.length > maxMebibytes * 2 ** 20) throw new Error(`It is over the limit of ${maxMebibytes} MiB.`)
  return bytes
}

export const standardInput = (what: string): Effect.Effect<string, Failure, Output> =>
  Effect.flatMap(Output, ({ stdin }) => readText(what, () => bytesOf(stdin())))

/** The argument as it was typed, or standard input for a dash. */
export const argumentText = (what: string, argument: string): Effect.Effect<string, Failure, Output> =>
  argument === "-" ? standardInput(what) : Effect.succeed(argument)

/** Node 20 gives only the offset of a mistake in JSON. */
const withLine = (message: string, text: string): string =>
  message.replace(/at position (\d+)$/, (_, offset) => `on line ${text.slice(0, Number(offset)).split("\n").length}`)

const parseJson = (what: string, text: string): Either.Either<unknown, Failure> =>
  Either.try({
    try: (): unknown => JSON.parse(text),
    catch: (error) => wrongUsage(`${what} is not JSON: ${withLine(messageOf(error), text)}`)
  })

export const parseObject = (what: string, text: string): Either.Either<JsonObject, Failure> =>
  Either.filterOrLeft(parseJson(what, text), Predicate.isRecord, () => wrongUsage(`${what} must be a JSON object.`))

export const readObject = (file: string): Effect.Effect<JsonObject, Failure> =>
  Effect.flatMap(
    readText(file, () => readFile(file)),
    (text) => parseObject(file, text)
  )

/** The name and schema of an object's field, if it has only one. */
const soleField = ({ properties }: JsonObject): readonly [string, JsonObject] | undefined => {
  const [only, another] = Object.entries(Predicate.isRecord(properties) ? properties : {})
  return only === undefined || another !== undefined || !Predicate.isRecord(only[1]) ? undefined : [only[0], only[1]]
}

/** An answer is JSON, or the plain words that its wait's schema makes clear. The runtime checks that it fits. */
export const parseAnswer = (text: string, schema: JsonObject = {}): Either.Either<unknown, Failure> => {
  const json = parseJson("The answer", text)
  const start = text.trimStart()
  const field = start.startsWith("{") ? undefined : soleField(schema)
  if (field !== undefined) return Either.map(parseAnswer(text, field[1]), (value) => ({ [field[0]]: value }))
  if (schema.type === "string")
    return Either.right(Either.isRight(json) && typeof json.right === "string" ? json.right : text)
  if (schema.type === "boolean" && /^(y|yes|n|no)$/i.test(text)) return Either.right(/^y/i.test(text))
  // JSON with a mistake in it must not pass for plain words.
  return /^[{["]/.test(start) ? json : Either.orElse(json, () => Either.right(text))
}
