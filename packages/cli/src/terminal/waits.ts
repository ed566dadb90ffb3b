// What a session waits for, and until when, in a few words.

import type { Wait } from "rewake"
import { innermost, kindOf } from "#shared/waitKinds"
import { timeText } from "./describe.js"
import { brief, count } from "./text.js"

export const untilText = (deadline: number | undefined): string =>
  deadline === undefined ? "" : ` until ${timeText(deadline).replace(/\.\d+Z$/, "Z")}`

/** One wait, to follow "waits for". */
export const waitText = ({ kind, tool, deadline, reason }: Wait): string =>
  [
    brief(kindOf({ kind }).subject, 32),
    tool === undefined ? "" : ` (${brief(tool, 64)})`,
    untilText(deadline),
    reason === undefined ? "" : `: ${brief(reason, 200)}`
  ].join("")

/** The waits by kind, and the first deadline. A subagent is left out if what it waits for is among them. */
export const waitsSummary = (waits: ReadonlyArray<Wait>): string => {
  const shown = innermost(waits)
  const kinds = [...new Set(shown.map(({ kind }) => kind))].map((kind) => {
    const ofKind = shown.filter((wait) => wait.kind === kind)
    const first = Math.min(...ofKind.map(({ deadline = Number.POSITIVE_INFINITY }) => deadline))
    const { isRetry, isForCode, isTimer } = kindOf({ kind })
    const what = isRetry || isForCode ? kind : count(ofKind.length, isTimer ? "timer" : brief(kind, 24))
    return what + untilText(Number.isFinite(first) ? first : undefined)
  })
  return kinds.join(", ")
}
