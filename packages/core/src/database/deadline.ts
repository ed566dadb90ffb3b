// Time limits that hold even for code which ignores interruption.

import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import { StorageError } from "../schema/errors.js"
import { Alarms, Deadline } from "./alarms.js"
import { currentRuntime, runtimeOf, Task } from "./fence.js"

/** How long code gets to clean up once its time is over. A job gets a little more, so that this bound comes first. */
export const cleanUpMillis = 4000

/** Fails once `effect` has gone `millis` with no sign of life. It sets no timer for an effect that answers at once. */
export const withDeadline = <A, E, R, E2>(
  millis: number,
  expired: () => E2,
  effect: (deadline: Deadline) => Effect.Effect<A, E, R>,
  graceMillis = cleanUpMillis
): Effect.Effect<A, E | E2, R> =>
  Effect.uninterruptibleMask((restore) =>
    Effect.withFiberRuntime<A, E | E2>((fiber, status) => {
      const from = runtimeOf(fiber, status)
      const clock = Context.get(fiber.currentDefaultServices, Clock.Clock)
      const deadline = new Deadline(clock, millis)
      // The runtime that the task starts from has the services.
      const task = new Task(from, Effect.suspend(() => effect(deadline)) as Effect.Effect<A, E>)
      const exit = task.fiber.unsafePoll()
      if (exit !== null) return exit

      const alarms = new Alarms(from.runtime, clock)
      const first = Effect.async<Exit.Exit<A, E> | undefined>((resume) => {
        task.fiber.addObserver((ended) => resume(Effect.succeed(ended)))
        alarms.set(deadline, () => resume(Effect.succeed(undefined)))
      })
      return Effect.flatMap(Effect.exit(restore(first)), (waited): Effect.Effect<A, E | E2> => {
        alarms.cancel(deadline)
        if (Exit.isFailure(waited)) return Effect.zipRight(task.stop(graceMillis), Effect.failCause(waited.cause))
        return waited.value ?? Effect.flatMap(task.stop(graceMillis), () => Effect.fail(expired()))
      })
    })
  )

const tooSlow = (): StorageError =>
  new StorageError({ reason: "timeout", detail: "Code inside a transaction took over 5 s, and was rolled back." })

/** Gives a user's code inside one of the runtime's transactions 5 s: it holds up every other writer meanwhile. */
export const withTransactionTimeLimit = <A, E, R>(
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E | StorageError, R> => withDeadline(5000, tooSlow, () => effect, 1000)

/** Whether the code inside a transaction is to blame for its failure, so that another try would end the same way. */
export const isOwnFault = (error: unknown): error is StorageError =>
  error instanceof StorageError && (error.reason === "timeout" || error.reason === "constraint")

/** Runs a user's code until the scope closes, which it can hold up only for so long. */
export const forkBounded = (effect: Effect.Effect<unknown>): Effect.Effect<void, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.map(currentRuntime, (runtime) => new Task(runtime, effect)),
    (task) => task.stop(cleanUpMillis)
  )
