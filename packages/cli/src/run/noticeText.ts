// A line for each event that is no message and no call: waits, answers, steps, recoveries and a provider's troubles.

import type { EventOf, SessionEvent } from "rewake"
import { kindOf } from "#shared/waitKinds"
import { durationText } from "../terminal/describe.js"
import { brief, dim, red, type Text, yellow } from "../terminal/text.js"
import { untilText } from "../terminal/waits.js"

const byText = (by: string | undefined): string => (by === undefined ? "" : ` by ${brief(by, 64)}`)

/** A question is shown by whoever asks it, and an ordinary retry with the attempt that failed. */
const onWait = (wait: EventOf<"wait/started">["data"]): Text | undefined => {
  const { deadline, outage, reason = "", onceKey } = wait
  const { isTimer, isAtGate, takes, subject } = kindOf(wait)
  if (isTimer) return dim(`  Sleeping${untilText(deadline)}.`)
  if (onceKey !== undefined && takes === undefined) return dim(`  A call waits for ${subject}.`)
  return outage || isAtGate
    ? yellow(`! Waiting for ${subject}${untilText(deadline)}: ${brief(reason, 200)}`)
    : undefined
}

const onDecision = ({ approved, expired, by, input }: EventOf<"approval/decided">["data"]): Text | undefined => {
  if (expired) return yellow("  Nobody decided in time, so the call is denied.")
  if (by === undefined && input === undefined) return undefined
  return dim(`  ${approved ? "Approved" : "Denied"}${byText(by)}${input === undefined ? "" : ", with another input"}.`)
}

export const noticeText = (event: SessionEvent): Text | undefined => {
  // The line of a task would appear under whichever call is running.
  if (event.ignorable || ("task" in event.data && event.data.task !== undefined)) return undefined
  const { type, data } = event
  switch (type) {
    case "assistant/attempt":
      return data.retryInMs === undefined
        ? undefined
        : yellow(`! ${brief(data.detail, 200)} Trying again in ${durationText(data.retryInMs)}.`)
    case "agent/changed":
      return dim(`The agent ${brief(data.agent, 64)} goes on.`)
    case "recovery/scheduled":
      return yellow("↻ The process that ran this turn stopped. Going on from the log.")
    case "history/replaced":
      return dim(data.cause === "compaction" ? "Older messages were summarised." : "The history was replaced.")
    case "history/trimmed":
      return dim("Older tool results were cut down.")
    case "history/rewound":
      return dim("↶ The conversation was taken back.")
    case "guard/tripped":
      return data.action === "stop" ? undefined : yellow("! ", brief(data.message, 200))
    case "wait/started":
      return onWait(data)
    case "approval/decided":
      return onDecision(data)
    case "answer/received":
      return dim(`  ${brief(data.key, 64)} was answered${byText(data.by)}${data.early ? ", ahead of its wait" : ""}.`)
    case "answer/discarded":
      return yellow(`! The answer to ${brief(data.key, 64)} was dropped: ${brief(data.reason, 200)}`)
    case "durable/result": {
      const step = `  step ${brief(data.name, 64)}: ${data.outcome}${data.earlier === undefined ? "" : ", in an earlier call"}`
      return data.error === undefined ? dim(step) : red(step, ". ", brief(data.error, 200))
    }
    case "model/fallback":
      return yellow(
        `! Going on with ${brief(data.to, 64)}, because ${brief(data.from, 64)} failed: ${brief(data.reason, 200)}`
      )
    default:
      return undefined
  }
}
