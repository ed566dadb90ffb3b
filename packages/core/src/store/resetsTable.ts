// A session may be deleted by a process that lacks a projection which has rows for it. `rewake_projections` names every
// projection that can remove its rows, and `rewake_resets` the deleted sessions that each has yet to remove them for.

import * as Effect from "effect/Effect"
import type { Reader, Transaction } from "../database/Transaction.js"
import type { LogRef } from "../kernel/Head.js"
import { hasEventOf } from "../log/eventsTable.js"
import type { StorageError } from "../schema/errors.js"

export interface Reset {
  readonly projection: string
  readonly sessionId: string
}

export const noteProjection = (
  tx: Transaction,
  name: string,
  types: ReadonlyArray<string> | undefined
): Effect.Effect<void, StorageError> =>
  tx.write("INSERT INTO rewake_projections (name, types) VALUES (?, ?) ON CONFLICT DO NOTHING", [
    name,
    JSON.stringify(types ?? null)
  ])

export const addReset = (tx: Transaction, { projection, sessionId }: Reset): Effect.Effect<void, StorageError> =>
  tx.write("INSERT INTO rewake_resets (projection, session_id) VALUES (?, ?) ON CONFLICT DO NOTHING", [
    projection,
    sessionId
  ])

/** Leaves a reset for each projection, other than those `here`, that wants some event of a log which is being deleted. */
export const leaveResets = Effect.fnUntraced(function* (
  tx: Transaction,
  log: LogRef,
  here: ReadonlyArray<string>
): Effect.fn.Return<void, StorageError> {
  for (const row of yield* tx.query<{ name: string; types: string }>("SELECT name, types FROM rewake_projections")) {
    const types: ReadonlyArray<string> | null = JSON.parse(row.types)
    if (!here.includes(row.name) && (types === null || (yield* hasEventOf(tx, log, types))))
      yield* addReset(tx, { projection: row.name, sessionId: log.sessionId })
  }
})

const select = 'SELECT projection, session_id AS "sessionId" FROM rewake_resets'

export const allResets = (reader: Reader): Effect.Effect<ReadonlyArray<Reset>, StorageError> => reader.query(select)

export const resetsOf = (
  reader: Reader,
  projections: ReadonlyArray<string>,
  limit: number
): Effect.Effect<ReadonlyArray<Reset>, StorageError> =>
  reader.query(`${select} WHERE projection IN ${reader.dialect.strings} LIMIT ?`, [JSON.stringify(projections), limit])

/** Removes the resets that these projections owe an id, and gives the projections that did. */
export const takeResets = (
  tx: Transaction,
  sessionId: string,
  projections: ReadonlyArray<string>
): Effect.Effect<ReadonlyArray<string>, StorageError> =>
  Effect.map(
    tx.queryOf<{ projection: string }>(
      sessionId,
      `DELETE FROM rewake_resets WHERE projection IN ${tx.dialect.strings} AND session_id = ? RETURNING projection`,
      [JSON.stringify(projections), sessionId]
    ),
    (rows) => rows.map(({ projection }) => projection)
  )
