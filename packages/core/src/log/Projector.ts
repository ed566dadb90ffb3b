// What the log needs of whatever keeps tables in step with it. `store/SessionProjector.ts` has the real one.

import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Transaction } from "../database/Transaction.js"
import type { Change, Head } from "../kernel/Head.js"
import { StorageError } from "../schema/errors.js"
import type { SessionEvent } from "../schema/events.js"
import type { ReadError } from "./eventsTable.js"

/** Keeps a table of your own in step with the log. Its code has 5 s, may be run again, and must do nothing but SQL. */
export interface Projection<R = never> {
  readonly name: string
  /** The types of event that it wants. All, by default. */
  readonly types?: ReadonlyArray<string> | undefined
  /**
   * Runs in the transaction that stores the event, which is not stored if this fails. An event is `copied` if it comes
   * from a fork's parent, an import or a rebuild.
   */
  readonly project: (event: SessionEvent, how: { readonly copied: boolean }) => Effect.Effect<unknown, unknown, R>
  /** Removes what `project` wrote for a session. With it, a delete and a rebuild cover your table too. */
  readonly reset?: ((sessionId: string) => Effect.Effect<unknown, unknown, R>) | undefined
}

/** Keeps tables in step with the log, inside the transaction that changes it. */
export interface ProjectorService {
  /** A change has no events if only the session's owner changed. */
  readonly project: (change: Change, tx: Transaction) => Effect.Effect<void, StorageError>
  /** Removes a session's rows. */
  readonly remove: (head: Head, tx: Transaction) => Effect.Effect<void, StorageError>
  /** Adds a projection of what this process stores, until the scope closes. */
  readonly register: <R>(projection: Projection<R>) => Effect.Effect<void, never, R | Scope.Scope>
  /** The names of the projections that are registered now. */
  readonly projections: () => ReadonlyArray<string>
  /** Has those projections remove their rows for a session with this id, which a process without them has deleted. */
  readonly finishDelete: (sessionId: string, tx: Transaction) => Effect.Effect<void, StorageError>
  /** Makes a locked session's state and rows anew from its log, and says what that changed. `all` includes registered projections. */
  readonly rebuild: (
    head: Head,
    tx: Transaction,
    which: "own" | "all"
  ) => Effect.Effect<ReadonlyArray<string>, ReadError>
}

export class Projector extends Context.Tag("rewake/SessionProjector")<Projector, ProjectorService>() {}

export const projectionFailed = (name: string, detail: string, isInvalidEvent = false): StorageError =>
  new StorageError({ reason: "failed", detail, projection: { name, isInvalidEvent } })
