// What a session's log comes to when it is folded: all that a decision needs to know. It is plain JSON, in two parts.
// `State` changes with every event and stays small. `Facts` may be large, and is stored only when it changes.
import type { Allowance, LeftCall } from "../schema/eventParts.js"
import type { DataOf, Labels } from "../schema/events.js"
import type { JsonObject } from "../schema/Message.js"
import type { ModelSettings } from "../schema/request.js"
import type { Usage } from "../schema/Usage.js"

/**
 * Raise this when older workers would misread the state. They then leave the session to newer ones. A new field that
 * they can safely carry along needs no raise, since the fold keeps fields that it doesn't know.
 */
export const stateFormat = 3

/** A call of the open step by its position, or a task by its id. With neither, the session as a whole. */
export interface Whose {
  readonly index?: number | undefined
  readonly task?: number | undefined
}

/** Something outside the session that it rests on. */
export interface Wait extends Whose, Pick<DataOf<"wait/started">, "awaits" | "lagMillis"> {
  /** The seq of the event that began it. */
  readonly seq: number
  readonly key: string
  readonly kind: string
  readonly deadline?: number | undefined
  /** Whether `resume` ends it. */
  readonly endsOnResume?: boolean | undefined
  /** In a traced turn or task: what the process that ends the wait needs for its span. */
  readonly traced?: { readonly traceparent: string; readonly since: number } | undefined
  /** The key that it waits to see change, and the version that it has seen. */
  readonly onceKey?: string | undefined
  readonly version?: string | undefined
  /** What it waits to have room, and for which call. */
  readonly metered?: Pick<DataOf<"wait/started">, "meter" | "need" | "isSpent"> | undefined
}

/** What is needed to know a repeat of a call that has started. Calls that may be repeated freely have none. */
export interface CallMark {
  readonly idempotencyKey: string
  /** Of the input that was approved. */
  readonly hash?: string | undefined
}

/** A key that a call or one of its steps has taken, and not yet given its outcome. */
export interface HeldKey extends Whose {
  readonly id: string
  /** The step's name. */
  readonly step?: string | undefined
  /** If it is cut off, it has had no effect. */
  readonly isTransactional?: boolean | undefined
}

/** How far a call or a task has got, unless it rests or is done. `behind` are the calls that must have their results first. */
export type ActiveStage =
  /** With `cutOff`, the token limit ended the response. */
  | { readonly is: "requested"; readonly cutOff?: boolean | undefined; readonly behind?: ReadonlyArray<number> }
  /** `inputSeq` is the event that holds the input to run. */
  | { readonly is: "awaitingApproval"; readonly inputSeq: number }
  | {
      readonly is: "decided"
      readonly inputSeq: number
      readonly approved: boolean
      readonly reason?: string | undefined
      readonly behind?: ReadonlyArray<number>
    }
  /** An ordinary tool has started. It may not simply start again. */
  | { readonly is: "running"; readonly startedSeq: number; readonly mark?: CallMark | undefined }
  /** Durable work with a journal of its own: a durable tool's events, or the log of the subagent `child`. */
  | {
      readonly is: "durable"
      readonly startedSeq: number
      readonly child?: string | undefined
      readonly cancellable?: boolean | undefined
      readonly mark?: CallMark | undefined
      /** For a subagent whose answer hooks must see: `true`, and then the seq of its `subagent/answered`. */
      readonly hooked?: true | number | undefined
      /** For the model's wait for these tasks, which runs no code. */
      readonly awaits?: ReadonlyArray<number> | undefined
    }

export type Stage =
  | ActiveStage
  /** Nothing runs for it until one of its waits ends. */
  | { readonly is: "parked"; readonly from: ActiveStage }
  /** `repaired` is a result that the runtime made up, which says nothing about the tool. */
  | { readonly is: "done"; readonly result: "ok" | "failed" | "repaired"; readonly error?: string | undefined }

/** A call that the open step's response asked for, or the code of the call at the position `caller`. */
export interface Call {
  readonly name: string
  /** Of its name and input. */
  readonly hash: string
  /** How many times in a row the model has now asked for just this. */
  readonly repeat: number
  readonly caller?: number | undefined
  readonly stage: Stage
}

/** Durable work that no step waits for. Its id is the seq of its `task/started`. */
export interface Task extends Pick<DataOf<"task/started">, "name" | "owner" | "queued" | "traceparent"> {
  readonly id: number
  readonly stage: Stage
  /** For a background task: the agent whose tool it is, the start of its input, and whether a model does the work. */
  readonly agent?: string | undefined
  readonly brief?: string | undefined
  readonly takesMessages?: boolean | undefined
}

