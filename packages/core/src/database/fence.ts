// Runs code that may not stop when it is told to. Such code is given up on after a bound, and fenced from the database.
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as FiberRef from "effect/FiberRef"
import * as FiberRefs from "effect/FiberRefs"
import type * as FiberStatus from "effect/FiberStatus"
import * as Runtime from "effect/Runtime"
import * as RuntimeFlags from "effect/RuntimeFlags"
import { endsWithin } from "#shared/realTime"
import { StorageError } from "../schema/errors.js"

interface Fence {
  readonly parent: Fence | undefined
  closed: boolean
  onClose: Set<() => void> | undefined
}

const currentFence = FiberRef.unsafeMake<Fence | undefined>(undefined, { join: (parent) => parent })

const fencesFrom = (fence: Fence | undefined): ReadonlyArray<Fence> =>
  fence ? [fence, ...fencesFrom(fence.parent)] : []

const isClosed = (fence: Fence | undefined): boolean => fence !== undefined && (fence.closed || isClosed(fence.parent))

export const fenced = (): StorageError =>
  new StorageError({
    reason: "timeout",
    detail: "This code did not stop when it was told to, so it can no longer use the database."
  })

export type AnyFiber = Fiber.RuntimeFiber<unknown, unknown>

export const isFenced = (fiber: AnyFiber): boolean => isClosed(fiber.getFiberRef(currentFence))

/** What a `Task` starts from. */
export interface TaskRuntime {
  readonly runtime: Runtime.Runtime<never>
  readonly fence: Fence | undefined
}

/** The services and the settings of a running fiber. Effect's counts of fibers leave tasks out: a step starts several. */
export const runtimeOf = (
  fiber: AnyFiber,
  { runtimeFlags }: FiberStatus.Running,
  context: Context.Context<never> = fiber.currentContext,
  fiberRefs: FiberRefs.FiberRefs = fiber.getFiberRefs()
): TaskRuntime => {
  const interruptible = RuntimeFlags.enable(runtimeFlags, RuntimeFlags.Interruption)
  const flags = RuntimeFlags.disable(interruptible, RuntimeFlags.RuntimeMetrics)
  return { runtime: Runtime.make({ context, fiberRefs, runtimeFlags: flags }), fence: fiber.getFiberRef(currentFence) }
}

export const currentRuntime: Effect.Effect<TaskRuntime> = Effect.withFiberRuntime((fiber, status) =>
  Effect.succeed(runtimeOf(fiber, status))
)

/** A fiber that can be given up on. */
export class Task<A, E> {
  private readonly fence: Fence
  readonly fiber: Fiber.RuntimeFiber<A, E>

  /** Starts at once, and runs on this stack until it first waits. */
  constructor({ runtime, fence: parent }: TaskRuntime, effect: Effect.Effect<A, E>) {
    const fence: Fence = { parent, closed: false, onClose: undefined }
    this.fence = fence
    this.fiber = Runtime.runFork(runtime, effect, {
      updateRefs: (refs, fiberId) => FiberRefs.updateAs(refs, { fiberId, fiberRef: currentFence, value: fence })
    })
  }

  /** Interrupts it, and gives it `millis` of real time to clean up. */
  stop(millis: number): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.fiber.unsafeInterruptAsFork(FiberId.none)
      // In a fiber of its own, so that the wait is whole even if the caller is being interrupted.
      return Effect.flatMap(Effect.forkDaemon(endsWithin(Fiber.await(this.fiber), millis)), Fiber.join)
    }).pipe(Effect.flatMap((ended) => (ended ? Effect.void : this.giveUp(millis))))
  }

  private giveUp(millis: number): Effect.Effect<void> {
    this.fence.closed = true
    for (const callback of this.fence.onClose ?? []) callback()
    return Effect.logWarning(`Some code ignored its interruption for ${millis / 1000} s, and is left to itself.`)
  }
}

export const unlessFenced = <A, E, R, Refusal>(
  effect: Effect.Effect<A, E, R>,
  refusal: (error: StorageError) => Refusal
): Effect.Effect<A, E | Refusal, R> =>
  Effect.withFiberRuntime<A, E | Refusal, R>((fiber) => (isFenced(fiber) ? Effect.fail(refusal(fenced())) : effect))

/** `Effect.onInterrupt` for a plain callback, at half the cost. */
export const whenInterrupted = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  callback: () => void
): Effect.Effect<A, E, R> =>
  Effect.uninterruptibleMask((restore) =>
    Effect.catchAllCause(restore(effect), (cause) => {
      if (Cause.isInterruptedOnly(cause)) callback()
      return Effect.failCause(cause)
    })
  )

/** `Effect.acquireUseRelease` for plain callbacks, at a third of the cost. `begin` gives the Effect, and what ends it. */
export const bracketed = <A, E>(
  begin: (fiber: AnyFiber) => readonly [use: Effect.Effect<A, E>, end: () => void]
): Effect.Effect<A, E> =>
  Effect.uninterruptibleMask((restore) =>
    Effect.withFiberRuntime((fiber) => {
      const [use, end] = begin(fiber)
      const ending = <B, E2>(exit: Effect.Effect<B, E2>): Effect.Effect<B, E2> => {
        end()
        return exit
      }
      return Effect.matchCauseEffect(restore(use), {
        onSuccess: (value) => ending(Effect.succeed(value)),
        onFailure: (cause) => ending(Effect.failCause(cause))
      })
    })
  )

/** For the body of a transaction: fails as soon as its code is given up on, so that the transaction is rolled back. */
export const untilFenced = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E | StorageError, R> =>
  FiberRef.getWith(currentFence, (fence) => {
    if (fence === undefined) return effect
    if (isClosed(fence)) return fenced()
    const listeners = fencesFrom(fence).map((each) => {
      each.onClose ??= new Set()
      return each.onClose
    })
    const endOf = (fiber: Fiber.RuntimeFiber<A, E>): Effect.Effect<A, E | StorageError> =>
      Effect.async((resume) => {
        const end = (outcome: Effect.Effect<A, E | StorageError>): void => {
          for (const onClose of listeners) onClose.delete(fail)
          resume(outcome)
        }
        const fail = (): void => end(Effect.fail(fenced()))
        if (isClosed(fence)) return fail()
        for (const onClose of listeners) onClose.add(fail)
        fiber.addObserver(end)
      })
    return Effect.uninterruptibleMask((restore) =>
      Effect.flatMap(Effect.forkDaemon(restore(effect)), (fiber) =>
        Effect.onInterrupt(restore(endOf(fiber)), () =>
          Effect.zipRight(Fiber.interruptFork(fiber), Effect.exit(endOf(fiber)))
        )
      )
    )
  })
