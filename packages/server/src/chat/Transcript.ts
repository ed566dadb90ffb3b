// A session's log, folded into what a chat shows: each user's message, with all that the agent did about it.
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { AssistantPart, Content, EventOf, LiveDelta, Message, SessionEvent } from "rewake"

export interface Said {
  readonly type: "text" | "reasoning"
  text: string
}

export interface Call {
  readonly type: "call"
  readonly id: string
  readonly name: string
  input: unknown
  /** A call that is still behind others is not shown. */
  hasBegun: boolean
  approval?: { readonly id: string; readonly approved?: boolean; readonly reason?: string | undefined }
  /** Whether it has run a step or begun a wait. */
  hasActed?: boolean
  /** The key of its first act, if that is a wait for an answer. The client's own tool may answer it. */
  asks?: string | undefined
  answer?: unknown
  /** The session of its subagent. */
  child?: string | undefined
  result?: { readonly content: ReadonlyArray<Content>; readonly code?: string | undefined }
  /** What a provider's own tool gave. */
  output?: unknown
}

export type Step = ReadonlyArray<Said | Call>

export interface Ending {
  readonly seq: number
  readonly finishReason: EventOf<"turn/end">["data"]["finishReason"]
  readonly reason?: string | undefined
}

/** A user's message and its answer. */
export interface Exchange {
  /** The message's id in the client. It stays the same through edits, each of which is a new input. */
  readonly id: string
  readonly answerId: string
  readonly content: ReadonlyArray<Content>
  /** The client's own, on its message. */
  readonly metadata?: unknown
  /** A message of a history that the session was given has no input. It has its place in that history instead. */
  readonly origin: EventOf<"input/admitted">["data"] | { readonly history: ReadonlyArray<Message>; readonly at: number }
  /** Where it joined the history. Missing while it is pending. */
  seq?: number | undefined
  readonly steps: Array<Step>
  /** The response that is streaming. */
  draft: Array<Said>
  /** How many model calls have failed or crashed. */
  failures: number
  ending?: Ending | undefined
}

/** What an input's metadata holds of its message, under the key `uiMessage`. */
const Note = Schema.Struct({ id: Schema.String, metadata: Schema.optional(Schema.Unknown) })
const noteIn = Schema.decodeUnknownOption(Note)

export const answerIdOf = (inputId: string): string => `${inputId}-answer`

const append = (parts: Array<Said | Call>, type: Said["type"], text: string): void => {
  const last = parts.at(-1)
  if (last?.type === type) last.text += text
  else if (text !== "") parts.push({ type, text })
}

/** Also gives the calls that Rewake runs, in the order by which events know them. */
const stepOf = (name: string | number, content: ReadonlyArray<AssistantPart>): { step: Step; calls: Array<Call> } => {
  const step: Array<Said | Call> = []
  const calls: Array<Call> = []
  for (const [position, part] of content.entries()) {
    const call = { type: "call", id: `call-${name}-${position}` } as const
    if (part.type === "tool-call") {
      const own = { ...call, name: part.name, input: part.input ?? {}, hasBegun: false }
      step.push(own)
      calls.push(own)
    } else if (part.type === "text" || part.providerTool === undefined) append(step, part.type, part.text)
    // Without an input it is the provider's bookkeeping, and no call.
    else if (part.providerTool.input !== null) {
      const { name, input, output = null, isError } = part.providerTool
      const failure = { content: [{ type: "text", text: JSON.stringify(output) } as const], code: "TOOL_FAILED" }
      step.push({ ...call, name, input, output, hasBegun: true, result: isError ? failure : { content: [] } })
    }
  }
  return { step, calls }
}

const exchangesOf = (history: ReadonlyArray<Message>, seq: number): ReadonlyArray<Exchange> => {
  const exchanges: Array<Exchange> = []
  const calls = new Map<string, Call | undefined>()
  const begin = (at: number, content: ReadonlyArray<Content>): Exchange => {
    const [id, ending] = [`history-${at}`, { seq, finishReason: "completed" } as const]
    const answer = { answerId: answerIdOf(id), steps: [], draft: [], failures: 0, ending }
    const exchange = { id, content, origin: { history, at }, seq, ...answer }
    exchanges.push(exchange)
    return exchange
  }
  for (const [at, message] of history.entries()) {
    if (message.role === "user") {
      if (message.source === undefined) begin(at, message.content)
    } else if (message.role === "assistant") {
      const made = stepOf(`history-${at}`, message.content)
      const ids = message.content.flatMap((part) => (part.type === "tool-call" ? [part.id] : []))
      for (const [index, id] of ids.entries()) calls.set(id, made.calls[index])
      const { steps } = exchanges.at(-1) ?? begin(at, [])
      if (made.step.length > 0) steps.push(made.step)
    } else {
      for (const { callId, content, isError } of message.content) {
        const call = calls.get(callId)
        if (call)
          Object.assign(call, { hasBegun: true, result: { content, code: isError ? "TOOL_FAILED" : undefined } })
      }
    }
  }
  return exchanges
}

