// Whether a call has done something to the world, and what that means for another like it.
import type { LeftCall } from "../schema/eventParts.js"
import type { DataOf } from "../schema/events.js"
import type { Facts } from "./state.js"

/** Whether a call or a step took effect. */
export type Took = NonNullable<DataOf<"tool/result">["effect"]>

export const tookEffect = ({ code, effect }: Pick<DataOf<"tool/result">, "code" | "effect">): Took =>
  effect ?? (code === undefined ? "done" : code === "TOOL_OUTCOME_UNKNOWN" ? "unknown" : "none")

export const stepTookEffect = ({ outcome, effect }: Pick<DataOf<"durable/result">, "outcome" | "effect">): Took =>
  effect ?? (outcome === "done" ? "done" : outcome === "failed" ? "none" : "unknown")

/** A repeat of such a call does no harm, or the model can see for itself what the first one did. */
export const isExempt = ({
  replay,
  inspectable
}: {
  replay?: string | undefined
  inspectable?: boolean | undefined
}): boolean => replay === "safe" || inspectable === true

/** Repeats that run side by side share a key, so the success of one says nothing of a doubt from after it began. */
export const isSettledBy = (doubt: { readonly since: number }, beganSeq = 0): boolean => doubt.since < beganSeq

/** What earlier calls mean for one with the same input. */
export interface Repeat {
  /** It is to get this one's result. */
  readonly recorded?: LeftCall | undefined
  /** Only an approval that is asked for after the seq `since` lets it run. */
  readonly doubt?: { readonly since: number } | undefined
  readonly idempotencyKey?: string | undefined
}

/** A tool that `isPolled` must get beyond its recorded results. */
export const repeatOf = ({ leftCalls = [] }: Facts, hashes: ReadonlyArray<string>, isPolled: boolean): Repeat => {
  const alike = leftCalls.filter((call) => call.hashes.some((hash) => hashes.includes(hash)))
  const standing = (wanted: LeftCall["standing"]) => alike.filter((call) => call.standing === wanted)
  const recorded = standing("recorded")[0] ?? (isPolled ? undefined : standing("given").at(-1))
  const [doubt] = standing("unknown")
  return { recorded, doubt, idempotencyKey: (doubt ?? standing("allowed")[0])?.idempotencyKey }
}
