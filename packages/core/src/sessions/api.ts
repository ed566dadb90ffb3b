// The interface of `Sessions`, and the options of its calls.

import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { Eventually } from "../agent/promises.js"
import type { AnySchema, SchemaOf } from "../agent/schemas.js"
import type { LiveDelta } from "../schema/deltas.js"
import type * as E from "../schema/errors.js"
import type { EventAmong, Labels, SessionEvent } from "../schema/events.js"
import type { Content, JsonObject, Message } from "../schema/Message.js"
import type { ModelSettings } from "../schema/request.js"
import type { MediaOptions } from "../schema/StoredMedia.js"
import type {
  Receipt,
  Schedule,
  Session,
  SessionState,
  Subscription,
  TurnFailed,
  TurnResult,
  Verification,
  Wait
} from "../schema/views.js"
import type { SessionReads } from "../store/SessionStore.js"
import type { SubscriptionOptions } from "../store/StoredSubscription.js"
import type { FeedItem, FeedOptions } from "../subscriptions/feed.js"
import type { BudgetCalls } from "./budgets.js"
import type { FileCalls } from "./fileCalls.js"
import type { ExportPart } from "./format.js"
import type { MediaCalls } from "./media.js"
import type { OnceKeyCalls } from "./onceKeys.js"
import type { TaskCalls } from "./tasks.js"

type Result<A, Error = never> = Effect.Effect<A, E.SessionError | Error>

/** Options of `Sessions.create`. */
export interface CreateOptions {
  /** Random by default. A session that has this id already is adopted as it is, unless its agent or labels differ. */
  readonly id?: string | undefined
  /** The runtime's first agent by default. */
  readonly agent?: string | undefined
  /** Where its tools work. */
  readonly directory?: string | undefined
  /** Yours, for tools and hooks. The model never sees it. */
  readonly metadata?: JsonObject | undefined
  /** To find, limit and bill it by. They never change, and its subagents and forks have them too. */
  readonly labels?: Labels | undefined
  /** A history to start from. */
  readonly messages?: ReadonlyArray<Message> | undefined
  /** With `omit`, a note takes the place of each of those messages that a `beforeInput` hook rejects. `fail` by default. */
  readonly ifRejected?: "fail" | "omit" | undefined
}

/** An input for a session. */
export interface Prompt {
  /** Makes it safe to send again. Random by default. */
  readonly id?: string | undefined
  readonly content: string | ReadonlyArray<Content>
  /** `steer` (the default) joins a running turn at its next step. `queue` waits for a turn of its own. */
  readonly delivery?: "steer" | "queue" | undefined
  /** Holds it until then. */
  readonly deliverAt?: Date | number | undefined
  /** `false` stores it without asking for a run. */
  readonly resume?: boolean | undefined
  /** `waive` runs its turn's tools without approval. `ask` insists on it, whatever the worker's own setting. */
  readonly approvals?: "ask" | "waive" | undefined
  /** Laid over the session's metadata during its turn. */
  readonly metadata?: JsonObject | undefined
  /** What its turn's final text must fit, as JSON. Such an input is queued by default. */
  readonly output?: AnySchema | undefined
}

/** Options of a call that changes a session's state. */
export interface ControlOptions {
  /** From any other state, the call fails with `StateConflict` and writes nothing. */
  readonly onlyFrom?: ReadonlyArray<SessionState> | undefined
}

/** Options of `Sessions.wait` and `resultOrWaits`. */
export interface WaitOptions {
  /** Also waits for the tasks that its turn began and the turns that their results go into, and gives the last of those results. */
  readonly tasks?: boolean | undefined
}

/** Options of `Sessions.events`. */
export interface EventsOptions extends MediaOptions {
  /** Start after this seq. From the beginning by default. */
  readonly after?: number | undefined
  /** Go on with new events, from any process, instead of ending at the last stored one. */
  readonly follow?: boolean | undefined
  /** Read backwards, newest first, from this seq down to the one after `after`. It can't go with `follow`. */
  readonly backFrom?: number | undefined
}

