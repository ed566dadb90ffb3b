// Node ends a process at a promise that is rejected with no handler. In a worker, one tool's forgotten `await` would then
// crash every session.
import { inspect } from "node:util"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Output } from "../Output.js"
import { red, withoutPasswords } from "../terminal/text.js"

/** An error's other properties are left out: an HTTP client's may hold the request, with its key. */
const describe = (reason: unknown): string =>
  reason instanceof Error ? String(reason.stack ?? reason.message) : inspect(reason, { depth: 0 })

export const logStrayRejections: Effect.Effect<void, never, Output | Scope.Scope> = Effect.gen(function* () {
  const output = yield* Output
  const log = (reason: unknown): void => {
    const said = withoutPasswords(describe(reason))
    Effect.runFork(output.note([red("error: "), "A promise was rejected, and nothing handled it. ", said]))
  }
  yield* Effect.acquireRelease(
    Effect.sync(() => process.on("unhandledRejection", log)),
    () => Effect.sync(() => process.off("unhandledRejection", log))
  )
})
