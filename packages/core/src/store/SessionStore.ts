// Every read of a session goes through here: an application's, and those by which a worker finds and runs its work.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { Database } from "../database/Database.js"
import type { Head } from "../kernel/Head.js"
import { History } from "../kernel/History.js"
import type { InboxEntry } from "../kernel/inbox.js"
import { eventAt } from "../log/eventsTable.js"
import { readable, readHead } from "../log/headsTable.js"
import {
  type ArgumentError,
  InputNotFound,
  type InvalidArgument,
  type RuntimeError,
  type SessionError,
  type SessionNotFound,
  type StorageError
} from "../schema/errors.js"
import type { ModelRequest } from "../schema/request.js"
import type { PendingInput, Session, StoredMessage, TurnResult } from "../schema/views.js"
import { checkListOptions, checkUsageOptions, type UsageOptions } from "./filters.js"
import { Host } from "./Host.js"
import { catchUp, type EventSource, eventsIn, loadContext, rebuildRequest } from "./history.js"
import { inboxFront, inputStatus, pendingInputs } from "./inputsTable.js"
import { findSessionRow, type ListOptions, listSessionRows } from "./listing.js"
import { looksDead, ownersWithClaims, readOwner } from "./ownersTable.js"
import { receiptOf } from "./SessionInput.js"
import { type Claimed, claimedBy, type Runnable, runnableSessions, type WorkerScope } from "./scheduling.js"
import { queryUsage, type UsageGroup } from "./usageTable.js"
import { resultView, sessionView, unlessHalted } from "./views.js"

/** The reads that `Sessions` offers too. */
export interface SessionReads {
  readonly get: (sessionId: string) => Effect.Effect<Session, SessionError>
  /** Newest first. */
  readonly list: (
    options?: ListOptions
  ) => Effect.Effect<
    { readonly sessions: ReadonlyArray<Session>; readonly next?: string | undefined },
    RuntimeError | ArgumentError
  >
  /** The inputs that the model has not seen yet, oldest first. */
  readonly inputs: (sessionId: string) => Effect.Effect<ReadonlyArray<PendingInput>, SessionError>
  /** The whole `transcript` (the default), or only the `context` that the model gets now. */
  readonly messages: (
    sessionId: string,
    options?: { readonly view?: "transcript" | "context" | undefined }
  ) => Effect.Effect<ReadonlyArray<StoredMessage>, SessionError | InvalidArgument>
  /** Exactly what the `Model` was given in the last step that began at or before `seq`. */
  readonly request: (sessionId: string, seq: number) => Effect.Effect<ModelRequest, SessionError | InvalidArgument>
  /** What model calls have used, with each token counted once. Deleting a session doesn't change it. */
  readonly usage: (options?: UsageOptions) => Effect.Effect<ReadonlyArray<UsageGroup>, RuntimeError | ArgumentError>
}

export interface StoreService extends SessionReads, EventSource {
  /** An input's result, or nothing while it has none. */
  readonly result: (
    sessionId: string,
    inputId: string
  ) => Effect.Effect<TurnResult | undefined, SessionError | InputNotFound>
  /** The end of a session's log, which a worker decides on. */
  readonly head: (sessionId: string) => Effect.Effect<Head, StorageError | SessionNotFound>
  /** The pending inputs that a decision at the time `now` has to know. */
  readonly inbox: (head: Head, now: number) => Effect.Effect<ReadonlyArray<InboxEntry>, StorageError>
  /** A page of the sessions that have work at the time `now`, and no owner. */
  readonly runnable: (
    scope: WorkerScope,
    now: number,
    after?: Runnable
  ) => Effect.Effect<ReadonlyArray<Runnable>, StorageError>
  /** The sessions whose claims name this owner. */
  readonly claimed: (scope: WorkerScope, owner: string) => Effect.Effect<ReadonlyArray<Claimed>, StorageError>
}

const make = Effect.gen(function* () {
  const { reader } = yield* Database
  const host = yield* Host
  const source = eventsIn(reader)
  const readableHead = (sessionId: string): Effect.Effect<Head, SessionError> =>
    Effect.flatMap(readHead(reader, sessionId), readable)

  return SessionStore.of({
    ...source,
    head: (sessionId) => readHead(reader, sessionId),
    inbox: (head, now) => inboxFront(reader, head, now),
    runnable: (scope, now, after) => runnableSessions(reader, scope, now, after),
    claimed: (scope, owner) => claimedBy(reader, scope, owner),

    get: Effect.fnUntraced(function* (sessionId) {
      const row = yield* findSessionRow(reader, sessionId)
      return yield* sessionView(reader, row, row.owner !== null && looksDead(host, yield* readOwner(reader, row.owner)))
    }),

    list: Effect.fnUntraced(function* (options = {}) {
      const page = yield* checkListOptions(options)
      const dead = (yield* ownersWithClaims(reader)).filter((owner) => looksDead(host, owner)).map(({ id }) => id)
      const found = yield* listSessionRows(reader, options, page, dead)
      const rows = found.slice(0, page.size - 1)
      const sessions = yield* Effect.forEach(rows, (row) => sessionView(reader, row, dead.includes(row.owner ?? "")))
      return found.length > rows.length ? { sessions, next: String(rows.at(-1)?.key) } : { sessions }
    }),

    inputs: Effect.fnUntraced(function* (sessionId) {
      const head = yield* readableHead(sessionId)
      return yield* Effect.forEach(yield* pendingInputs(reader, head.key), ({ seq }) =>
        Effect.map(eventAt(reader, head, seq, "input/admitted"), (event) => {
          const { content, deliverAt, source } = event.data
          return { ...receiptOf(event), content, deliverAt, source, held: seq <= head.state.heldThroughSeq }
        })
      )
    }),

    messages: Effect.fnUntraced(function* (sessionId, options) {
      const head = yield* readableHead(sessionId)
      const { context, seq } = head.state
      const { messages, origins } = yield* options?.view === "context"
        ? loadContext(source, head, context, seq)
        : catchUp(source, head, new History(-1, undefined, true), seq)
      return messages.map((message, index) => Object.freeze({ ...message, seq, time: 0, ...origins[index] }))
    }),

    request: (sessionId, seq) => Effect.flatMap(readableHead(sessionId), (head) => rebuildRequest(reader, head, seq)),

    usage: (options = {}) => Effect.flatMap(checkUsageOptions(options), (query) => queryUsage(reader, query)),

    result: Effect.fnUntraced(function* (sessionId, inputId) {
      const { key, halt, status, settled } = yield* inputStatus(reader, sessionId, inputId)
      if (status === null) return yield* new InputNotFound({ sessionId, inputId })
      if (settled !== null) return yield* resultView(reader, { key, sessionId }, { id: inputId, status }, settled)
      return halt === null ? undefined : yield* Effect.flatMap(readableHead(sessionId), unlessHalted)
    })
  })
})

/** Reads sessions, their inputs and their messages. */
export class SessionStore extends Context.Tag("rewake/SessionStore")<SessionStore, StoreService>() {
  static readonly layer: Layer.Layer<SessionStore, never, Database> = Layer.effect(SessionStore, make)
}

/** For a layer whose type doesn't demand a store: the one that it is given, or else the default one. */
export const givenStore: Effect.Effect<StoreService, never, Database> = Effect.flatMap(
  Effect.serviceOption(SessionStore),
  Option.match({ onSome: Effect.succeed, onNone: () => make })
)
