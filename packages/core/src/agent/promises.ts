// A user's function may give an Effect, a promise or a plain value. Taking a promise for a failure would report work
// that was done as not done.
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"

/** What a tool's code gives back. */
export type Eventually<A, R = never> = Effect.Effect<A, unknown, R> | PromiseLike<A>

export const toEffect = <A, R = never>(run: () => Eventually<A, R> | A): Effect.Effect<A, unknown, R> =>
  Effect.suspend(() => {
    const given = run()
    // The guards can't tell the compiler that a plain `A` is neither of these.
    if (Effect.isEffect(given)) return given as Effect.Effect<A, unknown, R>
    if (!Predicate.isPromiseLike(given)) return Effect.succeed(given as A)
    return Effect.async<A, unknown>((resume) => {
      given.then(
        (value) => resume(Effect.succeed(value as A)),
        (error) => resume(Effect.fail(error))
      )
    })
  })
