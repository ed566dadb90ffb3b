// Waits for something to become true of a session, whichever process brings that about.

import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { DatabaseService } from "../database/Database.js"
import { Database } from "../database/Database.js"
import { bracketed } from "../database/fence.js"
import { hasTrait } from "../kernel/events.js"
import type { Change } from "../kernel/Head.js"
import { EventV2 } from "../log/EventV2.js"
import { notFound } from "../log/marks.js"
import type { Notice, Notices } from "../log/notices.js"
import { withoutSlot } from "../log/slot.js"
import type { SessionError } from "../schema/errors.js"
import { RuntimeClosed, WaitInTransaction } from "../schema/errors.js"
import { Pins } from "../store/pins.js"
import type { StoreService } from "../store/SessionStore.js"
import { SessionStore } from "../store/SessionStore.js"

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
  private readonly news = Effect.unsafeMakeLatch(false)
  timer: ReturnType<typeof setTimeout> | undefined

  /** `key` is the log that is waited on, once that is known. Its id may pass to another meanwhile. */
  constructor(
    private readonly store: StoreService,
    private readonly sessionId: string,
    private key: number | undefined,
    private readonly look: Look<A, E>,
    private readonly fromCommits: FromCommits<A> | undefined
  ) {}

  hear(notice: Notice): void {
    if (notice.type === "committed") this.key ??= notice.change.after.key
    const isOfOtherLog = notice.type === "committed" && notice.change.after.key !== this.key
    if (notice.type === "changed" || isOfOtherLog) this.nudge()
    if (notice.type !== "committed" || isOfOtherLog) return
    this.looksFirst &&= !this.fromCommits?.isTooEarly(notice.change)
    this.answer ??= this.fromCommits?.answerIn(notice.change)
    if (concernsCallers(notice.change)) this.nudge()
  }

  *untilFound(database: DatabaseService, events: Notices): Effect.fn.Return<A, E | SessionError | WaitInTransaction> {
    if ((yield* database.transaction) !== undefined) return yield* new WaitInTransaction()
    while (!events.isClosed()) {
      if (this.hasNews || this.looksFirst) {
        this.hasNews = this.looksFirst = false
        this.news.unsafeClose()
        const found = this.answer ?? (yield* this.lookInOwnLog())
        if (found !== undefined) return found
      }
      yield* withoutSlot(this.news.await)
    }
    return yield* new RuntimeClosed()
  }

  private *lookInOwnLog(): Effect.fn.Return<A | undefined, E | SessionError> {
    const { store, sessionId } = this
    this.key ??= (yield* store.mark(sessionId)).key
    const exit = yield* Effect.exit(
      this.look((millis) => {
        clearTimeout(this.timer)
        this.timer = setTimeout(() => this.nudge(), millis).unref()
      })
    )
    return (yield* store.mark(sessionId)).key === this.key ? yield* exit : yield* notFound(sessionId)
  }

  private nudge(): void {
    this.hasNews = true
    this.news.unsafeOpen()
  }
}

/** Looks until `look` finds something. */
export type AwaitChange = <A, E>(
  sessionId: string,
  look: Look<A, E>,
  fromCommits?: FromCommits<A>
) => Effect.Effect<A, E | SessionError | WaitInTransaction>

export const makeAwaitChange: Effect.Effect<AwaitChange, never, Database | EventV2 | SessionStore> = Effect.map(
  Effect.all([Database, EventV2, SessionStore]),
  ([database, events, store]) =>
    (sessionId, look, fromCommits) =>
      bracketed(({ currentContext }) => {
        const waiter = new Waiter(
          store,
          sessionId,
          Context.get(currentContext, Pins)?.get(sessionId),
          look,
          fromCommits
        )
        const stop = events.watch(sessionId, (notice) => waiter.hear(notice))
        const end = (): void => {
          stop()
          clearTimeout(waiter.timer)
        }
        return [Effect.gen(() => waiter.untilFound(database, events)), end]
      })
)
