// Waits for something to become true of a session, whichever process brings that about.
import * as Effect from "effect/Effect"
import { hasTrait } from "../kernel/events.js"
import type { Change } from "../kernel/Head.js"
import type { Notice } from "../log/notices.js"
import { withoutSlot } from "../log/slot.js"
import { RuntimeClosed, WaitInTransaction } from "../schema/errors.js"
import type { Parts } from "./parts.js"

/** Looking after every commit would slow each step down. */
const concernsCallers = ({ events, waits, after }: Change): boolean =>
  waits.length > 0 || after.claim.halt !== undefined || events.some((event) => hasTrait(event, "wakesCallers"))

/**
 * Looks until `look` finds something. It may ask to be called again soon in any case. `overhear` gets this process's
 * commits, and saves a look if it can tell the answer from those.
 */
export const awaitChange = <A, E>(
  { database, events }: Parts,
  sessionId: string,
  look: (lookAgainIn: (millis: number) => void) => Effect.Effect<A | undefined, E>,
  overhear?: (change: Change) => A | undefined
): Effect.Effect<A, E | RuntimeClosed | WaitInTransaction> =>
  Effect.uninterruptibleMask((restore) => {
    let overheard: A | undefined
    let hasNews = false
    let wake: (() => void) | undefined
    const nudge = (): void => {
      hasNews = true
      wake?.()
    }
    const news = Effect.async<void>((resume) => {
      wake = () => resume(Effect.void)
      if (hasNews) wake()
    })
    const hear = (notice: Notice): void => {
      if (notice.type === "committed") overheard ??= overhear?.(notice.change)
      if (notice.type === "changed" || (notice.type === "committed" && concernsCallers(notice.change))) nudge()
    }
    const lookAgainIn = (millis: number): void => void setTimeout(nudge, millis).unref()

    const untilFound = Effect.gen(function* () {
      if ((yield* database.transaction) !== undefined) return yield* new WaitInTransaction()
      while (true) {
        if (events.isClosed()) return yield* new RuntimeClosed()
        hasNews = false
        const found = overheard ?? (yield* look(lookAgainIn))
        if (found !== undefined) return found
        yield* withoutSlot(news)
      }
    })
    const stop = events.watch(sessionId, hear)
    const end = <B, E2>(exit: Effect.Effect<B, E2>): Effect.Effect<B, E2> => {
      stop()
      return exit
    }
    return Effect.matchCauseEffect(restore(untilFound), {
      onSuccess: (found) => end(Effect.succeed(found)),
      onFailure: (cause) => end(Effect.failCause(cause))
    })
  })
