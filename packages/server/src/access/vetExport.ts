// Keeps an export of all sessions from holding one that its caller may not read.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { SessionError } from "rewake"
import type { Forbidden } from "../api/errors.js"
import type { CallerService } from "./Caller.js"

const isFirstEvent = Schema.is(Schema.Struct({ sessionId: Schema.String, seq: Schema.Literal(0) }))

/** A session can be made after the route has checked all of them, so each is checked again at its first event. */
export const vetExport = <E>(
  lines: Stream.Stream<string, E>,
  caller: CallerService
): Stream.Stream<string, E | SessionError | Forbidden> =>
  Stream.mapChunksEffect(lines, (chunk) =>
    Effect.gen(function* () {
      for (const line of chunk) {
        const event: unknown = JSON.parse(line)
        if (isFirstEvent(event)) yield* caller.open("read", event.sessionId)
      }
      return chunk
    })
  )
