// Runs at most one fiber for each key, each in a slot. Wakes that come during a run merge into one more run.

import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberRefs from "effect/FiberRefs"
import * as Runtime from "effect/Runtime"
import type * as Scope from "effect/Scope"
import { currentRuntime } from "../database/fence.js"
import { currentSlot } from "../log/slot.js"
import type { Group, Slots } from "./Slots.js"
import { holdSlot } from "./Slots.js"

interface Options {
  readonly run: (key: string) => Effect.Effect<void>
  /** If it fails, the wake is dropped. Without it, all keys are one group. */
  readonly groupOf?: ((key: string) => Effect.Effect<Group, unknown>) | undefined
  readonly slots: Slots
}

export interface KeyedRunner {
  readonly wake: (key: string) => Effect.Effect<void>
  /** Whether the key runs, or waits for a slot. */
  readonly isKnown: (key: string) => boolean
  readonly active: Effect.Effect<ReadonlyArray<string>>
}

type Run =
  { readonly is: "queued" } | { readonly is: "running"; readonly fiber: Fiber.RuntimeFiber<void>; isWoken: boolean }

/** Closing the scope interrupts the runs, and starts no more. */
export const makeKeyedRunner = Effect.fnUntraced(function* ({
  run,
  groupOf,
  slots
}: Options): Effect.fn.Return<KeyedRunner, never, Scope.Scope> {
  // Runs start from this runtime, and inherit nothing from whoever woke them.
  const { runtime } = yield* currentRuntime
  const runs = new Map<string, Run>()
  const running = () => [...runs].flatMap(([key, each]) => (each.is === "running" ? { key, fiber: each.fiber } : []))
  let closed = false

  const start = (key: string, group: Group): void => {
    if (closed) return
    const slot = holdSlot(slots, group)
    const fiber = Runtime.runFork(runtime, run(key), {
      immediate: false,
      updateRefs: (refs, fiberId) => FiberRefs.updateAs(refs, { fiberId, fiberRef: currentSlot, value: slot })
    })
    const started: Run = { is: "running", fiber, isWoken: false }
    runs.set(key, started)
    fiber.addObserver(() => {
      if (started.isWoken) enqueue(key, group)
      else runs.delete(key)
      slot.release()
    })
  }

  const enqueue = (key: string, group: Group): void => {
    runs.set(key, { is: "queued" })
    slots.request(group, () => start(key, group))
  }

  yield* Effect.addFinalizer(() => {
    closed = true
    return Fiber.interruptAll(running().map(({ fiber }) => fiber))
  })
  return {
    isKnown: (key) => runs.has(key),
    active: Effect.sync(() => running().map(({ key }) => key)),
    wake: (key) =>
      Effect.suspend(() => {
        const known = runs.get(key)
        if (known?.is === "running") known.isWoken = true
        if (known !== undefined) return Effect.void
        if (groupOf === undefined) return Effect.succeed(enqueue(key, undefined))
        runs.set(key, { is: "queued" })
        return Effect.uninterruptible(
          Effect.map(
            Effect.exit(groupOf(key)),
            (group) => void (Exit.isSuccess(group) ? enqueue(key, group.value) : runs.delete(key))
          )
        )
      })
  }
})
