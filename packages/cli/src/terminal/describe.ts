// Calls, results, usage and times as short text.
import * as Predicate from "effect/Predicate"
import type { AssistantPart, Content, SessionState, TurnResult, Usage } from "rewake"
import type { Step } from "#shared/transcript/types"
import { bold, brief, count, cyan, dim, green, red, type Text, yellow } from "./text.js"

/** The text of a message, with a mark for each image and file. */
export const textOf = (parts: ReadonlyArray<Content | AssistantPart>): string =>
  parts
    .map((part) => {
      if (part.type === "text") return part.text
      return part.type === "image" || part.type === "file" ? `[${part.mediaType}]` : ""
    })
    .join("")

export const stateText = (state: SessionState): Text =>
  ({ stopped: red, paused: yellow, waiting: yellow, running: green, idle: dim })[state](state)

/** What a call's input is mainly about. */
export const subjectOf = (input: unknown): string => {
  const fields = Predicate.isRecord(input) ? input : {}
  const values = Object.values(fields)
  const subject = fields.command ?? fields.path ?? (values.length === 1 ? values[0] : input)
  return typeof subject === "string" ? subject : (JSON.stringify(input) ?? "")
}

/** What is left of a line of 80 columns. */
const roomBeside = (text: string): number => Math.max(40, 74 - text.length)

/** A call on one line. */
export const callText = (name: string, input: unknown): Text => [
  cyan("● "),
  bold(brief(name, 64)),
  " ",
  brief(subjectOf(input), roomBeside(name))
]

/** A line for each tool that the provider ran itself. */
export const providerToolTexts = ({ parts }: Step): ReadonlyArray<Text> =>
  parts.flatMap((part) =>
    part.type === "outside-call"
      ? [
          [
            callText(part.name, part.input),
            dim(part.outcome?.isError ? " (failed at the provider)" : " (run by the provider)")
          ]
        ]
      : []
  )

/** A result on one line. */
export const resultText = (name: string, content: ReadonlyArray<Content>, failed: boolean): Text => {
  const [first = "", ...rest] = textOf(content).trim().split("\n")
  const more = rest.length > 0 ? ` (+${count(rest.length, "line")})` : ""
  return [
    "  ",
    failed ? red("✗ ") : green("✓ "),
    dim(brief(name, 64), ": ", brief(first, roomBeside(name + more)), more)
  ]
}

export const usageText = (usage: Usage, withSubagents = false): string => {
  const input = usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens
  const cost = usage.cost === undefined ? "" : `, $${usage.cost.toFixed(4)}`
  const remarks = [usage.estimated && "estimated", withSubagents && "subagents included"].filter(Boolean).join(", ")
  return `${count(input, "token")} in, ${usage.outputTokens.toLocaleString("en-US")} out${cost}${remarks && ` (${remarks})`}`
}

export const totalsText = (
  { steps, usage, durationMs }: Pick<TurnResult, "steps" | "usage" | "durationMs">,
  withSubagents = false
): string => [count(steps, "step"), usageText(usage, withSubagents), durationText(durationMs)].join(" · ")

/** For a turn that did not complete. */
export const endingText = ({ finishReason, reason }: { finishReason: string; reason?: string | undefined }): string =>
  `${finishReason === "error" ? "The turn failed" : `The turn ended as ${finishReason}`}${reason === undefined ? "." : `: ${reason}`}`

export const durationText = (millis: number): string => {
  const seconds = Math.max(0, millis) / 1000
  if (seconds < 10) return `${seconds.toFixed(1)} s`
  if (seconds < 120) return `${Math.round(seconds)} s`
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} d`
}

/** In UTC. An imported log may hold a number that is no date. */
export const timeText = (time: number): string => new Date(time).toJSON() ?? String(time)
