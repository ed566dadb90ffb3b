// The jobs of one execution, each in a fiber of its own, and the outcomes that they have reported.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Runtime from "effect/Runtime"
import { type Alarms, Deadline } from "../database/alarms.js"
import { cleanUpMillis } from "../database/deadline.js"
import { Task, type TaskRuntime } from "../database/fence.js"
import type { Job, Outcome } from "../kernel/work.js"
import type { SessionError } from "../schema/errors.js"
import type { LastOutcome } from "../step/JobContext.js"

interface Running {
  /** Missing until the job first waits. */
  task: Task<void, SessionError> | undefined
  watch: { readonly deadline: Deadline; readonly lastOutcome: LastOutcome } | undefined
}

/** What a decision is made on. */
export interface News {
  readonly outcomes: ReadonlyArray<Outcome>
  readonly running: ReadonlyArray<Job>
  readonly failure: Cause.Cause<SessionError> | undefined
  /** How many jobs are waiting for these outcomes to be stored. */
  readonly waiters: number
}

export class Jobs {
  private readonly jobs = new Map<Job, Running>()
  private outcomes: Array<Outcome> = []
  /** Those who wait for what they have reported to be stored. */
  private readonly awaitingStorage: Array<() => void> = []
  /** How many of them the last decision has served. */
  private served = 0
  private listeners: Set<() => void> | undefined
  private failure: Cause.Cause<SessionError> | undefined
  /** Since the last snapshot. */
  hasNews = false
  private wake: (() => void) | undefined

  constructor(
    private readonly runtime: TaskRuntime,
    private readonly alarms: Alarms
  ) {}

  get running(): ReadonlyArray<Job> {
    return this.jobs.size === 0 ? [] : [...this.jobs.keys()]
  }

  start(job: Job, work: Effect.Effect<void, SessionError>): void {
    const running: Running = { task: undefined, watch: undefined }
    this.jobs.set(job, running)
    running.task = new Task(this.runtime, work)
    this.setAlarm(job, running)
    running.task.fiber.addObserver((exit) => {
      if (this.jobs.has(job) && Exit.isFailure(exit) && !Cause.isInterruptedOnly(exit.cause)) this.fail(exit.cause)
      this.forget(job)
    })
  }

  /** What a job reports after it was given up on belongs to no step. */
  report(job: Job, outcome: Outcome): void {
    if (!this.jobs.has(job)) return
    this.outcomes.push(outcome)
    this.nudge()
  }

  watch(job: Job, millis: number, lastOutcome: LastOutcome): Deadline {
    const deadline = new Deadline(this.alarms.clock, millis)
    const running = this.jobs.get(job)
    if (running !== undefined) {
      running.watch = { deadline, lastOutcome }
      this.setAlarm(job, running)
    }
    return deadline
  }

  /** With `why`, the job's last outcome is reported. */
  unwatch(job: Job, why?: Parameters<LastOutcome>[0]): void {
    const running = this.jobs.get(job)
    if (running?.watch === undefined) return
    const { deadline, lastOutcome } = running.watch
    running.watch = undefined
    this.alarms.cancel(deadline)
    const outcome = why && lastOutcome(why)
    if (outcome !== undefined) this.report(job, outcome)
  }

  fail(cause: Cause.Cause<SessionError>): void {
    this.failure ??= cause
    this.nudge()
  }

  nudge(): void {
    this.hasNews = true
    this.wake?.()
  }

  /** Ends once all that was reported is stored. */
  stored(): Effect.Effect<void> {
    return Effect.async<void>((resume) => {
      this.awaitingStorage.push(() => resume(Effect.void))
      this.nudge()
    })
  }

  onDecision(listener: () => void): () => void {
    this.listeners ??= new Set()
    this.listeners.add(listener)
    return () => this.listeners?.delete(listener)
  }

  /** The outcomes stay here until `decided` is called, so a failed write drops none. */
  snapshot(): News {
    const { outcomes, running, failure } = this
    this.hasNews = false
    return { outcomes: outcomes.slice(), running, failure, waiters: this.awaitingStorage.length }
  }

  /** A decision on `news` is stored. It has used up all of their outcomes but the `carried` ones. */
  decided(news: News, carried: ReadonlyArray<Outcome>): void {
    this.outcomes = carried.concat(this.outcomes.slice(news.outcomes.length))
    this.served = news.waiters
  }

  /** Tells the jobs of the last decision, once the history shows it. */
  announce(): void {
    if (this.served > 0) for (const resume of this.awaitingStorage.splice(0, this.served)) resume()
    this.served = 0
    if (this.listeners !== undefined) for (const listener of this.listeners) listener()
  }

  /** Ends when a job has reported or ended, or on a nudge. */
  untilNews(): Effect.Effect<void> {
    return Effect.async<void>((resume) => {
      this.wake = () => resume(Effect.void)
      if (this.hasNews) this.wake()
    })
  }

  /** Interrupts every job, and gives up on any that has not stopped within a bound. */
  stopAll(): Effect.Effect<void> {
    if (this.jobs.size === 0) return Effect.void
    const stops = this.running.map((job) => this.stop(job, "stopped", cleanUpMillis + 1000))
    const stopping = Effect.forkDaemon(Effect.all(stops, { concurrency: "unbounded", discard: true }))
    return Effect.flatMap(stopping, (fiber) => fiber.await)
  }

  private stop(job: Job, why: Parameters<LastOutcome>[0], graceMillis: number): Effect.Effect<void> {
    this.unwatch(job, why)
    return Effect.map(this.jobs.get(job)?.task?.stop(graceMillis) ?? Effect.void, () => this.forget(job))
  }

  /** A job that is done before it ever waits needs no alarm. */
  private setAlarm(job: Job, { task, watch }: Running): void {
    if (task === undefined || watch === undefined) return
    this.alarms.set(watch.deadline, () => Runtime.runFork(this.runtime.runtime, this.stop(job, "idle", cleanUpMillis)))
  }

  private forget(job: Job): void {
    this.unwatch(job)
    if (this.jobs.delete(job)) this.nudge()
  }
}
