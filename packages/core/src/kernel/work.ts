// The kernel's side of its conversation with a worker: the jobs that it asks for, and the outcomes that come back.

import type { Offer } from "../schema/eventParts.js"
import type { DataOf, Draft } from "../schema/events.js"
import type { Content, JsonObject } from "../schema/Message.js"
import type { OnceKey } from "../schema/OnceKey.js"
import type { RequestHeader } from "../schema/request.js"
import type { Usage } from "../schema/Usage.js"
import type { Took } from "./effects.js"
import type { Invoking } from "./invocations.js"
import type { Objection } from "./meters.js"
import type { Folded, Whose } from "./state.js"
import type { Assignment, Inherited } from "./subagents.js"
import type { TaskRequest } from "./tasks.js"

/** What the kernel needs to know of a tool before any of its code runs. */
export interface ToolTraits {
  readonly exclusive?: boolean | undefined
  readonly access?: "read" | "write" | undefined
  readonly loopDetection?: boolean | undefined
  readonly isSubagent: boolean
  /** Its code makes calls of its own, so it must leave them their room. */
  readonly invokes?: boolean | undefined
}

/** An agent's options, as they apply to one session. */
export interface Policy {
  readonly agent: string
  /** Whether code answers in place of a model. */
  readonly isWorkflow: boolean
  /** The session's model, then its fallbacks. */
  readonly models: ReadonlyArray<{ readonly name: string; readonly contextWindow?: number | undefined }>
  readonly maxSteps: number
  readonly maxRetries: number
  /** How long a turn waits out an outage. */
  readonly outageMillis: number | undefined
  /** By default a refused key or quota holds the queue. An `outage` that is given waits for it as for the provider, or doesn't. */
  readonly refusedKey: "holds" | "as an outage"
  /** The extensions that have a `beforeInput`. */
  readonly inputHooks: ReadonlyArray<string>
  /** Whether there is an `afterTool`. */
  readonly hooksResults: boolean
  /** Whether there is a `briefing`. */
  readonly briefs: boolean
  readonly maxMistakes: number
  /** Whether an extension wants to be asked before mistakes end a turn. */
  readonly asksAboutMistakes: boolean
  readonly loopDetection: boolean
  readonly tokenBudget: { readonly turn?: number | undefined; readonly session?: number | undefined }
  readonly output?: JsonObject | undefined
  /** The share of the window at which to compact. Without one, only a request compacts. */
  readonly compactAt: number | undefined
  /** The tokens of the system prompt and the tools, which no compaction can take out. */
  readonly overheadTokens: number
  readonly toolConcurrency: number
  readonly taskConcurrency: number
  readonly maxHandoffs: number
  readonly traitsOf: (tool: string) => ToolTraits | undefined
}

/** What the model will be told of a call. An error has a `code`. */
export interface Result {
  readonly content: ReadonlyArray<Content>
  readonly code?: string | undefined
  /** How a crashed call got its real result. */
  readonly recovered?: string | undefined
  /** Whether the call took effect, if `code` would mislead. */
  readonly effect?: Took | undefined
  /** The idempotency key of the call that this is the result of, if that is an earlier one. */
  readonly earlier?: string | undefined
  readonly loaded?: ReadonlyArray<string> | undefined
  readonly isText?: boolean | undefined
}

/** Another call has taken the key that this call, or a step of it, needs. */
export type KeyTaken = { readonly type: "keyTaken"; readonly whose: Whose; readonly key: OnceKey }

/** What a call asks of the kernel, in place of running its tool's code. */
export type Action =
  | { readonly is: "background"; readonly callId: string }
  | { readonly is: "handOff"; readonly agent: string }
  | { readonly is: "load"; readonly names: ReadonlyArray<string>; readonly text: string }
  | { readonly is: "list" }
  | { readonly is: "cancel"; readonly task: number }
  | { readonly is: "message"; readonly task: number; readonly message: string }
  | {
      readonly is: "wait"
      /** All that are open, by default. */
      readonly tasks?: ReadonlyArray<number> | undefined
      readonly any: boolean
      readonly timeoutMillis?: number | undefined
    }

