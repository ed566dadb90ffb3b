// Lets one subscriber at a time deliver a subscription. The others stand by until it leaves, dies or falls silent.

import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { Database } from "../database/Database.js"
import type { Transaction } from "../database/Transaction.js"
import type { RuntimeError, StorageError } from "../schema/errors.js"
import { retryAllNow } from "../store/backlogTable.js"
import { LeaseMillis, makeLease } from "../store/Lease.js"
import type { OwnerRow } from "../store/ownersTable.js"
import { readOwner } from "../store/ownersTable.js"

const standByMillis = 250

export interface SubscriberLease {
  /** Turns false in a process that was frozen or cut off, well before another may take over. */
  readonly isHeld: () => boolean
  /** Waits for its turn. False if the subscription is removed first. */
  readonly acquire: Effect.Effect<boolean, RuntimeError>
  /** Ends once another subscriber has the subscription, or that is removed. */
  readonly untilLost: Effect.Effect<void, RuntimeError>
}

export const makeSubscriberLease = Effect.fnUntraced(function* (
  id: number
): Effect.fn.Return<SubscriberLease, never, Database | Scope.Scope> {
  const database = yield* Database
  const leaseMillis = yield* LeaseMillis
  const holder = Effect.map(
    database.outside.query<{ holder: string | null }>("SELECT holder FROM rewake_subscriptions WHERE id = ?", [id]),
    ([row]) => row?.holder
  )
  const lease = yield* makeLease(leaseMillis, () =>
    Effect.flatMap(holder, (owner) => Effect.forEach(owner ? [owner] : [], (each) => readOwner(database.outside, each)))
  )
  let confirmedAt = Number.NEGATIVE_INFINITY

  /** It fails if the holder has changed or renewed since it was judged. */
  const takeFrom = (tx: Transaction, from: OwnerRow | undefined): Effect.Effect<ReadonlyArray<unknown>, StorageError> =>
    tx.query(
      `UPDATE rewake_subscriptions SET holder = ? WHERE id = ? AND (holder IS NULL OR holder = ? OR holder = ?
        AND NOT EXISTS (SELECT 1 FROM rewake_owners o WHERE o.id = holder AND o.beat <> ?)) RETURNING id`,
      [lease.owner, id, lease.owner, from?.id ?? null, from?.beat ?? -1]
    )

  const confirm = Effect.gen(function* () {
    const [began, isSafe] = [performance.now(), lease.isSafe()]
    const isOurs = (yield* holder) === lease.owner
    confirmedAt = isOurs && isSafe ? began : Number.NEGATIVE_INFINITY
    return isOurs
  })

  yield* Effect.addFinalizer(() =>
    Effect.ignore(
      database.write(lease.owner, (tx) =>
        tx.write("UPDATE rewake_subscriptions SET holder = NULL WHERE id = ? AND holder = ?", [id, lease.owner])
      )
    )
  )
  return {
    isHeld: () => lease.isSafe() && performance.now() - confirmedAt < leaseMillis / 2,
    acquire: Effect.gen(function* () {
      for (let owner = yield* holder; owner !== undefined; owner = yield* holder) {
        const row = owner === null ? undefined : yield* readOwner(database.outside, owner)
        const isFree = row === undefined || lease.judge(row) !== "alive"
        if (isFree) yield* database.write(lease.owner, (tx) => Effect.zipRight(lease.hold(tx), takeFrom(tx, row)))
        // This may be the deploy that mends the handler.
        if (isFree && (yield* confirm))
          return yield* Effect.as(
            database.write(lease.owner, (tx) => retryAllNow(tx, id)),
            true
          )
        yield* realSleep(standByMillis)
      }
      return false
    }),
    untilLost: Effect.asVoid(Effect.repeat(Effect.zipRight(realSleep(leaseMillis / 5), confirm), { while: Boolean }))
  }
})
