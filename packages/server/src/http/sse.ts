// Server-sent events: their frames, and the response that carries them.

import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Chunk from "effect/Chunk"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Mailbox from "effect/Mailbox"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { InvalidArgument, type LiveDelta, type SessionEvent } from "rewake"
import { StreamFailure } from "../api/errors.js"
import { Whole } from "../api/schemas.js"
import type { Site } from "../Site.js"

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
export const frame = (data: unknown, field = ""): Uint8Array => Buffer.from(`${field}data: ${JSON.stringify(data)}\n\n`)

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

/** Server-sent events. The source is read only as fast as the client reads, so a stalled one holds a batch or two. */
export const eventStream = <A, E>(
  { traffic, keepAliveMillis }: Site,
  source: Stream.Stream<A, E>,
  encode: { readonly item: (item: A) => Uint8Array; readonly failure: (error: E) => Uint8Array }
): Effect.Effect<HttpServerResponse.HttpServerResponse, never, HttpServerRequest> => {
  const body = Effect.gen(function* () {
    const outbox = yield* Mailbox.make<Uint8Array>(1)
    // Node holds the headers back until there is something to send with them.
    outbox.unsafeOffer(comment)
    yield* Effect.acquireRelease(
      Effect.sync(() => setInterval(() => outbox.unsafeOffer(comment), keepAliveMillis)),
      (timer) => Effect.sync(() => clearInterval(timer))
    )
    yield* Stream.runForEachChunk(source, (items) => {
      if (items.length === 0) return Effect.void
      if (items.length === 1) return outbox.offer(encode.item(Chunk.unsafeHead(items)))
      return outbox.offer(Buffer.concat(Chunk.toReadonlyArray(items).map(encode.item)))
    }).pipe(
      Effect.catchAll((error) => outbox.offer(encode.failure(error))),
      Effect.tapDefect((cause) => Effect.logError("An event stream failed.", cause)),
      Mailbox.into(outbox),
      Effect.interruptible,
      Effect.forkScoped
    )
    return Mailbox.toStream(outbox)
  })
  // The body is read once the route has returned, and must still mean the sessions that the route has authorised.
  return Effect.map(Effect.zipRight(traffic.endless, Effect.context<never>()), (context) =>
    HttpServerResponse.stream(Stream.unwrapScoped(Effect.provide(body, Context.omit(Scope.Scope)(context))), {
      contentType: "text/event-stream",
      headers: { "cache-control": "no-store, no-transform", "x-accel-buffering": "no" }
    })
  )
}
