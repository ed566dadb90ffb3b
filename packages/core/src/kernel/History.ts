// The fold from events to what the model and the tools are given: messages, and the record of the open step.

import { briefingNameOf } from "#shared/briefings"
import type { DataOf, EventOf, SessionEvent } from "../schema/events.js"
import type { Message, ToolCallPart } from "../schema/Message.js"
import { isEvent } from "./events.js"
import { accountOf } from "./invokedAccount.js"
import { hasReferences } from "./media.js"
import { inContent, inEdits } from "./mediaPlaces.js"
import { callsOf, invokedPart, text } from "./messages.js"
import { applyChanges, type Sent } from "./requestChanges.js"
import type { Whose } from "./state.js"
import { cutDown, withFilesSaved } from "./truncate.js"
import { bytesIn, deepFreeze } from "./values.js"

/** The event that made a message. */
export interface Origin {
  readonly seq: number
  readonly time: number
}

/** It takes one event at a time, so that a worker extends it by each commit. */
export class History {
  readonly messages: Array<Message> = []
  readonly origins: Array<Origin> = []
  /** About what it takes in memory. */
  bytes = 0
  /** Whether any message that it has had names a stored file. */
  hasNamedFiles = false
  /** The `request/header` in force, if it has seen that. */
  header: EventOf<"request/header"> | undefined
  /** What hooks made of the last request that they changed, since the context was last replaced. */
  sent: Sent | undefined
  /** The calls of the last response, and then those that their code has made. */
  calls: Array<ToolCallPart> = []
  /** How many of them are the model's own. */
  private asked = 0
  /** The events since the last `step/start`. */
  stepEvents: Array<SessionEvent> = []
  /** The events of each durable tool's task that has not ended, by its id. */
  readonly taskEvents = new Map<number, Array<SessionEvent>>()
  /** The inputs that it has been shown and that are still pending, by seq. */
  readonly inputs = new Map<number, DataOf<"input/admitted">>()
  /** The positions of the calls that have their results among `messages`. */
  private answered: Array<number> = []
  /** The inputs that approvers put in the place of the model's, by the call's position. */
  private editedInputs: Map<number, unknown> | undefined

  /** What the last rewind took out, for as long as that can be undone. */
  private rewound: Pick<History, "messages" | "origins"> | undefined

  /** `seq` is the last event that it has seen. A `transcript` keeps what replacements shadow. */
  constructor(
    public seq: number,
    readonly replacement: number | undefined,
    private readonly transcript = false
  ) {}

  /** The seq of an input that `add` would need to be shown first. */
  lacks(event: SessionEvent): number | undefined {
    return isEvent(event, "input/promoted") && !this.inputs.has(event.data.admitted) ? event.data.admitted : undefined
  }

  /** Whether code has made the call at this position of the open step. */
  isInvoked(index: number): boolean {
    return index >= this.asked && index < this.calls.length
  }

  /** The events among which the journal of a call or a task is. */
  eventsOf({ task }: Whose): ReadonlyArray<SessionEvent> {
    return task === undefined ? this.stepEvents : (this.taskEvents.get(task) ?? [])
  }

  /** A task may have begun before the context does, so it can be shown such events too. */
  addToTask(event: SessionEvent): void {
    if (event.ignorable) return
    const isBoundary = event.type === "task/started" || event.type === "task/ended"
    if (event.type === "task/started" && event.data.subagent === undefined) this.taskEvents.set(event.seq, [event])
    if (event.type === "task/ended") this.taskEvents.delete(event.data.task)
    const task = isBoundary ? event.data.owner?.task : "task" in event.data ? event.data.task : undefined
    if (task !== undefined) this.taskEvents.get(task)?.push(event)
  }

