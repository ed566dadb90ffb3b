// `rewake_filters`: the labels that each subscription asks for. A commit finds a subscription by one of them, its key.
// The key of a subscription to all sessions is the empty label, which every session is taken to have.

import * as Effect from "effect/Effect"
import type { Transaction } from "../database/Transaction.js"
import type { StorageError } from "../schema/errors.js"
import type { StoredSubscription } from "../store/StoredSubscription.js"

export const deleteFilter = (tx: Transaction, subscription: number): Effect.Effect<void, StorageError> =>
  tx.write("DELETE FROM rewake_filters WHERE subscription = ?", [subscription])

/** The key is the label that the fewest others have as theirs, so that a label which all tenants share finds few. */
export const saveFilter = Effect.fnUntraced(function* (
  tx: Transaction,
  { id, labels = {} }: StoredSubscription
): Effect.fn.Return<void, StorageError> {
  yield* deleteFilter(tx, id)
  const pairs = Object.entries(labels)
  for (const [name, value] of pairs.length === 0 ? [["", ""] as const] : pairs)
    yield* tx.write("INSERT INTO rewake_filters (subscription, name, value, is_key) VALUES (?, ?, ?, 0)", [
      id,
      name,
      value
    ])
  yield* tx.write(
    `UPDATE rewake_filters SET is_key = 1 WHERE subscription = ? AND name = (
      SELECT f.name FROM rewake_filters f WHERE f.subscription = ?
        ORDER BY (SELECT count(*) FROM rewake_filters k WHERE k.is_key = 1 AND k.name = f.name AND k.value = f.value) LIMIT 1)`,
    [id, id]
  )
})
