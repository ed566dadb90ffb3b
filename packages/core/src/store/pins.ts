// An id is free again once its session is deleted. Pins keep it bound to the log that it named first, so that what was
// checked of one session is never acted on in the next.

import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { LogRef } from "../kernel/Head.js"
import type { ReadError } from "../log/eventsTable.js"
import type { Mark } from "../log/marks.js"
import { notFound } from "../log/marks.js"
import type { SessionNotFound, StorageError } from "../schema/errors.js"
import type { StoreService } from "./SessionStore.js"

/** The key of the log that each id has named. */
export type PinnedLogs = Map<string, number>

/** Set inside `Sessions.pinned`. */
export class Pins extends Context.Reference<Pins>()("rewake/Pins", {
  defaultValue: (): PinnedLogs | undefined => undefined
}) {}

export const holdTo = <Log extends LogRef>(
  pins: PinnedLogs | undefined,
  log: Log
): Effect.Effect<Log, SessionNotFound> => {
  if (pins === undefined) return Effect.succeed(log)
  if ((pins.get(log.sessionId) ?? log.key) !== log.key) return notFound(log.sessionId)
  pins.set(log.sessionId, log.key)
  return Effect.succeed(log)
}

/** The log that an id names for this caller. */
export const pinnedMark = (
  store: StoreService,
  sessionId: string
): Effect.Effect<Mark, StorageError | SessionNotFound> =>
  Effect.flatMap(store.mark(sessionId), (mark) => Effect.flatMap(Pins, (pins) => holdTo(pins, mark)))

/** A log never comes back. So if the id still names it after a read, the read was of that log. */
export const pinnedRead =
  <Args extends ReadonlyArray<unknown>, A, E>(
    store: StoreService,
    read: (sessionId: string, ...args: Args) => Effect.Effect<A, E>
  ) =>
  (sessionId: string, ...args: Args): Effect.Effect<A, E | ReadError> =>
    Effect.flatMap(Pins, (pins): Effect.Effect<A, E | ReadError> => {
      if (pins === undefined) return read(sessionId, ...args)
      const confirm = pinnedMark(store, sessionId)
      return pins.has(sessionId)
        ? Effect.flatMap(Effect.exit(read(sessionId, ...args)), (exit) => Effect.zipRight(confirm, exit))
        : Effect.flatMap(confirm, () => read(sessionId, ...args))
    })

/** For an operation that reads a session and then goes on with it. */
export const keepingPins = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.flatMap(Pins, (pins) => (pins === undefined ? Effect.provideService(effect, Pins, new Map()) : effect))
