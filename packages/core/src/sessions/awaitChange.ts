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

/** Reads the answer, if there is one. It may ask to be called again soon in any case. */
type Look<A, E> = (lookAgainIn: (millis: number) => void) => Effect.Effect<A | undefined, E>

/** What this process's commits tell, without a look at the database. */
export interface FromCommits<A> {
  /** The answer, if the commits so far give it. */
  readonly answerIn: (change: Change) => A | undefined
  /** Whether there can be no answer yet, just after this change. */
  readonly isTooEarly: (change: Change) => boolean
}

class Waiter<A, E> {
  private answer: A | undefined
  private hasNews = false
  private looksFirst = true
  private wake: (() => void) | undefined

  constructor(
    private readonly parts: Parts,
    private readonly look: Look<A, E>,
    private readonly fromCommits: FromCommits<A> | undefined
  ) {}

  hear(notice: Notice): void {
    if (notice.type === "changed") this.nudge()
    if (notice.type !== "committed") return
    this.looksFirst &&= !this.fromCommits?.isTooEarly(notice.change)
    this.answer ??= this.fromCommits?.answerIn(notice.change)
    if (concernsCallers(notice.change)) this.nudge()
  }

  *untilFound(): Effect.fn.Return<A, E | RuntimeClosed | WaitInTransaction> {
    const { database, events } = this.parts
    if ((yield* database.transaction) !== undefined) return yield* new WaitInTransaction()
    while (!events.isClosed()) {
      if (this.hasNews || this.looksFirst) {
        this.hasNews = this.looksFirst = false
        const found = this.answer ?? (yield* this.look((millis) => setTimeout(() => this.nudge(), millis).unref()))
        if (found !== undefined) return found
      }
      yield* withoutSlot(
        Effect.async<void>((resume) => {
          this.wake = () => resume(Effect.void)
          if (this.hasNews) this.wake()
        })
      )
    }
    return yield* new RuntimeClosed()
  }

  private nudge(): void {
    this.hasNews = true
    this.wake?.()
  }
}

/** Looks until `look` finds something. */
export const awaitChange = <A, E>(
  parts: Parts,
  sessionId: string,
  look: Look<A, E>,
  fromCommits?: FromCommits<A>
): Effect.Effect<A, E | RuntimeClosed | WaitInTransaction> =>
  Effect.uninterruptibleMask((restore) => {
    const waiter = new Waiter(parts, look, fromCommits)
    const stop = parts.events.watch(sessionId, (notice) => waiter.hear(notice))
    const end = <B, E2>(exit: Effect.Effect<B, E2>): Effect.Effect<B, E2> => {
      stop()
      return exit
    }
    return Effect.matchCauseEffect(restore(Effect.gen(waiter, waiter.untilFound)), {
      onSuccess: (found) => end(Effect.succeed(found)),
      onFailure: (cause) => end(Effect.failCause(cause))
    })
  })
