// Shows a person what is asked of them: a call to approve, or a question to answer.

import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { Sessions, type Wait } from "rewake"
import { kindOf } from "#shared/waitKinds"
import { diffOf } from "../terminal/diff.js"
import { bold, dim, escapeInvisible, lines, type Text, yellow } from "../terminal/text.js"
import { untilText } from "../terminal/waits.js"
import type { Hint } from "./hint.js"

const oneLine = (text: string): string => escapeInvisible(text).replaceAll("\n", "\\n")

const margin = (value: unknown): ReadonlyArray<Text> =>
  escapeInvisible(typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? ""))
    .split("\n")
    .map((line) => [yellow("  │ "), line])

const inputLines = ({ kind, tool = "", input }: Wait, directory: string | undefined): ReadonlyArray<Text> => {
  if (!Predicate.isRecord(input)) return margin(input)
  const diff = kindOf({ kind }).takes === "decision" ? diffOf(tool, input, directory) : undefined
  const others = Object.entries(input).filter(([key]) => !diff?.fields.includes(key))
  return [...others.flatMap(([key, value]) => [dim("  ", oneLine(key)), ...margin(value)]), ...(diff?.lines ?? [])]
}

/** The call's input, with no change cut or hidden. Each line of a value has a margin, so none can pose as ours. */
export const requestText = (wait: Wait, askedOf: string): Effect.Effect<Text, never, Sessions> =>
  Effect.gen(function* () {
    const { tool = "", sessionId, deadline, schema } = wait
    const session = yield* Effect.orElseSucceed((yield* Sessions).get(sessionId), () => undefined)
    const from = sessionId === askedOf ? "" : ` (from the subagent's session ${oneLine(sessionId)})`
    const until = deadline === undefined ? "" : `, and waits${untilText(deadline)}`
    return lines([
      [yellow("? "), bold(oneLine(tool)), ` needs ${kindOf(wait).subject}${from}${until}`],
      ...inputLines(wait, session?.directory),
      ...(schema === undefined ? [] : [dim("  The answer must fit ", oneLine(JSON.stringify(schema)))])
    ])
  })

/** The same, and then the command line that settles it. */
export const requestWithHint = (wait: Wait, askedOf: string, hint: Hint): Effect.Effect<Text, never, Sessions> =>
  Effect.map(requestText(wait, askedOf), (text) =>
    lines([
      text,
      kindOf(wait).takes === "decision"
        ? hint("approve", askedOf, wait.key)
        : hint("answer", askedOf, wait.key, "VALUE")
    ])
  )
