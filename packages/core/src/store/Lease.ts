// The one way to know that a holder is alive, be it a worker, a subscriber, an import or an application's own job. A
// holder renews its row in `rewake_owners`, and times the silence of those whose place it might take.

import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { keepRunning } from "../database/background.js"
import { Database } from "../database/Database.js"
import type { Transaction } from "../database/Transaction.js"
import type { OwnerStatus } from "../kernel/lookups.js"
import type { StorageError } from "../schema/errors.js"
import { Host } from "./Host.js"
import type { OwnerRow } from "./ownersTable.js"
import { isProvenDead, readOwner, renewLease, retireOwners, statusOfOwner } from "./ownersTable.js"

export const leaseMillisIn = (options: { readonly lease?: Duration.DurationInput | undefined }): number =>
  Duration.toMillis(options.lease ?? "15 seconds")

/** The runtime's `lease`, for the layers that take no options. */
export class LeaseMillis extends Context.Reference<LeaseMillis>()("rewake/LeaseMillis", {
  defaultValue: (): number => leaseMillisIn({})
}) {}

export interface Lease {
  readonly owner: string
  /** A lease with nobody to watch lapses, and must be held again with the next thing that it takes. */
  readonly hasLapsed: () => boolean
  /** Turns false in a process that was frozen or cut off, well before another may take over. */
  readonly isSafe: () => boolean
  readonly hold: (tx: Transaction) => Effect.Effect<void, StorageError>
  /** `silent` may be a freeze, and that owner may yet thaw. This lease's own owner counts as silent. */
  readonly judge: (owner: OwnerRow) => OwnerStatus
  readonly statusOf: (owner: string) => Effect.Effect<OwnerStatus, StorageError>
}

/** `holders` gives the owners to watch, this one included if it holds anything. The lease is renewed while there are any. */
export const makeLease = Effect.fnUntraced(function* (
  leaseMillis: number,
  holders: (owner: string) => Effect.Effect<ReadonlyArray<OwnerRow>, StorageError>
): Effect.fn.Return<Lease, never, Database | Scope.Scope> {
  const database = yield* Database
  const { outside } = database
  const host = yield* Host
  const owner = crypto.randomUUID()
  const tick = leaseMillis / 10
  let silences = new Map<string, { readonly beat: number | null; readonly millis: number }>()
  let renewedAt = Number.NEGATIVE_INFINITY
  /** A dead owner may have left a thousand sessions, and needs looking up only once. */
  let lastProvenDead: string | undefined
  let observedAt = performance.now()

  const renewed = (): void => {
    renewedAt = performance.now()
  }
  const renew = (tx: Transaction): Effect.Effect<void, StorageError> => {
    tx.onCommit(renewed)
    return renewLease(tx, owner, host.identity, leaseMillis)
  }
  // On Postgres a writer can be stuck behind a frozen process's row lock while others write on, and would look dead.
  const renewOutsideTransaction = Effect.map(
    Effect.suspend(() => renewLease(outside, owner, host.identity, leaseMillis)),
    renewed
  )
  const heartbeat = outside.dialect.rowLocks ? renewOutsideTransaction : database.write(owner, renew)

  const beat = Effect.gen(function* () {
    const owners = yield* holders(owner)
    if (owners.length > 0) yield* heartbeat
    // Count at most 1.5 ticks a round. If this process was frozen, or a lock kept it from writing, the same may
    // have happened to the other owners.
    const now = performance.now()
    const elapsed = Math.min(now - observedAt, 1.5 * tick)
    observedAt = now
    silences = new Map(
      owners.map(({ id, beat }) => {
        const before = silences.get(id)
        return [id, { beat, millis: before?.beat === beat ? before.millis + elapsed : 0 }]
      })
    )
  })

  yield* Effect.addFinalizer(() =>
    renewedAt === Number.NEGATIVE_INFINITY
      ? Effect.void
      : Effect.ignore(database.write(owner, (tx) => retireOwners(tx, owner)))
  )
  yield* keepRunning("Renewing the lease", Effect.zipRight(beat, realSleep(tick)))

  const hasLapsed = (): boolean => performance.now() - renewedAt >= 2 * tick
  const judge = (row: OwnerRow): OwnerStatus => {
    // One process has one execution a session, so a claim of its own that it finds idle was left behind.
    if (row.id === owner) return "silent"
    if (isProvenDead(host, row)) {
      lastProvenDead = row.id
      return "dead"
    }
    const silence = silences.get(row.id)
    return silence?.beat === row.beat && silence.millis >= leaseMillis ? "silent" : "alive"
  }
  return {
    owner,
    hasLapsed,
    isSafe: () => performance.now() - renewedAt < leaseMillis / 2,
    judge,
    // On Postgres, a transaction that held the lease's row would keep the other writers and the heartbeat waiting.
    hold: (tx) => (!hasLapsed() ? Effect.void : tx.dialect.rowLocks ? renewOutsideTransaction : renew(tx)),
    statusOf: (id) =>
      id === lastProvenDead ? Effect.succeed("dead") : Effect.map(readOwner(database.reader, id), judge)
  }
})

/** Leases for work of an application's own, such as a job that only one process may run. */
export const Leases = {
  /** Takes a lease that is renewed until the scope closes, and gives its id. */
  take: Effect.gen(function* () {
    const database = yield* Database
    const lease = yield* makeLease(yield* LeaseMillis, (id) =>
      Effect.succeed([{ id, identity: null, beat: null, expiresAt: null }])
    )
    yield* database.write(lease.owner, lease.hold)
    return lease.owner
  }),
  /** Whether the lease is still held. Of a process on another machine, that is a guess from the clocks, to which `grace` is added. */
  isHeld: Effect.fnUntraced(function* (
    id: string,
    grace: Duration.DurationInput = 0
  ): Effect.fn.Return<boolean, StorageError, Database> {
    return (
      statusOfOwner(yield* Host, yield* readOwner((yield* Database).reader, id), Duration.toMillis(grace)) === "alive"
    )
  })
}

/** For code that takes or judges a lease later, in a caller's fiber. */
export const leaseServices: Effect.Effect<Context.Context<Database>, never, Database> = Effect.map(
  Effect.context<Database>(),
  Context.pick(Database, Host, LeaseMillis)
)
