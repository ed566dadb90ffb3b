// Connects extensions to the sessions: their event types become projections, and their listeners hear of commits.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Queue from "effect/Queue"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import type { InstalledExtension } from "../agent/contributions.js"
import { describeCause } from "../agent/describe.js"
import type { EventType } from "../agent/Extension.js"
import { toEffect } from "../agent/promises.js"
import { keepRunning } from "../database/background.js"
import { forkBounded } from "../database/deadline.js"
import { deepFreeze } from "../kernel/values.js"
import { ProjectionFailed } from "../log/publish.js"
import { ExtensionFailed } from "../schema/errors.js"
import type { SessionEvent } from "../schema/events.js"
import { decode } from "../schema/json.js"
import { resetsOf } from "../store/resetsTable.js"
import type { Projection } from "../store/SessionProjector.js"
import type { Parts } from "./parts.js"

/** Runs an extension's code with the services that it asked for. */
export const runExtension = <A>(
  { provide }: Parts,
  extension: string,
  run: () => Effect.Effect<A, unknown>
): Effect.Effect<A, ExtensionFailed> =>
  provide(
    Effect.catchAllCause(toEffect<A>(run), (cause) => new ExtensionFailed({ extension, detail: describeCause(cause) }))
  )

/** For the operations that name the extension whose projection has failed them. */
export const blamingExtensions = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E | ExtensionFailed, R> =>
  Effect.mapError(effect, (error) =>
    error instanceof ProjectionFailed
      ? new ExtensionFailed({ extension: error.projection, detail: error.problem })
      : error
  )

const projectionOf = (parts: Parts, name: string, { type, schema, project, reset }: EventType): Projection => {
  const run = (code: () => Effect.Effect<unknown, unknown>): Effect.Effect<unknown, ProjectionFailed> =>
    Effect.mapError(runExtension(parts, name, code), ({ detail }) => new ProjectionFailed(name, detail))
  return {
    name: type,
    types: [type],
    reset: reset && ((sessionId) => run(() => reset(sessionId))),
    project: ({ data, sessionId, seq }, { copied }) => {
      const checked = decode(schema, data, "data")
      if (Either.isRight(checked)) {
        return project
          ? run(() =>
              Effect.flatMap(Schema.decodeUnknown(schema)(data), (decoded) =>
                toEffect(() => project(decoded, { sessionId, seq }))
              )
            )
          : Effect.void
      }
      // A process without the extension may have stored it, and that must not keep its session from being copied.
      return copied
        ? Effect.logWarning(`Event ${seq} does not fit the schema of ${type}, so the extension ${name} skips it.`)
        : new ProjectionFailed(name, checked.left.message, true)
    }
  }
}

const listenerBacklog = 4096

/** Each listener has a fiber and a bounded queue of its own, so that one that stalls or throws harms nobody. */
const listen = Effect.fnUntraced(function* (
  parts: Parts,
  { name, onEvent }: InstalledExtension
): Effect.fn.Return<void, never, Scope.Scope> {
  if (onEvent === undefined) return
  const queue = yield* Queue.dropping<SessionEvent>(listenerBacklog)
  yield* parts.events.watchAll((notice) => {
    if (notice.type === "committed") for (const event of notice.change.events) queue.unsafeOffer(deepFreeze(event))
  })
  const hear = (event: SessionEvent): Effect.Effect<unknown> =>
    Effect.catchAllCause(
      toEffect(() => onEvent(event)),
      () => Effect.logWarning(`The listener of the extension ${name} failed on ${event.type}.`)
    ).pipe(Effect.annotateLogs("sessionId", event.sessionId))
  yield* forkBounded(parts.provide(Effect.forever(Effect.flatMap(queue.take, hear))))
})

export const connectExtensions = Effect.fnUntraced(function* (
  parts: Parts
): Effect.fn.Return<void, never, Scope.Scope> {
  for (const extension of parts.registry?.extensions ?? []) {
    for (const type of extension.events ?? [])
      yield* parts.projector.register(projectionOf(parts, extension.name, type))
    yield* listen(parts, extension)
  }
})

const deletesAtOnce = 64

/** Until the scope closes, removes this process's projections' rows for the sessions that other processes delete. */
export const finishDeletes = (parts: Parts): Effect.Effect<void, never, Scope.Scope> => {
  const { database, projector } = parts
  const round = Effect.gen(function* () {
    const projections = projector.projections()
    const owed = projections.length === 0 ? [] : yield* resetsOf(database.outside, projections, deletesAtOnce)
    // One that fails must not keep the others back.
    const [[failure]] = yield* Effect.partition(owed, ({ sessionId }) =>
      database.writeAlone((tx) => projector.finishDelete(sessionId, tx))
    )
    if (failure !== undefined) return yield* failure
    if (owed.length > 0) yield* database.scrub ?? Effect.void
    return yield* realSleep(owed.length < deletesAtOnce ? 500 : 1)
  })
  return keepRunning("Removing a deleted session's rows", round)
}
