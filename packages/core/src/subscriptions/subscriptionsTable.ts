// `rewake_subscriptions`: each one's name and filter, who delivers it, and how far its feed has got.
import * as Effect from "effect/Effect"
import { backlogTrigger } from "../database/backlogTrigger.js"
import { inOrder } from "../database/statements.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import { InvalidArgument, type StorageError } from "../schema/errors.js"
import type { Labels } from "../schema/events.js"

/** Which events a subscription is for. */
export interface Filter<Types extends string = string> {
  /** Only events of these types. */
  readonly types?: ReadonlyArray<Types> | undefined
  /** Only sessions that have all of these. */
  readonly labels?: Labels | undefined
}

/** Options of `Sessions.subscribe` and `Sessions.feed`. The filter takes the place of the one that the name had. */
export interface SubscriptionOptions<Types extends string = string> extends Filter<Types> {
  readonly name: string
  /** Where a new subscription begins: `now` (the default), or at the `start` of every log. */
  readonly from?: "now" | "start" | undefined
}

export interface Stored extends Filter {
  readonly id: number
  readonly name: string
  readonly kind: "handler" | "feed"
}

type Row = Omit<Stored, keyof Filter> & { readonly filters: string }

const select = "SELECT id, name, kind, filters FROM rewake_subscriptions"

export const allSubscriptions = (reader: Reader): Effect.Effect<ReadonlyArray<Stored>, StorageError> =>
  Effect.map(reader.query<Row>(`${select} ORDER BY name`), (rows) =>
    rows.map(({ filters, ...row }) => ({ ...row, ...JSON.parse(filters) }))
  )

/** Makes the subscription, unless it is there. */
export const openSubscription = Effect.fnUntraced(function* (
  tx: Transaction,
  kind: Stored["kind"],
  options: SubscriptionOptions
): Effect.fn.Return<Stored, StorageError | InvalidArgument> {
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
  if (made !== undefined && from === "start") {
    yield* tx.write(
      "INSERT INTO rewake_backlog (subscription, log, seq) SELECT CAST(? AS BIGINT), log, 0 FROM rewake_logs",
      [made.id]
    )
  }
  return yield* openSubscription(tx, kind, options)
})

export const removeSubscription = Effect.fnUntraced(function* (
  tx: Transaction,
  name: string
): Effect.fn.Return<void, StorageError> {
  const { on, off } = backlogTrigger[tx.dialect.name]
  // First, so that no writer can still be adding to the backlog.
  yield* tx.write(off)
  for (const { id } of yield* tx.query<{ id: number }>("DELETE FROM rewake_subscriptions WHERE name = ? RETURNING id", [
    name
  ])) {
    yield* inOrder(
      ["backlog", "feed"].map((table) => tx.write(`DELETE FROM rewake_${table} WHERE subscription = ?`, [id]))
    )
  }
  if ((yield* tx.query(`${select} LIMIT 1`)).length > 0) yield* tx.write(on)
})
