// A replay's report as text: what would change, and then which waiting sessions would break.
import * as Arr from "effect/Array"
import type { ReplayDifference, ReplayReport } from "rewake"
import { bold, count, dim, escapeInvisible, green, lines, red, type Text } from "../terminal/text.js"

/** A change can have a diff of its own in each session, if a hook puts the session's data into the text. */
const maxDiffsAlike = 3

const headlineOf = ({ summary }: ReplayDifference): string => summary.split("\n", 1)[0] ?? ""

/** The margin keeps a recorded line from posing as ours. */
const diffLine = (line: string): Text => {
  const colour = line.startsWith("+") ? green : line.startsWith("-") ? red : dim
  return [dim("  │ "), colour(escapeInvisible(line))]
}

const differenceText = (difference: ReplayDifference): Text => {
  const { sessionId, seq, kind, summary, sessionIds } = difference
  const [, ...more] = sessionIds
  const others = kind === "waiting" ? `a subagent of ${more[0]}` : `and ${count(more.length, "other session")}`
  const place = `  In ${sessionId} at seq ${seq}${more.length === 0 ? "" : `, ${others}`}.`
  return lines([
    [bold(headlineOf(difference))],
    dim(escapeInvisible(place).replaceAll("\n", "\\n")),
    ...summary.split("\n").slice(1).map(diffLine),
    ""
  ])
}

const changesText = (alike: ReadonlyArray<ReplayDifference>): ReadonlyArray<Text> => {
  const hidden = alike.length - maxDiffsAlike
  const more = hidden > 0 ? [dim(`  And ${hidden} more of this kind. --json has them all.`), ""] : []
  return [...alike.slice(0, maxDiffsAlike).map(differenceText), ...more]
}

export const reportText = ({ sessions, steps, differences }: ReplayReport): Text => {
  const [changes, waiting] = Arr.partition(differences, ({ kind }) => kind === "waiting")
  const broken = new Set(waiting.map(({ sessionId }) => sessionId)).size
  const verdicts = [
    ...(changes.length > 0 ? [count(changes.length, "difference")] : []),
    ...(broken > 0 ? [`${count(broken, "waiting session")} would break`] : [])
  ]
  return lines([
    ...Object.values(Arr.groupBy(changes, headlineOf)).flatMap(changesText),
    ...(broken > 0 ? [red("Waiting sessions that would break:"), ""] : []),
    ...waiting.map(differenceText),
    `Replayed ${count(steps, "step")} of ${count(sessions, "session")}: ${verdicts.join(", and ") || "no differences"}.`
  ])
}
