// What a worker knows of the sessions that it runs, and has run lately. Without it each turn of a chat would read the
// whole context again. Nothing rests on it being current: a write that was decided on an old head is refused.

import * as Effect from "effect/Effect"
import { hasTrait, isEvent } from "../kernel/events.js"
import type { Change, Head } from "../kernel/Head.js"
import { History } from "../kernel/History.js"
import { emptyInbox, type Inbox, promotable } from "../kernel/inbox.js"
import { bytesIn } from "../kernel/values.js"
import type { ReadError } from "../log/eventsTable.js"
import { readable } from "../log/headsTable.js"
import type { Notice } from "../log/notices.js"
import type { DataOf } from "../schema/events.js"
import type { EventSource } from "../store/history.js"
import { catchUp, eventFrom, loadContext } from "../store/history.js"
import type { StoreService } from "../store/SessionStore.js"
import type { StreamedResponse } from "./StreamedResponse.js"

/** A longer inbox is read from its table. */
const maxRememberedInputs = 16

const isSameEvent = (a: Head, b: Head): boolean =>
  a.key === b.key && a.state.seq === b.state.seq && a.state.time === b.state.time

const isOlder = (a: Head, b: Head): boolean =>
  a.key === b.key && (a.state.seq < b.state.seq || a.claim.epoch < b.claim.epoch)

/**
 * Whether the log as it is `now` still holds all that it held `before`. After a failover it may not: it may be shorter,
 * or have grown again with other events. The time of an event tells those apart.
 */
export const grewFrom = (source: EventSource, before: Head, now: Head): Effect.Effect<boolean, ReadError> => {
  const { seq, time } = before.state
  if (now.key !== before.key || isOlder(now, before)) return Effect.succeed(false)
  if (now.state.seq === seq) return Effect.succeed(now.state.time === time)
  return Effect.map(source.events(now, seq, seq), ([event]) => event?.time === time)
}

export class KnownSession {
  /** Missing until it has been read. */
  head: Head | undefined
  history: History | undefined
  /** The key of the log that was last read, whether its head could be used or not. */
  key: number | undefined
  /** Is new whenever the stored log turns out not to be the one that was known, and all that was known is dropped. */
  lineage: object = {}
  /** Somebody may have written since `head` was read. */
  isStale = true
  /** Called when somebody has. */
  onNews: (() => void) | undefined
  /** Until the event that ends it is stored. */
  streaming: StreamedResponse | undefined

  constructor(
    readonly sessionId: string,
    private readonly store: StoreService
  ) {}

  get bytes(): number {
    return 4096 + (this.history?.bytes ?? 0) + bytesIn([this.head?.facts, [...(this.history?.inputs.values() ?? [])]])
  }

  /** Whether somebody may have written since `head`. */
  hasMovedFrom({ state, claim }: Head): boolean {
    return this.isStale || this.head?.state.seq !== state.seq || this.head.claim.epoch !== claim.epoch
  }

  markStale(): void {
    this.isStale = true
    this.onNews?.()
  }

  /** Takes in a change that this process has stored. One that doesn't follow on what is known only makes that stale. */
  absorb({ before, after, events }: Change): void {
    if (after === this.head) return
    if (before.state.seq === -1 && this.head?.key !== after.key) {
      this.forget()
      this.history = new History(-1, undefined)
      this.isStale = false
    } else if (this.head === undefined || !isSameEvent(before, this.head) || isOlder(before, this.head)) {
      this.markStale()
      return
    }
    this.moveTo(after)
    const { history } = this
    for (const event of events) {
      if (hasTrait(event, "endsStream")) this.endStream()
      if (history?.seq !== event.seq - 1 || history.lacks(event) !== undefined) continue
      if (isEvent(event, "input/admitted") && history.inputs.size < maxRememberedInputs)
        history.inputs.set(event.seq, event.data)
      history.add(event)
    }
    this.onNews?.()
  }

  endStream(): void {
    this.streaming?.end()
    this.streaming = undefined
  }

  /** The head, read again if it may be stale. */
  currentHead(): Effect.Effect<Head, ReadError> {
    if (this.head !== undefined && !this.isStale) return readable(this.head)
    return Effect.onError(Effect.gen(this, this.readHead), () => Effect.sync(() => this.markStale()))
  }

