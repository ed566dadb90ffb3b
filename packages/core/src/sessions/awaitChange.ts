// Waits for something to become true of a session, whichever process brings that about.

import * as Effect from "effect/Effect"
import { hasTrait } from "../kernel/events.js"
import type { Change } from "../kernel/Head.js"
import { notFound, readMark, stillExists } from "../log/headsTable.js"
import type { Notice } from "../log/notices.js"
import { withoutSlot } from "../log/slot.js"
import type { SessionError } from "../schema/errors.js"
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
  /** The log that is waited on. Its id may pass to another meanwhile. */
  private key: number | undefined

  constructor(
    private readonly parts: Parts,
    private readonly sessionId: string,
    private readonly look: Look<A, E>,
    private readonly fromCommits: FromCommits<A> | undefined
  ) {
    this.key = parts.pins?.get(sessionId)
  }

  hear(notice: Notice): void {
    if (notice.type === "committed") this.key ??= notice.change.after.key
    const isOfOtherLog = notice.type === "committed" && notice.change.after.key !== this.key
    if (notice.type === "changed" || isOfOtherLog) this.nudge()
    if (notice.type !== "committed" || isOfOtherLog) return
    this.looksFirst &&= !this.fromCommits?.isTooEarly(notice.change)
    this.answer ??= this.fromCommits?.answerIn(notice.change)
    if (concernsCallers(notice.change)) this.nudge()
  }

  *untilFound(): Effect.fn.Return<A, E | SessionError | WaitInTransaction> {
    const { database, events } = this.parts
    if ((yield* database.transaction) !== undefined) return yield* new WaitInTransaction()
    while (!events.isClosed()) {
      if (this.hasNews || this.looksFirst) {
        this.hasNews = this.looksFirst = false
        const found = this.answer ?? (yield* this.lookInOwnLog())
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

  private *lookInOwnLog(): Effect.fn.Return<A | undefined, E | SessionError> {
    const { parts, sessionId } = this
    const key = this.key ?? (yield* readMark(parts.database.reader, sessionId)).key
    this.key = key
    const exit = yield* Effect.exit(this.look((millis) => setTimeout(() => this.nudge(), millis).unref()))
    return (yield* stillExists(parts.database.reader, { sessionId, key })) ? yield* exit : yield* notFound(sessionId)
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
): Effect.Effect<A, E | SessionError | WaitInTransaction> =>
  Effect.uninterruptibleMask((restore) => {
    const waiter = new Waiter(parts, sessionId, look, fromCommits)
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
