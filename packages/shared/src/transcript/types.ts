// What a transcript is made of. It keeps the events themselves, so a reader can tell how anything stood at any seq.
import type { Content, EventOf, Message, SessionEvent } from "rewake"

export type Input = EventOf<"input/admitted">["data"]

export interface Prose {
  readonly type: "text" | "reasoning"
  text: string
}

/** A step or a wait of a durable tool. */
export interface Activity {
  /** `step`, or the kind of the wait. */
  readonly kind: string
  /** For a wait for another call's key. */
  readonly onceKey?: string | undefined
  readonly name: string
  readonly started: EventOf<"durable/step" | "wait/started">
  ended?: EventOf<"durable/result" | "wait/ended"> | undefined
  answer?: EventOf<"answer/received"> | undefined
}

/** What closed a turn before its calls had their own results. A `handover` is a shutdown in good order. */
export type CutOff = "crash" | "handover" | "interrupt" | "fork" | "error"

/** A call that Rewake runs, with its events so far. */
export interface Call {
  readonly type: "call"
  /** Unique in its session, which the provider's id need not be. */
  readonly id: string
  readonly name: string
  /** As the model wrote it. `inputOf` gives what runs. */
  readonly input: unknown
  asked?: EventOf<"approval/requested"> | undefined
  /** What its approver should know. */
  warning?: string | undefined
  offers?: ReadonlyArray<string> | undefined
  decided?: EventOf<"approval/decided"> | undefined
  deferred?: EventOf<"tool/deferred"> | undefined
  started?: EventOf<"tool/call"> | undefined
  readonly activities: Array<Activity>
  /** The calls that its code has made, each with the event that asked for it. */
  invoked?: Array<Call> | undefined
  /** The ids of the tasks that its code has delegated. */
  delegated?: Array<number> | undefined
  readonly requested?: EventOf<"tool/requested"> | undefined
  /** The end of what it has streamed, until it has a result. */
  progress: string
  result?: EventOf<"tool/result"> | undefined
  /** Why it was stopped, if the runtime had to write its result for it. */
  cutOff?: CutOff | undefined
}

/** A call that has no events: a provider ran it, or it came with a history that the session was given. */
export interface OutsideCall {
  readonly type: "outside-call"
  readonly id: string
  readonly name: string
  readonly input: unknown
  /** A provider's tool gives a `value`, and any other gives `content`. */
  outcome?: { readonly isError: boolean; readonly content: ReadonlyArray<Content>; readonly value?: unknown }
}

/** A file that the model has made. */
export type MadeFile = Extract<Content, { type: "file" }>

export type Part = Prose | Call | OutsideCall | MadeFile

/** One response of the model. One from a given history has no `step`. */
export interface Step {
  readonly step?: number | undefined
  readonly parts: ReadonlyArray<Part>
  /** Those of the parts that Rewake runs, each at the `index` that its events have. */
  readonly calls: ReadonlyArray<Call>
}

/** A time in which no model answered, and the turn waited. */
export interface Outage {
  readonly started: EventOf<"wait/started">
  /** The calls that failed after it had begun. */
  readonly failures: Array<EventOf<"assistant/attempt" | "compaction/attempt">>
  ended?: EventOf<"assistant/message" | "history/replaced" | "turn/end">
}

interface Placed {
  readonly seq: number
  readonly time: number
}

/** An input where the model saw it. It `steers` if its turn had made a step by then. */
export interface InputEntry extends Placed {
  readonly kind: "input"
  readonly input: Input
  readonly steers: boolean
}

export interface ResponseEntry extends Placed, Step {
  readonly kind: "response"
  readonly message: EventOf<"assistant/message">["data"]
  /** From the start of its step. */
  readonly millis: number
  readonly byFallback: boolean
}

export interface EndEntry extends Placed {
  readonly kind: "end"
  readonly event: EventOf<"turn/end">
  /** Missing if the turn completed. A crash becomes a handover once the recovery shows that it was one. */
  cutOff?: CutOff | undefined
}

/** All that happened, in the order of the log. An `event` is one that is no part of the conversation. */
export type Entry =
  | InputEntry
  | ResponseEntry
  | EndEntry
  | (Placed & { readonly kind: "outage"; readonly outage: Outage })
  | (Placed & { readonly kind: "event"; readonly event: SessionEvent })

export interface Ending {
  readonly seq: number
  readonly finishReason: EventOf<"turn/end">["data"]["finishReason"]
  readonly reason?: string | undefined
  /** Set if its turn went on with the next exchange. */
  readonly isSteered?: boolean
}

/** A user's message with all that the agent did about it, through any crashes. */
export interface Exchange {
  /** The input that brought it, or its place in a history that the session was given. */
  readonly origin: Input | { readonly history: ReadonlyArray<Message>; readonly at: number }
  content: ReadonlyArray<Content>
  /** Set if a hook has changed the content, so that its sender's copy differs. */
  isChanged: boolean
  /** Where it joined the history. Missing while it is pending. */
  seq?: number | undefined
  /** Where it last came back, if a rewind that took it away was undone. */
  returnedAt?: number | undefined
  readonly steps: Array<Step>
  /** The numbers of its steps that ended with no response. What they streamed is void. */
  readonly voidSteps: Array<number>
  /** Set if the result of a task has gone into it. */
  hasResults?: boolean | undefined
  /** How many model calls have failed or crashed. */
  failures: number
  ending?: Ending | undefined
}

/** What one event has made or changed. */
export interface Change {
  readonly entry?: Entry | undefined
  readonly call?: Call | undefined
  readonly activity?: Activity | undefined
}
