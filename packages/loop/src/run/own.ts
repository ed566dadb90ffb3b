import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { RuntimeError } from "rewake"
import { realSleep } from "#shared/realTime"
import { messageOf, type RunDamaged } from "../errors.js"
import { pollMillis } from "../patience.js"
import { stopRun } from "../record/controls.js"
import { readCursor } from "../record/cursor.js"
import { heartbeatMillis, isOpen } from "../record/row.js"
import * as Runs from "../record/runsTable.js"
import { transact } from "../record/storage.js"
import type { Run } from "../record/views.js"
import { type Act, type ActiveRun, ended, pastOutages } from "./ActiveRun.js"
import { clearFalseTicks } from "./oversight.js"
import { runPhases } from "./phases.js"

/** Keeps the heartbeat, tells of a pause or resume, and fails once another process has ended the run. */
const watch = (run: ActiveRun): Act<never> =>
  Effect.gen(function* () {
    const { sql, id } = run.setting
    let [seen, beatAt]: [unknown, number] = ["running", performance.now()]
    while (true) {
      yield* realSleep(pollMillis)
      const state = yield* Effect.orElseSucceed(Runs.stateOf(sql, id), () => seen)
      if (!isOpen(state)) return yield* ended()
      if (state !== seen) yield* run.announce()
      seen = state
      if (performance.now() - beatAt < heartbeatMillis) continue
      beatAt = performance.now()
      yield* Effect.ignore(transact(sql, Runs.setHeartbeat(sql, id, Date.now())))
    }
  })

/** The next run takes a tick for a person's word, so none of the agent's may be left. A later run owns the plan itself. */
const leavePlanTrue = (run: ActiveRun): Effect.Effect<void> =>
  Effect.gen(function* () {
    const { sql, id, place } = run.setting
    if ((yield* Runs.lastRunOf(sql, place.planKey))?.id === id) yield* clearFalseTicks(run, { goingOn: false })
  }).pipe(Effect.ignore)

const recordEnd = (run: ActiveRun, exit: Exit.Exit<string | undefined, unknown>): Effect.Effect<void, RuntimeError> => {
  const { sql, id } = run.setting
  const end = Effect.gen(function* () {
    const row = yield* Runs.lockRun(sql, id)
    yield* Runs.setHeartbeat(sql, id, null)
    // If it was ended from outside, its session may be the next run's by now.
    if (!isOpen(row?.state)) return
    if (Exit.isSuccess(exit)) yield* Runs.endRun(sql, id, "done", exit.value)
    else if (Cause.isInterruptedOnly(exit.cause))
      yield* stopRun(run.setting, id, readCursor(row?.cursor), "It was interrupted.")
    else yield* Runs.endRun(sql, id, "stopped", messageOf(Cause.squash(exit.cause)))
  })
  return pastOutages(transact(sql, end))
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
    if (run.cursor.work?.input !== undefined) yield* leavePlanTrue(run)
    yield* recordEnd(run, exit)
    const result = yield* run.read()
    yield* run.emit({ type: "run", run: result })
    // A typed error is the run's reason now. A defect or an interruption goes on to the caller.
    if (Exit.isFailure(exit) && !Cause.isFailure(exit.cause)) yield* Effect.failCause(Cause.stripFailures(exit.cause))
    return result
  })
