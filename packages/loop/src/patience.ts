// How the loop waits for other processes: git, an editor, or another run.
import * as Effect from "effect/Effect"
import { realSleep } from "#shared/realTime"

/** How soon a run notices what another process did. */
export const pollMillis = 200

/** Tries again, up to `times` more, while the error is one that passes. */
export const patiently = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  options: { readonly times: number; readonly millis: number; readonly passes: (error: E) => boolean }
): Effect.Effect<A, E, R> =>
  Effect.catchAll(effect, (error) =>
    options.times > 0 && options.passes(error)
      ? Effect.zipRight(realSleep(options.millis), patiently(effect, { ...options, times: options.times - 1 }))
      : Effect.fail(error)
  )
