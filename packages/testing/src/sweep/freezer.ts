// Simulates SIGKILL for a group of fibers.
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import * as HashSet from "effect/HashSet"
import * as Logger from "effect/Logger"
import type { Scheduler } from "effect/Scheduler"

/** Stops fibers between two operations, as SIGKILL would. Interrupting them would run their finalizers. */
export interface Freezer {
  /** Runs `effect`, and all that it forks, as fibers that can be frozen. */
  readonly contain: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  /** Lets `effect` run to its end even in a frozen fiber, because it uses something that outlives the process. */
  readonly exempt: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  readonly freeze: () => void
  /** Lets the fibers go on, in silence, so that what they hold can be released. */
  readonly thaw: () => void
}

export const makeFreezer: Effect.Effect<Freezer> = Effect.withFiberRuntime(({ currentScheduler: outer }) => {
  let held: Array<Parameters<Scheduler["scheduleTask"]>> | undefined
  let silent = false
  const scheduler: Scheduler = {
    shouldYield: (fiber) => (held === undefined ? outer.shouldYield(fiber) : 0),
    scheduleTask: (...task) => void (held === undefined ? outer.scheduleTask(...task) : held.push(task))
  }
  const muffled = Effect.locallyWith(FiberRef.currentLoggers, (loggers) =>
    HashSet.map(loggers, (logger) => Logger.make((entry) => (silent ? undefined : logger.log(entry))))
  )
  return Effect.succeed({
    contain: (effect) => muffled(Effect.withScheduler(effect, scheduler)),
    exempt: (effect) => Effect.withScheduler(effect, outer),
    freeze: () => {
      held = []
      silent = true
    },
    thaw: () => {
      const tasks = held ?? []
      held = undefined
      for (const task of tasks) outer.scheduleTask(...task)
    }
  })
})
