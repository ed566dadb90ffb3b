// Turns a session's events and deltas into lines for a person.
import * as Effect from "effect/Effect"
import type { LiveDelta, SessionEvent } from "rewake"
import { briefingNameOf } from "#shared/briefings"
import { isEarlierResult, toolContentOf } from "#shared/effectGate"
import { proseOf } from "#shared/transcript/steps"
import { Transcript } from "#shared/transcript/Transcript"
import type { Change, Step } from "#shared/transcript/types"
import type { OutputService } from "../Output.js"
import { callText, providerToolTexts, resultText, textOf } from "../terminal/describe.js"
import { bold, brief, dim, type Text, yellow } from "../terminal/text.js"
import { noticeText } from "./noticeText.js"

interface NarratorOptions {
  /** Where its lines go. */
  readonly tell: (text: Text) => Effect.Effect<void>
  /** Whether text is shown as it streams. */
  readonly live: boolean
  /** Leaves out the last text, which the caller prints as the answer. */
  readonly withholdAnswer?: boolean
  /** Tells the inputs that the reader has just typed, and need not be shown. */
  readonly isOwn?: (inputId: string) => boolean
}

/** The briefings that tell the reader nothing new. */
const isRoutine = /^(system\/.*|unusable files)$/

const lastLine = (text: string): string =>
  text
    .trimEnd()
    .split(/[\r\n]/)
    .at(-1) ?? ""

/** Tells one session's events as a person would like to follow them. */
export const makeNarrator = (
  output: OutputService,
  { tell, live, withholdAnswer = false, isOwn = () => false }: NarratorOptions
): ((item: SessionEvent | LiveDelta) => Effect.Effect<void>) => {
  let transcript = new Transcript()
  let shown = ""
  let withheld = ""
  const taskNames = new Map<number, string>()

  const tellIfAny = (line: Text | undefined): Effect.Effect<void> => (line === undefined ? Effect.void : tell(line))

  const streamUpTo = (text: string): Effect.Effect<void> => {
    const piece = text.slice(shown.length)
    shown = text
    return output.stream(piece)
  }

  const onDelta = ({ kind, text }: LiveDelta): Effect.Effect<void> => {
    if (kind === "progress") return output.status(dim("  ", brief(lastLine(text), 200)))
    if (kind !== "text") return output.status(dim(kind === "reasoning" ? "Thinking…" : "Writing a tool call…"))
    const received = proseOf(transcript.draft, "text")
    // Half of a line end, or of a character, waits for its other half.
    return live
      ? streamUpTo(/[\r\ud800-\udbff]/.test(text.at(-1) ?? "") ? received.slice(0, -1) : received)
      : Effect.void
  }

  const onResponse = ({ parts, calls }: Step): Effect.Effect<void> => {
    const text = proseOf(parts, "text")
    // Deltas may be dropped, and a follower may join in mid-stream. The stored message is what counts.
    if (live && text.startsWith(shown)) return streamUpTo(/(^|\n)$/.test(text) ? text : `${text}\n`)
    const earlier = withheld
    withheld = withholdAnswer && calls.length === 0 ? text : ""
    const due = [earlier, withheld === "" ? text : ""].map((said) => said.trimEnd()).filter(Boolean)
    return Effect.forEach(due, tell, { discard: true })
  }

  const onEvent = (event: SessionEvent, { entry, call }: Change): Effect.Effect<void> => {
    if (event.ignorable) return Effect.void
    if (entry?.kind === "response") {
      const files = entry.parts.flatMap((part) => (part.type === "file" ? [dim(brief(textOf([part])))] : []))
      return Effect.zipRight(onResponse(entry), Effect.forEach([...providerToolTexts(entry), ...files], tell))
    }
    const { type, data } = event
    switch (type) {
      case "input/admitted":
        return isOwn(data.id) || data.source !== undefined
          ? Effect.void
          : tell(bold("> ", brief(textOf(data.content), 200)))
      case "step/start":
        shown = ""
        return output.status(dim("Waiting for the model…"))
      case "assistant/attempt":
        shown = ""
        return tellIfAny(noticeText(event))
      case "tool/call":
        return tell(callText(data.name, data.input))
      case "tool/result": {
        const { name = "tool", input } = call ?? {}
        const result = tell(resultText(name, toolContentOf(data), data.code !== undefined))
        return isEarlierResult(data)
          ? Effect.zipRight(tell([callText(name, input), dim(" (not run again: this is an earlier result)")]), result)
          : result
      }
      case "task/started":
        taskNames.set(event.seq, data.name)
        return data.owner === undefined ? Effect.void : tell(dim(`  task ${event.seq}: ${brief(data.name, 64)}`))
      case "task/ended": {
        const name = `task ${data.task}${taskNames.has(data.task) ? `, ${taskNames.get(data.task)}` : ""}`
        taskNames.delete(data.task)
        return tell(resultText(name, data.content, data.code !== undefined))
      }
      case "notice/given": {
        const name = briefingNameOf(data.cause)
        if (name !== undefined)
          return isRoutine.test(name) ? Effect.void : tell(dim(`The model is given ${brief(name, 64)}.`))
        return tell(dim(`The model is told what may have happened outside its history (${brief(data.cause, 24)}).`))
      }
      case "input/cancelled":
        // The reader's own input ends the run, which then gives the reason.
        return data.reason === undefined || isOwn(data.id) ? Effect.void : tell(yellow("! ", brief(data.reason, 200)))
      default:
        return tellIfAny(noticeText(event))
    }
  }

  return (item) =>
    Effect.suspend(() => {
      // Earlier steps have been told, and a run may be long.
      if (item.type === "step/start") transcript = new Transcript()
      const change = transcript.take(item)
      return "seq" in item ? onEvent(item, change) : onDelta(item)
    })
}
