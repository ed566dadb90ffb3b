// Counts again what imported sessions have spent of their allowances, so that open tasks get only what is left.

import * as Effect from "effect/Effect"
import { writeAll } from "../database/statements.js"
import type { Transaction } from "../database/Transaction.js"
import { allowanceCaps, allowanceMetersOf } from "../kernel/allowances.js"
import { type Copied, Edit } from "../kernel/Edit.js"
import { isEvent } from "../kernel/events.js"
import type { Head } from "../kernel/Head.js"
import { dayOf } from "../kernel/meters.js"
import { spentBy, totalTokens } from "../kernel/usage.js"
import type { StorageError } from "../schema/errors.js"
import { readMeter, spending } from "../store/metersTable.js"
import { whole } from "../store/usageTable.js"

export class ImportedAllowances {
  /** The calls of each session, as the tokens that they put on a meter. */
  private readonly calls = new Map<string, Array<readonly [meter: string, tokens: number]>>()

  /** Takes the events that have followed `before`. */
  add(before: Head, events: ReadonlyArray<Copied>): void {
    const mayCount = allowanceMetersOf(before).length > 0 || events.some(([, data]) => data.includes('"allowances"'))
    const calls = this.calls.get(before.sessionId) ?? []
    if (!mayCount && calls.length === 0) return
    this.calls.set(before.sessionId, calls)
    const edit = new Edit(before, 0)
    for (const copied of events) {
      const [event] = copied
      // What a fork has copied was spent by its original.
      if (isEvent(event, "session/forked")) calls.length = 0
      const tokens = whole(totalTokens(spentBy(event)?.usage))
      if (tokens > 0) for (const meter of allowanceMetersOf(edit)) calls.push([meter, tokens])
      edit.copy([copied])
    }
  }

  /** A meter that this database knows already is only raised. */
  store(tx: Transaction, now: number): Effect.Effect<void, StorageError> {
    const totals = new Map<string, number>()
    for (const [meter, tokens] of [...this.calls.values()].flat()) totals.set(meter, (totals.get(meter) ?? 0) + tokens)
    return Effect.forEach(
      [...totals.keys()].flatMap(allowanceCaps),
      (cap) =>
        Effect.flatMap(readMeter(tx, cap), ({ meter, spent }) => {
          const tokens = whole((totals.get(meter) ?? 0) - spent)
          return writeAll(tx, tokens > 0 ? [spending(meter, dayOf(now), "", { tokens })] : [])
        }),
      { discard: true }
    )
  }
}
