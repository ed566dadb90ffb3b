// `rewake_owners`: each worker's process identity and lease.

import * as Effect from "effect/Effect"
import { distinctValues } from "../database/statements.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import type { OwnerStatus } from "../kernel/lookups.js"
import type { StorageError } from "../schema/errors.js"
import type { HostService } from "./Host.js"

/** A runtime that holds claims. One lease covers them all, so renewing it is one write. */
export interface OwnerRow {
  readonly id: string
  /** Null, like the rest, if its row is gone. */
  readonly identity: string | null
  /** Rises with each renewal. */
  readonly beat: number | null
  /** By the owner's wall clock. It is for readers only: no claim is ever taken by it. */
  readonly expiresAt: number | null
}

const columns = 'o.identity, o.beat, o.expires_at AS "expiresAt"'

/** It hops from owner to owner in the index, so its cost doesn't grow with the number of claims. */
export const ownersWithClaims = (reader: Reader): Effect.Effect<ReadonlyArray<OwnerRow>, StorageError> =>
  reader.query(
    `SELECT c.owner AS id, ${columns} FROM (${distinctValues("rewake_claims", "owner", "owner IS NOT NULL")}) c
      LEFT JOIN rewake_owners o ON o.id = c.owner`
  )

export const readOwner = (reader: Reader, id: string): Effect.Effect<OwnerRow, StorageError> =>
  Effect.map(
    reader.query<OwnerRow>(`SELECT o.id, ${columns} FROM rewake_owners o WHERE o.id = ?`, [id]),
    ([row]) => row ?? { id, identity: null, beat: null, expiresAt: null }
  )

export const renewLease = (
  on: Reader,
  id: string,
  identity: string,
  leaseMillis: number
): Effect.Effect<void, StorageError> =>
  on.query(
    `INSERT INTO rewake_owners (id, identity, beat, expires_at) VALUES (?, ?, 0, ?)
      ON CONFLICT (id) DO UPDATE SET beat = rewake_owners.beat + 1, expires_at = excluded.expires_at`,
    [id, identity, Math.ceil(Date.now() + leaseMillis)]
  )

/** The workers that hold a lease, as far as the clocks and this machine can tell. The table is the same in every format. */
export const leaseHolders = (reader: Reader, host: HostService): Effect.Effect<ReadonlyArray<OwnerRow>, StorageError> =>
  Effect.map(
    reader.query<OwnerRow>(`SELECT o.id, ${columns} FROM rewake_owners o WHERE o.expires_at > ?`, [Date.now()]),
    (owners) => owners.filter((owner) => !isProvenDead(host, owner))
  )

const day = 86_400_000

/** Removes this owner's row and those long expired, unless a claim names them. */
export const retireOwners = (tx: Transaction, id: string): Effect.Effect<void, StorageError> =>
  tx.write(
    `DELETE FROM rewake_owners WHERE (id = ? OR expires_at < ?)
      AND id NOT IN (SELECT owner FROM rewake_claims WHERE owner IS NOT NULL)`,
    [id, Date.now() - day]
  )

export const isProvenDead = (host: HostService, owner: OwnerRow): boolean =>
  owner.identity !== null && host.probe(owner.identity) === "dead"

/** A reader's best guess. It can't watch a lease for 15 s, so for a process that it cannot see it trusts the clocks. */
export const statusOfOwner = (host: HostService, owner: OwnerRow, graceMillis = 0): OwnerStatus => {
  const probed = owner.identity === null ? "unknown" : host.probe(owner.identity)
  return probed !== "unknown" ? probed : (owner.expiresAt ?? 0) + graceMillis < Date.now() ? "silent" : "alive"
}
