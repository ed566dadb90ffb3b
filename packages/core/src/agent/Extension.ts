// Extensions: named bundles of tools, rules, hooks, commands, providers and event types.

import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { ModelCall, ModelInfo, ModelService } from "../model/Model.js"
import type { SessionEvent } from "../schema/events.js"
import type { Content, Message } from "../schema/Message.js"
import type { ModelRequest, ModelResponse } from "../schema/request.js"
import type { SessionContext, Settled, Tool, WorkspaceContext } from "./Tool.js"

/** What a hook gives back. It may fail with anything. */
type Hook<A, R> = Effect.Effect<A, unknown, R>

/** A tool's result as the model will see it. */
export interface ToolOutcome {
  readonly content: ReadonlyArray<Content>
  readonly isError: boolean
}

/** An event type of an extension's own. Its events are ignorable: a process without the extension skips them. */
export interface EventType<R = never> {
  /** As `noun/verb`. */
  readonly type: string
  readonly schema: Schema.Schema.AnyNoContext
  /** Runs in the transaction that stores the event, in a fork and an import too. It must do nothing but SQL. */
  readonly project?: ((data: unknown, event: { sessionId: string; seq: number }) => Hook<unknown, R>) | undefined
  /** Removes what `project` wrote for a session. With it, a delete and a rebuild cover your table too. */
  readonly reset?: ((sessionId: string) => Hook<unknown, R>) | undefined
}

/** What an extension adds to the runtime. Lists and hooks apply in the order of the extensions. */
export interface Contributions<R = never> {
  readonly tools?: ReadonlyArray<Tool<R>>
  /**
   * The tools that it has now for this session, in place of `tools`. It is asked before each step and each call, so give the
   * same array for as long as nothing changes. `undefined` says that it can't tell, and calls of a missing tool then wait.
   */
  readonly currentTools?: (context: SessionContext) => Hook<ReadonlyArray<Tool<R>> | undefined, R>
  /** Run by `Sessions.command`. */
  readonly commands?: Readonly<Record<string, (input: unknown, context: SessionContext) => Hook<unknown, R>>>
  /** Text that follows the system prompt. */
  readonly rules?: Readonly<Record<string, string | ((context: SessionContext) => Hook<string, R>)>>
  /**
   * Texts by name, for what changes over time, such as the date or a file. It is asked before each turn and after a summary.
   * A text joins the history if the model lacks it, so it is in the log, keeps the prompt cache, and is not asked for in a replay.
   */
  readonly briefing?: (context: WorkspaceContext) => Hook<Readonly<Record<string, string | undefined>> | undefined, R>
  /** Each rewrites the messages before a step or a summary. The history itself stays as it is. */
  readonly messageBuilders?: Readonly<
    Record<string, (messages: ReadonlyArray<Message>, context: SessionContext) => Hook<ReadonlyArray<Message>, R>>
  >
  /** By the prefix that they serve: `local` gets the calls for `local:NAME`. */
  readonly providers?: Readonly<Record<string, ModelService>>
  readonly events?: ReadonlyArray<EventType<R>>
  /** May reject an input, or change its content, before anything of it is stored. If it fails, the input is refused. */
  readonly beforeInput?: (
    input: { readonly content: ReadonlyArray<Content> },
    context: SessionContext
  ) => Hook<{ readonly reject: string } | { readonly content: string | ReadonlyArray<Content> } | undefined, R>
  /** Sees every request just before it is sent, retries and summaries too. It may end the turn, or put the call off. */
  readonly beforeModel?: (
    call: {
      readonly purpose: ModelCall["purpose"]
      readonly model: string
      /** Counted from 1, since the model's last response. */
      readonly attempt: number
      readonly request: ModelRequest
    },
    context: SessionContext
  ) => Hook<{ readonly stop: string } | { readonly waitUntil: Date | number } | undefined, R>
  /** Sees every response before it is stored or shown. It may change it, ask for another with guidance, or end the turn. */
  readonly afterModel?: (
    response: Pick<ModelResponse, "content" | "stopReason"> & { readonly purpose: ModelCall["purpose"] },
    context: SessionContext
  ) => Hook<
    | { readonly content: string | ModelResponse["content"] }
    | { readonly retry: string }
    | { readonly stop: string }
    | undefined,
    R
  >
  /** Has the last word on what a request holds. For a summary, only its `messages` count. */
  readonly prepareTurn?: (
    request: {
      readonly purpose: ModelCall["purpose"]
      readonly system: string
      readonly messages: ReadonlyArray<Message>
      /** The same messages, as any provider would accept them. */
      readonly safeMessages: ReadonlyArray<Message>
      readonly model: ModelInfo
    },
    context: SessionContext
  ) => Hook<{ readonly system?: string; readonly messages?: ReadonlyArray<Message> } | undefined, R>
  /** May block a call, with a reason for the model, or change its input. If it fails, the call is blocked. */
  readonly beforeTool?: (
    call: { readonly name: string; readonly input: unknown },
    context: SessionContext
  ) => Hook<{ readonly block: string } | { readonly input: unknown } | undefined, R>
  /** May change a result. If it fails, the model gets an error in the result's place. */
  readonly afterTool?: (
    call: { readonly name: string; readonly input: unknown; readonly result: ToolOutcome },
    context: SessionContext
  ) => Hook<{ readonly content?: string | ReadonlyArray<Content>; readonly isError?: boolean } | undefined, R>
  /** Asked before too many mistakes end a turn. With guidance for the model, the turn goes on. */
  readonly onMistakes?: (
    mistakes: { readonly count: number; readonly failures: ReadonlyArray<{ tool: string; error: string }> },
    context: SessionContext
  ) => Hook<{ readonly guidance: string } | undefined, R>
  /** Hears what this process commits, afterwards. It can't hold up a session, and catches up from the log if it falls behind. */
  readonly onEvent?: (event: SessionEvent) => Hook<unknown, R>
}

