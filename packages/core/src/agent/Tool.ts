// Tools: what a model can call, and what becomes of a call that a crash cuts off.

import type { StandardSchemaV1 } from "@standard-schema/spec"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { withOwnMembers } from "#shared/members"
import { type Check, configFault } from "#shared/options"
import { externalKey } from "../kernel/waits.js"
import type { Action } from "../kernel/work.js"
import type { ModelInfo } from "../model/Model.js"
import type { Labels } from "../schema/events.js"
import type { Content, JsonObject } from "../schema/Message.js"
import type { CallWorkspace, OpenWorkspace } from "../schema/Workspace.js"
import type { Agent } from "./Agent.js"

import type { DurableOperations } from "./durable.js"
import { describeParameters, noteFault } from "./parameters.js"
import { type Eventually, toEffect } from "./promises.js"
import type { AnySchema } from "./schemas.js"
import { toolOptions } from "./toolOptions.js"

/** Where a tool, hook or command finds itself. */
export interface SessionContext {
  readonly sessionId: string
  readonly agent: string
  /** The session whose tool call made this one, for a subagent. */
  readonly parentId: string | undefined
  /** Counted from 1 over the whole session. */
  readonly step: number
  readonly directory: string | undefined
  /** Those that the session was created with. No input can change them. */
  readonly labels: Labels
  /** A copy of the session's metadata, and over it that of the turn's inputs. */
  readonly metadata: JsonObject
}

/** The same, with the files and the commands of the session's directory, if it has one. */
export interface WorkspaceContext extends SessionContext {
  readonly workspace?: OpenWorkspace | undefined
}

/** One call of a tool. */
export interface ToolCall extends SessionContext {
  /** The provider's id for the call, which need not be unique. */
  readonly callId: string
  /** Random, and stored before the tool starts. A replay, a reconcile and a repeat after an unknown outcome get the same. */
  readonly idempotencyKey: string
  readonly model: ModelInfo
  /** The files and the commands of the session's directory, if it has one. */
  readonly workspace?: CallWorkspace | undefined
  /** Shows text to live followers. It is not stored, and the model never sees it. */
  readonly progress: (text: string) => Effect.Effect<void>
  /** Aborted when the call times out or is interrupted. The runtime always gives one. */
  readonly signal?: AbortSignal
}

type RunningCall = ToolCall & { readonly signal: AbortSignal }

/** One call of a durable tool. Its `step` is not the number of the model's step, but the way to make one of its own. */
export interface DurableCall extends Omit<RunningCall, "step">, DurableOperations {}

/** The call of a durable tool that was interrupted. */
export interface CancelledCall extends RunningCall {
  /** The stored value of each step that had finished, by name. */
  readonly steps: Readonly<Record<string, unknown>>
}

/** What became of a call whose process died. */
export type Reconciliation =
  | { readonly outcome: "done"; readonly result: unknown }
  | { readonly outcome: "unknown" }
  | { readonly outcome: "never-happened" }

/** Makes an effect happen once for each key, across calls, sessions, workers, forks and rewinds. */
export interface Once<Key> {
  /** Names the effect, as an order's number names its refund. */
  readonly key: Key
  /** The names of the labels that the key holds for, which a session must then have. By default, all of the session's. */
  readonly per?: ReadonlyArray<string> | undefined
}

type KeyOf<Input> = (input: Input, context: SessionContext) => string | number

/** What tools of every kind take. */
export interface Basics {
  /** 1 to 64 letters, digits, `_` or `-`. */
  readonly name: string
  readonly description: string
  /** Names that it had in earlier deploys, so that it can finish the calls that still wait under them. */
  readonly formerNames?: ReadonlyArray<string> | undefined
  /** A call that nobody has decided on by then is denied. None by default. */
  readonly approvalTimeout?: Duration.DurationInput | undefined
  /** Runs with no other call of its step beside it. A subagent is a session of its own, and may still be working. */
  readonly exclusive?: boolean | undefined
  /** Calls that have this take effect in the model's order, even if one waits for approval. Reads may overlap. A write's changes to files are recorded. */
  readonly access?: "read" | "write" | undefined
  /** It changes files only with `call.workspace.write`, so nothing else that changes meanwhile is recorded as its work. */
  readonly exactWrites?: boolean | undefined
  /** `false` lets the model repeat the same call, as polling does. */
  readonly loopDetection?: boolean | undefined
  /** The model can see for itself what a call did, as with a file. So it may repeat one after a crash or a rewind. */
  readonly inspectable?: boolean | undefined
  /** It is left out of requests until the model has found it with the tool `tool_search`. */
  readonly deferred?: boolean | undefined
}

