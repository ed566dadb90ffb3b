// Reads a request's body, within a limit, and says what is wrong with it.

import { IncomingMessage } from "node:http"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as ParseResult from "effect/ParseResult"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { InvalidArgument } from "rewake"
import { fitsAsItIs } from "#shared/fits"
import { readUpTo } from "#shared/readUpTo"
import { NotText, toText } from "#shared/text"
import { BodyTooLarge } from "../api/errors.js"

type Read<A> = Effect.Effect<A, BodyTooLarge | InvalidArgument, HttpServerRequest>

export const refuseBody = (detail: string): InvalidArgument => new InvalidArgument({ path: "body", detail })
const cutShort = (): InvalidArgument => refuseBody("it was cut short.")

/** Leaving the request's own stream early would destroy the socket, and with it the answer. */
const chunksOf = ({ source, stream }: HttpServerRequest): AsyncIterable<Uint8Array> | Iterable<Uint8Array> => {
  if (source instanceof IncomingMessage) return source.iterator({ destroyOnReturn: false })
  return source instanceof Request ? (source.body ?? []) : Stream.toAsyncIterable(stream)
}

/** Gives nothing if the body is larger than `maximum`. */
const collect = async (request: HttpServerRequest, maximum: number): Promise<Uint8Array | undefined> => {
  const bytes = await readUpTo(chunksOf(request), maximum)
  if (request.source instanceof IncomingMessage) request.source.resume()
  return bytes.length > maximum ? undefined : bytes
}

/** The whole body, counted as it comes. One that declares more than `maximum` is refused before any of it is read. */
export const readBytes = (maximum: number): Read<Uint8Array> =>
  Effect.gen(function* () {
    const request = yield* HttpServerRequest
    if (Number(request.headers["content-length"]) > maximum) return yield* new BodyTooLarge({ maximum })
    const bytes = yield* Effect.tryPromise({ try: () => collect(request, maximum), catch: cutShort })
    return bytes ?? (yield* new BodyTooLarge({ maximum }))
  })

export const readText = (maximum: number): Read<string> =>
  Effect.tryMap(readBytes(maximum), {
    try: toText,
    catch: (error) => refuseBody(error instanceof NotText ? "it is not UTF-8 text." : "it is not readable text.")
  })

/** The issue that got furthest into the value is the one that the caller meant. */
export const invalid = (
  issues: ReadonlyArray<{ readonly path: ReadonlyArray<PropertyKey>; readonly message: string }>,
  whole: string
): InvalidArgument => {
  const { path = [], message = "" } = issues.toSorted((a, b) => b.path.length - a.path.length)[0] ?? {}
  // Each member of a union raises an issue of its own.
  const expected = issues
    .filter((issue) => issue.path.join() === path.join())
    .flatMap((issue) => /^Expected (?!undefined)(.{1,2000}?), actual /.exec(issue.message)?.[1] ?? [])
    .map((type) => type.replace(/^ReadonlyArray<.*/, "an array").replace(/^\{.*/, "an object"))
  const detail = expected.length > 0 ? `expected ${[...new Set(expected)].join(" or ")}.` : message.slice(0, 300)
  const place = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("")
  return new InvalidArgument({ path: place.replace(/^\./, "").slice(0, 200) || whole, detail })
}

/** Fails on the first of the `given` names that is not among the `known`. */
export const refuseUnknown = (
  kind: "field" | "query parameter",
  given: ReadonlyArray<string>,
  known: ReadonlyArray<string>
): Effect.Effect<void, InvalidArgument> => {
  const unknown = given.find((name) => !known.includes(name))
  if (unknown === undefined) return Effect.void
  const detail = `there is no such ${kind}. This route takes ${known.join(", ") || "none"}.`
  return new InvalidArgument({ path: unknown.slice(0, 100), detail })
}

/** Any JSON value, whatever the content type says. No body gives `none`. */
export const readValue = (maximum: number, none: unknown = null): Read<unknown> =>
  Effect.flatMap(readText(maximum), (text) =>
    Effect.try({
      try: (): unknown => (text.trim() === "" ? none : JSON.parse(text.trim())),
      catch: () => refuseBody("it is not JSON.")
    })
  )

/** A JSON object, whatever the content type says. No body is `{}`. A field that the schema lacks is refused, at any depth. */
export const readJson = <A, I>(schema: Schema.Schema<A, I> & { readonly fields: object }, maximum: number): Read<A> =>
  Effect.flatMap(readValue(maximum, {}), (value) => decodeBody(schema, value))

/** The same for a body that has been read. */
const decodeBody = <A, I>(
  schema: Schema.Schema<A, I> & { readonly fields: object },
  value: unknown
): Effect.Effect<A, InvalidArgument> =>
  Effect.gen(function* () {
    if (!Predicate.isRecord(value)) return yield* refuseBody("it must be a JSON object.")
    yield* refuseUnknown("field", Object.keys(value), Object.keys(schema.fields))
    return yield* Effect.mapError(ParseResult.decodeUnknown(schema)(value, { onExcessProperty: "error" }), (issue) =>
      Either.getOrElse(
        Either.try(() => invalid(ParseResult.ArrayFormatter.formatIssueSync(issue), "body")),
        // The formatter prints the value that it refuses, and a deep one overflows its stack.
        () => refuseBody("it is nested too deeply.")
      )
    )
  })

/** A page posts its whole chat with each message. Messages keep their unknown fields, so decoding would only copy them. */
export const decodeChatBody = <A extends { readonly messages?: unknown }, I>(
  schema: Schema.Schema<A, I> & { readonly fields: object },
  value: unknown
): Effect.Effect<A, InvalidArgument> =>
  fitsAsItIs(schema, value) && value.messages !== undefined
    ? Effect.map(decodeBody(schema, { ...value, messages: [] }), (body) => ({ ...body, messages: value.messages }))
    : decodeBody(schema, value)
