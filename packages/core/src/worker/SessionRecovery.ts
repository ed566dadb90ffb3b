// Keeps work going with nobody to ask for it: after a crash, a lost wake, a deadline, or a prompt from another process.

import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as Layer from "effect/Layer"
import * as Runtime from "effect/Runtime"
import { keepRunning, loggingDefects } from "../database/background.js"
import type { Database } from "../database/Database.js"
import { ownWorkAt } from "../kernel/inbox.js"
import { EventV2 } from "../log/EventV2.js"
import { watchForDeadImports } from "../store/deadImports.js"
import type { SessionInput } from "../store/SessionInput.js"
import type { SessionStore } from "../store/SessionStore.js"
import { fireSchedules } from "./fireSchedules.js"
import { SessionExecution } from "./SessionExecution.js"
import { SessionRunner } from "./SessionRunner.js"

/** What `SessionRecovery` offers, besides the work that it does by itself. */
export interface RecoveryService {
  /** Ends once no session of this process's agents is running anywhere, could run now, or is about to try its model again. */
  readonly untilIdle: Effect.Effect<void>
}

/** Where no signal tells of it, another process's input or control is noticed within this time, and a little. */
const sweepMillis = 180
/** However many hints come from other processes, the sweeps that they cause take at most this share of the time. */
const maxSweepShare = 0.1

const make = Effect.gen(function* () {
  const events = yield* EventV2
  const runner = yield* SessionRunner
  const execution = yield* SessionExecution
  const clock = yield* Effect.clock
  const fork = Runtime.runFork(yield* Effect.runtime<never>())
  const idle = Effect.unsafeMakeLatch(false)
  const woken = new Set<string>()
  let awaitingIdle = 0
  let quietSweeps = 0
  let sweepIsDue = true
  let endPause = (): void => {}
  const hint = (): void => {
    sweepIsDue = true
    endPause()
  }

  // A bare timer, in real time: this is all that an idle worker does, and a race would double its cost.
  let timer: ReturnType<typeof setTimeout> | undefined
  let restsUntil = 0
  const hintSoon = (): void => {
    const millis = restsUntil - performance.now()
    clearTimeout(timer)
    if (millis < 1) hint()
    else timer = setTimeout(hint, millis)
  }

  // One timer, for the earliest deadline that this process has set. The others are found by the sweeps.
  let alarm: { readonly at: number; readonly fiber: Fiber.RuntimeFiber<void> } | undefined
  const setAlarm = (at: number): void => {
    const millis = at - clock.unsafeCurrentTimeMillis()
    if (alarm !== undefined && alarm.at <= at && alarm.fiber.unsafePoll() === null) return
    alarm?.fiber.unsafeInterruptAsFork(FiberId.none)
    alarm = { at, fiber: fork(Effect.interruptible(Effect.map(Effect.sleep(millis), hint))) }
  }
  yield* Effect.addFinalizer(() => Effect.sync(() => alarm?.fiber.unsafeInterruptAsFork(FiberId.none)))

  yield* events.watchAll((notice) => {
    if (notice.type === "committed" && notice.change.after.claim.owner === null) {
      const at = ownWorkAt(notice.change.after.state)
      if (at !== null && at > 0) setAlarm(at)
    }
    if (notice.type !== "runnable") return
    // Only a sweep knows whether a session is in this worker's scope.
    if (notice.fromAnotherProcess) return hintSoon()
    if (runner.reserve !== undefined) return hint()
    woken.add(notice.sessionId)
    endPause()
  })

  const wake = (sessionId: string, claimedHere: boolean): Effect.Effect<void> =>
    loggingDefects(
      "Waking a session",
      Effect.suspend(() => execution.wake(sessionId, { claimedHere }))
    )

  const sweep = Effect.gen(function* () {
    const found = yield* runner.findWork
    for (const { sessionId, claimedHere } of found.wake) yield* wake(sessionId, claimedHere)
    quietSweeps = awaitingIdle === 0 || (yield* found.isBusy) ? 0 : quietSweeps + 1
    // One quiet sweep could have looked between a release and the work that it left behind.
    if (quietSweeps >= 2) yield* idle.release
  })

  const pause = Effect.async<void>((resume) => {
    endPause = () => resume(Effect.void)
    if (sweepIsDue || woken.size > 0) setImmediate(endPause)
  })
  const round = Effect.gen(function* () {
    for (const sessionId of woken) {
      woken.delete(sessionId)
      yield* wake(sessionId, false)
    }
    if (sweepIsDue) {
      sweepIsDue = false
      clearTimeout(timer)
      const start = performance.now()
      restsUntil = 0
      yield* Effect.ensuring(
        sweep,
        Effect.sync(() => {
          restsUntil = start + Math.min((performance.now() - start) / maxSweepShare, sweepMillis)
          timer = setTimeout(hint, sweepMillis)
        })
      )
    }
    yield* pause
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => clearTimeout(timer)))
  yield* keepRunning("Looking for work", round)
  yield* fireSchedules
  yield* watchForDeadImports

  const count = (change: number): Effect.Effect<void> =>
    Effect.sync(() => {
      awaitingIdle += change
      if (change > 0) quietSweeps = 0
    })
  return SessionRecovery.of({
    untilIdle: Effect.acquireUseRelease(
      count(1),
      () => idle.await,
      () => count(-1)
    )
  })
})

/** Finds abandoned claims, runnable sessions and due inputs, from start-up on, and hands them to execution. */
export class SessionRecovery extends Context.Tag("rewake/SessionRecovery")<SessionRecovery, RecoveryService>() {
  static readonly layer: Layer.Layer<
    SessionRecovery,
    never,
    Database | EventV2 | SessionStore | SessionInput | SessionRunner | SessionExecution
  > = Layer.scoped(SessionRecovery, make)
}
