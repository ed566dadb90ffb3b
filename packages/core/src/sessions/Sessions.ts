// The facade: what an application calls, put together from the operations in this folder.

import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { Registry } from "../agent/Registry.js"
import { Database } from "../database/Database.js"
import { EventV2 } from "../log/EventV2.js"
import { RuntimeClosed } from "../schema/errors.js"
import { Host } from "../store/Host.js"
import { LeaseMillis } from "../store/LeaseMillis.js"
import { SessionInput } from "../store/SessionInput.js"
import { makeProjector, SessionProjector } from "../store/SessionProjector.js"
import { givenStore, type SessionStore } from "../store/SessionStore.js"
import { type ExecutionService, SessionExecution } from "../worker/SessionExecution.js"
import { SessionRunner } from "../worker/SessionRunner.js"
import { makeAnswers } from "./answers.js"
import type { SessionsService } from "./api.js"
import { withCheckedArguments } from "./checkedArguments.js"
import { makeControls } from "./controls.js"
import { exportSessions } from "./export.js"
import { connectExtensions, finishDeletes } from "./extensions.js"
import { makeImport } from "./import.js"
import { makeLifecycle } from "./lifecycle.js"
import type { Parts } from "./parts.js"
import { Pins, withPins } from "./pins.js"
import { makePrompts } from "./prompts.js"
import { makePrune } from "./prune.js"
import { makeRewrites } from "./rewrites.js"
import { watchForDeadImports } from "./StagedImport.js"
import { fireSchedules, makeSchedules } from "./schedules.js"
import { makeSubscriptions } from "./subscriptions.js"
import { makeVerify } from "./verify.js"

const operationsOf = (parts: Parts): SessionsService => {
  const { store, events, execution } = parts
  const { get, list, inputs, messages, request, usage } = store
  return {
    ...{ get, list, inputs, messages, request, usage },
    ...makeLifecycle(parts),
    ...makePrompts(parts),
    ...makeControls(parts),
    ...makeAnswers(parts),
    ...makeRewrites(parts),
    ...makeSchedules(parts),
    ...makeSubscriptions(parts),
    prune: makePrune(parts),
    verify: makeVerify(parts),
    import: makeImport(parts),
    active: execution.active,
    // The overloads add one fact: no deltas come unless they were asked for.
    events: events.read as SessionsService["events"],
    export: (what, options) => exportSessions(parts, what, options)
  }
}

const facadeOf = (parts: Parts): SessionsService => {
  const plain = operationsOf(parts)
  const pinned = new WeakMap<Pins["Type"], SessionsService>()
  // The log closes after the executions, so a tool that is finishing during a shutdown can still make its calls.
  return withCheckedArguments(
    Effect.withFiberRuntime(({ currentContext }) => {
      if (parts.events.isClosed()) return new RuntimeClosed()
      const pins = Option.getOrUndefined(Context.getOption(currentContext, Pins))
      if (pins === undefined) return Effect.succeed(plain)
      const service = pinned.get(pins) ?? operationsOf(withPins(parts, pins))
      pinned.set(pins, service)
      return Effect.succeed(service)
    })
  )
}

/** It takes the store, the projector and the registry that it is given, and makes do if there is none. */
export const makeSessions = Effect.fnUntraced(function* (
  execution: ExecutionService
): Effect.fn.Return<
  { readonly sessions: SessionsService; readonly parts: Parts },
  never,
  Database | EventV2 | SessionInput
> {
  const registry = Option.getOrUndefined(yield* Effect.serviceOption(Registry))
  const parts: Parts = {
    database: yield* Database,
    events: yield* EventV2,
    projector: Option.getOrElse(yield* Effect.serviceOption(SessionProjector), makeProjector),
    store: yield* givenStore,
    inbox: yield* SessionInput,
    host: yield* Host,
    leaseMillis: yield* LeaseMillis,
    clock: yield* Effect.clock,
    execution,
    registry,
    provide: (effect) => Effect.provide(effect, services)
  }
  const sessions = facadeOf(parts)
  const services: Context.Context<never> = Context.add(registry?.services ?? Context.empty(), Sessions, sessions)
  return { sessions, parts }
})

/** What an application calls: it creates sessions, prompts them, waits for them, reads them and controls them. */
export class Sessions extends Context.Tag("rewake/Sessions")<Sessions, SessionsService>() {
  /**
   * Inside `effect`, an id goes on naming the session that it named first. If that is deleted, calls fail with
   * `SessionNotFound`, even once another session has the id. So a permission that was checked is never used on that other.
   */
  static readonly pinned = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.suspend(() => Effect.provideService(effect, Pins, new Map()))

  /** Uses a `Registry` if it is given one. Given a `SessionRunner`, it is a worker's, and fires schedules and cleans up after dead imports too. */
  static readonly layer: Layer.Layer<
    Sessions,
    never,
    Database | EventV2 | SessionProjector | SessionStore | SessionInput | SessionExecution
  > = Layer.scoped(
    Sessions,
    Effect.gen(function* () {
      const { sessions, parts } = yield* makeSessions(yield* SessionExecution)
      yield* connectExtensions(parts)
      yield* finishDeletes(parts)
      if (Option.isSome(yield* Effect.serviceOption(SessionRunner)))
        yield* Effect.zipRight(fireSchedules(parts), watchForDeadImports(parts))
      return sessions
    })
  )
}
