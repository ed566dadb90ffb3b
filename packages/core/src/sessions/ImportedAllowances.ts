// Counts again what imported sessions have spent of their allowances, so that open tasks get only what is left.

import * as Effect from "effect/Effect"
import { writeAll } from "../database/statements.js"
import type { Transaction } from "../database/Transaction.js"
import { allowanceCaps, type Spending, spendingAfter } from "../kernel/allowances.js"
import type { Copied } from "../kernel/Edit.js"
import type { Head } from "../kernel/Head.js"
import { dayOf } from "../kernel/meters.js"
import type { StorageError } from "../schema/errors.js"
import { readMeter, spending } from "../store/metersTable.js"
import { whole } from "../store/usageTable.js"

export class ImportedAllowances {
  private readonly bySession = new Map<string, Spending>()

  /** Takes the events that have followed `before`. */
  add(before: Head, events: ReadonlyArray<Copied>): void {
    const spent = spendingAfter(this.bySession.get(before.sessionId), before, events)
    if (spent !== undefined) this.bySession.set(before.sessionId, spent)
  }

  /** A meter that this database knows already is only raised. */
  store(tx: Transaction, now: number): Effect.Effect<void, StorageError> {
    const totals = new Map<string, number>()
    for (const [meter, tokens] of [...this.bySession.values()].flatMap((each) => [...each]))
      totals.set(meter, (totals.get(meter) ?? 0) + tokens)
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
