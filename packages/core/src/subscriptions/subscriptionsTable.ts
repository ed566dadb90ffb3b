// `rewake_subscriptions`: each one's name and filter, who delivers it, and how far its feed has got.
import * as Effect from "effect/Effect"
import { backlogTrigger } from "../database/backlogTrigger.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import { InvalidArgument, type StorageError } from "../schema/errors.js"
import { deleteBacklog, enterEveryLog } from "./backlog.js"
import { deleteFeed } from "./feedTable.js"
import type { Filter, StoredSubscription, SubscriptionOptions } from "./StoredSubscription.js"

type Row = Omit<StoredSubscription, keyof Filter> & { readonly filters: string }

const select = "SELECT id, name, kind, filters FROM rewake_subscriptions"

export const allSubscriptions = (reader: Reader): Effect.Effect<ReadonlyArray<StoredSubscription>, StorageError> =>
  Effect.map(reader.query<Row>(`${select} ORDER BY name`), (rows) =>
    rows.map(({ filters, ...row }) => ({ ...row, ...JSON.parse(filters) }))
  )

/** Makes the subscription, unless it is there. */
export const openSubscription = Effect.fnUntraced(function* (
  tx: Transaction,
  kind: StoredSubscription["kind"],
  options: SubscriptionOptions
): Effect.fn.Return<StoredSubscription, StorageError | InvalidArgument> {
  const { name, types, labels, from } = options
  const filters = JSON.stringify({ types, labels })
  const [known] = yield* tx.query<Row>(`${select} WHERE name = ?`, [name])
  if (known !== undefined) {
    if (known.kind !== kind)
      return yield* new InvalidArgument({ path: "name", detail: `${name} is taken by a ${known.kind}'s subscription.` })
    if (known.filters !== filters)
      yield* tx.write("UPDATE rewake_subscriptions SET filters = ? WHERE id = ?", [filters, known.id])
    return { id: known.id, name, kind, types, labels }
  }
  yield* tx.write(backlogTrigger[tx.dialect.name].on)
  const [made] = yield* tx.query<{ id: number }>(
    "INSERT INTO rewake_subscriptions (name, kind, filters) VALUES (?, ?, ?) ON CONFLICT (name) DO NOTHING RETURNING id",
    [name, kind, filters]
  )
  if (made !== undefined && from === "start") yield* enterEveryLog(tx, made.id)
  return yield* openSubscription(tx, kind, options)
})

export const removeSubscription = Effect.fnUntraced(function* (
  tx: Transaction,
  name: string
): Effect.fn.Return<void, StorageError> {
  const { on, off } = backlogTrigger[tx.dialect.name]
  // First, so that no writer can still be adding to the backlog.
  yield* tx.write(off)
  const [removed] = yield* tx.query<{ id: number }>("DELETE FROM rewake_subscriptions WHERE name = ? RETURNING id", [
    name
  ])
  if (removed !== undefined) yield* Effect.zipRight(deleteBacklog(tx, removed.id), deleteFeed(tx, removed.id))
  if ((yield* tx.query(`${select} LIMIT 1`)).length > 0) yield* tx.write(on)
})

export interface LeaseRow {
  readonly holder: string | null
  /** The holder's process. */
  readonly identity: string | null
  /** Rises with each renewal. */
  readonly beat: number
}

export const readLease = (reader: Reader, id: number): Effect.Effect<LeaseRow | undefined, StorageError> =>
  Effect.map(
    reader.query<LeaseRow>("SELECT holder, identity, beat FROM rewake_subscriptions WHERE id = ?", [id]),
    ([row]) => row
  )

/** Writes a new lease, if the stored one is still at the beat before it. Says whether it did. */
export const writeLease = (
  tx: Transaction,
  id: number,
  { holder, identity, beat }: LeaseRow
): Effect.Effect<boolean, StorageError> =>
  Effect.map(
    tx.query(
      "UPDATE rewake_subscriptions SET holder = ?, identity = ?, beat = ? WHERE id = ? AND beat = ? RETURNING id",
      [holder, identity, beat, id, beat - 1]
    ),
    (rows) => rows.length > 0
  )

export const releaseLease = (tx: Transaction, id: number, holder: string): Effect.Effect<void, StorageError> =>
  tx.write("UPDATE rewake_subscriptions SET holder = NULL WHERE id = ? AND holder = ?", [id, holder])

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
