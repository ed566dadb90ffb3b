// What a reader gets: sessions, their waits, inputs and results.
import * as Schema from "effect/Schema"
import { Delivery, finishReasons, Labels } from "./events.js"
import { Content, JsonObject, MadeFilePart, Message } from "./Message.js"
import { Usage } from "./Usage.js"

const { Array: List, Boolean: Flag, Literal, Number: Num, String: Text, Struct, optional } = Schema

/** A session reads as the first of these that fits. */
export const SessionState = Literal("stopped", "paused", "waiting", "running", "idle")
export type SessionState = typeof SessionState.Type

/** A tool call that waits for a decision. */
export const Approval = Struct({
  id: Text,
  /** The session that asked, which may be a subagent of the one that lists it. */
  sessionId: Text,
  tool: Text,
  input: Schema.Unknown,
  requestedAt: Num
})
export type Approval = typeof Approval.Type

/** Something that a session waits for. */
export const Wait = Struct({
  /** What `answer` takes. For an approval it is the approval's id, and for a subagent its session's. */
  key: Text,
  /** `approval`, `answer`, `time`, `subagent`, `tasks`, `provider`, `code`, `once`, `budget`, `rate` or `hook`. Later releases may add kinds. */
  kind: Text,
  /** The session that waits, which may be a subagent of the one that lists it. */
  sessionId: Text,
  /** Set if a task of that session waits, and no call of its open step. One in the `background` holds up no turn. */
  task: optional(Struct({ id: Num, background: Flag })),
  /** Set if a script, or the code of another durable tool, has made the call that waits: the name of that tool. */
  invokedBy: optional(Text),
  /** What the person who answers is asked, and a page that they are to open. */
  question: optional(Text),
  url: optional(Text),
  /** For the model's own wait for tasks: their ids. */
  awaits: optional(List(Num)),
  /** The call that waits. A wait for a provider has none. */
  tool: optional(Text),
  callId: optional(Text),
  input: optional(Schema.Unknown),
  /** The JSON Schema that an answer must fit. */
  schema: optional(JsonObject),
  /** For a provider: how its last call failed. For code: why no worker that has tried can go on with the call. */
  reason: optional(Text),
  /** For an approval: the standing approvals that `approve` takes with it. */
  offers: optional(List(Text)),
  /** For a budget: set if it is used up, so that no call that ends would make room. */
  isSpent: optional(Schema.Boolean),
  /** For a provider: set if it still refuses the key, so that the wait has no limit. */
  keyRefused: optional(Schema.Boolean),
  /** The id of the key that an earlier call has taken. An answer to such a wait settles that call's unknown outcome. */
  onceKey: optional(Text),
  /** Of that earlier call. */
  idempotencyKey: optional(Text),
  earlierInput: optional(Schema.Unknown),
  since: Num,
  deadline: optional(Num)
})
export type Wait = typeof Wait.Type

/** Work of a session that runs beside its turn: a background tool's call, or what its code has delegated. */
export const Task = Struct({
  /** The number that the model knows it by. */
  id: Num,
  /** Its tool's, or the one that the code gave it. */
  name: Text,
  input: Schema.Unknown,
  state: Literal("queued", "running", "done", "failed", "cancelled"),
  /** Whether its result goes to the model. If not, it goes to the code that delegated it. */
  background: Flag,
  /** The call that began it. With `parentTask`, that task's code did. */
  step: Num,
  index: Num,
  parentTask: optional(Num),
  /** For a subagent: its name, and its session once it has left the queue. */
  agent: optional(Text),
  sessionId: optional(Text),
  startedAt: Num,
  endedAt: optional(Num),
  /** Its result, or why it has none. */
  text: optional(Text)
})
export type Task = typeof Task.Type

