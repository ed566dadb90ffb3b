// Group commit. A writer takes all the transactions that are waiting, commits them with one fsync, and answers their
// callers only after that.
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { RuntimeClosed, type RuntimeError, StorageError } from "../schema/errors.js"
import { backoff, messageIn } from "./background.js"
import type { DriverService, DriverTransaction } from "./Driver.js"
import { HeldRows } from "./HeldRows.js"
import { countCommit } from "./metrics.js"
import type { OwnTransactions } from "./ownTransaction.js"
import { maxTries, OpenTransaction, storageErrorIn, type WriteMany } from "./Transaction.js"

export type Submit = <Item, A, E>(
  key: string,
  write: WriteMany<Item, A, E>,
  item: Item
) => Effect.Effect<A, E | RuntimeError>

interface Job {
  readonly key: string
  readonly write: WriteMany<unknown, unknown, unknown>
  readonly item: unknown
  readonly answer: (outcome: Effect.Effect<unknown, unknown>) => void
}

/**
 * Bounds how long one group holds the lock and the event loop. Sessions that commit together tend to come back together,
 * so larger groups grow into convoys that a prompt has to wait behind.
 */
const maxGroup = 64

const failAll = (jobs: ReadonlyArray<Job>, error: RuntimeError): Effect.Effect<void> =>
  Effect.sync(() => jobs.forEach((job) => void job.answer(Effect.fail(error))))

/** The jobs, with those that share their `write` together. */
const batchesOf = (jobs: ReadonlyArray<Job>): Iterable<readonly [Job["write"], ReadonlyArray<Job>]> => {
  const batches = new Map<Job["write"], Array<Job>>()
  for (const job of jobs) if (batches.get(job.write)?.push(job) === undefined) batches.set(job.write, [job])
  return batches
}

/** A defect in a driver, or in a wrapper around one, must not end the writer that everybody waits for. */
const errorIn = (cause: Cause.Cause<StorageError>): StorageError =>
  storageErrorIn(cause) ?? new StorageError({ reason: "failed", detail: `The driver failed: ${messageIn(cause)}` })

export const makeWriter = Effect.fnUntraced(function* (
  driver: DriverService,
  { inside }: OwnTransactions
): Effect.fn.Return<Submit, never, Scope.Scope> {
  const lane = driver.writers > 1 || driver.dialect === "postgres" ? crypto.randomUUID().slice(0, 8) : ""
  const queue: Array<Job> = []
  let closed = false
  let wake: (() => void) | undefined

  const again = (groups: ReadonlyArray<ReadonlyArray<Job>>, tries: number): Effect.Effect<void> =>
    Effect.forEach(
      groups.filter((group) => group.length > 0),
      (group) =>
        Effect.matchCauseEffect(driver.begin, {
          onFailure: (cause) => failAll(group, errorIn(cause)),
          onSuccess: (open) => commitGroup(open, group, tries + 1)
        }),
      { discard: true }
    )

  const failed = (jobs: ReadonlyArray<Job>, error: StorageError, tries: number): Effect.Effect<void> => {
    const oneMayBeToBlame = !["unavailable", "full", "unsettled", "lost"].includes(error.reason)
    if (jobs.length > 1 && oneMayBeToBlame)
      return again(
        jobs.map((job) => [job]),
        tries
      )
    if (error.reason !== "conflict" || tries >= maxTries) return failAll(jobs, error)
    return Effect.zipRight(realSleep(backoff(tries, 2, 200)), again([jobs], tries))
  }

  /** Uses no savepoints: in the rare case that one job must be undone, all are run again. */
  const commitGroup = Effect.fnUntraced(function* (
    open: DriverTransaction,
    jobs: ReadonlyArray<Job>,
    tries: number
  ): Effect.fn.Return<void> {
    const writing = { lane, keys: jobs.map(({ key }) => key) }
    const held = new HeldRows(open)
    const answers: Array<() => void> = []
    for (const [write, batch] of batchesOf(jobs)) {
      const tx = new OpenTransaction(open, driver, writing, held)
      const items = batch.map(({ item }) => item)
      const exit = yield* inside(tx, () => write(tx, items))
      const answer = (): void => {
        const after = Exit.isSuccess(exit) ? tx.committed() : undefined
        batch.forEach((job, index) => {
          const outcome = Exit.isSuccess(exit) ? Exit.succeed(exit.value[index]) : exit
          job.answer(after === undefined || index > 0 ? outcome : Effect.flatMap(after, () => outcome))
        })
      }
      answers.push(answer)
      if (Exit.isSuccess(exit)) continue
      const error = open.fault?.() ?? storageErrorIn(exit.cause)
      if (error === undefined && !tx.wrote && batch.length === 1) continue
      yield* Effect.exit(open.rollback)
      if (error !== undefined) return yield* failed(jobs, error, tries)
      if (jobs.length === 1) return answer()
      return yield* again(
        jobs.map((job) => [job]),
        tries
      )
    }
    const written = Effect.catchAllCause(held.before(Effect.void), (cause) =>
      Effect.zipRight(Effect.exit(open.rollback), Effect.failCause(cause))
    )
    return yield* Effect.matchCauseEffect(
      Effect.flatMap(written, () => open.commit),
      {
        onFailure: (cause) => failed(jobs, errorIn(cause), tries),
        onSuccess: () => {
          countCommit()
          for (const answer of answers) answer()
          return Effect.void
        }
      }
    )
  })

  // The tick lets I/O in between commits, and lets every fiber that the last commit resumed bring its next transaction.
  const nextWork = Effect.async<void>((resume) => {
    wake = () => {
      wake = undefined
      setImmediate(() => resume(Effect.void))
    }
    if (closed || queue.length > 0) wake()
  })
  const commitWaiting = Effect.matchCauseEffect(driver.begin, {
    onFailure: (cause) => failAll(queue.splice(0), errorIn(cause)),
    onSuccess: (open) => commitGroup(open, queue.splice(0, maxGroup), 1)
  })
  const fiber = yield* Effect.gen(function* () {
    while (!closed || queue.length > 0) {
      yield* nextWork
      if (queue.length > 0) yield* commitWaiting
    }
  }).pipe(Effect.forkDaemon)
  yield* Effect.addFinalizer(() => {
    closed = true
    wake?.()
    return Fiber.await(fiber)
  })

  return <Item, A, E>(key: string, write: WriteMany<Item, A, E>, item: Item) =>
    // Uninterruptible, so that a caller always learns whether it committed.
    Effect.uninterruptible(
      Effect.async<A, E | RuntimeError>((resume) => {
        if (closed) return resume(Effect.fail(new RuntimeClosed()))
        // The queue holds jobs of every type. Each gets back only what its own `write` made of its own item.
        queue.push({ key, write, item, answer: resume } as Job)
        wake?.()
      })
    )
})
