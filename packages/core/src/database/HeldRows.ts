// The rows that the sessions of one group commit have yet to write. A statement costs more than a row does, so rows are
// held back until something could read them, and those for the same statement then go together.
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { StorageError } from "../schema/errors.js"
import type { DriverTransaction, Params } from "./Driver.js"
import { type ManyRows, type RowWrite, writeAll } from "./statements.js"

export class HeldRows {
  private batches: Array<{ readonly statement: ManyRows; readonly rows: Array<Params> }> = []
  /** The position of each session's last batch. Its next write goes in a later one, so that its writes keep their order. */
  private readonly lastBatch = new Map<string, number>()
  /** `add` has already returned success, so after a failed write the group must not commit. */
  private failure: Cause.Cause<StorageError> | undefined

  constructor(private readonly tx: DriverTransaction) {}

  add(sessionId: string, writes: ReadonlyArray<RowWrite>): void {
    let position = this.lastBatch.get(sessionId) ?? -1
    for (const { statement, rows } of writes) {
      do position++
      while (position < this.batches.length && this.batches[position]?.statement !== statement)
      const batch = this.batches[position] ?? { statement, rows: [] }
      this.batches[position] = batch
      for (const row of rows) batch.rows.push(row)
    }
    this.lastBatch.set(sessionId, position)
  }

  /** Writes the rows, and then runs `next`. If that concerns only one session, the others' rows can stay. */
  before<A>(next: Effect.Effect<A, StorageError>, sessionId?: string): Effect.Effect<A, StorageError> {
    return Effect.suspend(() => {
      const { batches, failure } = this
      if (failure !== undefined) return Effect.failCause(failure)
      if (batches.length === 0 || (sessionId !== undefined && !this.lastBatch.has(sessionId))) return next
      this.batches = []
      this.lastBatch.clear()
      return Effect.matchCauseEffect(Effect.uninterruptible(writeAll(this.tx, batches)), {
        onSuccess: () => next,
        onFailure: (cause) => {
          this.failure = cause
          return Effect.failCause(cause)
        }
      })
    })
  }
}
