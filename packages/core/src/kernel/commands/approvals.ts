// How a person decides on a call that waits for approval, and perhaps on its like.

import { kindOf } from "#shared/waitKinds"
import type { Offer } from "../../schema/eventParts.js"
import type { DataOf } from "../../schema/events.js"
import type { Edit } from "../Edit.js"
import { type Asking, eventAt, findEvent, reject } from "../lookups.js"
import { offerAmong } from "../standingApprovals.js"
import { rootOf } from "../state.js"
import { canonical } from "../values.js"
import { isOverdue } from "../waits.js"
import { lockWaits } from "./answers.js"
import type { Batch } from "./Batch.js"
import { askToRun, openFamily } from "./family.js"

type Decision = DataOf<"approval/decided">

/** An approval of the formats 1 and 2 has no `wait/started`, and so no offers. */
function* offersAt(edit: Edit, waitSeq: number): Asking<ReadonlyArray<Offer>> {
  const began = yield* findEvent(edit, ["wait/started"], "upTo", waitSeq)
  return (began?.seq === waitSeq && began.data.offers) || []
}

/** Stores the standing approval, and approves the calls of the family that it covers and that wait already. */
function* allowTheLike(batch: Batch, edit: Edit, { covers }: Offer, by: string | undefined): Asking<void> {
  const root = yield* batch.open(rootOf(edit.sessionId, edit.facts))
  root.append({ type: "approval/standing", data: { covers, by } })
  for (const member of yield* openFamily(batch, root.sessionId)) {
    for (const wait of member.unreadable === undefined ? member.state.waits : []) {
      if (kindOf(wait).takes !== "decision" || isOverdue(wait, member.now)) continue
      const standing = offerAmong(root.facts.standingApprovals ?? [], yield* offersAt(member, wait.seq))?.title
      if (standing === undefined) continue
      member.append({ type: "approval/decided", data: { id: wait.key, approved: true, by, standing } })
      yield* askToRun(batch, member)
    }
  }
}

export function* decideOn(
  batch: Batch,
  named: Edit,
  { decision }: { readonly decision: Decision }
): Asking<void, "ApprovalNotFound" | "ApprovalConflict" | "InvalidArgument"> {
  const which = { sessionId: named.sessionId, approvalId: decision.id }
  const found = (yield* lockWaits(batch, named, decision.id)).find(({ record }) => kindOf(record).takes === "decision")
  const { record, edit, open } = found ?? (yield* reject("ApprovalNotFound", which))
  const asked = canonical((yield* eventAt(edit, record.callSeq ?? record.seq, "approval/requested")).data.input)
  const inputOf = ({ input }: Decision): string => (input === undefined ? asked : canonical(input))
  const offers = decision.standing === undefined ? [] : yield* offersAt(edit, record.seq)
  const offer = offers.find(({ title }) => title === decision.standing)
  if (decision.standing !== undefined && offer === undefined) {
    const titles = offers.map(({ title }) => JSON.stringify(title)).join(", ")
    return yield* reject("InvalidArgument", { path: "standing", detail: `this approval offers ${titles || "none"}.` })
  }
  if (open !== undefined) {
    edit.append({
      type: "approval/decided",
      data: inputOf(decision) === asked ? { ...decision, input: undefined } : decision
    })
    if (offer !== undefined) yield* allowTheLike(batch, edit, offer, decision.by)
  } else {
    const { status, ended } = record
    if (ended === null || status !== (decision.approved ? "approved" : "denied"))
      return yield* reject("ApprovalConflict", { ...which, status })
    const earlier = (yield* eventAt(edit, ended, "approval/decided")).data
    if (inputOf(earlier) !== inputOf(decision))
      return yield* reject("ApprovalConflict", { ...which, status: "approved with another input" })
    if (offer !== undefined && earlier.standing !== offer.title)
      return yield* reject("ApprovalConflict", { ...which, status: "approved without that standing approval" })
  }
  yield* askToRun(batch, edit)
}
