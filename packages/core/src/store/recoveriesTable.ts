// `rewake_recoveries`: each continuation. Its `wake_pending` is set by the transaction that repairs the log, and cleared by
// the one that promotes it. In between, that flag is the only sign that the session has work.

import * as Effect from "effect/Effect"
import type { RowWrite } from "../database/statements.js"
import { ManyRows } from "../database/statements.js"
import type { Transaction } from "../database/Transaction.js"
import { isEvent } from "../kernel/events.js"
import type { Change } from "../kernel/Head.js"
import { StorageError } from "../schema/errors.js"

const inserts = new ManyRows(
  (values) => `INSERT INTO rewake_recoveries (log, input_id, wake_pending) VALUES ${values}`,
  "(?, ?, ?)"
)

export const projectRecoveries = ({ after, events }: Change, writes: Array<RowWrite>): void => {
  for (const event of events) {
    // A page that is copied may hold the promotion too.
    if (isEvent(event, "input/admitted") && event.data.continues !== undefined)
      writes.push(inserts.of([after.key, event.data.id, event.data.id === after.state.crashed?.continuation ? 1 : 0]))
  }
}

/** For a change that takes a continuation out of the inbox. A promotion fails unless it is the one to clear the flag. */
export const clearWake = (
  { before, after, events }: Change,
  tx: Transaction
): Effect.Effect<void, StorageError> | undefined => {
  const id = before.state.crashed?.continuation
  if (id === undefined || id === after.state.crashed?.continuation) return undefined
  const isPromoted = events.some((event) => isEvent(event, "input/promoted") && event.data.id === id)
  const cleared = tx.query(
    "UPDATE rewake_recoveries SET wake_pending = 0 WHERE log = ? AND input_id = ? AND wake_pending = 1 RETURNING log",
    [after.key, id]
  )
  return Effect.flatMap(cleared, (rows) =>
    rows.length === 0 && isPromoted
      ? new StorageError({
          reason: "constraint",
          detail: `The continuation ${id} has no wake_pending to clear. A rebuild mends that.`
        })
      : Effect.void
  )
}

/** The keys of the logs whose continuations are still to be promoted. */
export const pendingWakes = "SELECT log FROM rewake_recoveries WHERE wake_pending = 1"
