// The words for what happens to a session. An event that a reader should be told of gets a case in `noticeOf`.
import type { EventOf, SessionEvent } from "rewake"
import { briefingNameOf } from "#shared/briefings"
import type { EndEntry } from "#shared/transcript/types"
import { kindOf } from "#shared/waitKinds"
import { duration, facts, plural, usageText } from "../format.js"
import { signed } from "./calls.js"
import type { Notice } from "./types.js"

const triggers: Readonly<Record<string, string>> = {
  request: "on request",
  threshold: "as the context neared the model's window",
  overflow: "after the provider reported an overflow"
}

const replacement = ({ cause, shadows, messages, tokens, trigger }: EventOf<"history/replaced">["data"]): Notice => {
  const title = {
    initial: "Began with a given history",
    clear: "Context cleared",
    restore: "Context restored",
    compaction: "Context compacted"
  }[cause]
  const detail =
    cause === "compaction"
      ? `Events ${shadows.from} to ${shadows.to} were summarised ${triggers[trigger ?? ""] ?? "here"}. The model now gets about ${plural(tokens, "token")}.`
      : `The model now gets ${plural(messages.length, "message")}.`
  return { tone: "history", title, detail, messages }
}

/** For a turn that did not complete. */
export const noticeOfEnd = ({ event, cutOff }: EndEntry): Notice => {
  const { finishReason, reason } = event.data
  switch (cutOff) {
    case "crash":
      return { tone: "bad", title: "Crash", detail: "The process stopped in the middle of this turn." }
    case "handover":
      return {
        tone: "plain",
        title: "Handed over",
        detail: "The process was shut down, and another went on with the turn."
      }
    case "interrupt":
      return { tone: "warn", title: "Interrupted", detail: reason }
    default:
      return {
        tone: "bad",
        title: finishReason === "error" ? "Turn failed" : `Turn ended: ${finishReason}`,
        detail: reason
      }
  }
}

/** One event stands for all that `resume` can do. Those since the one before it tell which it was. */
const resumption = (events: ReadonlyArray<SessionEvent>): string => {
  const before = events.findLastIndex(
    ({ type, seq }) => seq < events.length - 1 && (type === "session/resumed" || type === "session/forked")
  )
  const since = events.slice(before + 1)
  if (since.some(({ type }) => type === "session/paused" || type === "session/stopped")) return "Resumed"
  const last = since.findLast(({ type }) => ["wait/started", "step/start", "turn/end"].includes(type))
  const wait = last?.type === "wait/started" && !last.ignorable ? kindOf(last.data) : undefined
  return wait?.isRetry || wait?.isAtGate || wait?.isForCode ? "Asked to try now" : "Waiting inputs released"
}

const subjectOf = (cause: string): string =>
  ["files", "jobs", "tasks"].includes(cause) ? `its ${cause}` : `a ${cause}`

