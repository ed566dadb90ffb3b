// The lock by which transactions take turns at the connection that writes.
import * as Effect from "effect/Effect"

/** A lock that is given out in the order it was asked for. Effect's semaphore lets a newcomer pass those who wait. */
export class FairLock {
  private held = false
  private readonly waiting: Array<() => void> = []

  private readonly wait = Effect.uninterruptible(
    Effect.async<void>((resume) => {
      if (this.tryToTake()) resume(Effect.void)
      else this.waiting.push(() => resume(Effect.void))
    })
  )

  readonly take: Effect.Effect<void> = Effect.suspend(() => (this.tryToTake() ? Effect.void : this.wait))

  readonly release: Effect.Effect<void> = Effect.sync(() => {
    const next = this.waiting.shift()
    if (next === undefined) this.held = false
    // Not on this stack: a long queue would otherwise nest as deep as it is long.
    else queueMicrotask(next)
  })

  around<A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.uninterruptible(Effect.zipRight(this.take, Effect.ensuring(effect, this.release)))
  }

  private tryToTake(): boolean {
    const wasFree = !this.held
    this.held = true
    return wasFree
  }
}
