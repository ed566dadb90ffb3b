// Every change to a read table goes through here: the runtime's own tables, and those that an application registers.

import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { messageIn } from "../database/background.js"
import { withTransactionTimeLimit } from "../database/deadline.js"
import { inOrder } from "../database/statements.js"
import type { Transaction } from "../database/Transaction.js"
import type { Change, Head } from "../kernel/Head.js"
import { canonical, deepFreeze } from "../kernel/values.js"
import { EventV2, type Projector } from "../log/EventV2.js"
import type { ReadError } from "../log/eventsTable.js"
import { ProjectionFailed } from "../log/publish.js"
import type { StorageError } from "../schema/errors.js"
import type { SessionEvent } from "../schema/events.js"
import { projectChange, projectedTables, refold, removeRows, rowsOf } from "./projections.js"
import { leaveResets, noteProjection, takeResets } from "./resetsTable.js"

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

export interface ProjectorService extends Projector {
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

const runCode = (name: string, code: () => Effect.Effect<unknown, unknown>): Effect.Effect<void, StorageError> =>
  withTransactionTimeLimit(
    Effect.catchAllCause(Effect.suspend(code), (cause) =>
      cause._tag === "Fail" && cause.error instanceof ProjectionFailed
        ? cause.error
        : new ProjectionFailed(name, messageIn(cause))
    )
  )

const wants = ({ types }: Projection, { type }: SessionEvent): boolean => types?.includes(type) ?? true

const projectEach = (
  projections: Iterable<Projection>,
  { events, copiedFrom }: Change
): Effect.Effect<void, StorageError> =>
  inOrder(
    events.flatMap((event) =>
      [...projections]
        .filter((projection) => wants(projection, event))
        .map(({ name, project }) =>
          runCode(name, () => project(deepFreeze(event), { copied: copiedFrom !== undefined }))
        )
    )
  )

const resetEach = (
  projections: Iterable<Projection>,
  { sessionId }: Pick<Head, "sessionId">
): Effect.Effect<void, StorageError> =>
  inOrder([...projections].map(({ name, reset }) => (reset ? runCode(name, () => reset(sessionId)) : Effect.void)))

export const makeProjector = (): ProjectorService => {
  const registered = new Set<Projection>()
  /** Those that other processes can't know of yet. */
  const unnoted = new Set<Projection>()
  const projections = (): ReadonlyArray<string> => [...registered].map(({ name }) => name)

  const finishDelete: ProjectorService["finishDelete"] = (sessionId, tx) =>
    Effect.flatMap(takeResets(tx, sessionId, projections()), (owing) =>
      resetEach(
        [...registered].filter(({ name }) => owing.includes(name)),
        { sessionId }
      )
    )

  /** A session must never meet the rows of an earlier one with its id: not in a projection, and not in a hook or a tool. */
  const beforeProjecting = (
    { sessionId, before, after, events }: Change,
    tx: Transaction
  ): Effect.Effect<void, StorageError> => {
    const noting = [...unnoted].map((projection) => {
      tx.onCommit(() => unnoted.delete(projection))
      return noteProjection(tx, projection.name, projection.types)
    })
    const begins = before.state.seq === -1 || (before.claim.owner === null && after.claim.owner !== null)
    const isWanted = [...registered].some((projection) => events.some((event) => wants(projection, event)))
    return inOrder(begins || isWanted ? [...noting, finishDelete(sessionId, tx)] : noting)
  }

  return {
    project: (change, tx) =>
      registered.size === 0
        ? projectChange(change, tx)
        : inOrder([projectChange(change, tx), beforeProjecting(change, tx), projectEach(registered, change)]),

    remove: (head, tx) =>
      inOrder([resetEach(registered, head), leaveResets(tx, head, projections()), removeRows(head, tx)]),

    projections,
    finishDelete,
    register: <R>({ name, types, project, reset }: Projection<R>) =>
      Effect.flatMap(Effect.context<R>(), (services) => {
        const provided: Projection = {
          name,
          types,
          project: (event, how) => Effect.provide(project(event, how), services),
          reset: reset && ((sessionId) => Effect.provide(reset(sessionId), services))
        }
        return Effect.acquireRelease(
          Effect.sync(() => {
            registered.add(provided)
            if (reset !== undefined) unnoted.add(provided)
          }),
          () => Effect.sync(() => registered.delete(provided) && unnoted.delete(provided))
        )
      }),

    rebuild: Effect.fnUntraced(function* (head, tx, which) {
      // Only a projection that can be emptied can be made again.
      const others = which === "all" ? [...registered].filter(({ reset }) => reset !== undefined) : []
      const before = yield* rowsOf(head, tx)
      if (others.length > 0) yield* finishDelete(head.sessionId, tx)
      yield* resetEach(others, head)
      const { state, facts } = yield* refold(head, tx, (page) => projectEach(others, page))
      const after = yield* rowsOf(head, tx)
      const stateDiffers = canonical([head.state, head.facts]) !== canonical([state, facts])
      const differing = projectedTables.filter((_table, index) => before[index] !== after[index])
      return [
        ...(stateDiffers ? ["Its stored state differs from what its log gives."] : []),
        ...differing.map((table) => `Its rows in ${table} differ from what its log gives.`)
      ]
    })
  }
}

/** Keeps the read tables in step with the log, and can rebuild them from it. */
export class SessionProjector extends Context.Tag("rewake/SessionProjector")<SessionProjector, ProjectorService>() {
  static readonly layer: Layer.Layer<SessionProjector, never, EventV2> = Layer.effect(
    SessionProjector,
    Effect.flatMap(EventV2, (events) =>
      Effect.tap(Effect.sync(makeProjector), (projector) => events.projectThrough(projector))
    )
  )
}