export interface Step {
  readonly number: number
  /** Its request was sent before, and failed. */
  readonly tried?: boolean | undefined
  /** The seq of its `assistant/message`. */
  readonly responseSeq?: number | undefined
  readonly calls: ReadonlyArray<Call>
  /** The tokens of its subagents that have ended. */
  readonly delegated?: number | undefined
  /** The agent that one of its calls has handed the session to. */
  readonly handoff?: string | undefined
}

/** A turn's totals run on through the turns that continue it after a crash. */
export interface Turn {
  /** The seq of its `turn/start`. */
  readonly id: number
  /** That of the first turn, if this one continues another. */
  readonly firstId?: number | undefined
  readonly startedAt: number
  /** The span that its spans belong under, in whichever process they are made. */
  readonly traceparent?: string | undefined
  readonly steps: number
  readonly stepsSinceInput: number
  readonly usage: Usage
  /** The seq of its last response that has text. */
  readonly answerSeq?: number | undefined
  /** The seqs of its responses that have files. */
  readonly fileSeqs?: ReadonlyArray<number> | undefined
  readonly approvals?: "ask" | "waive" | undefined
  /** How the last response ended, until the model has something new to answer. */
  readonly lastStop?: DataOf<"assistant/message">["stopReason"] | undefined
  /** Whether the last response fits the output schema, if it had to. */
  readonly output?: DataOf<"assistant/message">["output"]
  /** How often the model was told that its answer doesn't fit. */
  readonly corrections?: number | undefined
  /** The model calls since the last response that have failed, and those whose response a hook has sent back. */
  readonly failed?: number | undefined
  readonly rejected?: number | undefined
  /** A crash cut off a model call, and the same request is to be sent again. */
  readonly requestLost?: boolean | undefined
  /** The provider found the last request too large, and no compaction has answered that. */
  readonly overflowed?: boolean | undefined
  /** The trigger of the compaction since the last response, if there was one. */
  readonly compactedFor?: string | undefined
  /** Since the last input that was no task's result. */
  readonly handoffs?: number | undefined
  /** Set while only results of tasks have gone into it: a hash of the rights that those had. */
  readonly byResults?: string | undefined
  /** For such a turn: the tokens of the turns whose work it takes up, and their first step. */
  readonly carriedTokens?: number | undefined
  readonly carriedFrom?: number | undefined
  readonly firstStep?: number | undefined
  /** The part of its `usage` that the subagents of earlier turns have spent. */
  readonly earlierTokens?: number | undefined
  /** The tool of a call that was refused as a repeat. */
  readonly loopingTool?: string | undefined
  readonly interrupt?: { readonly seq: number; readonly reason?: string | undefined } | undefined
}

/** How model calls have fared since the last one that succeeded. */
export interface Retry {
  /** Of the model in use. */
  readonly failures: number
  /** The model in use: 0 for the session's own, and from 1 its agent's fallbacks. It stays for the rest of the turn. */
  readonly position: number
  /** In this round, an earlier model has failed in a way that passes by itself. */
  readonly hasPassing?: boolean | undefined
  /** Every model has failed, first at `since`, and the turn has waited `rounds` times. */
  readonly outage?: { readonly since: number; readonly rounds: number } | undefined
}

/** The part of a folded log that changes with every event. */
export interface State {
  readonly format: number
  /** Of the last event. */
  readonly seq: number
  readonly time: number
  readonly paused?: boolean | undefined
  readonly stopped?: string | undefined
  /** It is in a restored copy of its database, and no operator has let it go on. */
  readonly held?: boolean | undefined

  /** How many inputs are in the inbox. */
  readonly pending: number
  /** Pending inputs up to this seq are set aside by an interrupt. */
  readonly heldThroughSeq: number
  /** Pending inputs up to this seq get a run, whether they asked for one or not. */
  readonly runRequestedThroughSeq: number
  /** The same for timed inputs, which only `resume` asks for. */
  readonly resumedThroughSeq: number

  readonly turn?: Turn | undefined
  readonly step?: Step | undefined
  readonly waits: ReadonlyArray<Wait>
  readonly tasks?: ReadonlyArray<Task> | undefined
  /** What it shares of its own `tokenBudget` with its tasks, until a step starts with none open. */
  readonly allowances?: ReadonlyArray<Allowance> | undefined
  /** What the last turn had used of its limits, if a task's result may take its work up again. */
  readonly carried?: Pick<Turn, "stepsSinceInput" | "handoffs" | "carriedTokens" | "carriedFrom"> | undefined
  readonly onceKeys?: ReadonlyArray<HeldKey> | undefined
  readonly retry?: Retry | undefined
  /** A turn that a crash ended, and the id of the input that will take it up. */
  readonly crashed?: { readonly turn: Turn; readonly continuation?: string } | undefined
  /** Set if the history ends on work that was cut short, with the choice that its inputs had made. */
  readonly unfinished?: Pick<Turn, "approvals"> | undefined
  /** The seqs at which the calls and tasks began whose `onCancel` has yet to run. */
  readonly cancellations?: ReadonlyArray<number> | undefined
  /** The snapshot of a call whose changes are not noted yet, and the seq of a `files/requested` that is not done. */
  readonly files?: { readonly before?: string | undefined; readonly request?: number | undefined } | undefined
  /** Of the last turn that ended for good. */
  readonly finishReason?: Exclude<DataOf<"turn/end">["finishReason"], "interrupted" | "forked"> | undefined
  readonly lastStep: number
  readonly steps: number
  readonly usage: Usage
  /** The last one that answered. */
  readonly model?: string | undefined

