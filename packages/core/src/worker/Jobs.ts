// The jobs of one execution, each in a fiber of its own, and the outcomes that they have reported.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { cleanUpMillis } from "../database/deadline.js"
import { Task, type TaskRuntime } from "../database/fence.js"
import type { Job, Outcome } from "../kernel/work.js"
import type { SessionError } from "../schema/errors.js"

export class Jobs {
  private readonly tasks = new Map<Job, Task<void, SessionError> | undefined>()
  private outcomes: ReadonlyArray<Outcome> = []
  /** Those who wait for what they have reported to be stored. */
  private readonly awaitingStorage: Array<() => void> = []
  /** How many of them the last decision has served. */
  private served = 0
  private readonly listeners = new Set<() => void>()
  private failure: Cause.Cause<SessionError> | undefined
  /** Since the last snapshot. */
  hasNews = false
  private wake: (() => void) | undefined

  constructor(private readonly runtime: TaskRuntime) {}

  get running(): ReadonlyArray<Job> {
    return [...this.tasks.keys()]
  }

  start(job: Job, work: Effect.Effect<void, SessionError>): void {
    this.tasks.set(job, undefined)
    const task = new Task(this.runtime, work)
    this.tasks.set(job, task)
    task.fiber.addObserver((exit) => {
      if (!this.tasks.delete(job)) return
      if (Exit.isFailure(exit) && !Cause.isInterruptedOnly(exit.cause)) this.fail(exit.cause)
      this.nudge()
    })
  }

  /** What a job reports after it was given up on belongs to no step. */
  report(job: Job, outcome: Outcome): void {
    if (!this.tasks.has(job)) return
    this.outcomes = [...this.outcomes, outcome]
    this.nudge()
  }

  fail(cause: Cause.Cause<SessionError>): void {
    this.failure ??= cause
    this.nudge()
  }

  nudge(): void {
    this.hasNews = true
    this.wake?.()
  }

  readonly stored: Effect.Effect<void> = Effect.async<void>((resume) => {
    this.awaitingStorage.push(() => resume(Effect.void))
    this.nudge()
  })

  onDecision(listener: () => void): () => void {
    this.listeners.add(listener)
    return () => this.listeners.delete(listener)
  }

  /** What a decision is made on. The outcomes stay here until `decided` is called, so a failed write drops none. */
  snapshot(): {
    readonly outcomes: ReadonlyArray<Outcome>
    readonly running: ReadonlyArray<Job>
    readonly failure: Cause.Cause<SessionError> | undefined
    readonly decided: (carried: ReadonlyArray<Outcome>) => void
  } {
    const { outcomes, running, failure } = this
    const waiters = this.awaitingStorage.length
    this.hasNews = false
    return {
      outcomes,
      running,
      failure,
      decided: (carried) => {
        this.outcomes = [...carried, ...this.outcomes.slice(outcomes.length)]
        this.served = waiters
      }
    }
  }

  /** Tells the jobs of the last decision, once the history shows it. */
  announce(): void {
    for (const resume of this.awaitingStorage.splice(0, this.served)) resume()
    this.served = 0
    for (const listener of this.listeners) listener()
  }

  /** Ends when a job has reported or ended, or on a nudge. */
  readonly news: Effect.Effect<void> = Effect.async<void>((resume) => {
    this.wake = () => resume(Effect.void)
    if (this.hasNews) this.wake()
  })

  /** Interrupts every job, and gives up on any that has not stopped within a bound. */
  readonly stopAll: Effect.Effect<void> = Effect.suspend(() =>
    this.tasks.size === 0
      ? Effect.void
      : Effect.forkDaemon(
          Effect.forEach([...this.tasks.values()], (task) => task?.stop(cleanUpMillis + 1000) ?? Effect.void, {
            concurrency: "unbounded",
            discard: true
          })
        ).pipe(
          Effect.flatMap((stopping) => stopping.await),
          Effect.map(() => this.tasks.clear())
        )
  )
}
