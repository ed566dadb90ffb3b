// Converts effects. Each runs in a new fiber of its own Effect version, with the caller's services. Interrupting the caller
// interrupts that fiber, and waits for its finalizers.
import * as Effect3 from "effect/Effect"
import * as Exit3 from "effect/Exit"
import type * as Fiber3 from "effect/Fiber"
import * as FiberId3 from "effect/FiberId"
import type * as FiberRefs3 from "effect/FiberRefs"
import * as Runtime3 from "effect/Runtime"
import * as Scheduler3 from "effect/Scheduler"
import * as Context from "effect4/Context"
import * as Effect from "effect4/Effect"
import * as Scheduler from "effect4/Scheduler"
import { ambientRefs } from "./ambient.js"
import { contextDown, contextUp } from "./contexts.js"
import type { Rule } from "./crossing.js"
import { exitDown, exitUp } from "./exits.js"

/** The state of the engine's fiber that called this code. Calls back into the engine inherit it, and so join its transaction. */
const Caller = Context.Reference<FiberRefs3.FiberRefs | undefined>("rewake-effect4/Caller", {
  defaultValue: () => undefined
})

export const fiberLocalKeys = [Caller.key, Scheduler.Scheduler.key]

const runtimes = new WeakMap<Context.Context<never>, Runtime3.Runtime<never>>()

const runtimeFor = (context: Context.Context<never>): Runtime3.Runtime<never> => {
  const runtime =
    runtimes.get(context) ??
    Runtime3.make({
      context: contextDown(context),
      fiberRefs: Context.get(context, Caller) ?? ambientRefs(context),
      runtimeFlags: Runtime3.defaultRuntimeFlags
    })
  runtimes.set(context, runtime)
  return runtime
}

// The cast drops `R`, because the caller's context has those services. The public types still require them.
export const effectUp = <A, E, R>(effect: Effect3.Effect<A, E, R>): Effect.Effect<A, E> =>
  Effect.withFiber(({ context }) =>
    Effect.callback<A, E>((resume) => {
      // As an exit, so that the engine doesn't log the failure as unhandled.
      const fiber = Runtime3.runFork(runtimeFor(context))(Effect3.exit(effect as Effect3.Effect<A, E>))
      fiber.addObserver((exit) => resume(exitUp(Exit3.flatten(exit))))
      return Effect.callback<void>((stopped) => {
        fiber.addObserver(() => stopped(Effect.void))
        fiber.unsafeInterruptAsFork(FiberId3.none)
      })
    })
  )

/** The crash sweep freezes a process through its scheduler, and the application's fibers must stop with it. */
const schedulerOf = (caller: Fiber3.RuntimeFiber<unknown, unknown>): Scheduler.Scheduler => {
  const scheduler = caller.currentScheduler
  const usual = Context.get(Context.empty(), Scheduler.Scheduler)
  return {
    executionMode: "async",
    shouldYield: (fiber) => usual.shouldYield(fiber) || scheduler.shouldYield(caller) !== false,
    makeDispatcher: () => ({
      scheduleTask: (task, priority) => scheduler.scheduleTask(task, priority),
      flush: () => {}
    })
  }
}

export const effectDown = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect3.Effect<A, E> =>
  Effect3.uninterruptibleMask((restore) =>
    Effect3.withFiberRuntime<A, E>((caller) => {
      let context = Context.add(contextUp(caller.currentContext), Caller, caller.getFiberRefs())
      if (caller.currentScheduler !== Scheduler3.defaultScheduler)
        context = Context.add(context, Scheduler.Scheduler, schedulerOf(caller))
      const fiber = Effect.runForkWith(context)(effect as Effect.Effect<A, E>)
      // A synchronous effect must stay synchronous. Otherwise its outcome would miss the commit that is being prepared.
      const ended = fiber.pollUnsafe()
      if (ended !== undefined) return exitDown(ended)
      const outcome = Effect3.async<A, E>((resume) => void fiber.addObserver((exit) => resume(exitDown(exit))))
      return Effect3.onInterrupt(restore(outcome), () =>
        Effect3.async<void>((stopped) => {
          fiber.addObserver(() => stopped(Effect3.void))
          fiber.interruptUnsafe()
        })
      )
    })
  )

export const effects: Rule = {
  up: (value) => (Effect3.isEffect(value) ? effectUp(value) : undefined),
  down: (value) => (Effect.isEffect(value) ? effectDown(value) : undefined)
}