/** A call that has passed its checks. */
export interface Runnable {
  readonly type: "run"
  readonly index: number
  /**
   * - `start`: for the first time.
   * - `retrace`: a durable tool, from its top.
   * - `again`, `reconcile`: after a crash.
   * - `startAfterReconcile`: its tool has found that it never happened.
   */
  readonly mode: "start" | "retrace" | "again" | "reconcile" | "startAfterReconcile"
  /** Its `tool/call`. */
  readonly call: Omit<DataOf<"tool/call">, "step" | "index" | "child">
  /** The input as its tool takes it. */
  readonly decoded: unknown
  readonly subagent?: Assignment | undefined
  readonly action?: Action | undefined
  /** Set if it began as a plain call, and goes on as a durable one. */
  readonly continued?: { readonly state: unknown } | undefined
}

/** What is to be done with one call of the open step. */
export type Verdict =
  | Runnable
  | { readonly type: "result"; readonly index: number; readonly result: Result }
  | {
      readonly type: "ask"
      readonly index: number
      readonly name: string
      readonly input: unknown
      readonly timeoutMillis?: number | undefined
      /** What the approver should know besides the input. */
      readonly reason?: string | undefined
      readonly offers?: ReadonlyArray<Offer> | undefined
    }
  /** It was running at a crash, and its result can't be had. */
  | { readonly type: "lost"; readonly index: number }

/** This worker lacks the tool, or has code that doesn't fit what the call or task has done so far. */
export type NeedsCode = {
  readonly type: "needsCode"
  readonly whose: Whose
  readonly reason: string
  /** Set if this worker may have the tool by then. */
  readonly retryMillis?: number | undefined
}

/** A durable tool has stopped running, because all that it does is blocked on these waits, delegated tasks and calls. */
export type Parked = {
  readonly type: "parked"
  readonly at: DataOf<"durable/parked">
  readonly waitSeqs: ReadonlyArray<number>
  readonly tasks?: ReadonlyArray<number> | undefined
  readonly calls?: ReadonlyArray<number> | undefined
  /** How long the end of one task may wait for those of others, so that one run of the tool takes them all. */
  readonly lagMillis?: number | undefined
}

export type CompactionTrigger = "request" | "threshold" | "overflow"

/** Work that a worker does outside any transaction. */
export type Job =
  /** It may go on to check the response's calls. */
  | { readonly type: "callModel" }
  /** In its place, for a workflow. */
  | { readonly type: "answerInCode" }
  | { readonly type: "checkCalls"; readonly indexes: ReadonlyArray<number> }
  | { readonly type: "runCall"; readonly runnable: Runnable }
  | { readonly type: "runTask"; readonly task: number }
  | { readonly type: "cancelCall"; readonly callSeq: number }
  | { readonly type: "compact"; readonly trigger: CompactionTrigger }
  | { readonly type: "screenInputs"; readonly seqs: ReadonlyArray<number> }
  | { readonly type: "askAboutMistakes" }
  | { readonly type: "brief" }
  | { readonly type: "tendWorkspace" }

export interface ModelFailure {
  readonly kind: string
  readonly detail: string
  readonly status?: number | undefined
  readonly retryAfterMs?: number | undefined
  /** Set if a guard has stopped a summary. */
  readonly guard?: string | undefined
}

export type Summary = Pick<DataOf<"history/replaced">, "shadows" | "messages" | "tokens" | "partial">

/** What `beforeInput` hooks say of the pending input at `seq`. With neither field, it goes on as it is. */
export interface Screened {
  readonly type: "screened"
  readonly seq: number
  readonly rejection?: string | undefined
  readonly content?: ReadonlyArray<Content> | undefined
}

