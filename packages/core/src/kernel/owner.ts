// The commands of a session's owner. They are decided on what the worker has in memory, with no lookup and no lock.

import type { DataOf } from "../schema/events.js"
import type { Related } from "./commands/family.js"
import type { Decision } from "./decide.js"
import { decide } from "./decide.js"
import { Edit } from "./Edit.js"
import type { Change, Head } from "./Head.js"
import type { Inbox } from "./inbox.js"
import { entryOf, inboxMatters } from "./inbox.js"
import type { Claimant } from "./recovery.js"
import { takeClaim } from "./recovery.js"
import type { State } from "./state.js"
import type { Job, Outcome, Situation } from "./work.js"

/** An owner's decision, as it is to be stored. */
export interface Decided extends Decision {
  /** Missing if there is nothing to store. */
  readonly change: Change | undefined
  readonly related: ReadonlyArray<Related>
}

const finish = (edit: Edit, { next, carried }: Decision): Decided => {
  // A worker that has lost its claim must start nothing, so no job starts without a write that the log could refuse.
  const startsWork = next.type === "work" && next.jobs.some(({ type }) => type !== "checkCalls")
  return { next, carried, change: edit.isChanged || startsWork ? edit.finish() : undefined, related: edit.related }
}

/** Takes the claim if the session has work. With a `situation`, it goes on to the first decision. */
export const claim = (
  head: Head,
  now: number,
  inbox: Inbox,
  claimant: Claimant,
  situation: Situation | undefined
): Decided => {
  const edit = new Edit(head, now)
  if (!takeClaim(edit, inbox, claimant)) return finish(edit, { next: { type: "rest" }, carried: [] })
  return finish(edit, situation ? decide(edit, inbox, [], situation) : { next: { type: "again" }, carried: [] })
}

/** Records the outcomes of jobs, and moves the session on. */
export const advance = (
  head: Head,
  now: number,
  inbox: Inbox,
  outcomes: ReadonlyArray<Outcome>,
  situation: Situation
): Decided => {
  const edit = new Edit(head, now)
  return finish(edit, decide(edit, inbox, outcomes, situation))
}

/** While a job of the turn runs, no input is promoted. */
export const needsInbox = ({ pending }: State, running: ReadonlyArray<Job>): boolean =>
  pending > 0 && running.every(({ type }) => type === "runTask")

/** The first decision on the only input of a free session, if that starts a model call. It can share the commit that admits the input. */
export const begin = (
  head: Head,
  now: number,
  input: DataOf<"input/admitted">,
  claimant: Claimant,
  situation: Situation
): Decided | undefined => {
  const { state } = head
  if (head.claim.owner !== null || head.claim.halt !== undefined || state.pending !== 1 || !inboxMatters(state))
    return undefined
  const inbox = { entries: [entryOf(state.seq, input)], inputs: new Map([[state.seq, input]]) }
  const decided = claim(head, now, inbox, claimant, situation)
  const { next, related } = decided
  return next.type === "work" && next.jobs.length === 1 && next.jobs[0]?.type === "callModel" && related.length === 0
    ? decided
    : undefined
}
