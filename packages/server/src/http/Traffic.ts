// Keeps count of the requests in flight, so that closing a server ends them in bounded time.
import { IncomingMessage } from "node:http"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { RuntimeClosed } from "rewake"
import { realSleep } from "#shared/realTime"

const graceMillis = 2000

/** The requests in flight. Node's server doesn't close while there is one, and a follower may never read or leave. */
export interface Traffic {
  /** Counts this request in until its response has gone out. At closing it gets a moment to finish. */
  readonly enter: Effect.Effect<void, RuntimeClosed, HttpServerRequest | Scope.Scope>
  /** Marks this request as one that has no end of its own. At closing it is cut at once. */
  readonly endless: Effect.Effect<void, never, HttpServerRequest>
  /** Gives up a long wait at closing. */
  readonly untilClosing: <A, E>(wait: Effect.Effect<A, E>) => Effect.Effect<A, E | RuntimeClosed>
}

export const makeTraffic: Effect.Effect<Traffic, never, Scope.Scope> = Effect.gen(function* () {
  const inFlight = new Map<unknown, { endless: boolean }>()
  const closing = Effect.unsafeMakeLatch(false)
  let closed = false

  const cut = (all: boolean): void => {
    for (const [source, { endless }] of inFlight) {
      if (!all && !endless) continue
      inFlight.delete(source)
      if (source instanceof IncomingMessage) source.socket?.destroy()
    }
  }

  yield* Effect.addFinalizer(() =>
    Effect.gen(function* () {
      closed = true
      closing.unsafeOpen()
      cut(false)
      for (let waited = 0; inFlight.size > 0 && waited < graceMillis; waited += 20) yield* realSleep(20)
      cut(true)
    })
  )

  return {
    enter: Effect.flatMap(HttpServerRequest, ({ source }) =>
      closed
        ? new RuntimeClosed()
        : Effect.acquireRelease(
            Effect.sync(() => void inFlight.set(source, { endless: false })),
            () => Effect.sync(() => inFlight.delete(source))
          )
    ),
    endless: Effect.map(HttpServerRequest, ({ source }) => void inFlight.set(source, { endless: true })),
    untilClosing: (wait) => Effect.raceFirst(wait, Effect.zipRight(closing.await, new RuntimeClosed()))
  }
})
