// Turns a session's events and deltas into an editor's updates.

import type { SessionUpdate } from "@agentclientprotocol/sdk"
import { type EventOf, isEvent, type LiveDelta, type Session, type SessionEvent } from "rewake"
import { toolContentOf } from "#shared/effectGate"
import { proseOf } from "#shared/transcript/steps"
import { Transcript } from "#shared/transcript/Transcript"
import type { Call, Part, ResponseEntry } from "#shared/transcript/types"
import { noticeText } from "../run/noticeText.js"
import { render } from "../terminal/text.js"
import { blockOf } from "./content.js"
import { describeCall, textContent } from "./toolCalls.js"

const chunks = { text: "agent_message_chunk", reasoning: "agent_thought_chunk" } as const

const prose = (type: keyof typeof chunks, text: string): ReadonlyArray<SessionUpdate> =>
  text === "" ? [] : [{ sessionUpdate: chunks[type], content: { type: "text", text } }]

/** Rewake's own words, set apart from the model's. */
export const remark = (text: string): ReadonlyArray<SessionUpdate> => prose("text", `\n\n${text.trim()}\n\n`)

export class Updates {
  private readonly transcript = new Transcript()

  /** `session` is as it was when the editor opened it. `isOwn` tells the inputs that the editor shows by itself. */
  constructor(
    private readonly session: Session,
    private readonly isOwn: (inputId: string) => boolean
  ) {}

  /** The id of the call that waits for this approval, unless that is a subagent's or a script's. */
  callAsking(approvalId: string): string | undefined {
    return this.transcript.calls.find(({ asked, requested }) => asked?.data.id === approvalId && !requested)?.id
  }

  take(item: SessionEvent | LiveDelta): ReadonlyArray<SessionUpdate> {
    const streamed = this.transcript.draft
    const { entry, call } = this.transcript.take(item)
    if (!("seq" in item)) return this.ofDelta(item)
    if (item.type === "turn/end") this.transcript.forgetPast()
    if (entry?.kind === "response") return this.ofResponse(entry, streamed)
    if (entry?.kind === "input") {
      const { id, source, content } = entry.input
      const shown = this.isOwn(id) || source !== undefined ? [] : content
      return shown.map((part) => ({ sessionUpdate: "user_message_chunk", content: blockOf(part) }))
    }
    if (call !== undefined && call.requested === undefined) {
      if (isEvent(item, "tool/call"))
        return [{ sessionUpdate: "tool_call_update", toolCallId: call.id, status: "in_progress" }]
      if (isEvent(item, "tool/result")) return [this.ofResult(call, item)]
    }
    const notice = noticeText(item)
    return notice === undefined ? [] : remark(render(notice, false))
  }

  private ofDelta({ kind, text, index = 0 }: LiveDelta): ReadonlyArray<SessionUpdate> {
    if (kind === "text" || kind === "reasoning") return prose(kind, text)
    const call = kind === "progress" ? this.transcript.calls[index] : undefined
    return call === undefined || call.requested !== undefined
      ? []
      : [{ sessionUpdate: "tool_call_update", toolCallId: call.id, content: [textContent(call.progress)] }]
  }

  /** Deltas may be dropped, and a follower may join in mid-stream. The stored message is what counts. */
  private ofResponse({ parts, seq }: ResponseEntry, streamed: ReadonlyArray<Part>): ReadonlyArray<SessionUpdate> {
    const rest = (type: keyof typeof chunks): ReadonlyArray<SessionUpdate> => {
      const [whole, shown] = [proseOf(parts, type), proseOf(streamed, type)]
      return prose(type, whole.startsWith(shown) ? whole.slice(shown.length) : `\n\n${whole}`)
    }
    const place = { directory: this.session.directory, isAhead: seq > this.session.seq }
    const others = parts.flatMap((part): ReadonlyArray<SessionUpdate> => {
      if (part.type === "file") return [{ sessionUpdate: chunks.text, content: blockOf(part) }]
      if (part.type !== "call" && part.type !== "outside-call") return []
      const status = part.type === "call" ? "pending" : part.outcome?.isError ? "failed" : "completed"
      return [{ sessionUpdate: "tool_call", ...describeCall(part.id, part.name, part.input, place), status }]
    })
    return [...rest("reasoning"), ...rest("text"), ...others]
  }

  /** A change that was made keeps its diff in view. */
  private ofResult({ id, name }: Call, { data }: EventOf<"tool/result">): SessionUpdate {
    const status = data.code === undefined ? "completed" : "failed"
    const keepsDiff = status === "completed" && (name === "edit" || name === "write")
    const content = toolContentOf(data).map((part) => ({ type: "content" as const, content: blockOf(part) }))
    return { sessionUpdate: "tool_call_update", toolCallId: id, status, ...(!keepsDiff && { content }) }
  }
}
