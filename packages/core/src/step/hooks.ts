// Runs an extension's hook, so that whatever goes wrong in it is a failure that names it.
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { describeCause } from "../agent/describe.js"
import { toEffect } from "../agent/promises.js"

/** An extension's hook failed, threw, or gave something that cannot be used. */
export class HookFailed extends Data.TaggedError("HookFailed")<{ readonly detail: string }> {}

export const runHook = <A>(
  extension: { readonly name: string },
  hook: string,
  run: () => Effect.Effect<A, unknown>
): Effect.Effect<A, HookFailed> =>
  Effect.catchAllCause(
    toEffect<A>(run),
    (cause) => new HookFailed({ detail: `${hook} of the extension ${extension.name} failed: ${describeCause(cause)}` })
  )
