// Runs a durable tool from its top, until it ends or all that it does is blocked on waits. Parking interrupts it, so its
// scope closes and its error handlers see nothing.

import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Exit from "effect/Exit"
import { describeCause } from "../agent/describe.js"
import type { DurableOperations } from "../agent/durable.js"
import { type Described, describeSchema } from "../agent/schemas.js"
import { cleanUpMillis } from "../database/deadline.js"
import { currentRuntime, Task } from "../database/fence.js"
import type { WaitRecord } from "../kernel/Journal.js"
import { copyOf } from "../kernel/values.js"
import { InvalidArgument, WaitExpired, WaitFailed } from "../schema/errors.js"
import { checkedOperations } from "./checkedOperations.js"
import { DurableRun } from "./DurableRun.js"
import { makeStep } from "./durableStep.js"
import type { JobContext } from "./JobContext.js"

/** What a run gives that has no result yet. */
export const stopped = Symbol("stopped")

interface Waiting {
  readonly kind: "answer" | "time"
  readonly key: string
  readonly timeout: Duration.DurationInput | undefined
  readonly schema?: Described | undefined
}

/** The answer that the event at `seq` holds, as the tool takes it. */
const readAnswer = (
  run: DurableRun,
  seq: number,
  schema: Described | undefined
): Effect.Effect<unknown, InvalidArgument | WaitFailed> =>
  Effect.matchEffect(run.job.channel.eventAt(seq, "answer/received"), {
    // A log that can't be read is no failure of the tool.
    onFailure: (error) =>
      Effect.zipRight(
        Effect.sync(() => run.job.channel.fail(error)),
        Effect.never
      ),
    onSuccess: ({ data: { key, value, failed } }): Effect.Effect<unknown, InvalidArgument | WaitFailed> =>
      failed
        ? new WaitFailed({ key, detail: String(value) })
        : Effect.catchAllCause(
            schema?.decode(copyOf(value)) ?? Effect.succeed(copyOf(value)),
            (cause) => new InvalidArgument({ path: "answer", detail: describeCause(cause) })
          )
  })

const begin = Effect.fnUntraced(function* (
  run: DurableRun,
  { kind, key, timeout, schema }: Waiting
): Effect.fn.Return<WaitRecord> {
  const { channel } = run.job
  const millis = timeout === undefined ? Number.POSITIVE_INFINITY : Duration.toMillis(timeout)
  while (true) {
    const known = run.journal.wait(kind, key)
    if (known !== undefined) return known
    const { facts, state } = channel.latest()
    if (state.turn?.interrupt !== undefined) return yield* Effect.never
    const kept = kind === "answer" ? facts.earlyAnswers?.find((answer) => answer.key === key) : undefined
    const checked = kept && (yield* Effect.either(readAnswer(run, kept.seq, schema)))
    const error = checked && Either.getOrUndefined(Either.flip(checked))
    const early = kept && { seq: kept.seq, problem: error instanceof InvalidArgument ? error.detail : undefined }
    const timeoutMillis = Number.isFinite(millis) ? millis : undefined
    yield* run.record({
      type: "waitStarting",
      index: run.index,
      key,
      kind,
      timeoutMillis,
      schema: schema?.jsonSchema,
      early
    })
  }
})

const operationsOf = (run: DurableRun, isMainFiber: Effect.Effect<boolean>): DurableOperations => {
  const wait = Effect.fnUntraced(function* (waiting: Waiting): Effect.fn.Return<WaitRecord["ended"]> {
    yield* run.claimName(waiting.kind === "time" ? "sleep" : "wait", waiting.key)
    const record = yield* run.whileBusy(begin(run, waiting))
    yield* run.blockOn(record, yield* isMainFiber)
    return record.ended
  })
  const operations: DurableOperations = {
    step: makeStep(run),
    sleep: (key, timeout) => Effect.asVoid(wait({ kind: "time", key, timeout })),
    waitFor: <A>(...[key, { schema: given, timeout } = {}]: Parameters<DurableOperations["waitFor"]>) =>
      Effect.gen(function* () {
        const described = given === undefined ? Either.right(undefined) : describeSchema(given, "allow")
        if (Either.isLeft(described))
          return yield* Effect.dieMessage(`The schema of the wait "${key}" cannot be used: ${described.left}`)
        const answer = (yield* wait({ kind: "answer", key, timeout, schema: described.right }))?.answer
        if (answer === undefined) return yield* new WaitExpired({ key })
        // `A` is the type of the schema that has decoded it.
        return (yield* run.whileBusy(readAnswer(run, answer, described.right))) as A
      })
  }
  return checkedOperations(operations, (effect) => run.whileBusy(effect))
}

export const runDurable = (
  job: JobContext,
  index: number,
  code: (operations: DurableOperations) => Effect.Effect<unknown, unknown>
): Effect.Effect<unknown, unknown> =>
  Effect.uninterruptibleMask((restore) =>
    Effect.gen(function* () {
      const over = Effect.unsafeMakeLatch(false)
      let parkedOn: ReadonlyArray<number> | undefined
      const run = new DurableRun(job, index, (waitSeqs) => {
        if (run.isStopping) return
        run.isStopping = true
        parkedOn = waitSeqs
        over.unsafeOpen()
      })
      const body = Effect.fiberIdWith((main) =>
        code(
          operationsOf(
            run,
            Effect.fiberIdWith(({ id }) => Effect.succeed(id === main.id))
          )
        )
      )
      const stopListening = job.channel.onDecision(() => run.review())
      const task = new Task(yield* currentRuntime, body)
      task.fiber.addObserver(() => run.stop())

      const waited = yield* Effect.exit(restore(over.await))
      run.stop()
      run.review()
      stopListening()
      const exit: Exit.Exit<unknown, unknown> | null = task.fiber.unsafePoll()
      if (exit === null) yield* task.stop(cleanUpMillis)
      yield* waited
      if (exit !== null) return yield* exit
      if (parkedOn !== undefined) job.channel.report({ type: "parked", index, waitSeqs: parkedOn })
      return stopped
    })
  )