  /** The seq of the `request/header` in force. */
  readonly headerSeq?: number | undefined
  /** The model's context is the messages of the event `replacement`, then those of the events from `from` on. */
  readonly context: { readonly from: number; readonly replacement?: number | undefined }
  /** The size of that context. Once a provider has counted it, it includes the system prompt and the tools. */
  readonly tokens: number
  readonly tokensCounted?: boolean | undefined
  /** That size at the first response after the last compaction, or `null` until then. */
  readonly compactedTokens?: number | null | undefined
  readonly compactionRequested?: boolean | undefined
  /** A turn has ended because the provider refused its key or quota, and no model has answered since. */
  readonly keyRefused?: boolean | undefined

  readonly mistakes?:
    | { readonly count: number; readonly failures: ReadonlyArray<{ readonly tool: string; readonly error: string }> }
    | undefined
  readonly repeats?:
    | { readonly name: string; readonly hash: string; readonly count: number; readonly warned?: boolean }
    | undefined

  /** What a newer version has stored here. It is stored again as it was. */
  readonly unknownFields?: JsonObject | undefined
}

export interface Configured {
  /** The seq of the last change. */
  readonly seq: number
  readonly model?: string | undefined
  readonly settings?: ModelSettings | undefined
  readonly added: ReadonlyArray<string>
  readonly removed: ReadonlyArray<string>
  /** The deferred tools that its model has found. */
  readonly loaded?: ReadonlyArray<string> | undefined
  readonly externalTools?: DataOf<"session/configured">["externalTools"]
}

/** The part of a folded log that seldom changes, and may be large. */
export interface Facts {
  readonly createdAt: number
  readonly agent: string
  /** The agent that it was created with, once it has been handed off. */
  readonly firstAgent?: string | undefined
  readonly promised?: DataOf<"tool/call">["promised"]
  /** The start of the first prompt. */
  readonly title?: string | undefined
  readonly directory?: string | undefined
  readonly metadata?: JsonObject | undefined
  readonly labels?: Labels | undefined
  readonly parent?: DataOf<"session/created">["parent"]
  readonly forkedFrom?: DataOf<"session/forked"> | undefined
  readonly config?: Configured | undefined
  /** What the inputs of the last turn brought. */
  readonly turnOptions?: { readonly metadata?: JsonObject; readonly output?: JsonObject } | undefined
  /** Answers that came before their waits. */
  readonly earlyAnswers?: ReadonlyArray<EarlyAnswer>
  /** Only what a person writes after the seq `since` allows a repeat. One that `lingers` is kept only for its turn's tasks. */
  readonly leftCalls?:
    | ReadonlyArray<LeftCall & { readonly since: number; readonly lingers?: true | undefined }>
    | undefined
  /** What a person has allowed for the rest of the session. Only a root has them. */
  readonly standingApprovals?: ReadonlyArray<string> | undefined
  /** The name of the workspace that keeps something for the session. */
  readonly workspace?: string | undefined
  readonly jobs?: DataOf<"jobs/noted"> | undefined
  /** What the model is to be told before its next step. */
  readonly notices?: ReadonlyArray<DataOf<"notice/queued">> | undefined
}

export interface EarlyAnswer {
  readonly key: string
  readonly seq: number
  readonly time: number
  /** Set if only the calls of this step may take it. */
  readonly step?: number | undefined
}

/** A folded log. */
export interface Folded {
  readonly state: State
  readonly facts: Facts
}

export const noFacts: Facts = { createdAt: 0, agent: "" }

/** An event that the log so far does not allow. */
export class BrokenInvariant extends Error {}

export function must(condition: unknown, otherwise: string): asserts condition {
  if (!condition) throw new BrokenInvariant(otherwise)
}

/** Whether a turn is under way, or about to be continued. */
export const isBusy = (state: State): boolean => state.turn !== undefined || state.crashed !== undefined

export const firstAgentOf = (facts: Facts): string => facts.firstAgent ?? facts.agent

export const rootOf = (sessionId: string, facts: Facts): string => facts.parent?.rootId ?? sessionId

/** The session's metadata, and over it that of the open turn's inputs. It shares its values with `facts`. */
export const metadataOf = ({ state, facts }: Folded): JsonObject => ({
  ...facts.metadata,
  ...(state.turn && facts.turnOptions?.metadata)
})
