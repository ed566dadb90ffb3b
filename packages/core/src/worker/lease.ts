// This runtime's lease, and its watch on everybody else's. One lease covers all the claims of a process.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { keepRunning } from "../database/background.js"
import { Database } from "../database/Database.js"
import type { Transaction } from "../database/Transaction.js"
import type { StorageError } from "../schema/errors.js"
import { Host } from "../store/Host.js"
import {
  isProvenDead,
  type OwnerRow,
  ownersWithClaims,
  readOwner,
  renewLease,
  retireOwners
} from "../store/ownersTable.js"

/** A `presumed` death may be a freeze, and that owner may yet thaw. */
type Liveness = "alive" | "presumed" | "proven"

export interface Lease {
  readonly owner: string
  /** A runtime with no claims lets its lease lapse, and must `hold` it again with the next claim that it takes. */
  readonly hasLapsed: () => boolean
  readonly hold: (tx: Transaction) => Effect.Effect<void, StorageError>
  readonly judge: (owner: OwnerRow) => Liveness
  readonly livenessOf: (owner: string) => Effect.Effect<Liveness, StorageError>
}

export const makeLease = Effect.fnUntraced(function* (
  leaseMillis: number
): Effect.fn.Return<Lease, never, Database | Scope.Scope> {
  const database = yield* Database
  const { reader } = database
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
    Effect.suspend(() => renewLease(database.outside, owner, host.identity, leaseMillis)),
    renewed
  )
  const heartbeat = reader.dialect.rowLocks ? renewOutsideTransaction : database.write(owner, renew)

  const beat = Effect.gen(function* () {
    const owners = yield* ownersWithClaims(reader)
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
  const judge = (row: OwnerRow): Liveness => {
    // One process has one execution a session, so a claim of its own that it finds idle was left behind.
    if (row.id === owner) return "presumed"
    if (isProvenDead(host, row)) {
      lastProvenDead = row.id
      return "proven"
    }
    const silence = silences.get(row.id)
    return silence?.beat === row.beat && silence.millis >= leaseMillis ? "presumed" : "alive"
  }
  return {
    owner,
    hasLapsed,
    judge,
    // On Postgres, a transaction that held the lease's row would keep the other writers and the heartbeat waiting.
    hold: (tx) => (!hasLapsed() ? Effect.void : tx.dialect.rowLocks ? renewOutsideTransaction : renew(tx)),
    livenessOf: (id) => (id === lastProvenDead ? Effect.succeed("proven") : Effect.map(readOwner(reader, id), judge))
  }
})
