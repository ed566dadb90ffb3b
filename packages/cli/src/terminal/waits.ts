// What a session waits for, and until when, in a few words.
import type { Wait } from "rewake"
import { timeText } from "./describe.js"
import { brief, count } from "./text.js"

/** Whether it ends only when somebody approves, denies or answers. */
export const needsSomeone = ({ kind }: Wait): boolean => kind === "approval" || kind === "answer"

export const untilText = (deadline: number | undefined): string =>
  deadline === undefined ? "" : ` until ${timeText(deadline).replace(/\.\d+Z$/, "Z")}`

const subjects = new Map([
  ["approval", "approval"],
  ["answer", "an answer"],
  ["time", "a timer"],
  ["subagent", "a subagent"],
  ["provider", "the provider"],
  ["code", "code that fits its call"]
])

/** One wait, to follow "waits for". */
export const waitText = ({ kind, tool, deadline, reason }: Wait): string =>
  [
    subjects.get(kind) ?? brief(kind, 24),
    tool === undefined ? "" : ` (${brief(tool, 64)})`,
    untilText(deadline),
    reason === undefined ? "" : `: ${brief(reason, 200)}`
  ].join("")

/** The waits by kind, and the first deadline. A subagent is left out if what it waits for is among them. */
export const waitsSummary = (waits: ReadonlyArray<Wait>): string => {
  const shown = waits.filter(
    ({ kind, key }) => kind !== "subagent" || !waits.some(({ sessionId }) => sessionId === key)
  )
  const kinds = [...new Set(shown.map(({ kind }) => kind))].map((kind) => {
    const ofKind = shown.filter((wait) => wait.kind === kind)
    const first = Math.min(...ofKind.map(({ deadline = Number.POSITIVE_INFINITY }) => deadline))
    const what =
      kind === "provider" || kind === "code" ? kind : count(ofKind.length, kind === "time" ? "timer" : brief(kind, 24))
    return what + untilText(Number.isFinite(first) ? first : undefined)
  })
  return kinds.join(", ")
}
