// `rewake_recoveries`: each continuation. `wake_pending` is set until it is promoted, and recovery looks for that.
import { ManyRows, type RowWrite } from "../database/statements.js"
import { isEvent } from "../kernel/events.js"
import type { Change } from "../kernel/Head.js"

const inserts = new ManyRows(
  (values) => `INSERT INTO rewake_recoveries (log, input_id, wake_pending) VALUES ${values}`,
  "(?, ?, ?)"
)
const wakes = ManyRows.update("rewake_recoveries", ["integer", "text"], (log, id) => ({
  set: "wake_pending = 0",
  where: `log = ${log} AND input_id = ${id}`
}))

export const projectRecoveries = ({ before, after, events }: Change, writes: Array<RowWrite>): void => {
  const was = before.state.crashed?.continuation
  const is = after.state.crashed?.continuation
  if (was !== undefined && was !== is) writes.push(wakes.of([after.key, was]))
  for (const event of events) {
    if (isEvent(event, "input/admitted") && event.data.continues !== undefined)
      writes.push(inserts.of([after.key, event.data.id, event.data.id === is ? 1 : 0]))
  }
}

/** The keys of the logs whose continuations are still to be promoted. */
export const pendingWakes = "SELECT log FROM rewake_recoveries WHERE wake_pending = 1"
