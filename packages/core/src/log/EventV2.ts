// The append-only log of every session, and the one path by which anything is written to it.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Stream from "effect/Stream"
import { Database } from "../database/Database.js"
import { countEvent } from "../database/metrics.js"
import { inOrder } from "../database/statements.js"
import type { Transaction } from "../database/Transaction.js"
import type { Change, Head } from "../kernel/Head.js"
import type { ArgumentError, RuntimeError, SessionError, SessionNotFound, StorageError } from "../schema/errors.js"
import type { LiveDelta, SessionEvent } from "../schema/events.js"
import { defaultLimits, type Limits } from "../schema/limits.js"
import { deleteEvents, insertEvents } from "./eventsTable.js"
import { type FollowOptions, follow } from "./follow.js"
import { deleteHead, insertHead, lockHead, moveHeads, moveLockedHead, updateFactsAndClaims } from "./headsTable.js"
import { makeNotices, type Notices } from "./notices.js"
import { makePublish, type Publishable } from "./publish.js"

/** What keeps tables in step with the log, inside the transaction that changes it. */
export interface Projector {
  readonly project: (change: Change, tx: Transaction) => Effect.Effect<void, StorageError>
  /** Removes a session's rows. */
  readonly remove: (head: Head, tx: Transaction) => Effect.Effect<void, StorageError>
}

export interface EventService extends Notices {
  /**
   * Appends events to existing sessions, with their projections and `commit`, in one transaction. If any part fails,
   * nothing is stored and nobody is told.
   */
  readonly publish: <E = never, R = never>(
    events: ReadonlyArray<Publishable>,
    options?: { readonly commit?: Effect.Effect<unknown, E, R> | undefined }
  ) => Effect.Effect<ReadonlyArray<SessionEvent>, SessionError | ArgumentError | E, R>
  /** Reads a log, and follows it if asked. */
  readonly read: (sessionId: string, options?: FollowOptions) => Stream.Stream<SessionEvent | LiveDelta, SessionError>
  /**
   * Stores a change that the runtime has decided on, with its projections, in the caller's transaction or in one of its
   * own. It gives false, and stores nothing, if another writer came first. That can't happen to a log that is `locked`.
   */
  readonly append: (change: Change, options?: { readonly locked: boolean }) => Effect.Effect<boolean, RuntimeError>
  /** Locks a log until the transaction ends. */
  readonly lock: (sessionId: string, tx: Transaction) => Effect.Effect<Head, StorageError | SessionNotFound>
  /** Starts an empty log, which is locked, unless the id is taken. */
  readonly create: (sessionId: string, tx: Transaction) => Effect.Effect<Head | undefined, StorageError>
  /** Deletes a locked log, and its projections. */
  readonly remove: (head: Head, tx: Transaction) => Effect.Effect<void, StorageError>
  /** Sends every later change through this projector, in place of the last one. */
  readonly projectThrough: (projector: Projector) => Effect.Effect<void>
  readonly limits: Limits
}

const make = Effect.fnUntraced(function* (limits: Limits) {
  const database = yield* Database
  const notices = yield* makeNotices(database.reader, database.signals)
  let projector: Projector | undefined

  const announce = (change: Change): void => {
    for (const event of change.events) countEvent(event)
    notices.notify({ type: "committed", sessionId: change.sessionId, change })
  }

  /** All of the changes but their rows in `rewake_logs`. */
  const store = (tx: Transaction, changes: ReadonlyArray<Change>): Effect.Effect<void, StorageError> => {
    const writes = [insertEvents(tx, changes), updateFactsAndClaims(tx, changes)]
    for (const change of changes) {
      if (change.events.length > 0) writes.push(Effect.suspend(() => projector?.project(change, tx) ?? Effect.void))
      // A copy may be a whole import, which must not stay in memory until its commit.
      if (change.copiedFrom === undefined) tx.onCommit(() => announce(change))
    }
    return inOrder(writes)
  }

  const appendGuarded = (
    tx: Transaction,
    changes: ReadonlyArray<Change>
  ): Effect.Effect<ReadonlyArray<boolean>, StorageError> =>
    Effect.flatMap(moveHeads(tx, changes), (moved) =>
      Effect.as(
        store(tx, moved),
        changes.map((change) => moved.includes(change))
      )
    )

  const appendLocked: typeof appendGuarded = (tx, changes) =>
    Effect.as(
      inOrder([...changes.map((change) => moveLockedHead(tx, change)), store(tx, changes)]),
      changes.map(() => true)
    )

  const append: EventService["append"] = (change, options) =>
    database.writeMany(change.sessionId, options?.locked ? appendLocked : appendGuarded, change)

  return EventV2.of({
    ...notices,
    limits,
    append,
    publish: makePublish(database, append, yield* Effect.clock, limits),
    read: (sessionId, options = {}) => follow(database.reader, notices, sessionId, options),
    lock: (sessionId, tx) => lockHead(tx, sessionId),
    create: (sessionId, tx) => insertHead(tx, sessionId),
    remove: (head, tx) =>
      Effect.suspend(() => {
        tx.onCommit(() => notices.notify({ type: "changed", sessionId: head.sessionId }))
        return inOrder([
          projector?.remove(head, tx) ?? Effect.void,
          deleteEvents(tx, head.key),
          deleteHead(tx, head.key)
        ])
      }),
    projectThrough: (next) =>
      Effect.sync(() => {
        projector = next
      })
  })
})

/** The append-only log of every session. */
export class EventV2 extends Context.Tag("rewake/EventV2")<EventV2, EventService>() {
  /** With other limits than the default ones. */
  static readonly layerWith = (options: {
    readonly limits?: Partial<Limits> | undefined
  }): Layer.Layer<EventV2, never, Database> => Layer.scoped(EventV2, make({ ...defaultLimits, ...options.limits }))

  static readonly layer: Layer.Layer<EventV2, never, Database> = EventV2.layerWith({})
}
