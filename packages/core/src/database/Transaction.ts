// Where the runtime's own SQL runs: on the committed data, or in a transaction.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { StorageError } from "../schema/errors.js"
import { loggingDefects } from "./background.js"
import type { DriverService, DriverTransaction, Params, Queries } from "./Driver.js"
import { type Dialect, dialects } from "./dialect.js"
import type { HeldRows } from "./HeldRows.js"
import { type RowWrite, writeAll } from "./statements.js"

/** Somewhere to run SQL: a transaction, or the committed data. */
export interface Reader extends Queries {
  readonly dialect: Dialect
  /** The same as `query`, for a statement that reads no rows but this session's. */
  readonly queryOf: <Row>(
    sessionId: string,
    sql: string,
    params: Params
  ) => Effect.Effect<ReadonlyArray<Row>, StorageError>
}

/** Reads what is committed. */
export const readerOn = (driver: DriverService): Reader => ({
  dialect: dialects[driver.dialect],
  query: (sql, params) => driver.query(sql, params),
  queryOf: (_sessionId, sql, params) => driver.query(sql, params)
})

/** Writes the items of all its callers in one commit at once, and gives each one's result. */
export type WriteMany<Item, A, E> = (tx: Transaction, items: ReadonlyArray<Item>) => Effect.Effect<ReadonlyArray<A>, E>

/** One caller's part of a database transaction. A body may be run again, so it has no effect but through this. */
export interface Transaction extends Reader {
  /** A statement whose result nobody reads. */
  readonly write: (sql: string, params?: Params) => Effect.Effect<void, StorageError>
  /** Calls back as soon as the outermost COMMIT returns, in the order of the commits. */
  readonly onCommit: (callback: () => void) => void
  /** Runs an effect after that, in the caller's fiber. */
  readonly afterCommit: (effect: Effect.Effect<void>) => void
  readonly writer: Writing
  /** Writes one session's rows, in order. In a group commit they may fail a later statement instead. */
  readonly writeRows: (sessionId: string, writes: ReadonlyArray<RowWrite>) => Effect.Effect<void, StorageError>
}

/** Which writer commits a transaction, and for whom. */
export interface Writing {
  /** No two writers that can be at work at once have the same one. */
  readonly lane: string
  /** The keys of all the callers that share the commit. */
  readonly keys: ReadonlyArray<string>
}

const alone: Writing = { lane: "", keys: [] }

export class OpenTransaction implements Transaction {
  /** Until this is set, giving up needs no rollback. */
  wrote = false
  readonly dialect: Dialect
  private readonly callbacks: Array<() => void> = []
  private readonly effects: Array<Effect.Effect<void>> = []

  constructor(
    readonly driver: DriverTransaction,
    database: Pick<DriverService, "dialect">,
    readonly writer: Writing = alone,
    private readonly held?: HeldRows
  ) {
    this.dialect = dialects[database.dialect]
  }

  query<Row>(sql: string, params: Params = []): Effect.Effect<ReadonlyArray<Row>, StorageError> {
    return this.queryOf(undefined, sql, params)
  }

  queryOf<Row>(
    sessionId: string | undefined,
    sql: string,
    params: Params
  ): Effect.Effect<ReadonlyArray<Row>, StorageError> {
    // Only to spare a rollback: whatever is not plainly a read counts as a write.
    this.wrote ||= !sql.startsWith("SELECT")
    return this.afterHeldRows(this.driver.query<Row>(sql, params), sessionId)
  }

  write(sql: string, params?: Params): Effect.Effect<void, StorageError> {
    this.wrote = true
    return this.afterHeldRows(this.driver.write(sql, params))
  }

  writeRows(sessionId: string, writes: ReadonlyArray<RowWrite>): Effect.Effect<void, StorageError> {
    if (writes.length === 0) return Effect.void
    this.wrote = true
    const { held } = this
    return held === undefined ? writeAll(this.driver, writes) : Effect.sync(() => held.add(sessionId, writes))
  }

  /** Writes the held rows before a statement that bypasses this class. */
  afterHeldRows<A>(next: Effect.Effect<A, StorageError>, sessionId?: string): Effect.Effect<A, StorageError> {
    return this.held?.before(next, sessionId) ?? next
  }

  onCommit(callback: () => void): void {
    this.callbacks.push(callback)
  }

  afterCommit(effect: Effect.Effect<void>): void {
    this.effects.push(effect)
  }

  /** For a savepoint that is released. */
  releaseInto(parent: OpenTransaction): void {
    for (const callback of this.callbacks) parent.onCommit(callback)
    for (const effect of this.effects) parent.afterCommit(effect)
  }

  /** Calls the callbacks, and gives what the caller's fiber has yet to run. The write stands, whatever that does. */
  committed(): Effect.Effect<void> | undefined {
    for (const callback of this.callbacks) callback()
    if (this.effects.length === 0) return undefined
    return this.effects
      .map((effect) => loggingDefects("A hint after a commit", effect))
      .reduce((a, b) => Effect.zipRight(a, b))
  }
}

export const storageErrorIn = (cause: Cause.Cause<unknown>): StorageError | undefined => {
  const error = Option.getOrUndefined(Cause.failureOption(cause))
  return error instanceof StorageError ? error : undefined
}

/** Tries at a transaction that loses a deadlock. */
export const maxTries = 8
