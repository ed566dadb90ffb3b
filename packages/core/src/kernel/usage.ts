// Adding up tokens and cost.
import type { SessionEvent } from "../schema/events.js"
import type { Usage } from "../schema/Usage.js"
import type { Turn } from "./state.js"

export const noUsage: Usage = Object.freeze({
  inputTokens: 0,
  outputTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0
})

export const addUsage = (a: Usage, b: Usage | undefined): Usage =>
  b === undefined
    ? a
    : {
        inputTokens: a.inputTokens + b.inputTokens,
        outputTokens: a.outputTokens + b.outputTokens,
        cacheReadTokens: a.cacheReadTokens + b.cacheReadTokens,
        cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
        ...((a.cost ?? b.cost) !== undefined && { cost: (a.cost ?? 0) + (b.cost ?? 0) }),
        ...((a.estimated || b.estimated) && { estimated: true })
      }

/** What counts against `tokenBudget.turn`. The turns that tasks' results start go on with the count of the one before. */
export const turnTokens = (turn: Turn | undefined): number =>
  totalTokens(turn?.usage) + (turn?.carriedTokens ?? 0) - (turn?.earlierTokens ?? 0)

/** The first step of that count. A subagent belongs to the count of the step that began it. */
export const countedFrom = (turn: Pick<Turn, "firstStep" | "carriedFrom"> | undefined): number =>
  turn?.carriedFrom ?? turn?.firstStep ?? 0

export const totalTokens = (usage: Usage | undefined): number =>
  usage === undefined ? 0 : usage.inputTokens + usage.outputTokens + usage.cacheReadTokens + usage.cacheWriteTokens

/** What the model call that an event records has used. Totals that other events repeat, such as a subagent's, are not that. */
export const spentBy = (event: SessionEvent): { readonly model?: string; readonly usage?: Usage } | undefined => {
  if (event.ignorable) return undefined
  switch (event.type) {
    case "assistant/message":
    case "usage/recorded":
    case "history/replaced":
    case "compaction/attempt":
    case "compaction/skipped":
      return event.data
    default:
      return undefined
  }
}