/** What `Sessions.configure` changes. */
export interface Configuration {
  /** Where its tools work from now on. No file is moved. */
  readonly directory?: string | undefined
  readonly model?: string | undefined
  /** Laid over the settings so far. */
  readonly settings?: ModelSettings | undefined
  /** Names of the agent's `optionalTools`, or of any extension's tools. */
  readonly addTools?: ReadonlyArray<string> | undefined
  readonly removeTools?: ReadonlyArray<string> | undefined
  /** Tools of this session alone, which `answer` answers, as it does a `Tool.external`. They replace the last such list. */
  readonly externalTools?:
    | ReadonlyArray<{ readonly name: string; readonly description: string; readonly parameters: JsonObject }>
    | undefined
  /** Ends all of its standing approvals. */
  readonly revokeApprovals?: boolean | undefined
}

/** `delivered`: its wait has it, now or from before. `kept`: its wait has not begun. */
export type AnswerStatus = "delivered" | "kept"

/** How far a long operation has got, in sessions. */
export interface Progress {
  readonly done: number
  /** Missing if it can't be known yet. */
  readonly total?: number | undefined
}

type Uncontrollable = E.StateConflict | E.InvalidArgument

type Unawaitable = E.InputNotFound | E.WaitInTransaction

type Undecidable = E.ApprovalNotFound | E.ApprovalConflict

/** What an application calls. A write that is made inside `sql.withTransaction` joins that transaction. */
export interface SessionsService extends SessionReads, OnceKeyCalls, BudgetCalls, FileCalls, MediaCalls, TaskCalls {
  readonly create: (options?: CreateOptions) => Result<Session, E.ArgumentError | E.SessionExists | E.InputRejected>
  /** Stores an input, then wakes the session. `commit` runs in the same transaction, unless the input is a repeat. */
  readonly prompt: <Error = never, R = never>(
    sessionId: string,
    input: Prompt & { readonly commit?: Effect.Effect<unknown, Error, R> | undefined }
  ) => Effect.Effect<Receipt, E.SessionError | E.ArgumentError | E.InputConflict | E.InputRejected | Error, R>
  /** Withdraws a pending input. Doing it twice is harmless. */
  readonly cancel: (sessionId: string, inputId: string) => Result<void, E.InputNotFound | E.InputDelivered>
  /** The result of the turn that took the input, through any recoveries. Giving up the wait doesn't stop the work. */
  readonly wait: (sessionId: string, inputId: string, options?: WaitOptions) => Result<TurnResult, Unawaitable>
  /** The same, but it ends early with the approvals, questions and spent budgets that the session or a subagent needs someone for. */
  readonly resultOrWaits: (
    sessionId: string,
    inputId: string,
    options?: WaitOptions
  ) => Result<
    | { readonly result: TurnResult; readonly waits?: undefined }
    | { readonly waits: ReadonlyArray<Wait>; readonly result?: undefined },
    Unawaitable
  >
  /** Prompts, waits, and gives the answer as `output` decodes it. */
  readonly ask: <A = unknown>(
    sessionId: string,
    input: Omit<Prompt, "output"> & { readonly output: SchemaOf<A> | JsonObject }
  ) => Result<
    A,
    TurnFailed | E.ArgumentError | E.InputConflict | E.InputRejected | E.InputNotFound | E.WaitInTransaction
  >

  /** The log, with no gap and no repeat. `deltas` adds what streams in between, to a follower. */
  readonly events: {
    (
      sessionId: string,
      options?: EventsOptions & { readonly deltas?: false | undefined }
    ): Stream.Stream<SessionEvent, E.SessionError | E.InvalidArgument>
    (
      sessionId: string,
      options: EventsOptions & { readonly deltas: boolean | undefined }
    ): Stream.Stream<SessionEvent | LiveDelta, E.SessionError | E.InvalidArgument>
  }

