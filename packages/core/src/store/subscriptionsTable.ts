// `rewake_subscriptions`: each one's name and filter, who delivers it, and how far its feed has got.

import * as Effect from "effect/Effect"
import type { DatabaseService } from "../database/Database.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import { InvalidArgument, type RuntimeError, type StorageError } from "../schema/errors.js"
import { deleteBacklog, dropUnmatched, enterEveryLog } from "./backlogTable.js"
import { dropTriggers, makeTriggers, outlastWriters } from "./backlogTriggers.js"
import { deleteFeed } from "./feedTable.js"
import { deleteFilter, saveFilter } from "./filtersTable.js"
import type { Filter, StoredSubscription, SubscriptionOptions } from "./StoredSubscription.js"

type Row = Omit<StoredSubscription, keyof Filter> & { readonly filters: string }

const select = "SELECT id, name, kind, filters FROM rewake_subscriptions"

export const allSubscriptions = (reader: Reader): Effect.Effect<ReadonlyArray<StoredSubscription>, StorageError> =>
  Effect.map(reader.query<Row>(`${select} ORDER BY name`), (rows) =>
    rows.map(({ filters, ...row }) => ({ ...row, ...JSON.parse(filters) }))
  )

/** Makes the subscription or changes its filter, if need be. On Postgres, it is then `opening` until `openSubscription` ends. */
export const saveSubscription = Effect.fnUntraced(function* (
  tx: Transaction,
  kind: StoredSubscription["kind"],
  options: SubscriptionOptions
): Effect.fn.Return<StoredSubscription, StorageError | InvalidArgument> {
  const { name, types, labels, from = "now" } = options
  const filters = JSON.stringify({ types, labels })
  const { rowLocks } = tx.dialect
  const [known] = yield* tx.query<Row>(`${select} WHERE name = ?`, [name])
  if (known !== undefined) {
    if (known.kind !== kind)
      return yield* new InvalidArgument({ path: "name", detail: `${name} is taken by a ${known.kind}'s subscription.` })
    const subscription = { id: known.id, name, kind, types, labels }
    if (known.filters === filters) return subscription
    const changed = yield* tx.query(
      "UPDATE rewake_subscriptions SET filters = ?, opening = coalesce(opening, ?) WHERE id = ? RETURNING id",
      [filters, rowLocks ? "now" : null, known.id]
    )
    if (changed.length > 0) yield* saveFilter(tx, subscription)
    return subscription
  }
  yield* makeTriggers(tx)
  const [made] = yield* tx.query<{ id: number }>(
    "INSERT INTO rewake_subscriptions (name, kind, filters, opening) VALUES (?, ?, ?, ?) ON CONFLICT (name) DO NOTHING RETURNING id",
    [name, kind, filters, rowLocks ? from : null]
  )
  if (made === undefined) return yield* saveSubscription(tx, kind, options)
  const subscription = { id: made.id, name, kind, types, labels }
  yield* saveFilter(tx, subscription)
  if (from === "start") yield* enterEveryLog(tx, subscription)
  return subscription
})

/** Once this returns, every commit reaches the subscription. If it is cut short, the next call does the rest. */
export const openSubscription = Effect.fnUntraced(function* (
  database: DatabaseService,
  kind: StoredSubscription["kind"],
  options: SubscriptionOptions
): Effect.fn.Return<StoredSubscription, RuntimeError | InvalidArgument> {
  const { outside } = database
  // Apart from the rest, which may be long.
  if (outside.dialect.rowLocks) yield* database.writeAlone(makeTriggers)
  const subscription = yield* database.writeAlone((tx) => saveSubscription(tx, kind, options))
  const [row] = yield* outside.query<{ opening: string }>(
    "SELECT opening FROM rewake_subscriptions WHERE id = ? AND opening IS NOT NULL",
    [subscription.id]
  )
  if (row === undefined) return subscription
  yield* outlastWriters(outside)
  yield* database.writeAlone((tx) =>
    Effect.flatMap(
      tx.query("UPDATE rewake_subscriptions SET opening = NULL WHERE id = ? AND opening = ? RETURNING id", [
        subscription.id,
        row.opening
      ]),
      // Again, for the logs that those writers made.
      (opened) => (opened.length > 0 && row.opening === "start" ? enterEveryLog(tx, subscription) : Effect.void)
    )
  )
  return subscription
})

/** A writer that is under way may still add an entry. Nothing reads it, and it goes with its session. */
export const removeSubscription = Effect.fnUntraced(function* (
  tx: Transaction,
  name: string
): Effect.fn.Return<void, StorageError> {
  const [removed] = yield* tx.query<{ id: number }>("DELETE FROM rewake_subscriptions WHERE name = ? RETURNING id", [
    name
  ])
  if (removed === undefined) return
  for (const remove of [deleteFilter, deleteBacklog, deleteFeed]) yield* remove(tx, removed.id)
  if ((yield* tx.query(`${select} LIMIT 1`)).length === 0) yield* dropTriggers(tx)
})

/** For a migration, once the sessions' labels are rebuilt: makes anew what is derived from the subscriptions. */
export const rebuildSubscriptions = Effect.fnUntraced(function* (
  tx: Transaction
): Effect.fn.Return<void, StorageError> {
  const subscriptions = yield* allSubscriptions(tx)
  if (subscriptions.length > 0) yield* makeTriggers(tx)
  for (const subscription of subscriptions) {
    yield* saveFilter(tx, subscription)
    yield* dropUnmatched(tx, subscription)
  }
})

/** How far a feed has got. */
export interface FeedMarks {
  /** The last position that it has given out. */
  readonly fed: number
  /** The last `after` that a reader gave. */
  readonly resumed: number
  /** The events up to this position may be pruned. */
  readonly handled: number
}

export const feedProgress = (reader: Reader, id: number): Effect.Effect<FeedMarks | undefined, StorageError> =>
  Effect.map(
    reader.query<FeedMarks>("SELECT fed, resumed, handled FROM rewake_subscriptions WHERE id = ?", [id]),
    ([row]) => row
  )

/** False if the feed has given out positions already. */
export const startFeedAt = (
  tx: Transaction,
  id: number,
  { fed, resumed, handled }: FeedMarks
): Effect.Effect<boolean, StorageError> =>
  Effect.map(
    tx.query(
      "UPDATE rewake_subscriptions SET fed = ?, resumed = ?, handled = ? WHERE id = ? AND fed = 0 RETURNING id",
      [fed, resumed, handled, id]
    ),
    (rows) => rows.length > 0
  )

/** Takes a feed's next `count` positions, and gives the last. Other writers of the feed wait until COMMIT. */
export const claimPositions = (
  tx: Transaction,
  id: number,
  count: number
): Effect.Effect<number | undefined, StorageError> =>
  Effect.map(
    tx.query<{ fed: number }>("UPDATE rewake_subscriptions SET fed = fed + ? WHERE id = ? RETURNING fed", [count, id]),
    ([row]) => row?.fed
  )

export const noteResumed = (tx: Transaction, id: number, after: number): Effect.Effect<void, StorageError> =>
  tx.write("UPDATE rewake_subscriptions SET resumed = ?, handled = ? WHERE id = ? AND fed >= ?", [
    after,
    after,
    id,
    after
  ])

/** A reader has handled the positions after `from`, up to `to`. That says nothing of any that another reader still lacks. */
export const noteHandled = (tx: Transaction, id: number, from: number, to: number): Effect.Effect<void, StorageError> =>
  tx.write("UPDATE rewake_subscriptions SET handled = ? WHERE id = ? AND handled >= ? AND handled < ?", [
    to,
    id,
    from,
    to
  ])
