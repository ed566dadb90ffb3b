// What a worker knows of one session. Without it each turn of a chat would read the whole context again. Nothing rests
// on it being current: a write that was decided on an old head is refused.

import type { DataOf } from "../schema/events.js"
import { catchUp, loadContext } from "./context.js"
import { isEvent } from "./events.js"
import type { Change, Head } from "./Head.js"
import { History } from "./History.js"
import type { Inbox } from "./inbox.js"
import { emptyInbox, entryOf, promotable } from "./inbox.js"
import type { Asking } from "./lookups.js"
import { eventAt, look, readable } from "./lookups.js"

/** A longer inbox is read from its table. */
const maxRememberedInputs = 16

const endsAlike = (a: Head, b: Head): boolean =>
  a.key === b.key && a.state.seq === b.state.seq && a.state.time === b.state.time

const isOlder = (a: Head, b: Head): boolean =>
  a.key === b.key && (a.state.seq < b.state.seq || a.claim.epoch < b.claim.epoch)

/**
 * Whether the log as it is `now` still holds all that it held `before`. After a failover it may not: it may be shorter,
 * or have grown again with other events. The time of an event tells those apart.
 */
function* grewFrom(before: Head, now: Head): Asking<boolean> {
  const { seq, time } = before.state
  if (now.key !== before.key || isOlder(now, before)) return false
  return (now.state.seq === seq ? now.state.time : (yield* look("events", now, seq, seq))[0]?.time) === time
}

/** Whether the owner of the head `before` may write on the log as it is `now`. */
export function* isStillHeld(before: Head, now: Head): Asking<boolean> {
  return now.claim.epoch === before.claim.epoch && (yield* grewFrom(before, now))
}

export class Known {
  /** Missing until it has been read. */
  head: Head | undefined
  history: History | undefined
  /** The key of the log that was last read, whether its head could be used or not. */
  key: number | undefined
  /** Is new whenever the stored log turns out not to be the one that was known, and all that was known is dropped. */
  lineage: object = {}
  /** Somebody may have written since `head` was read. */
  isStale = true

  constructor(readonly sessionId: string) {}

  /** Whether somebody may have written since `head`. */
  hasMovedFrom({ state, claim }: Head): boolean {
    return this.isStale || this.head?.state.seq !== state.seq || this.head.claim.epoch !== claim.epoch
  }

  /** Takes in a change that this process has stored. One that doesn't follow on what is known only makes that stale. */
  absorb({ before, after, events }: Change): void {
    if (after === this.head) return
    if (before.state.seq === -1 && this.head?.key !== after.key) {
      this.forget()
      this.history = new History(-1, undefined)
      this.isStale = false
    } else if (this.head === undefined || !endsAlike(before, this.head) || isOlder(before, this.head)) {
      this.isStale = true
      return
    }
    this.moveTo(after)
    const { history } = this
    for (const event of events) {
      if (history?.seq !== event.seq - 1 || history.lacks(event) !== undefined) return
      if (isEvent(event, "input/admitted") && history.inputs.size < maxRememberedInputs)
        history.inputs.set(event.seq, event.data)
      history.add(event)
    }
  }

  /** Follows the owner's own write. If that was decided again under the lock, it was on events which are not known here yet. */
  stored(change: Change | undefined, head: Head): void {
    // Usually the commit's notice has done this.
    if (change !== undefined && change.before === this.head) this.absorb(change)
    this.moveTo(head)
  }

  /** For a head that is known to follow on the one here. */
  private moveTo(head: Head): Head {
    if (this.head === undefined || !isOlder(head, this.head)) this.head = head
    this.key = head.key
    return this.head
  }

  /** The head, read again if it may be stale. The database is right, even where it has less than is known here. */
  *currentHead(): Asking<Head> {
    const { head: known, lineage } = this
    if (known !== undefined && !this.isStale) return known
    this.isStale = false
    const stored = yield* look("head", this.sessionId)
    this.key = stored.key
    yield* readable(stored)
    const follows = known === undefined || (yield* grewFrom(known, stored))
    // The session was made anew during the read.
    if (this.lineage !== lineage) return yield* this.currentHead()
    if (!follows) this.forget()
    return this.moveTo(stored)
  }

  /** The model's context, with every event up to the head. It is read once, and after that only what others have added. */
  *historyAt(head: Head): Asking<History> {
    const { history, lineage } = this
    const { context, seq, headerSeq, tasks } = head.state
    const isCurrent = history !== undefined && history.replacement === context.replacement
    if (isCurrent && history.seq >= seq) return history
    const loaded = yield* isCurrent ? catchUp(head, history, seq) : loadContext(head, context, seq, tasks)
    if (loaded.header === undefined && headerSeq !== undefined)
      loaded.header = yield* eventAt(head, headerSeq, "request/header")
    if (this.lineage === lineage) this.history = loaded
    return loaded
  }

  /** What a decision on this head has to know of the inbox. */
  *inboxAt(head: Head, now: number): Asking<Inbox> {
    const { history } = this
    const { pending, seq } = head.state
    if (pending === 0) return emptyInbox
    if (history?.seq === seq && history.inputs.size === pending)
      return { entries: Array.from(history.inputs, (input) => entryOf(...input)), inputs: new Map(history.inputs) }
    const entries = yield* look("inbox", head, now)
    const inputs = new Map<number, DataOf<"input/admitted">>()
    for (const { seq } of promotable(head.state, entries, now))
      inputs.set(seq, history?.inputs.get(seq) ?? (yield* eventAt(head, seq, "input/admitted")).data)
    return { entries, inputs }
  }

  private forget(): void {
    this.head = this.history = undefined
    this.lineage = {}
  }
}