  /** Ends the open turn as `aborted`, cancels the background tasks, and holds the pending inputs. It returns once that is stored. */
  readonly interrupt: (
    sessionId: string,
    reason?: string,
    options?: ControlOptions & { readonly keepTasks?: boolean | undefined }
  ) => Result<void, Uncontrollable>
  /** Takes hold when the running step ends, and lasts until `resume`. The same goes for its subagents and tasks. */
  readonly pause: (sessionId: string, options?: ControlOptions) => Result<void, Uncontrollable>
  /**
   * Lifts a pause, a stop or a hold, and has the session run. One that has no such reason to run, and whose last turn
   * was cut short, is told to go on. It returns once that is stored.
   */
  readonly resume: (sessionId: string, options?: ControlOptions) => Result<void, Uncontrollable>
  /** Holds every session that has work or a schedule, as the runtime does by itself in a database that it finds restored. */
  readonly hold: () => Effect.Effect<{ readonly sessions: number }, E.RuntimeError>
  /** Lets a held session go on, with its subagents, or all of them. The model is told that work may have happened since. */
  readonly proceed: (what: string | { readonly all: true }) => Result<{ readonly sessions: number }, E.InvalidArgument>
  /** The ids of the sessions that this process is executing. */
  readonly active: Effect.Effect<ReadonlyArray<string>, E.RuntimeClosed>
  /** This process's metrics and the depth of the queue, in Prometheus's text format. */
  readonly metrics: () => Effect.Effect<string, E.RuntimeClosed>

  /** `sessionId` is the session that asked, or its root. An `input` runs in place of the model's, and the model is told. */
  readonly approve: (
    sessionId: string,
    approvalId: string,
    options?: {
      readonly by?: string | undefined
      readonly input?: unknown
      /** One of the wait's `offers`. Calls of that kind then need no approval for the rest of the session. */
      readonly standing?: string | undefined
    }
  ) => Result<void, Undecidable | E.ArgumentError>
  /** The model gets an error result with the reason. */
  readonly deny: (
    sessionId: string,
    approvalId: string,
    reason?: string,
    options?: { readonly by?: string | undefined }
  ) => Result<void, Undecidable | E.ArgumentError>
  /**
   * Answers an external tool, or a durable tool's `waitFor`, of the session or of a subagent whose root it is. One that
   * comes before its wait is kept for the session that it names.
   */
  readonly answer: (
    sessionId: string,
    key: string,
    value: unknown,
    options?: {
      readonly by?: string | undefined
      /** The work that was waited for went wrong, and `value` is a text that says how. */
      readonly failed?: boolean | undefined
    }
  ) => Result<AnswerStatus, E.ArgumentError | E.AnswerConflict>
  /** Applies from the next step on. */
  readonly configure: (sessionId: string, changes: Configuration) => Result<void, E.ArgumentError>
  /** Runs an extension's command in this process. */
  readonly command: (
    sessionId: string,
    name: string,
    input?: unknown
  ) => Result<unknown, E.InvalidArgument | E.ExtensionFailed>
  /** Stores an event of an extension's type, with an input if there is one. If that is a repeat, neither is stored. */
  readonly ingest: (
    sessionId: string,
    event: { readonly type: string; readonly data: unknown; readonly input?: Prompt | undefined }
  ) => Result<
    { readonly receipt?: Receipt | undefined },
    E.ArgumentError | E.InputConflict | E.InputRejected | E.ExtensionFailed
  >

  /**
   * Replaces older messages with a summary. On an idle session it waits for the outcome, unless `wait` is false.
   * On any other it answers `scheduled`, and the compaction comes before the next step.
   */
  readonly compact: (
    sessionId: string,
    options?: {
      readonly wait?: boolean | undefined
      /** What the summary should keep, or leave out. */
      readonly instructions?: string | undefined
    }
  ) => Result<
    "compacted" | "unchanged" | "scheduled",
    E.CompactionFailed | E.InvalidArgument | E.InputRejected | E.WaitInTransaction
  >
  /** Empties the model's context. Refused during a turn. */
  readonly clear: (sessionId: string) => Result<void, E.StateConflict>
  /** Replaces the model's context with `messages`, repaired where they need it. Refused during a turn. */
  readonly restore: (
    sessionId: string,
    messages: ReadonlyArray<Message>,
    options?: Pick<CreateOptions, "ifRejected">
  ) => Result<void, E.ArgumentError | E.StateConflict | E.InputRejected>

