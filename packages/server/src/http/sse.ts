// Server-sent events: their frames, and the response that carries them.

import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import type * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import type * as Cause from "effect/Cause"
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { InvalidArgument, type LiveDelta, type SessionEvent } from "rewake"
import { StreamFailure } from "../api/errors.js"
import { Whole } from "../api/schemas.js"
import type { Site } from "../Site.js"
import { type Body, pushedBody } from "./pushedBody.js"

const comment = Buffer.from(": keep-alive\n\n")

/** The header `Last-Event-ID`. It wins over `after`, because a browser reconnects to the address that it began with. */
export const lastEventId: Effect.Effect<number | undefined, InvalidArgument, HttpServerRequest> = Effect.flatMap(
  HttpServerRequest,
  ({ headers: { "last-event-id": header } }) =>
    header
      ? Effect.mapError(
          Schema.decode(Whole)(header),
          () =>
            new InvalidArgument({
              path: "Last-Event-ID",
              detail: "it must be the seq of an event, or its position in a subscription."
            })
        )
      : Effect.succeed(undefined)
)

/** JSON has no raw line break, so a value is always one `data:` line. */
export const dataLine = (data: unknown): string => `data: ${JSON.stringify(data)}\n\n`

export const frame = (data: unknown, field = ""): Uint8Array => Buffer.from(field + dataLine(data))

// Live followers of a session are handed the same objects, so each is serialised once for all of them.
const frames = new WeakMap<object, Uint8Array>()

export const eventFrame = (item: SessionEvent | LiveDelta): Uint8Array => {
  let bytes = frames.get(item)
  if (bytes === undefined) {
    bytes = frame(item, "seq" in item ? `id: ${item.seq}\n` : "event: delta\n")
    frames.set(item, bytes)
  }
  return bytes
}

export const failureFrame = (error: typeof StreamFailure.Type): Uint8Array =>
  frame(Schema.encodeSync(StreamFailure)(error), "event: failure\n")

const logFailure = (cause: Cause.Cause<never>): Effect.Effect<void> => Effect.logError("An event stream failed.", cause)

type Responding = Effect.Effect<HttpServerResponse.HttpServerResponse, never, HttpServerRequest | Scope.Scope>

const headers = {
  "content-type": "text/event-stream",
  "cache-control": "no-store, no-transform",
  "x-accel-buffering": "no"
}

/** Sends a comment whenever `send` has been silent for `keepAliveMillis`. */
const respond = (
  { traffic, keepAliveMillis }: Site,
  send: (write: Body["write"]) => Effect.Effect<void, never, Scope.Scope>
): Responding => {
  const fill = Effect.fnUntraced(function* ({ write, offer }: Body) {
    // Node holds the headers back until there is something to send with them.
    offer(comment)
    const silence = setInterval(offer, keepAliveMillis, comment)
    yield* Effect.addFinalizer(() => Effect.sync(() => clearInterval(silence)))
    yield* send((bytes) => {
      silence.refresh()
      return write(bytes)
    })
  }, Effect.tapDefect(logFailure))
  return Effect.zipRight(traffic.endless, pushedBody(headers, fill))
}

/** Server-sent events. The source is read only as fast as the client reads, so a stalled one holds a batch or two. */
export const eventStream = <A, E>(
  site: Site,
  source: Stream.Stream<A, E>,
  encode: { readonly item: (item: A) => Uint8Array; readonly failure: (error: E) => Uint8Array },
  revoked: Effect.Effect<void>
): Responding =>
  respond(site, (write) =>
    Stream.runForEachChunk(source, (items) => {
      if (items.length === 0) return Effect.void
      if (items.length === 1) return write(encode.item(Chunk.unsafeHead(items)))
      return write(Buffer.concat(Chunk.toReadonlyArray(items).map(encode.item)))
    }).pipe(
      Effect.raceFirst(revoked),
      Effect.catchAll((error) => write(encode.failure(error)))
    )
  )

/** What a stream has to send now, which may be nothing. */
export interface Batch {
  readonly text: string
  readonly isLast: boolean
}

/**
 * Server-sent events that are made only when the client can take them, so nothing is queued in between. `open` gives the
 * effect that makes each batch.
 */
export const pulledStream = <E, Refusal>(
  site: Site,
  open: Effect.Effect<Effect.Effect<Batch, E>, never, Scope.Scope>,
  failure: (error: E | Refusal) => string,
  revoked: Effect.Effect<void, Refusal>
): Responding =>
  respond(site, (write) =>
    Effect.gen(function* () {
      const next = yield* open
      for (let hasEnded = false; !hasEnded; ) {
        const { text, isLast } = yield* next
        if (text !== "") yield* write(Buffer.from(text))
        hasEnded = isLast
      }
    }).pipe(
      Effect.raceFirst(revoked),
      Effect.catchAll((error) => write(Buffer.from(failure(error))))
    )
  )