/** Gives a reason if a person must approve the call, even where approvals are waived or the tool needs none. */
type NeedsPerson<Input> = (input: Input, context: WorkspaceContext) => string | undefined | Promise<string | undefined>

/** A standing approval that a person may give with a call's, such as "all edits". It `covers` its own title by default. */
export interface ApprovalOffer {
  readonly title: string
  readonly covers?: ReadonlyArray<string> | undefined
}

/** A call needs no approval once a person has allowed all that one of its offers covers. */
type Offers<Input> = (
  input: Input,
  context: WorkspaceContext
) => ReadonlyArray<ApprovalOffer> | Promise<ReadonlyArray<ApprovalOffer>>

interface WithApproval<Input, R> extends Basics {
  readonly offers?: Offers<Input> | undefined
  readonly needsPerson?: NeedsPerson<Input> | undefined
  readonly once?: Once<KeyOf<Input>> | undefined
  /** Whether a call waits for `Sessions.approve`. If the function fails, it does. */
  readonly approval?:
    | boolean
    | ((input: Input, context: SessionContext) => boolean | Eventually<boolean, R>)
    | undefined
}

interface RunOptions {
  /** `safe`: after a crash the call may run again, with the same `idempotencyKey`. The default is `never`. */
  readonly replay?: "safe" | "never" | undefined
  /** Runs in the transaction that stores its result, so its SQL takes effect exactly once. It must do nothing else. */
  readonly transactional?: boolean | undefined
  /** None by default. */
  readonly timeout?: Duration.DurationInput | undefined
}

export interface ToolBehaviour<Input, R, R2, R4> extends WithApproval<Input, R4>, RunOptions {
  /** A string reaches the model as it is, `Tool.content` as its parts, and any other value as JSON. So does a failure. */
  readonly execute: (input: Input, call: RunningCall) => Eventually<unknown, R>
  /** Finds out what happened to a call that a crash cut off, or with `once`, to any whose outcome is unknown. */
  readonly reconcile?: ((input: Input, call: RunningCall) => Eventually<Reconciliation, R2>) | undefined
}

export interface DurableBehaviour<Input, R, R2, R4, A = never, T = never> extends WithApproval<Input, R4> {
  /** The model gets a receipt at once, and the result later as an input. */
  readonly background?: boolean | undefined
  /** Those that it delegates to. */
  readonly agents?: ReadonlyArray<A> | undefined
  /** Those that it calls with `call.invoke`, which the model need not have. With `all`, those that the session has. */
  readonly tools?: ReadonlyArray<T> | "all" | undefined
  /** After a wait or a crash it starts again from its top, so whatever has an effect belongs in a step. */
  readonly execute: (input: Input, call: DurableCall) => Eventually<unknown, R>
  /** Runs at least once after an interrupt, a cancel or a delete has ended the call. */
  readonly onCancel?: ((input: Input, call: CancelledCall) => Eventually<unknown, R2>) | undefined
  /** For each stretch that it runs without waiting. None by default. */
  readonly timeout?: Duration.DurationInput | undefined
}