  /** The session and its subagents, or all sessions, as JSON Lines. Each element is a line, with its newline. */
  readonly export: (
    what: string | { readonly all: true },
    options?: {
      /** A session's export has its `schedules` and `onceKeys` too. That of all also has the other parts. */
      readonly without?: ReadonlyArray<ExportPart> | undefined
    }
  ) => Stream.Stream<string, E.SessionError | E.InvalidArgument>
  /** Stores all of an export, or none. Its sessions stay still until prompted or resumed, unless `resume` is set. */
  readonly import: <Error, R>(
    source: Stream.Stream<string | Uint8Array, Error, R>,
    options?: {
      readonly resume?: boolean | undefined
      readonly onProgress?: ((progress: Progress) => void) | undefined
    }
  ) => Effect.Effect<
    ReadonlyArray<string>,
    E.RuntimeError | E.InvalidArgument | E.InvalidExport | E.SessionExists | E.ExtensionFailed | Error,
    R
  >
  /** Checks the log of one session, or of all, and the read tables against it. `rebuild` mends those tables. */
  readonly verify: (options?: {
    readonly sessionId?: string | undefined
    readonly rebuild?: boolean | undefined
    readonly onProgress?: ((progress: Progress) => void) | undefined
  }) => Effect.Effect<Verification, E.RuntimeError | E.InvalidArgument | E.SessionNotFound>
  /** Removes the session and its subagents, and stops their work. Its forks stay. */
  readonly delete: (sessionId: string) => Effect.Effect<void, E.RuntimeError | E.SessionNotFound | E.ExtensionFailed>
  /** Deletes the sessions that have been still for `olderThan` and have no work, schedule or undelivered event. It counts subagents too. */
  readonly prune: (options: {
    readonly olderThan: Duration.DurationInput
    readonly labels?: Labels | undefined
    /** Only counts them. */
    readonly dryRun?: boolean | undefined
    readonly onProgress?: ((progress: Progress) => void) | undefined
  }) => Effect.Effect<{ readonly sessions: number }, E.RuntimeError | E.InvalidArgument | E.ExtensionFailed>

  /**
   * Gives `handler` the events of all sessions, each at least once and each session's in order, until it is interrupted
   * or the subscription is removed. A failure is tried again, and holds up only its session.
   */
  readonly subscribe: <R = never, Types extends string = string>(
    options: SubscriptionOptions<Types> &
      MediaOptions & {
        /** Commits the handler's SQL together with the subscription's position, so that it happens exactly once. */
        readonly transactional?: boolean | undefined
        /** How many sessions are handled at once. 16 by default. */
        readonly concurrency?: number | undefined
      },
    // biome-ignore lint/suspicious/noConfusingVoidType: a plain function that returns nothing is a handler too.
    handler: (event: EventAmong<Types>) => Eventually<unknown, R> | void
  ) => Effect.Effect<void, E.RuntimeError | E.ArgumentError | E.WaitInTransaction, R>
  /** A subscription as a numbered stream. */
  readonly feed: <Types extends string = string>(
    options: FeedOptions<Types>
  ) => Stream.Stream<FeedItem<EventAmong<Types>>, E.SessionError | E.ArgumentError | E.WaitInTransaction>
  readonly subscriptions: () => Effect.Effect<ReadonlyArray<Subscription>, E.RuntimeError>
  /** Forgets a subscription and its position. Doing it twice is harmless. */
  readonly unsubscribe: (name: string) => Effect.Effect<void, E.RuntimeError | E.ArgumentError>

  /** Queues a prompt at each time that `cron` names in `timeZone`. It replaces the session's schedule with this `id`. */
  readonly schedule: (
    sessionId: string,
    schedule: Pick<Prompt, "content" | "metadata" | "approvals"> & {
      readonly id: string
      readonly cron: string
      readonly timeZone: string
      /** `skip` leaves a firing out while the session has a turn under way, or an input that is about to start one. The default is `queue`. */
      readonly ifBusy?: Schedule["ifBusy"] | undefined
      /** With `fail`, a different schedule that has this `id` is left as it is. The default is `replace`. */
      readonly ifExists?: "replace" | "fail" | undefined
    }
  ) => Result<Schedule, E.ArgumentError | E.InputRejected | E.ScheduleExists>
  readonly schedules: (options?: {
    readonly sessionId?: string | undefined
    readonly labels?: Labels | undefined
  }) => Result<ReadonlyArray<Schedule>, E.InvalidArgument>
  /** Doing it twice is harmless. */
  readonly unschedule: (sessionId: string, id: string) => Result<void, E.ArgumentError>
}
