// The schema of every event in a session's log. A stored event never changes, so types and fields can only be added.
import * as Schema from "effect/Schema"
import { callEvents } from "./callEvents.js"
import { call, LeftCall, Need, Notice, Offer, Parent, place, retitling, task, traced } from "./eventParts.js"
import { AssistantPart, Content, JsonObject, Message, openEnum } from "./Message.js"
import { ModelSettings, RequestHeader, stopReasons } from "./request.js"
import { taskEvents } from "./taskEvents.js"
import { Usage } from "./Usage.js"
import { workspaceEvents } from "./workspaceEvents.js"

const { Array: List, Boolean: Flag, Number: Num, String: Text, Struct, optional } = Schema

export const finishReasons = [
  "completed",
  "aborted",
  "error",
  "max-steps",
  "max-tokens",
  "refused",
  "guard",
  "cancelled"
] as const

export const Delivery = openEnum(["steer", "queue"], "queue")

export const Labels = Schema.Record({ key: Text, value: Text })
/** Names and values that sessions can be found, limited and billed by. */
export type Labels = typeof Labels.Type

/**
 * The data of each event type. A `turn` is the seq of its `turn/start`. A `step` is counted from 1 over the session.
 * Times are milliseconds since the epoch.
 */
export const EventData = {
  "session/created": Struct({
    agent: Text,
    directory: optional(Text),
    metadata: optional(JsonObject),
    labels: optional(Labels),
    /** For a subagent: the call that it answers. */
    parent: optional(Parent)
  }),
  "session/configured": Struct({
    directory: optional(Text),
    model: optional(Text),
    settings: optional(ModelSettings),
    addTools: optional(List(Text)),
    removeTools: optional(List(Text)),
    externalTools: optional(List(Struct({ name: Text, description: Text, parameters: JsonObject }))),
    /** Ends all standing approvals. */
    revokeApprovals: optional(Flag)
  }),
  /** All before it is a copy of the log of `sessionId`, up to `seq`. */
  "session/forked": Struct({ sessionId: Text, seq: Num }),
  /** A subagent was imported without its root. From here on its root is `rootId`, which may be itself. */
  "session/rerooted": Struct({ rootId: Text }),
  /** A subagent that is paused `withParent` is resumed with it too. */
  "session/paused": Struct({ withParent: optional(Flag) }),
  "session/resumed": Struct({}),
  "session/stopped": Struct({ reason: Text }),
  /** The database is a restored copy, and nothing of the session runs until `session/proceeded`. */
  "session/held": Struct({}),
  "session/proceeded": Struct({}),
  "input/admitted": Struct({
    id: Text,
    content: List(Content),
    delivery: Delivery,
    /** Whether it asked for a run. */
    resume: Flag,
    deliverAt: optional(Num),
    approvals: optional(openEnum(["ask", "waive"], "ask")),
    metadata: optional(JsonObject),
    /** A JSON Schema for the answer. */
    output: optional(JsonObject),
    source: optional(Text),
    /** For the result of a background task. */
    ...task,
    ...traced,
    /** Set for a schedule's firing and a subagent's task, which no person has just written. */
    automatic: optional(Flag),
    /** The extensions whose `beforeInput` has seen it. It is `rewritten` if its content is theirs. */
    screenedBy: optional(List(Text)),
    rewritten: optional(Flag),
    /** For a continuation after a crash: the turn that it takes up. If it has no content, the model never sees it. */
    continues: optional(Num)
  }),
  /** The input joins the history here. Its content is in the event at `admitted`. `tokens` is an estimate. */
  "input/promoted": Struct({
    id: Text,
    admitted: Num,
    tokens: Num,
    approvals: optional(openEnum(["ask", "waive"], "ask")),
    metadata: optional(JsonObject),
    output: optional(JsonObject),
    ...task,
    ...traced,
    /** Set if no person has just written it. */
    automatic: optional(Flag),
    /** What a worker's `beforeInput` hooks have made of it, if its own process lacked them. */
    content: optional(List(Content)),
    ...retitling,
    /** Set for a continuation that adds no message. */
    silent: optional(Flag)
  }),
  /** It has a `reason` if a worker's `beforeInput` hook rejected it. */
  "input/cancelled": Struct({ id: Text, ...task, ...retitling, reason: optional(Text) }),
  "turn/start": Struct({ continues: optional(Num), ...traced }),
  /** `interrupted` is a crash, and a continuation follows. Totals include the turns that this one continues. */
  "turn/end": Struct({
    turn: Num,
    finishReason: openEnum([...finishReasons, "interrupted", "forked"], "error"),
    reason: optional(Text),
    /** The seq of the turn's last assistant message that has text. */
    answer: optional(Num),
    /** The seqs of its assistant messages that have files. */
    files: optional(List(Num)),
    /** Set if that text is JSON that fits the turn's output schema. */
    typed: optional(Flag),
    /** Set if the provider refused its key or quota. The pending inputs are then held. */
    keyRefused: optional(Flag),
    steps: Num,
    model: optional(Text),
    startedAt: Num,
    usage: Usage
  }),
  "step/start": Struct({ step: Num }),
  "step/end": Struct({ step: Num, repaired: optional(Flag) }),
  "request/header": RequestHeader,
  /** What hooks made of one step's request. A pair among `messages` stands for that slice of the history. */
  "request/changed": Struct({
    step: Num,
    system: optional(Text),
    /** The seq of the `request/changed` before it. If set, the slices are of that request's messages and then the history. */
    base: optional(Num),
    messages: optional(List(Schema.Union(Schema.Tuple(Num, Num), Message)))
  }),
  /** A failed model call. `retryInMs` is there if another try follows. */
  "assistant/attempt": Struct({
    step: Num,
    kind: Text,
    detail: Text,
    status: optional(Num),
    retryInMs: optional(Num)
  }),
  /** The model `from` failed for good, and the turn goes on with the agent's fallback at `position`, counted from 1. */
  "model/fallback": Struct({ from: Text, to: Text, position: Num, reason: Text, kind: optional(Text) }),
  "assistant/message": Struct({
    step: Num,
    model: Text,
    content: List(AssistantPart),
    stopReason: openEnum([...stopReasons, "aborted"], "max-tokens"),
    usage: optional(Usage),
    /** The size of the context with this response in it, where that differs from the sum of `usage`. */
    contextTokens: optional(Num),
    /** For a final text that must fit an output schema: why it doesn't, or its `json` if nulls had to be taken out. */
    output: optional(Struct({ problem: optional(Text), json: optional(Text) }))
  }),
  /** What a model call used whose usage no other event has: one that was stopped, failed or rejected, or a piece of a summary. */
  "usage/recorded": Struct({ model: Text, usage: Usage }),
  ...callEvents,
  /** Every wait begins with this. The `approval/requested` or `tool/call` that an approval or a subagent is for follows it. */
  "wait/started": Struct({
    ...task,
    ...place,
    key: Text,
    kind: Text,
    deadline: optional(Num),
    /** The position of the call that waits, in the open step. */
    index: optional(Num),
    /** The JSON Schema that an answer must fit. */
    schema: optional(JsonObject),
    /** What the person who answers is asked, and a page that they are to open. */
    question: optional(Text),
    url: optional(Text),
    /** For a provider: how its last call failed. For code: why the worker's own does not fit the call. */
    reason: optional(Text),
    /** For an approval. */
    offers: optional(List(Offer)),
    /** Set once the provider's ordinary retries are spent. */
    outage: optional(Flag),
    keyRefused: optional(Flag),
    /** The id of the key that another call has taken. The wait ends when the key no longer has this `version`. */
    onceKey: optional(Text),
    version: optional(Text),
    /** If that call's outcome is unknown: what a person needs to find it out. */
    idempotencyKey: optional(Text),
    earlierInput: optional(Schema.Unknown),
    /** For a budget or a rate limit: what has no room for the `need`. With `isSpent`, no call that ends would make any. */
    meter: optional(Text),
    need: optional(Need),
    isSpent: optional(Flag),
    /** For a model's wait for tasks: it ends with the last of these, or with `any`, or when a person writes. */
    awaits: optional(Struct({ tasks: List(Num), any: optional(Flag) })),
    /** For code's wait for the tasks that it has delegated: it ends this long after one of them, or with the last. */
    lagMillis: optional(Num)
  }),
  /** The wait that began at the seq `wait` is `answered`, by the event at `answer`, or is `expired` or `withdrawn`. */
  "wait/ended": Struct({ wait: Num, key: Text, outcome: Text, answer: optional(Num), ...task }),
  /** An `early` answer came before its wait, and is kept for it. The value of a `failed` one says what went wrong. */
  "answer/received": Struct({
    key: Text,
    value: Schema.Unknown,
    by: optional(Text),
    early: optional(Flag),
    /** For an early answer whose key was used before: it is kept only for the calls of this step. */
    step: optional(Num),
    failed: optional(Flag)
  }),
  /** The early answer at the seq `answer` did not fit its wait, was kept too long, or went to a subagent. */
  "answer/discarded": Struct({ answer: Num, key: Text, reason: Text }),
  /** It counts as activity, so that no prune comes between an upload and its prompt. */
  "media/uploaded": Struct({ id: Text }),
  "interrupt/requested": Struct({ turn: Num, reason: optional(Text) }),
  "approval/requested": Struct({ ...call, id: Text, name: Text, input: Schema.Unknown, deadline: optional(Num) }),
  "approval/decided": Struct({
    id: Text,
    approved: Flag,
    reason: optional(Text),
    by: optional(Text),
    /** The input that runs, if the approver changed it. */
    input: optional(Schema.Unknown),
    /** Set for a denial that the deadline made. */
    expired: optional(Flag),
    /** The title of the standing approval that came with this decision, or that has made it. */
    standing: optional(Text)
  }),
  /** From here on, the calls of the session and its subagents that these cover need no decision. */
  "approval/standing": Struct({ covers: List(Text), by: optional(Text) }),
  "compaction/requested": Struct({ instructions: optional(Text) }),
  /** A compaction whose model call failed, and will be tried again. */
  "compaction/attempt": Struct({ kind: Text, detail: Text, model: Text, usage: optional(Usage) }),
  /** A compaction that changed nothing: there was nothing to summarise, or it failed with `error`. */
  "compaction/skipped": Struct({ trigger: Text, error: optional(Text), model: optional(Text), usage: optional(Usage) }),
  /** `messages` take the place of those that the events `from` to `to` made, and of the earlier `replacement`'s. */
  "history/replaced": Struct({
    /** Set for the part of a summary that was made before a wait. The compaction goes on after that. */
    partial: optional(Flag),
    cause: openEnum(["initial", "clear", "restore", "compaction"], "restore"),
    shadows: Struct({ from: Num, to: Num, replacement: optional(Num) }),
    messages: List(Message),
    /** An estimate of the whole context afterwards. */
    tokens: Num,
    /** For a compaction: `request`, `threshold` or `overflow`. */
    trigger: optional(Text),
    model: optional(Text),
    usage: optional(Usage)
  }),
  /** From here on, the messages of the events at `seqs` are cut down in the context, or lose the files that are `savedIn` a folder. */
  "history/trimmed": Struct({ seqs: List(Num), tokens: Num, savedIn: optional(Text) }),
  /** The messages of the events after `toSeq` no longer count. `context` is the one that was in force at `toSeq`. */
  "history/rewound": Struct({
    toSeq: Num,
    context: Struct({ from: Num, replacement: optional(Num) }),
    /** An estimate of the whole context afterwards. */
    tokens: Num
  }),
  /** Calls that a rewind has left behind, or that a parent and its subagent tell each other of. */
  "calls/recalled": Struct({ calls: List(LeftCall) }),
  /** The model is to be told this before its next step. It replaces an earlier notice with the same cause. */
  "notice/queued": Notice,
  /** The notice joins the model's context here. It is no part of the transcript. */
  "notice/given": Notice,
  /** `guard` is `mistakes`, `loop`, `budget`, `output`, `handoffs` or `hook`. The model sees the message unless the action is `stop`. */
  "guard/tripped": Struct({ guard: Text, action: openEnum(["warn", "guide", "stop"], "stop"), message: Text }),
  /** `attempt` is 0 after a shutdown or an import, which are not crashes. */
  "recovery/scheduled": Struct({ turn: Num, inputId: Text, attempt: Num }),
  ...taskEvents,
  ...workspaceEvents
}

export type Type = keyof typeof EventData
/** The data of one type of event. */
export type DataOf<T extends Type> = (typeof EventData)[T]["Type"]

interface Envelope {
  readonly sessionId: string
  /** Starts at 0, and has no gaps. */
  readonly seq: number
  readonly time: number
}

/** One of the runtime's own events, before it has its place in a log. */
export type Draft = {
  [T in Type]: { readonly type: T; readonly data: DataOf<T>; readonly ignorable?: undefined }
}[Type]

/** An event that a reader may skip: an extension's, or a newer version's. */
export interface IgnorableDraft {
  readonly type: string
  readonly data: unknown
  readonly ignorable: true
}

/** An entry in a session's log. Once `event.ignorable` is ruled out, `event.type` tells the type of `event.data`. */
export type SessionEvent = Envelope & (Draft | IgnorableDraft)

/** An event of one of the runtime's own types. */
export type EventOf<T extends Type> = Envelope & Extract<Draft, { type: T }>

/** An event that has passed a filter for these types. Nothing more is known of one whose type is an extension's. */
export type EventAmong<Types extends string> = Types extends Type ? EventOf<Types> : SessionEvent

export const isKnownType = (type: string): type is Type => Object.hasOwn(EventData, type)