/** What a reader of the transcript should be told of an event, if anything. It is the last of `events`. */
export const noticeOf = (event: SessionEvent, events: ReadonlyArray<SessionEvent>): Notice | undefined => {
  if (event.ignorable) return { tone: "plain", title: event.type, detail: JSON.stringify(event.data)?.slice(0, 400) }
  switch (event.type) {
    case "recovery/scheduled": {
      if (event.data.attempt === 0) return undefined
      const detail = `Another process repaired the log and took the turn up (attempt ${event.data.attempt}).`
      return { tone: "good", title: "Recovered", detail }
    }
    case "assistant/attempt": {
      const { kind, status, detail, retryInMs } = event.data
      const title = retryInMs === undefined ? "Model call failed" : `Model call failed, retry in ${duration(retryInMs)}`
      return { tone: "warn", title, detail: facts(kind, status?.toString(), detail) }
    }
    case "model/fallback":
      return {
        tone: "warn",
        title: "Fallback",
        detail: `The turn goes on with ${event.data.to}, as ${event.data.from} failed.`
      }
    case "compaction/attempt":
      return { tone: "warn", title: "Compaction failed, and will be tried again", detail: event.data.detail }
    case "answer/received": {
      const { early, key, by } = event.data
      const detail = `It is kept for the wait ${key}.`
      return early ? { tone: "plain", title: by ? `Early answer by ${by}` : "Early answer", detail } : undefined
    }
    case "answer/discarded":
      return { tone: "warn", title: `Early answer to ${event.data.key} dropped`, detail: event.data.reason }
    // There may be a thousand that code has delegated. Those are left to the view of tasks.
    case "task/ended": {
      const { task, code, owner } = event.data
      return owner
        ? undefined
        : { tone: code === undefined ? "plain" : "warn", title: `Task ${task} ended`, detail: code }
    }
    case "agent/changed":
      return {
        tone: "history",
        title: event.data.rewound ? "Back with an earlier agent" : "Handed off",
        detail: event.data.agent
      }
    case "durable/cancelled":
      return event.data.error === undefined
        ? { tone: "plain", title: "Cleaned up", detail: "The interrupted tool has run its onCancel." }
        : { tone: "bad", title: "The tool's onCancel failed", detail: event.data.error }
    case "history/replaced":
      return replacement(event.data)
    case "history/trimmed": {
      const detail = `The model now gets a short form of ${plural(event.data.seqs.length, "message")}. The log keeps them whole.`
      return { tone: "history", title: "Context trimmed", detail }
    }
    case "usage/recorded":
      return { tone: "plain", title: "Also billed", detail: facts(event.data.model, usageText(event.data.usage)) }
    case "input/cancelled":
      return event.data.reason === undefined
        ? undefined
        : { tone: "warn", title: "Input rejected", detail: event.data.reason }
    case "compaction/requested": {
      const detail = event.data.instructions
      return detail === undefined ? undefined : { tone: "plain", title: "Compaction requested", detail }
    }
    case "wait/started": {
      const { isAtGate, subject } = kindOf(event.data)
      return isAtGate && { tone: "plain", title: `Waits for ${subject}`, detail: event.data.reason }
    }
    case "history/rewound": {
      const detail = `The model no longer sees the messages between seq ${event.data.toSeq} and here. That alone undoes nothing that tools did.`
      return { tone: "history", title: "Rewound", detail }
    }
    case "rewind/undone":
      return { tone: "history", title: "Rewind undone", detail: "The model sees those messages again." }
    case "compaction/skipped":
      return event.data.error === undefined
        ? { tone: "plain", title: "Nothing to compact" }
        : { tone: "warn", title: "Compaction failed", detail: event.data.error }
    case "guard/tripped": {
      const { guard, action, message } = event.data
      return { tone: action === "stop" ? "bad" : "warn", title: `Guard: ${guard}`, detail: message }
    }
    case "session/forked":
      return { tone: "history", title: "Forked", origin: event.data }
    case "session/configured": {
      const externalTools = event.data.externalTools?.map(({ name }) => name)
      return { tone: "plain", title: "Configured", detail: JSON.stringify({ ...event.data, externalTools }) }
    }
    case "session/paused":
      return { tone: "plain", title: "Paused" }
    case "session/resumed":
      return { tone: "plain", title: resumption(events) }
    case "session/held":
      return {
        tone: "warn",
        title: "Held",
        detail: "The database was restored. Work may have happened since its backup."
      }
    case "session/proceeded":
      return { tone: "plain", title: "Let go on" }
    case "approval/standing":
      return {
        tone: "warn",
        title: signed("Allowed from here on", event.data.by),
        detail: event.data.covers.join(", ")
      }
    case "notice/given":
      if (briefingNameOf(event.data.cause) !== undefined) {
        const content = [{ type: "text", text: event.data.message } as const]
        return {
          tone: "plain",
          title: `The model was given ${briefingNameOf(event.data.cause)}`,
          messages: [{ role: "user", content }]
        }
      }
      return {
        tone: "history",
        title: `The model was told of ${subjectOf(event.data.cause)}`,
        detail: event.data.message
      }
    case "session/stopped":
      return { tone: "bad", title: "Stopped", detail: event.data.reason }
    default:
      return undefined
  }
}
