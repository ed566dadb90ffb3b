// Standing approvals: a person has allowed a call's like for the rest of the session. The root's log holds them for its
// subagents too.

import type { Offer } from "../schema/eventParts.js"
import type { Head } from "./Head.js"
import { type Asking, look, unlessDamaged } from "./lookups.js"

/** The first offer for which all that it covers has been allowed. */
export const offerAmong = (allowed: ReadonlyArray<string>, offers: ReadonlyArray<Offer>): Offer | undefined =>
  offers.find(({ covers }) => covers.length > 0 && covers.every((like) => allowed.includes(like)))

export function* standingApprovalsOf({ facts }: Head): Asking<ReadonlyArray<string>> {
  const root = facts.parent === undefined ? facts : (yield* unlessDamaged(look("head", facts.parent.rootId)))?.facts
  return root?.standingApprovals ?? []
}
