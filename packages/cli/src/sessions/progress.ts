// Shows how far a long command has got, on standard error.
import * as Effect from "effect/Effect"
import { Output } from "../Output.js"
import { count, dim } from "../terminal/text.js"

type OnProgress = (progress: { readonly done: number; readonly total?: number | undefined }) => void

/** A terminal has one line that is kept up to date. A log gets a line a second, and none from a command that is quick. */
export const showProgress = (doing: string): Effect.Effect<OnProgress, never, Output> =>
  Effect.map(Effect.zip(Output, Effect.clock), ([output, clock]) => {
    const interval = output.progressIsLive ? 100 : 1000
    let dueAt = output.progressIsLive ? 0 : clock.unsafeCurrentTimeMillis() + interval
    return ({ done, total }) => {
      const now = clock.unsafeCurrentTimeMillis()
      if (now < dueAt) return
      dueAt = now + interval
      const amount =
        total === undefined ? count(done, "session") : `${done.toLocaleString("en-US")} of ${count(total, "session")}`
      Effect.runFork(output.progress(dim(`${doing}: ${amount}`)))
    }
  })
