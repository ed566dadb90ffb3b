// `rewake_recoveries`: each continuation. `wake_pending` is set until it is promoted, and recovery looks for that.
import type * as Effect from "effect/Effect"
import type { Transaction } from "../database/Transaction.js"
import { isEvent } from "../kernel/events.js"
import type { Change } from "../kernel/Head.js"
import type { StorageError } from "../schema/errors.js"

export const projectRecoveries = (
  { before, after, events }: Change,
  tx: Transaction
): ReadonlyArray<Effect.Effect<void, StorageError>> => {
  const [was, is] = [before.state.crashed?.continuation, after.state.crashed?.continuation]
  const writes: Array<Effect.Effect<void, StorageError>> = []
  if (was !== undefined && was !== is) {
    writes.push(
      tx.write("UPDATE rewake_recoveries SET wake_pending = 0 WHERE log = ? AND input_id = ?", [after.key, was])
    )
  }
  for (const event of events) {
    if (!isEvent(event, "input/admitted") || event.data.continues === undefined) continue
    const { id } = event.data
    writes.push(
      tx.write("INSERT INTO rewake_recoveries (log, input_id, wake_pending) VALUES (?, ?, ?)", [
        after.key,
        id,
        id === is ? 1 : 0
      ])
    )
  }
  return writes
}

/** The keys of the logs whose continuations are still to be promoted. */
export const pendingWakes = "SELECT log FROM rewake_recoveries WHERE wake_pending = 1"
