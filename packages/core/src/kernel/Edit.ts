// A change to one log while it is being decided. Each event is checked and folded as it is appended, in memory.

import type { DataOf, Draft, IgnorableDraft, SessionEvent } from "../schema/events.js"
import type { JsonObject } from "../schema/Message.js"
import type { Usage } from "../schema/Usage.js"
import { fold } from "./fold.js"
import type { OwnState } from "./foldStep.js"
import type { Change, Claim, Head, WaitChange } from "./Head.js"
import { copyState, type Facts, type Folded, type State } from "./state.js"
import { outcomeOf } from "./waits.js"

/** What a change asks of the session's parent or its subagents, in the same transaction. */
export type FamilyRequest =
  | {
      readonly type: "createChild"
      readonly sessionId: string
      readonly created: DataOf<"session/created">
      readonly task: DataOf<"input/admitted">
    }
  | { readonly type: "interruptChild"; readonly sessionId: string; readonly reason: string | undefined }
  /** A subagent has begun a wait, whose answer may be kept at its root. */
  | { readonly type: "takeAnswerFromRoot"; readonly waitSeq: number; readonly schema: JsonObject | undefined }
  | {
      readonly type: "answerParent"
      /** Why the subagent has no proper answer. */
      readonly failure?: string | undefined
      readonly answerSeq?: number | undefined
      readonly usage?: Usage | undefined
    }

export class Edit implements Folded {
  readonly sessionId: string
  readonly key: number
  claim: Claim
  readonly familyRequests: Array<FamilyRequest> = []
  private before: Head
  private folded: { state: OwnState; facts: Facts }
  private events: Array<SessionEvent> = []
  private waits: Array<WaitChange> = []
  private copiedFrom: Array<string> | undefined

  constructor(
    head: Head,
    readonly now: number
  ) {
    this.sessionId = head.sessionId
    this.key = head.key
    this.claim = head.claim
    this.before = head
    this.folded = { state: head.state, facts: head.facts }
  }

  /** An append may change this very object, so read it again after one. */
  get state(): State {
    return this.folded.state
  }

  get facts(): Facts {
    return this.folded.facts
  }

  /** The events that `finish` has not handed over yet. */
  get appended(): ReadonlyArray<SessionEvent> {
    return this.events
  }

  get isChanged(): boolean {
    return this.events.length > 0 || this.claim !== this.before.claim
  }

  /** Gives the event's seq. Throws `BrokenInvariant` if the log does not allow it. */
  append(draft: Draft | IgnorableDraft, time: number = this.now): number {
    const seq = this.state.seq + 1
    const { sessionId } = this
    // The compiler can't see that the type and the data still belong together.
    const event = { sessionId, seq, time, type: draft.type, data: draft.data } as SessionEvent
    this.add("ignorable" in draft ? { sessionId, seq, time, ...draft } : event)
    return seq
  }

  /** Appends an event that happened before. Finish the change before you append new ones. */
  copy(event: SessionEvent, storedData: string): void {
    this.add(event)
    this.copiedFrom ??= []
    this.copiedFrom.push(storedData)
  }

  /** Passes the claim to another owner, or to none, under a new epoch. */
  transferClaim(changes: Partial<Claim>): void {
    this.claim = { ...this.claim, reserved: false, isolated: false, ...changes, epoch: this.claim.epoch + 1 }
  }

  /** The change so far. Whatever is appended afterwards belongs to the next one. */
  finish(): Change {
    const { sessionId, key, state, facts, claim, before, events, waits, copiedFrom } = this
    const after: Head = { sessionId, key, state, facts, claim, unreadable: before.unreadable }
    this.before = after
    this.events = []
    this.waits = []
    this.copiedFrom = undefined
    return { sessionId, events, copiedFrom, before, after, waits }
  }

  private add(event: SessionEvent): void {
    // One copy serves all the events of a change.
    if (this.events.length === 0) this.folded = { state: copyState(this.state), facts: this.facts }
    const { waits } = this.state
    fold(this.folded, event)
    this.events.push(event)
    const { waits: now, step } = this.state
    if (now === waits) return
    const [had, has] = [new Set(waits), new Set(now)]
    for (const wait of waits) {
      if (!has.has(wait)) this.waits.push({ wait, ended: { seq: event.seq, outcome: outcomeOf(event) } })
    }
    for (const wait of now) {
      if (had.has(wait)) continue
      const tool = step?.calls[wait.index ?? -1]?.name
      const isSessionsOwn = this.facts.config?.externalTools?.some(({ name }) => name === tool)
      this.waits.push({ wait, tool: isSessionsOwn ? undefined : tool })
    }
  }
}
