// An id is free again once its session is deleted. Pins keep it bound to the log that it named first, so that what was
// checked of one session is never acted on in the next.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { LogRef } from "../log/headsTable.js"
import { notFound, readMark } from "../log/headsTable.js"
import type { SessionNotFound, StorageError } from "../schema/errors.js"
import type { Parts } from "./parts.js"

/** The key of the log that each id has named. */
export class Pins extends Context.Tag("rewake/Pins")<Pins, Map<string, number>>() {}

export const holdTo = <Log extends LogRef>(
  pins: Map<string, number> | undefined,
  log: Log
): Effect.Effect<Log, SessionNotFound> => {
  if ((pins?.get(log.sessionId) ?? log.key) !== log.key) return notFound(log.sessionId)
  pins?.set(log.sessionId, log.key)
  return Effect.succeed(log)
}

/** The same parts, except that a session is not found under an id that has named another. */
export const withPins = (parts: Parts, pins: Map<string, number>): Parts => {
  const { events, store, database } = parts
  const confirm = (sessionId: string): Effect.Effect<LogRef, StorageError | SessionNotFound> =>
    Effect.flatMap(readMark(database.reader, sessionId), (mark) => holdTo(pins, mark))
  // A log never comes back. So if the id still names it after a read, the read was of that log.
  const pinned =
    <Args extends ReadonlyArray<unknown>, A, E>(read: (sessionId: string, ...args: Args) => Effect.Effect<A, E>) =>
    (sessionId: string, ...args: Args): Effect.Effect<A, E | StorageError | SessionNotFound> =>
      pins.has(sessionId)
        ? Effect.flatMap(Effect.exit(read(sessionId, ...args)), (exit) => Effect.zipRight(confirm(sessionId), exit))
        : Effect.flatMap(confirm(sessionId), () => read(sessionId, ...args))
  return {
    ...parts,
    pins,
    store: {
      ...store,
      get: pinned(store.get),
      inputs: pinned(store.inputs),
      messages: pinned(store.messages),
      request: pinned(store.request),
      result: pinned(store.result),
      head: (sessionId) => Effect.flatMap(store.head(sessionId), (head) => holdTo(pins, head))
    },
    events: {
      ...events,
      lock: (sessionId, tx) => Effect.flatMap(events.lock(sessionId, tx), (head) => holdTo(pins, head)),
      create: (sessionId, tx) =>
        Effect.tap(events.create(sessionId, tx), (head) => head && pins.set(sessionId, head.key)),
      read: (sessionId, options) =>
        Stream.unwrap(Effect.map(confirm(sessionId), ({ key }) => events.read(sessionId, { ...options, log: key })))
    }
  }
}