  add(event: SessionEvent): void {
    this.seq = event.seq
    if (event.ignorable) return
    this.addToTask(event)
    if (event.type === "step/start" || event.type === "step/end") this.stepEvents = []
    else if (!event.type.startsWith("input/")) this.stepEvents.push(event)
    switch (event.type) {
      case "input/promoted": {
        const { content: admitted = [], source } = this.inputs.get(event.data.admitted) ?? {}
        const { content = admitted } = event.data
        this.inputs.delete(event.data.admitted)
        this.rewound = undefined
        if (!event.data.silent)
          this.insert(source === undefined ? { role: "user", content } : { role: "user", content, source }, event)
        break
      }
      case "input/cancelled":
        for (const [seq, { id }] of this.inputs) if (id === event.data.id) this.inputs.delete(seq)
        break
      case "request/header":
        this.header = event
        break
      case "request/changed":
        if (this.transcript || event.seq < (this.replacement ?? -1)) break
        this.sent = { seq: event.seq, messages: applyChanges(this, deepFreeze(event.data)) }
        this.hasNamedFiles ||= hasReferences(event.data, inEdits)
        if (event.data.base !== undefined) this.bytes += bytesIn(event.data)
        break
      case "assistant/message":
        this.calls = [...callsOf(event.data.content)]
        this.asked = this.calls.length
        this.answered = []
        this.editedInputs = undefined
        this.insert({ role: "assistant", content: event.data.content, model: event.data.model }, event)
        break
      case "approval/decided":
        if (event.data.input !== undefined) this.noteEdit(event.data)
        break
      case "tool/requested":
        this.calls[event.data.index] = invokedPart(deepFreeze(event.data), this.calls)
        break
      case "tool/result":
        if (!this.isInvoked(event.data.index)) this.addResult(event)
        break
      case "guard/tripped":
        if (event.data.action !== "stop") {
          const source = event.data.action === "warn" ? "warning" : "guidance"
          this.insert({ role: "user", content: text(event.data.message), source }, event)
        }
        break
      case "notice/given": {
        const { cause, message } = event.data
        const source = briefingNameOf(cause) === undefined ? "notice" : cause
        if (!this.transcript) this.insert({ role: "user", content: text(message), source }, event)
        break
      }
      case "history/trimmed":
        if (!this.transcript) this.trim(new Set(event.data.seqs), event.data.savedIn)
        break
      case "history/rewound":
        this.rewind(event)
        break
      case "rewind/undone":
        for (const [at, message] of this.rewound?.messages.entries() ?? [])
          this.insert(message, this.rewound?.origins[at] ?? event)
        this.rewound = this.sent = undefined
        break
      case "history/replaced":
        // After its summary, a compaction only repeats messages that the transcript has.
        if (!this.transcript) break
        for (const message of event.data.messages.slice(0, event.data.cause === "compaction" ? 1 : undefined)) {
          this.insert(message, event)
        }
    }
  }

  insert(message: Message, { seq, time }: Origin, fromEnd = 0): void {
    if (fromEnd === 0) {
      this.messages.push(deepFreeze(message))
      this.origins.push({ seq, time })
    } else {
      this.messages.splice(-fromEnd, 0, deepFreeze(message))
      this.origins.splice(-fromEnd, 0, { seq, time })
    }
    this.bytes += bytesIn(message)
    this.hasNamedFiles ||= hasReferences(message, inContent)
  }

  private trim(seqs: ReadonlySet<number>, savedIn: string | undefined): void {
    for (const [index, message] of this.messages.entries()) {
      const seq = this.origins[index]?.seq ?? -1
      if (!seqs.has(seq)) continue
      const cut = deepFreeze(savedIn === undefined ? cutDown(message) : withFilesSaved(message, seq, savedIn))
      this.messages[index] = cut
      this.bytes += bytesIn(cut) - bytesIn(message)
    }
  }

  /** A later replacement's messages come first, and stay. */
  private rewind({ seq, data }: EventOf<"history/rewound">): void {
    const kept = this.origins.findLastIndex((origin) => origin.seq <= data.toSeq || origin.seq > seq) + 1
    this.rewound = { messages: this.messages.splice(kept), origins: this.origins.splice(kept) }
    for (const message of this.rewound.messages) this.bytes -= bytesIn(message)
    this.sent = undefined
  }

  private noteEdit({ id, input }: DataOf<"approval/decided">): void {
    for (const event of this.stepEvents) {
      if (isEvent(event, "approval/requested") && event.data.id === id)
        this.editedInputs = new Map(this.editedInputs).set(event.data.index, input)
    }
  }

  private addResult(event: EventOf<"tool/result">): void {
    const { index, code, loaded } = event.data
    const { id: callId = "", name = "" } = this.calls[index] ?? {}
    const edited = this.editedInputs?.get(index)
    const note =
      edited === undefined ? undefined : `The approver changed the call's input to: ${JSON.stringify(edited)}\n\n`
    const own = note === undefined ? event.data.content : [...text(note), ...event.data.content]
    const account = this.calls.length > this.asked ? accountOf(this.stepEvents, event.data, this.editedInputs) : ""
    const content = account === "" ? own : [...own, ...text(account)]
    const result = { type: "tool-result", callId, name, content, ...(loaded && { loaded }) } as const
    // Results are stored as they finish, and the model gets them in the order of its calls.
    const later = this.answered.filter((other) => other > index).length
    this.insert({ role: "tool", content: [code === undefined ? result : { ...result, isError: true }] }, event, later)
    this.answered.push(index)
  }
}
