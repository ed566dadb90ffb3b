// `rewake run`: one prompt, or on a terminal a conversation. Its prompt is drawn before the runtime is loaded.

import * as Effect from "effect/Effect"
import { withScreen } from "../conversation/Screen.js"
import { wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"

export interface RunFlags extends SharedFlags {
  readonly prompt: string | undefined
  readonly session: string | undefined
  readonly continue: boolean
  readonly id: string | undefined
  readonly agent: string | undefined
  readonly label: ReadonlyArray<string>
  readonly outputSchema: string | undefined
}

export const start = (flags: RunFlags) =>
  Effect.gen(function* () {
    const output = yield* Output
    if (flags.continue && flags.session !== undefined) return yield* wrongUsage("Give either --continue or --session.")
    if (flags.prompt !== undefined || output.stdin().isTTY !== true)
      return yield* (yield* Effect.promise(() => import("./run.js"))).run(flags)
    if (!output.terminal || (flags.id ?? flags.outputSchema) !== undefined)
      return yield* wrongUsage(
        "PROMPT is missing. A conversation needs a terminal, and takes no --json, --id or --output-schema."
      )
    yield* withScreen((keyboard) =>
      Effect.flatMap(
        Effect.promise(() => import("../conversation/converse.js")),
        ({ converse }) => converse(flags, keyboard)
      )
    )
  })