  /** The model's context, with every event up to the head. It is read once, and after that only what others have added. */
  historyAt(head: Head): Effect.Effect<History, ReadError> {
    const { history, lineage } = this
    const { context, seq, headerSeq } = head.state
    const isCurrent = history !== undefined && history.replacement === context.replacement
    if (isCurrent && history.seq >= seq) return Effect.succeed(history)
    return Effect.gen(this, function* () {
      const loaded = yield* isCurrent
        ? catchUp(this.store, head, history, seq)
        : loadContext(this.store, head, context, seq)
      if (loaded.header === undefined && headerSeq !== undefined)
        loaded.header = yield* eventFrom(this.store, head, headerSeq, "request/header")
      if (this.lineage === lineage) this.history = loaded
      return loaded
    })
  }

  /** What a decision on this head has to know of the inbox. */
  inboxAt(head: Head, now: number): Effect.Effect<Inbox, ReadError> {
    const { history } = this
    const { pending, seq } = head.state
    if (pending === 0) return Effect.succeed(emptyInbox)
    if (history?.seq === seq && history.inputs.size === pending) {
      const entries = Array.from(history.inputs, ([seq, { delivery, resume, deliverAt }]) => ({
        seq,
        delivery,
        resume,
        deliverAt
      }))
      return Effect.succeed({ entries, inputs: new Map(history.inputs) })
    }
    return Effect.gen(this, function* () {
      const entries = yield* this.store.inbox(head, now)
      const inputs = new Map<number, DataOf<"input/admitted">>()
      for (const { seq } of promotable(head.state, entries, now)) {
        inputs.set(seq, history?.inputs.get(seq) ?? (yield* eventFrom(this.store, head, seq, "input/admitted")).data)
      }
      return { entries, inputs }
    })
  }

  /** For a head that is known to follow on the one here. */
  moveTo(head: Head): Head {
    if (this.head === undefined || !isOlder(head, this.head)) this.head = head
    this.key = head.key
    return this.head
  }

  /** The database is right, even where it has less than is known here. */
  private *readHead(): Effect.fn.Return<Head, ReadError> {
    const { head: known, lineage } = this
    this.isStale = false
    const stored = yield* this.store.head(this.sessionId)
    this.key = stored.key
    yield* readable(stored)
    const follows = known === undefined || (yield* grewFrom(this.store, known, stored))
    // The session was made anew during the read.
    if (this.lineage !== lineage) return yield* this.readHead()
    if (!follows) this.forget()
    return this.moveTo(stored)
  }

  private forget(): void {
    this.head = this.history = undefined
    this.lineage = {}
    this.endStream()
  }
}

const maxBytes = 32 * 1024 * 1024
/** A session that waits may do so for days, and is kept only if reading it again would be slow. */
const minBytesWhileWaiting = 256 * 1024

export class SessionCache {
  private readonly inUse = new Map<string, KnownSession>()
  /** The least recently used comes first. */
  private readonly resting = new Map<string, { readonly session: KnownSession; readonly bytes: number }>()
  private bytes = 0

  constructor(private readonly store: StoreService) {}

  get running(): ReadonlyMap<string, KnownSession> {
    return this.inUse
  }

  checkOut(sessionId: string): KnownSession {
    const session = this.take(sessionId) ?? new KnownSession(sessionId, this.store)
    this.inUse.set(sessionId, session)
    return session
  }

  /** After a failure, what is known of the session may be wrong, and is not kept. */
  checkIn(session: KnownSession, isSound: boolean): void {
    this.inUse.delete(session.sessionId)
    session.onNews = undefined
    session.endStream()
    if (isSound && session.history !== undefined) this.keep(session)
  }

  hear(notice: Notice): void {
    if (notice.type === "wantsText") this.inUse.get(notice.sessionId)?.streaming?.resend()
    if (notice.type !== "committed" && notice.type !== "changed") return
    const running = this.inUse.get(notice.sessionId)
    const isNew = notice.type === "committed" && notice.change.before.state.seq === -1
    const session =
      running ?? this.take(notice.sessionId) ?? (isNew ? new KnownSession(notice.sessionId, this.store) : undefined)
    if (notice.type === "committed") session?.absorb(notice.change)
    else session?.markStale()
    if (session !== undefined && running === undefined) this.keep(session)
  }

  private take(sessionId: string): KnownSession | undefined {
    const entry = this.resting.get(sessionId)
    this.resting.delete(sessionId)
    this.bytes -= entry?.bytes ?? 0
    return entry?.session
  }

  private keep(session: KnownSession): void {
    const { bytes, head } = session
    if (bytes > maxBytes || (head !== undefined && head.state.waits.length > 0 && bytes < minBytesWhileWaiting)) return
    this.resting.set(session.sessionId, { session, bytes })
    this.bytes += bytes
    for (const sessionId of this.resting.keys()) {
      if (this.bytes <= maxBytes) break
      this.take(sessionId)
    }
  }
}