export class Transcript {
  /** The seq of the last event taken. */
  seq = -1
  /** The inputs that the model has not seen yet, by their ids. */
  readonly pending = new Map<string, Exchange>()
  /** How many inputs each message has had, counting those that were rewound or cancelled. */
  readonly versions = new Map<string, number>()
  private past: Array<Exchange> = []
  /** The seqs at which the whole context was replaced. The chat shows what follows the last. */
  private replacements: Array<number> = []
  /** The calls of the last response. */
  private calls: ReadonlyArray<Call> = []

  /** The history, and then the messages that wait for their turn. */
  get exchanges(): ReadonlyArray<Exchange> {
    const from = this.replacements.at(-1) ?? 0
    const due = [...this.pending.values()].filter(({ origin }) => !("deliverAt" in origin && origin.deliverAt))
    return [...this.past.filter(({ seq = from }) => seq >= from), ...due]
  }

  /** The exchange whose turn has begun and not ended. */
  get open(): Exchange | undefined {
    const last = this.past.at(-1)
    return last?.ending === undefined ? last : undefined
  }

  /** The id of a call of the last response. */
  callId(index: number): string | undefined {
    return this.calls[index]?.id
  }

  take(item: SessionEvent | LiveDelta): void {
    if (!("seq" in item)) {
      if (this.open && (item.kind === "text" || item.kind === "reasoning"))
        append(this.open.draft, item.kind, item.text)
      return
    }
    this.seq = item.seq
    this.takeMessages(item)
    this.takeAnswer(item)
    this.takeCalls(item)
  }

  private takeMessages(event: SessionEvent): void {
    if (event.ignorable) return
    const { seq } = event
    switch (event.type) {
      case "input/admitted": {
        const { data: origin } = event
        if (origin.source !== undefined) break
        const { id, metadata } = Option.getOrElse(noteIn(origin.metadata?.uiMessage), (): typeof Note.Type => ({
          id: origin.id
        }))
        const answer = { answerId: answerIdOf(origin.id), steps: [], draft: [], failures: 0 }
        this.pending.set(origin.id, { id, metadata, content: origin.content, origin, ...answer })
        this.versions.set(id, (this.versions.get(id) ?? 0) + 1)
        break
      }
      case "input/promoted": {
        const [exchange, last] = [this.pending.get(event.data.id), this.past.at(-1)]
        // An input that is no user's message is a continuation, and the last answer goes on.
        if (last) last.ending = exchange && (last.ending ?? { seq, finishReason: "completed" })
        if (exchange === undefined) break
        exchange.seq = seq
        this.pending.delete(event.data.id)
        this.past.push(exchange)
        break
      }
      case "input/cancelled":
        this.withdraw(event.data.id, seq)
        break
      case "session/forked":
        for (const id of this.pending.keys()) this.withdraw(id, seq)
        break
      case "history/replaced":
        if (event.data.cause === "compaction") break
        this.replacements.push(seq)
        this.past = this.past.concat(exchangesOf(event.data.messages, seq))
        break
      case "history/rewound":
        this.past = this.past.filter(({ seq = 0 }) => seq <= event.data.toSeq)
        this.replacements = this.replacements.filter((seq) => seq <= event.data.toSeq)
    }
  }

  private withdraw(inputId: string, seq: number): void {
    const exchange = this.pending.get(inputId)
    if (exchange) exchange.ending = { seq, finishReason: "cancelled" }
    this.pending.delete(inputId)
  }

  private takeAnswer(event: SessionEvent): void {
    const { open } = this
    if (event.ignorable || open === undefined) return
    switch (event.type) {
      case "assistant/message": {
        const { step, calls } = stepOf(event.data.step, event.data.content)
        this.calls = calls
        if (step.length > 0) open.steps.push(step)
        break
      }
      case "assistant/attempt":
        open.failures++
        break
      case "step/end":
        break
      case "turn/end": {
        const { finishReason, reason } = event.data
        // After a crash, a continuation takes the turn up.
        if (finishReason === "interrupted") open.failures++
        else open.ending = { seq: event.seq, finishReason, reason }
        break
      }
      default:
        return
    }
    open.draft = []
  }

  private takeCalls(event: SessionEvent): void {
    if (event.ignorable) return
    const at = (index = -1): Partial<Call> => this.calls[index] ?? {}
    const begun = (index: number): Partial<Call> => Object.assign(at(index), { hasBegun: true })
    switch (event.type) {
      case "tool/call":
        begun(event.data.index).child = event.data.child
        break
      case "approval/requested":
        // A hook may have changed the input, and the approver must see what would run.
        Object.assign(begun(event.data.index), { approval: { id: event.data.id }, input: event.data.input })
        break
      case "approval/decided": {
        const { id, approved, reason, input } = event.data
        const call = this.calls.find(({ approval }) => approval?.id === id)
        if (call) Object.assign(call, { approval: { id, approved, reason }, input: input ?? call.input })
        break
      }
      case "durable/step":
        at(event.data.index).hasActed = true
        break
      case "wait/started": {
        const call = at(event.data.index)
        if (!call.hasActed && event.data.kind === "answer") call.asks = event.data.key
        call.hasActed = true
        break
      }
      case "answer/received":
        for (const call of this.calls) if (call.asks === event.data.key) call.answer = event.data.value
        break
      case "wait/ended":
        for (const call of this.calls) if (call.asks === event.data.key) call.asks = undefined
        break
      case "tool/result":
        begun(event.data.index).result = event.data
    }
  }
}
