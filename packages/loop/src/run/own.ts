// Watches a run's record while it runs, and records how it ends.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { RuntimeError } from "rewake"
import { messageOf } from "#shared/errors"
import { realSleep } from "#shared/realTime"
import type { RunDamaged } from "../errors.js"
import { stopRun } from "../record/controls.js"
import { readCursor, type Work } from "../record/cursor.js"
import { isOpen } from "../record/row.js"
import * as Runs from "../record/runsTable.js"
import { transact } from "../record/storage.js"
import type { Run } from "../record/views.js"
import { pollMillis } from "../retry.js"
import { type ActiveRun, ended, type RunEffect, retryOnOutage } from "./ActiveRun.js"
import { clearUnverifiedTicks, withTampering } from "./oversight.js"
import { runPhases } from "./phases.js"

/** Tells of a pause or resume, and fails once another process has ended the run. */
const watch = (run: ActiveRun): RunEffect<never> =>
  Effect.gen(function* () {
    const { sql, id } = run.context
    let seen: unknown = "running"
    while (true) {
      yield* realSleep(pollMillis)
      const state = yield* Effect.orElseSucceed(Runs.stateOf(sql, id), () => seen)
      if (!isOpen(state)) return yield* ended()
      if (state !== seen) yield* run.announce()
      seen = state
    }
  })

/**
 * The next run trusts the plan, so the agent's ticks are cleared now, and its other edits are recorded. If a later run
 * has begun, the plan is left to it.
 */
const settlePlan = (run: ActiveRun, work: Work): Effect.Effect<void> =>
  Effect.gen(function* () {
    const { sql, id, place } = run.context
    if ((yield* Runs.lastRunOf(sql, place.planKey))?.id !== id) return
    yield* clearUnverifiedTicks(run, { continuesToCheck: false })
    const settled = yield* withTampering(run, work)
    if (settled.tampered?.length)
      yield* transact(sql, Runs.savePosition(sql, id, { ...run.position, cursor: { ...run.cursor, work: settled } }))
  }).pipe(Effect.ignore)

const recordEnd = (run: ActiveRun, exit: Exit.Exit<string | undefined, unknown>): Effect.Effect<void, RuntimeError> => {
  const { sql, id } = run.context
  const end = Effect.gen(function* () {
    const row = yield* Runs.lockRun(sql, id)
    // If it was ended from outside, its session may be the next run's by now.
    if (!isOpen(row?.state)) return
    if (Exit.isSuccess(exit)) yield* Runs.endRun(sql, id, "done", exit.value)
    else if (Cause.isInterruptedOnly(exit.cause))
      yield* stopRun(run.context, id, readCursor(row?.cursor), "It was interrupted.")
    else yield* Runs.endRun(sql, id, "stopped", messageOf(Cause.squash(exit.cause)))
  })
  return retryOnOutage(transact(sql, end))
}

/** Runs a run that has just been recorded, and records its end however that comes about. */
export const own = (
  run: ActiveRun,
  restore: <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, E>
): Effect.Effect<Run, RuntimeError | RunDamaged> =>
  Effect.gen(function* () {
    const fiber = yield* Effect.fork(restore(Effect.raceFirst(runPhases(run), watch(run))))
    const exit = yield* Effect.exit(restore(Fiber.join(fiber)))
    // An interrupted race doesn't wait for its sides, but a fiber waits for its children. The check must end first.
    yield* Fiber.interrupt(fiber)
    if (run.cursor.work?.input !== undefined) yield* settlePlan(run, run.cursor.work)
    yield* recordEnd(run, exit)
    const result = yield* run.read()
    yield* run.emit({ type: "run", run: result })
    // A typed error is the run's reason now. A defect or an interruption goes on to the caller.
    if (Exit.isFailure(exit) && !Cause.isFailure(exit.cause)) yield* Effect.failCause(Cause.stripFailures(exit.cause))
    return result
  })
