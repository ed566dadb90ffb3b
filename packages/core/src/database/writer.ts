// Group commit. A writer takes all the transactions that are waiting, commits them with one fsync, and answers their
// callers only after that. Where writers lock rows, a job that meets a locked row moves to a side lane, so that the
// rest need not wait for it.
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { identity } from "effect/Function"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { RuntimeClosed, type RuntimeError, StorageError } from "../schema/errors.js"
import { BlockedJobs } from "./BlockedJobs.js"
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

/** Where transactions run, one after another. */
interface Lane {
  /** See `Writing`. */
  readonly id: string
  /** How long a statement waits for a row. */
  readonly waitMillis: number
  /** Gives those of the jobs that may run here now. */
  readonly admit: (jobs: ReadonlyArray<Job>) => ReadonlyArray<Job>
  /** Takes over a job that has waited for that long. */
  readonly onBlocked: (job: Job, error: StorageError) => void
}

/** How long to wait for a row: in a group, then to find which of its jobs are blocked, and in one round of the side lane. */
const waits = { group: 100, probe: 5, round: 250 }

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
  const { lockMillis } = driver
  const id = driver.writers > 1 || driver.dialect === "postgres" ? crypto.randomUUID().slice(0, 8) : ""
  let queue: Array<Job> = []
  const blocked = new BlockedJobs<Job>()
  const hasBlocked = Effect.unsafeMakeLatch(false)
  let closed = false
  let wake: (() => void) | undefined

  const main: Lane = {
    id,
    waitMillis: waits.group,
    admit: (jobs) => blocked.divert(jobs),
    onBlocked: (job) => {
      blocked.block(job)
      hasBlocked.unsafeOpen()
    }
  }

  const again = (jobs: ReadonlyArray<Job>, lane: Lane, tries: number): Effect.Effect<void> =>
    Effect.suspend(() => {
      const group = lane.admit(jobs)
      if (group.length === 0) return Effect.void
      return Effect.matchCauseEffect(driver.begin, {
        onFailure: (cause) => failAll(group, errorIn(cause)),
        onSuccess: (open) => commitGroup(open, group, lane, tries + 1)
      })
    })

  const oneByOne = (jobs: ReadonlyArray<Job>, lane: Lane, tries: number): Effect.Effect<void> =>
    Effect.forEach(jobs, (job) => again([job], lane, tries), { discard: true })

  const failed = (jobs: ReadonlyArray<Job>, error: StorageError, lane: Lane, tries: number): Effect.Effect<void> => {
    const isBlocked = error.reason === "busy" && lockMillis !== undefined
    const oneMayBeToBlame = !["unavailable", "full", "unsettled", "lost"].includes(error.reason)
    if (jobs.length > 1 && oneMayBeToBlame)
      return oneByOne(jobs, isBlocked ? { ...lane, waitMillis: waits.probe } : lane, tries)
    if (isBlocked) return Effect.sync(() => jobs.forEach((job) => void lane.onBlocked(job, error)))
    if (error.reason !== "conflict" || tries >= maxTries) return failAll(jobs, error)
    return Effect.zipRight(realSleep(backoff(tries, 2, 200)), again(jobs, lane, tries))
  }

  /** Uses no savepoints: in the rare case that one job must be undone, all are run again. */
  const commitGroup = Effect.fnUntraced(function* (
    open: DriverTransaction,
    jobs: ReadonlyArray<Job>,
    lane: Lane,
    tries: number
  ): Effect.fn.Return<void> {
    if (lockMillis !== undefined) open.limitWaits?.(Math.min(lane.waitMillis, lockMillis))
    const writing = { lane: lane.id, keys: jobs.map(({ key }) => key) }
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
      // A job may have caught the error of a wait that was cut short, and gone on.
      const error = open.fault?.() ?? (Exit.isSuccess(exit) ? undefined : storageErrorIn(exit.cause))
      if (error === undefined && (Exit.isSuccess(exit) || (!tx.wrote && batch.length === 1))) continue
      yield* Effect.exit(open.rollback)
      if (error !== undefined) return yield* failed(jobs, error, lane, tries)
      if (jobs.length === 1) return answer()
      return yield* oneByOne(jobs, lane, tries)
    }
    const written = Effect.catchAllCause(held.before(Effect.void), (cause) =>
      Effect.zipRight(Effect.exit(open.rollback), Effect.failCause(cause))
    )
    return yield* Effect.matchCauseEffect(
      Effect.flatMap(written, () => open.commit),
      {
        onFailure: (cause) => failed(jobs, errorIn(cause), lane, tries),
        onSuccess: () => {
          countCommit()
          for (const answer of answers) answer()
          return Effect.void
        }
      }
    )
  })

  /** The side lane. Blocked keys take turns in it, so that any number of them hold one connection. */
  const takeTurns = Effect.fnUntraced(function* (patienceMillis: number) {
    const job = blocked.nextTurn()
    if (job === undefined) return yield* Effect.zipRight(hasBlocked.await, hasBlocked.close)
    let outcome: Parameters<typeof blocked.endTurn>[1] = "ran"
    const onBlocked: Lane["onBlocked"] = (_, error) => {
      outcome = blocked.millisWaitedBy(job) < patienceMillis ? "blocked" : "expired"
      if (outcome === "expired") job.answer(Effect.fail(error))
    }
    yield* again(
      [job],
      { id: `${id}+`, waitMillis: Math.ceil(waits.round / blocked.size), admit: identity, onBlocked },
      0
    )
    blocked.endTurn(job, outcome)
    if (blocked.hasFreed) wake?.()
  }, Effect.forever)

  const isDone = (): boolean => closed && queue.length === 0 && blocked.isEmpty
  // The tick lets I/O in between commits, and lets every fiber that the last commit resumed bring its next transaction.
  const nextWork = Effect.async<void>((resume) => {
    wake = () => {
      wake = undefined
      setImmediate(() => resume(Effect.void))
    }
    if (queue.length > 0 || blocked.hasFreed || isDone()) wake()
  })
  const commitWaiting = Effect.matchCauseEffect(driver.begin, {
    onFailure: (cause) => failAll(queue.splice(0), errorIn(cause)),
    onSuccess: (open) => {
      const group = main.admit(queue.splice(0, maxGroup))
      return group.length === 0 ? Effect.exit(open.rollback) : commitGroup(open, group, main, 1)
    }
  })
  const fiber = yield* Effect.gen(function* () {
    // It ends with this fiber, which may have been forked where nothing can be interrupted.
    if (lockMillis !== undefined) yield* Effect.fork(Effect.interruptible(takeTurns(lockMillis)))
    while (!isDone()) {
      yield* nextWork
      if (blocked.hasFreed) queue = [...blocked.takeFreed(), ...queue]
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