/** Something that a model can call. `R` is the services that it needs. */
export interface Tool<R = never> extends Basics, RunOptions {
  /**
   * Whether a call waits for `Sessions.approve`. If the tool was made with a function that gives an Effect or a promise,
   * this one gives `true`, and the runtime awaits the real decision.
   */
  readonly approval?: boolean | ((input: unknown, context: SessionContext) => Eventually<boolean, R>) | undefined
  readonly needsPerson?: NeedsPerson<unknown> | undefined
  readonly offers?: Offers<unknown> | undefined
  readonly once?: Once<KeyOf<unknown>> | undefined
  /** The JSON Schema that the model is shown. */
  readonly parameters: JsonObject
  /** Turns the model's arguments into `execute`'s input, or says what is wrong with them. */
  readonly decode: (input: unknown) => Effect.Effect<unknown, string, R>
  readonly execute: (input: unknown, call: ToolCall) => Effect.Effect<unknown, unknown, R>
  readonly reconcile?: ((input: unknown, call: ToolCall) => Effect.Effect<Reconciliation, unknown, R>) | undefined
  /** For a tool from `Agent.asTool`: the agent whose sessions answer its calls, in place of `execute`. */
  readonly subagent?: Agent<R> | undefined
  /** Set for a subagent or a durable tool whose calls are tasks. */
  readonly background?: boolean | undefined
  /** The agents that it delegates to, or hands off to. The runtime gets them with it. */
  readonly agents?: ReadonlyArray<Agent<R>> | undefined
  /** The tools that its code may call. */
  readonly tools?: ReadonlyArray<Tool<R>> | "all" | undefined
  /** @internal The durable code with which a plain call goes on, once `execute` has given `continueWith(state)`. */
  readonly continuation?:
    | ((input: unknown, state: unknown, call: DurableCall) => Effect.Effect<unknown, unknown, R>)
    | undefined
  /** @internal No deploy changes the code that it runs. So if that ends before its journal does, there is nothing to wait for. */
  readonly mayEndEarly?: boolean | undefined
  /** For a tool from `Agent.handoff`. With `remote`, the runtime need not have that agent. */
  readonly handoff?: { readonly agent: string; readonly remote?: boolean | undefined } | undefined
  /** @internal What the kernel does for a call, in place of `execute`. */
  readonly action?: ((input: unknown) => Action) | undefined
  /** Set by `Tool.durable` and `Tool.external`. `execute` then gets a `DurableCall`. */
  readonly durable?: boolean | undefined
  readonly onCancel?: ((input: unknown, call: CancelledCall) => Eventually<unknown, R>) | undefined
  /** For a tool that is answered from outside, or by a subagent: what the answer must fit. */
  readonly answer?: AnySchema | undefined
}

/** A tool's output as parts, made by `Tool.content`. */
export class ToolContent {
  constructor(readonly parts: ReadonlyArray<Content>) {}
}

/**
 * Keeps the place where a value is used from widening the services that it needs. `NoInfer` would too, but stays wrapped
 * around a union, and no layer could then provide one member of it.
 */
export type Settled<R> = [R] extends [infer Services extends R] ? Services : never

export type ServicesOfAgent<A> = A extends Agent<infer R> ? R : never

export type ServicesOfTool<T> = T extends Tool<infer R> ? R : never

type AnyBehaviour = Basics & {
  readonly parameters?: unknown
  readonly execute: (input: never, call: never) => unknown
  readonly reconcile?: ((input: never, call: never) => unknown) | undefined
}

/** @internal Makes a tool with `make`, and has start-up refuse it if `given` has an option that this kind of tool lacks. */
export const madeFrom = <Options extends { readonly name?: string }, Made extends Tool<unknown>>(
  check: Check<never>,
  given: Options,
  make: (options: Options) => Made
): Made => {
  const tool = make(withOwnMembers(given))
  noteFault(tool.parameters, configFault(`the tool ${tool.name}`, check, given))
  return tool
}

const build = (options: AnyBehaviour): Tool<unknown> => {
  // The overloads tie each function's input to what `decode` gives, which a list of different tools cannot express.
  const tool = options as Tool<unknown>
  const { execute, reconcile } = tool
  const { jsonSchema: parameters, decode } = describeParameters(options.name, options.parameters)
  return {
    ...tool,
    parameters,
    decode,
    execute: typeof execute === "function" ? (input, call) => toEffect(() => execute(input, call)) : execute,

    ...(typeof reconcile === "function" && { reconcile: (input, call) => toEffect(() => reconcile(input, call)) })
  }
}