/** A session as it stands. Times are milliseconds since the epoch. */
export const Session = Struct({
  id: Text,
  state: SessionState,
  /** Why it is `stopped`: `restored`, `owner-dead`, `crash-loop`, or what is damaged. */
  reason: optional(Text),
  /** Set while it is `paused` and a worker is still finishing its step. */
  pausing: optional(Flag),
  /** Whether it has work that a worker would take up now. */
  runnable: Flag,
  agent: Text,
  /** The agent that it was created with, once it has been handed off. */
  firstAgent: optional(Text),
  /** The model that `configure` set, or else the last one that answered. */
  model: optional(Text),
  /** The start of its first prompt. */
  title: optional(Text),
  directory: optional(Text),
  metadata: JsonObject,
  labels: Labels,
  parentId: optional(Text),
  forkedFrom: optional(Struct({ sessionId: Text, seq: Num })),
  createdAt: Num,
  updatedAt: Num,
  /** The seq of its last event. */
  seq: Num,
  steps: Num,
  pendingInputs: Num,
  /** Its tasks that have not ended. It can be `idle` meanwhile. */
  openTasks: Num,
  /** How its last turn ended. */
  finishReason: optional(Literal(...finishReasons)),
  /** All that it and its subagents wait for. */
  waits: List(Wait),
  /** Those of the waits that are approvals. */
  approvals: List(Approval),
  /** What a person has allowed for the rest of the session, if anything. */
  standingApprovals: optional(List(Text)),
  /** Its subagents' included. */
  usage: Usage
})
export type Session = typeof Session.Type

/** The proof that an input is stored. */
export const Receipt = Struct({ id: Text, sessionId: Text, seq: Num, delivery: Delivery, admittedAt: Num })
export type Receipt = typeof Receipt.Type

/** An input that the model has not seen yet. */
export const PendingInput = Struct({
  ...Receipt.fields,
  content: List(Content),
  deliverAt: optional(Num),
  source: optional(Text),
  /** Set aside by an interrupt, until the next `prompt` or `resume`. */
  held: Flag
})
export type PendingInput = typeof PendingInput.Type

/** How the turn that took an input ended. */
export const TurnResult = Struct({
  sessionId: Text,
  inputId: Text,
  finishReason: Literal(...finishReasons),
  reason: optional(Text),
  /** The last text that the model wrote in the turn. */
  text: Text,
  /** That text as JSON, if the turn had an output schema and completed. */
  output: optional(Schema.Unknown),
  /** The files that the model made in the turn, if it made any. */
  files: optional(List(MadeFilePart)),
  steps: Num,
  model: optional(Text),
  startedAt: Num,
  endedAt: Num,
  durationMs: Num,
  usage: Usage,
  /** The seq of the event that settled it. */
  seq: Num
})
export type TurnResult = typeof TurnResult.Type

/** A message, with the seq and time of the event that made it. */
export const StoredMessage = Schema.extend(Message, Struct({ seq: Num, time: Num }))
export type StoredMessage = typeof StoredMessage.Type

/** What `Sessions.verify` found. */
export const Verification = Struct({
  sessions: Num,
  events: Num,
  problems: List(Struct({ sessionId: Text, detail: Text, mended: Flag }))
})
export type Verification = typeof Verification.Type

/** The turn that `Sessions.ask` waited for gave no answer of the type that was asked for. */
export class TurnFailed extends Schema.TaggedError<TurnFailed>()("TurnFailed", { result: TurnResult, detail: Text }) {
  override get message(): string {
    return `Session ${this.result.sessionId} gave no typed answer. ${this.detail}`
  }
}

/** A standing prompt. */
export const Schedule = Struct({
  sessionId: Text,
  id: Text,
  cron: Text,
  timeZone: Text,
  content: List(Content),
  metadata: optional(JsonObject),
  approvals: optional(Literal("ask", "waive")),
  /** With `skip`, a firing is left out while the session has a turn under way, or an input that is about to start one. */
  ifBusy: Literal("queue", "skip"),
  /** Set if `beforeInput` hooks have seen its content. */
  screenedBy: optional(Schema.Array(Text)),
  /** When it fires next. */
  nextAt: Num
})
export type Schedule = typeof Schedule.Type

/** A named reader of all sessions' events. */
export const Subscription = Struct({
  name: Text,
  types: optional(List(Text)),
  labels: optional(Labels),
  /** How many events it has yet to get. */
  lag: Num,
  /** In how many sessions its last try failed. */
  failing: Num
})
export type Subscription = typeof Subscription.Type