/** What came of a job. A job may have several. */
export type Outcome =
  | Verdict
  | NeedsCode
  | KeyTaken
  | Parked
  | Invoking
  | { readonly type: "continued"; readonly data: DataOf<"tool/continued"> }
  | { readonly type: "taskEnded"; readonly task: number; readonly result: Result; readonly inherited: Inherited }
  | { readonly type: "delegating"; readonly request: TaskRequest & { readonly owner: Whose }; readonly limit: number }
  | { readonly type: "taskAbandoned"; readonly task: number }
  /** Whatever of the open step's request the history alone would not give. */
  | { readonly type: "prepared"; readonly drafts: ReadonlyArray<Draft> }
  /** What has happened to the files or the background jobs. */
  | { readonly type: "workspace"; readonly drafts: ReadonlyArray<Draft> }
  | { readonly type: "response"; readonly response: DataOf<"assistant/message"> }
  | { readonly type: "modelFailed"; readonly failure: ModelFailure }
  | { readonly type: "objection"; readonly objection: Objection }
  | { readonly type: "used"; readonly used: DataOf<"usage/recorded"> }
  | Screened
  /** What is new in the extensions' briefings. */
  | { readonly type: "briefed"; readonly notices: ReadonlyArray<DataOf<"notice/queued">> }
  /** The text that had streamed when the model call was stopped. */
  | { readonly type: "streamStopped"; readonly model: string; readonly text: string }
  | { readonly type: "stepStarting"; readonly step: DataOf<"durable/step"> }
  | { readonly type: "stepEnded"; readonly step: DataOf<"durable/result"> }
  | {
      readonly type: "waitStarting"
      readonly wait: DataOf<"wait/started"> & { readonly kind: "answer" | "time" }
      readonly timeoutMillis?: number | undefined
      /** The early answer that the job has seen for this key, and what is wrong with it. */
      readonly early?: { readonly seq: number; readonly problem?: string | undefined } | undefined
    }
  | { readonly type: "waitAbandoned"; readonly waitSeq: number }
  | { readonly type: "cancelled"; readonly callSeq: number; readonly error?: string | undefined }
  /** This worker has no `onCancel` for the tool. */
  | { readonly type: "cannotCancel"; readonly callSeq: number }
  | {
      readonly type: "compacted"
      readonly trigger: CompactionTrigger
      /** With none of these, there was nothing to summarise. */
      readonly trimmed?: DataOf<"history/trimmed"> | undefined
      readonly summary?: Summary | undefined
      readonly failure?: ModelFailure | undefined
      readonly model: string
      /** Of its last call. */
      readonly usage: Usage | undefined
    }
  | { readonly type: "guidance"; readonly text: string | undefined }

/** What the worker does once the decision is stored. */
export type Next =
  /** Start these jobs. Decide again when any job has an outcome, when the log changes, or at the time `until`. */
  | { readonly type: "work"; readonly jobs: ReadonlyArray<Job>; readonly until?: number | undefined }
  /** Stop these running jobs, and decide again. */
  | { readonly type: "stop"; readonly jobs: ReadonlyArray<Job> }
  /** Read the inbox anew, and decide again. */
  | { readonly type: "again" }
  /** The claim is released. */
  | { readonly type: "rest" }

/** All that a decision takes from the world, besides the log. */
export interface Situation {
  readonly policy: Policy
  /** The jobs that have started and not ended. */
  readonly running: ReadonlyArray<Job>
  /** The worker is shutting down: finish what runs, and start nothing. */
  readonly closing: boolean
  /** The header for a step that starts now, if it is known without running a hook and the log has another. */
  readonly newHeader: (session: Folded) => RequestHeader | undefined
  /** From 0 to 1. */
  readonly random: () => number
  readonly newId: () => string
  /** With tracing on. Each gives a `traceparent`: of a new trace's first span, and of the open turn's span in this worker. */
  readonly trace?: { readonly start: () => string | undefined; readonly current: () => string | undefined } | undefined
}

export const work = (...jobs: ReadonlyArray<Job>): Next => ({ type: "work", jobs })
