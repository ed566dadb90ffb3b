// Work that nobody waits for. It must never end in silence, and it backs off when it fails.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"

/** Doubles from `base` to `maximum`, less up to a quarter so that retries spread out. */
export const backoff = (failures: number, base: number, maximum: number): number =>
  Math.round(Math.min(base * 2 ** failures, maximum) * (1 - Math.random() / 4))

/** Only the message: the other fields of an error may hold a key. */
export const messageIn = (cause: Cause.Cause<unknown>): string => {
  const error = Cause.squash(cause)
  return error instanceof Error ? error.message || error.name : typeof error === "string" ? error : "no reason given"
}

/** Logs a failure, a defect or an interruption from within, and goes on. */
export const loggingDefects = (what: string, effect: Effect.Effect<unknown, unknown>): Effect.Effect<void> =>
  Effect.catchAllCause(effect, (cause) => Effect.logError(`${what} failed: ${messageIn(cause)}`))

/** Repeats `round` until the scope closes. Of failures in a row it logs the first, and each that says something new. */
export const keepRunning = (
  what: string,
  round: Effect.Effect<unknown, unknown>
): Effect.Effect<void, never, Scope.Scope> => {
  let failures = 0
  let logged: string | undefined
  const guarded = Effect.matchCauseEffect(round, {
    onSuccess: () => {
      failures = 0
      logged = undefined
      return Effect.void
    },
    onFailure: (cause) => {
      const message = `${what} failed, and will be tried again: ${messageIn(cause)}`
      const log =
        message === logged
          ? Effect.void
          : Cause.isFailure(cause)
            ? Effect.logWarning(message)
            : Effect.logError(message)
      logged = message
      return Effect.zipRight(log, realSleep(backoff(failures++, 20, 250)))
    }
  })
  return Effect.asVoid(Effect.forkScoped(Effect.interruptible(Effect.forever(guarded))))
}

/** Lets timers and I/O have their turn. SQLite answers at once, so a long job would otherwise hold the event loop. */
export const breathe: Effect.Effect<void> = Effect.async((resume) => void setImmediate(() => resume(Effect.void)))
