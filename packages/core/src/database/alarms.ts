// Deadlines that signs of life push back, and one sleeping fiber that watches any number of them. A fiber for each would
// be most of what a session holds while it waits for its model.
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as Runtime from "effect/Runtime"

const nowOn = (clock: Clock.Clock): number => Number(clock.unsafeCurrentTimeNanos()) / 1e6

/** Passes once `millis` have gone by with no sign of life. */
export class Deadline {
  at: number
  private lastFullSign: number

  constructor(
    private readonly clock: Clock.Clock,
    private readonly millis: number
  ) {
    this.lastFullSign = nowOn(clock)
    this.at = this.lastFullSign + millis
  }

  /** With `atMostMillis`, this extends the deadline only that far past the last call without it. */
  alive(atMostMillis?: number): void {
    const now = nowOn(this.clock)
    if (atMostMillis === undefined) this.lastFullSign = now
    this.at = Math.min(now + this.millis, this.lastFullSign + (atMostMillis ?? this.millis))
  }
}

export class Alarms {
  private readonly callbacks = new Map<Deadline, () => void>()
  private sleeper: Fiber.RuntimeFiber<void> | undefined
  private wakesAt = Number.POSITIVE_INFINITY

  constructor(
    private readonly runtime: Runtime.Runtime<never>,
    readonly clock: Clock.Clock
  ) {}

  /** Calls back once the deadline has passed. */
  set(deadline: Deadline, callback: () => void): void {
    this.callbacks.set(deadline, callback)
    if (deadline.at < this.wakesAt) this.sleepUntil(deadline.at)
  }

  cancel(deadline: Deadline): void {
    if (this.callbacks.delete(deadline) && this.callbacks.size === 0) this.sleepUntil(Number.POSITIVE_INFINITY)
  }

  private sleepUntil(at: number): void {
    this.sleeper?.unsafeInterruptAsFork(FiberId.none)
    this.sleeper = undefined
    this.wakesAt = at
    if (!Number.isFinite(at)) return
    const sleeper = Runtime.runFork(this.runtime, Effect.sleep(Math.max(0, Math.round(at - nowOn(this.clock)))))
    this.sleeper = sleeper
    sleeper.addObserver((exit) => {
      if (Exit.isSuccess(exit) && this.sleeper === sleeper) this.ring()
    })
  }

  private ring(): void {
    const now = nowOn(this.clock)
    const due = [...this.callbacks].filter(([{ at }]) => Math.round(at - now) <= 0)
    for (const [deadline] of due) this.callbacks.delete(deadline)
    let next = Number.POSITIVE_INFINITY
    for (const { at } of this.callbacks.keys()) next = Math.min(next, at)
    this.sleepUntil(next)
    for (const [, callback] of due) callback()
  }
}
