// One run of a durable tool, from its top until it ends or parks. It keeps track of what the tool is blocked on.
import * as Effect from "effect/Effect"
import { Journal, type WaitRecord } from "../kernel/Journal.js"
import { isStorable } from "../kernel/values.js"
import type { Outcome } from "../kernel/work.js"
import type { JobContext } from "./JobContext.js"

/** If only forked fibers wait, the main fiber may be about to start a step. The tool parks after this delay. */
const lingerMillis = 250

export class DurableRun {
  /** Set before the runtime interrupts the tool, so that this isn't taken for the tool's own doing. */
  isStopping = false
  private readonly journalSoFar: Journal
  private readonly usedNames = new Set<string>()
  private readonly blocked = new Map<WaitRecord, { readonly resume: () => void; readonly isMainFiber: boolean }>()
  /** The steps whose results the tool has yet to get, by the seq of the result. */
  private readonly finished = new Map<number, () => void>()
  private busy = 0
  private mustStop = false
  private cancelReview: (() => void) | undefined

  /** `stop` ends the run. It is given the waits to park on, if that is the reason. */
  constructor(
    readonly job: JobContext,
    readonly index: number,
    readonly stop: (waitSeqs?: ReadonlyArray<number>) => void
  ) {
    this.journalSoFar = new Journal(index)
  }

  get journal(): Journal {
    this.journalSoFar.catchUp(this.job.history.stepEvents)
    return this.journalSoFar
  }

  /** A name that came twice would get the first one's stored result, and a loop would never end. */
  claimName(what: string, name: string): Effect.Effect<void> {
    return Effect.suspend(() => {
      if (!isStorable(name) || name === "" || name.length > this.job.options.limits.idLength) {
        return Effect.dieMessage(
          `The name of a ${what} must be plain text of 1 to ${this.job.options.limits.idLength} characters.`
        )
      }
      if (this.usedNames.has(`${what} ${name}`))
        return Effect.dieMessage(`The ${what} "${name}" came twice in one call. Give each its own name.`)
      this.usedNames.add(`${what} ${name}`)
      return Effect.void
    })
  }

  record(outcome: Outcome): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.job.channel.report(outcome)
      return this.job.channel.stored
    })
  }

  /** The tool doesn't park while this runs. */
  whileBusy<A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    const count = (change: number): Effect.Effect<void> =>
      Effect.sync(() => {
        this.busy += change
        this.review()
      })
    return Effect.acquireUseRelease(
      count(1),
      () => effect,
      () => count(-1)
    )
  }

  /** Ends when the wait has. A wait that the tool gave up in an earlier run never ends, so the same branch wins again. */
  blockOn(wait: WaitRecord, isMainFiber: boolean): Effect.Effect<void> {
    return Effect.async<void>((resume) => {
      this.blocked.set(wait, { resume: () => resume(Effect.void), isMainFiber })
      this.review()
      return Effect.sync(() => {
        this.blocked.delete(wait)
        if (!this.isStopping && wait.ended === undefined)
          this.job.channel.report({ type: "waitAbandoned", waitSeq: wait.seq })
        this.review()
      })
    })
  }

  /** Ends when it is the turn of the step's result that is stored at `seq`. */
  awaitTurn(seq: number): Effect.Effect<void> {
    return Effect.async<void>((resume) => {
      this.finished.set(seq, () => resume(Effect.void))
      this.review()
      return Effect.sync(() => this.finished.delete(seq))
    })
  }

  /** Ends the run as soon as the steps that are running have. */
  stopWhenIdle(): void {
    this.mustStop = true
    this.review()
  }

  /** Looks at the waits once the tool's fibers have had their turn. */
  review(): void {
    this.cancelReview?.()
    if (this.mustStop && this.busy === 0) this.stop()
    if (this.isStopping || this.blocked.size + this.finished.size === 0) return
    const immediate = setImmediate(() => this.resumeOrPark())
    this.cancelReview = () => clearImmediate(immediate)
  }

  /** Steps and waits are resumed one at a time and in the order in which they ended, so that every run of a race has one winner. */
  private resumeOrPark(): void {
    this.journalSoFar.catchUp(this.job.history.stepEvents)
    const waits = [...this.blocked.keys()]
    const [first] = waits
      .filter(({ ended }) => ended && ended.outcome !== "withdrawn")
      .sort((a, b) => (a.ended?.seq ?? 0) - (b.ended?.seq ?? 0))
    const step = Math.min(...this.finished.keys())
    if (step < (first?.ended?.seq ?? Number.POSITIVE_INFINITY)) {
      this.finished.get(step)?.()
      this.finished.delete(step)
      this.review()
      return
    }
    if (first !== undefined) {
      this.blocked.get(first)?.resume()
      this.blocked.delete(first)
      this.review()
      return
    }
    const pending = waits.filter(({ ended }) => ended === undefined).map(({ seq }) => seq)
    if (this.busy > 0 || pending.length === 0) return
    if ([...this.blocked.values()].some(({ isMainFiber }) => isMainFiber)) this.stop(pending)
    else {
      const timer = setTimeout(() => this.stop(pending), lingerMillis)
      this.cancelReview = () => clearTimeout(timer)
    }
  }
}