/** A named bundle of tools, hooks and more. `R` is the services that it needs. */
export interface Extension<R = never> {
  readonly name: string
  /** The agents whose sessions get its tools, rules and hooks. All, by default. `onEvent` hears of every session. */
  readonly agents?: ReadonlyArray<string> | undefined
  /** Runs once at start-up, in a scope that closes with the runtime. */
  readonly setup: Effect.Effect<Contributions<R>, unknown, R | Scope.Scope>
}

/** The services that the hooks, tools and lists in `T` need. */
type Needs<T> =
  T extends Effect.Effect<unknown, unknown, infer R>
    ? R
    : T extends Schema.Schema.Any | string
      ? never
      : T extends (...args: never) => infer Result
        ? Needs<Result>
        : T extends Tool<infer R>
          ? R
          : T extends ReadonlyArray<infer Item>
            ? Needs<Item>
            : T extends object
              ? { [Key in keyof T]-?: Needs<T[Key]> }[keyof T]
              : never

/** Makes a function that is no hook a type error, as `beforeToolCall` is. */
export type OnlyKnownHooks<C> = {
  readonly [Key in Exclude<keyof C, keyof Contributions>]: C[Key] extends (...args: never) => unknown ? never : C[Key]
}

/** Makes extensions. */
export const Extension = {
  /** Makes an extension, and gathers what it needs into its type. */
  make: <C extends Contributions<unknown> & OnlyKnownHooks<C>, R = never>(options: {
    readonly name: string
    readonly agents?: ReadonlyArray<string> | undefined
    readonly setup: Effect.Effect<C, unknown, R>
  }): Extension<Settled<Exclude<R, Scope.Scope> | Needs<C>>> =>
    options as Extension<Settled<Exclude<R, Scope.Scope> | Needs<C>>>,

  /** Makes an event type whose projector gets its data decoded. */
  event: <A, I, R = never, R2 = never>(options: {
    readonly type: string
    readonly schema: Schema.Schema<A, I>
    readonly project?: (data: A, event: { sessionId: string; seq: number }) => Hook<unknown, R>
    readonly reset?: (sessionId: string) => Hook<unknown, R2>
  }): EventType<Settled<R | R2>> => options as EventType<Settled<R | R2>>
}
