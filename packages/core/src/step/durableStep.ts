// A durable tool's `step`. It is recorded before it starts, and has a tool's guarantees.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import { describeCause } from "../agent/describe.js"
import type { DurableOperations, StepCall, StepOptions } from "../agent/durable.js"
import type { Eventually } from "../agent/promises.js"
import { isOwnFault, withTransactionTimeLimit } from "../database/deadline.js"
import { copyOf } from "../kernel/values.js"
import { StepFailed, StepOutcomeUnknown } from "../schema/errors.js"
import type { DataOf } from "../schema/events.js"
import { snapshot } from "../schema/json.js"
import type { DurableRun } from "./DurableRun.js"
import { withSignal } from "./toolCall.js"

type StepResult = DataOf<"durable/result">
type Work<A, R> = Effect.Effect<A, unknown, R> | ((step: StepCall) => Eventually<A, R>)

/** The step's value as JSON. */
const attempt = <A, R>(
  { job }: DurableRun,
  work: Work<A, R>,
  idempotencyKey: string,
  { schema }: StepOptions<A>
): Effect.Effect<unknown, unknown, R> =>
  withSignal({ idempotencyKey }, (step) => (Effect.isEffect(work) ? work : work(step))).pipe(
    Effect.flatMap((value) => (schema === undefined ? Effect.succeed(value) : Schema.encode(schema)(value))),
    Effect.flatMap((json) =>
      json === undefined
        ? Effect.succeed(undefined)
        : Either.mapLeft(
            snapshot(json, "value", job.options.limits),
            ({ message }) => `It ran, but its value needs a schema. ${message}`
          )
    )
  )

const runOnce = <A, R>(
  run: DurableRun,
  { step, index, name, idempotencyKey }: DataOf<"durable/step">,
  work: Work<A, R>,
  options: StepOptions<A>
): Effect.Effect<StepResult, never, R> => {
  const { channel } = run.job
  const done = (value: unknown): StepResult => ({ step, index, name, outcome: "done", value })
  const failed = (error: string): StepResult => ({
    step,
    index,
    name,
    outcome: "failed",
    error: error.slice(0, 16_384)
  })
  const running = attempt(run, work, idempotencyKey, options)
  const store = (result: StepResult): Effect.Effect<StepResult> =>
    Effect.as(run.record({ type: "stepEnded", step: result }), result)

  if (options.transactional) {
    const rolledBackOnFailure = Effect.catchAllCause(running, (cause) => Effect.fail(describeCause(cause)))
    const event = Effect.map(
      withTransactionTimeLimit(rolledBackOnFailure),
      (value) => ({ type: "durable/result", data: done(value) }) as const
    )
    return Effect.matchEffect(channel.transact(index, event), {
      onSuccess: ({ data }) => Effect.succeed(data),
      onFailure: (error) =>
        typeof error === "string" || isOwnFault(error)
          ? store(failed(typeof error === "string" ? error : `Nothing was changed. ${error.detail}`))
          : // The storage is in doubt, which is no failure of the step. The next run finds out from the log.
            Effect.zipRight(
              Effect.sync(() => channel.fail(error)),
              Effect.never
            )
    })
  }
  const resultOf = (exit: Exit.Exit<unknown, unknown>): StepResult =>
    Exit.isSuccess(exit) ? done(exit.value) : failed(describeCause(exit.cause))
  // Reported as it ends, so that no interruption can come between a step's end and its record.
  const reported = Effect.onExit(running, (exit) =>
    Effect.sync(() => {
      if (Exit.isSuccess(exit) || !Cause.isInterruptedOnly(exit.cause))
        channel.report({ type: "stepEnded", step: resultOf(exit) })
      else if (!run.isStopping) channel.report({ type: "stepEnded", step: { step, index, name, outcome: "abandoned" } })
    })
  )
  return Effect.flatMap(Effect.exit(reported), (exit) => Effect.as(channel.stored, resultOf(exit)))
}

const settle = Effect.fnUntraced(function* <A, R>(
  run: DurableRun,
  name: string,
  work: Work<A, R>,
  options: StepOptions<A>
): Effect.fn.Return<StepResult, never, R> {
  const known = run.journal.steps.get(name)
  if (known?.result !== undefined) return known.result
  const at = { step: run.job.head.state.lastStep, index: run.index, name }
  if (known !== undefined) {
    const { replay } = known.started
    // A transactional step with no result was rolled back, so it has not happened.
    if (replay === "transactional" || (replay === "safe" && options.replay === "safe"))
      return yield* runOnce(run, known.started, work, options)
    const unknown = { ...at, outcome: "unknown" } as const
    return yield* Effect.as(run.record({ type: "stepEnded", step: unknown }), unknown)
  }
  const replay = options.transactional ? "transactional" : options.replay === "safe" ? "safe" : undefined
  const started = { ...at, idempotencyKey: crypto.randomUUID(), replay } as const
  const abandon = Effect.sync(() => {
    if (!run.isStopping) run.job.channel.report({ type: "stepEnded", step: { ...at, outcome: "abandoned" } })
  })
  yield* Effect.onInterrupt(run.record({ type: "stepStarting", step: started }), () => abandon)
  if (run.journal.steps.has(name)) return yield* runOnce(run, started, work, options)
  // The worker is closing, or the turn is interrupted, so no step may start.
  run.stopWhenIdle()
  return { ...at, outcome: "abandoned" }
})

export const makeStep =
  (run: DurableRun): DurableOperations["step"] =>
  <A, R>(name: string, work: Work<A, R>, options: StepOptions<A> = {}) =>
    Effect.gen(function* () {
      yield* run.claimName("step", name)
      // The first run goes on from the stored result too, so that it sees just what every later run will.
      const { outcome, value, error = "" } = yield* run.whileBusy(settle(run, name, work, options))
      if (outcome === "abandoned") return yield* Effect.never
      yield* run.awaitTurn(run.journal.steps.get(name)?.result?.seq ?? Number.MAX_SAFE_INTEGER)
      if (outcome === "failed") return yield* new StepFailed({ step: name, detail: error })
      if (outcome === "unknown") {
        return yield* new StepOutcomeUnknown({
          step: name,
          idempotencyKey: run.journal.steps.get(name)?.started.idempotencyKey ?? ""
        })
      }
      // Without a schema the value was JSON, and is what the step gave.
      if (options.schema === undefined) return copyOf(value) as A
      const decoded: Effect.Effect<A, Error> = Schema.decodeUnknown(options.schema)(copyOf(value))
      return yield* Effect.mapError(
        decoded,
        ({ message }) =>
          new StepFailed({ step: name, detail: `Its stored value no longer fits its schema. ${message}` })
      )
    })
