// How the loop waits for other processes: git, an editor, or another run.
import * as Effect from "effect/Effect"
import { realSleep } from "#shared/realTime"

/** How soon a run notices what another process did. */
export const pollMillis = 200

/** Tries again, up to `times` more, while the error is temporary. */
export const retryWhile = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  options: { readonly times: number; readonly millis: number; readonly isTemporary: (error: E) => boolean }
): Effect.Effect<A, E, R> =>
  Effect.catchAll(effect, (error) =>
    options.times > 0 && options.isTemporary(error)
      ? Effect.zipRight(realSleep(options.millis), retryWhile(effect, { ...options, times: options.times - 1 }))
      : Effect.fail(error)
  )