/** Makes a tool whose parameters are an Effect Schema. */
function make<Input, Encoded, R = never, R2 = never, R3 = never, R4 = never>(
  options: ToolBehaviour<Input, R, R2, R4> & { readonly parameters: Schema.Schema<Input, Encoded, R3> }
): Tool<Settled<R | R2 | R3 | R4>>
/** Makes a tool whose parameters are a Standard Schema, such as zod's. */
function make<Input, R = never, R2 = never, R4 = never>(
  options: ToolBehaviour<Input, R, R2, R4> & { readonly parameters: StandardSchemaV1<unknown, Input> }
): Tool<Settled<R | R2 | R4>>
/** Makes a tool whose parameters are a JSON Schema that is known only at run time, or that has none. */
function make<R = never, R2 = never, R4 = never>(
  options: ToolBehaviour<JsonObject, R, R2, R4> & { readonly parameters?: JsonObject | undefined }
): Tool<Settled<R | R2 | R4>>
function make(options: AnyBehaviour): Tool<unknown> {
  return madeFrom(toolOptions.make, options, build)
}

/** Makes a tool that outlives its process, with parameters that are an Effect Schema. */
function durable<
  Input,
  Encoded,
  R = never,
  R2 = never,
  R3 = never,
  R4 = never,
  A extends Agent<unknown> = never,
  T extends Tool<unknown> = never
>(
  options: DurableBehaviour<Input, R, R2, R4, A, T> & { readonly parameters: Schema.Schema<Input, Encoded, R3> }
): Tool<Settled<R | R2 | R3 | R4 | ServicesOfAgent<A> | ServicesOfTool<T>>>
/** The same, with a Standard Schema. */
function durable<
  Input,
  R = never,
  R2 = never,
  R4 = never,
  A extends Agent<unknown> = never,
  T extends Tool<unknown> = never
>(
  options: DurableBehaviour<Input, R, R2, R4, A, T> & { readonly parameters: StandardSchemaV1<unknown, Input> }
): Tool<Settled<R | R2 | R4 | ServicesOfAgent<A> | ServicesOfTool<T>>>
/** The same, with a JSON Schema or no parameters. */
function durable<R = never, R2 = never, R4 = never, A extends Agent<unknown> = never, T extends Tool<unknown> = never>(
  options: DurableBehaviour<JsonObject, R, R2, R4, A, T> & { readonly parameters?: JsonObject | undefined }
): Tool<Settled<R | R2 | R4 | ServicesOfAgent<A> | ServicesOfTool<T>>>
function durable(options: AnyBehaviour): Tool<unknown> {
  return madeFrom(toolOptions.durable, options, (own) => ({ ...build(own), durable: true }))
}

export interface ExternalOptions extends Basics {
  readonly parameters?: AnySchema | undefined
  /** What the answer must fit. Any JSON, by default. */
  readonly answer?: AnySchema | undefined
  /** A call that has no answer by then gets an error result. None by default. */
  readonly timeout?: Duration.DurationInput | undefined
  readonly approval?: boolean | undefined
}

const buildExternal = (options: ExternalOptions): Tool => {
  const { timeout, ...basics } = options
  const execute = (_input: unknown, { waitFor, idempotencyKey }: DurableCall): Effect.Effect<unknown, unknown> =>
    Effect.catchTag(
      waitFor(externalKey(idempotencyKey), { schema: options.answer, timeout }),
      "WaitFailed",
      ({ detail }) => Effect.fail(detail)
    )
  // It runs none of the user's code, so it needs no service. The timeout is its wait's, and no limit on its run.
  return { ...build({ ...basics, execute }), durable: true } as Tool
}

/** Makes a tool whose result comes from outside, through `Sessions.answer`. */
const external = (options: ExternalOptions): Tool => madeFrom(toolOptions.external, options, buildExternal)

/** Makes tools. */
export const Tool = {
  make,
  durable,
  external,
  /** Output that holds images or files. Return it from `execute`, or fail with it. */
  content: (...parts: ReadonlyArray<Content>): unknown => new ToolContent(parts)
}
