// `rewake_backlog`: for each subscription, the sessions that it is behind in, and the next seq to deliver from each.
// That is its whole position. A session that it has caught up with has no row. Sessions are served in the order of `due`,
// which is by the database's clock.

import type { Cause } from "effect/Cause"
import * as Effect from "effect/Effect"
import { backoff, messageIn } from "../database/background.js"
import type { DatabaseService } from "../database/Database.js"
import type { Dialect } from "../database/dialect.js"
import { allOf, type Condition, ManyRows, writeAll } from "../database/statements.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import type { LogRef } from "../kernel/Head.js"
import { decodeRows, type ReadError } from "../log/eventsTable.js"
import type { RuntimeError, StorageError } from "../schema/errors.js"
import type { SessionEvent } from "../schema/events.js"
import { hasLabel } from "../store/labelsTable.js"
import type { LogReads } from "./SessionStore.js"
import type { StoredSubscription } from "./StoredSubscription.js"

export interface Entry extends LogRef {
  /** The next seq to deliver. */
  readonly seq: number
  readonly lastSeq: number
  readonly failures: number
  /** 0 if the session lacks the subscription's labels. */
  readonly matches: number
}

const hasLabels = ({ labels = {} }: StoredSubscription): Condition =>
  allOf([["1 = 1"], ...Object.entries(labels).map(hasLabel)])

/** Where to find the labels of some logs. */
interface LabelSource {
  /** Gives `log`, `name` and `value`. */
  readonly rows: string
  /** Gives a row if the log `x.log` has the label `f`. */
  readonly has: string
}

/** `logs` gives the logs, and `where` is the same as a condition on `log`. */
export const storedLabels = (logs: string, where: string): LabelSource => ({
  rows: `SELECT log, name, value FROM rewake_labels WHERE ${where} UNION ALL SELECT log, '', '' FROM (${logs}) l`,
  has: "SELECT 1 FROM rewake_labels y WHERE y.name = f.name AND y.value = f.value AND y.log = x.log"
})

/**
 * The statement that enters logs at `seq` for each subscription that is for them. ON CONFLICT alone would not do: on
 * Postgres it waits for a transactional handler that has updated the row.
 */
export const enterMatching = ({ now }: Dialect, { rows, has }: LabelSource, seq: string): string =>
  `INSERT INTO rewake_backlog (subscription, log, seq, due) SELECT k.subscription, x.log, ${seq}, ${now}
    FROM (${rows}) x CROSS JOIN rewake_filters k WHERE k.is_key = 1 AND k.name = x.name AND k.value = x.value
      AND NOT EXISTS (SELECT 1 FROM rewake_backlog b WHERE b.subscription = k.subscription AND b.log = x.log)
      AND NOT EXISTS (SELECT 1 FROM rewake_filters f WHERE f.subscription = k.subscription AND f.is_key = 0 AND NOT EXISTS (${has}))
    ON CONFLICT DO NOTHING`

/** Puts the subscriptions at the start of logs that have just become visible. */
export const enterLogs = (tx: Transaction, keys: ReadonlyArray<number>): Effect.Effect<void, StorageError> => {
  const [where, list] = [`log ${tx.dialect.amongKeys}`, JSON.stringify(keys)]
  const labels = storedLabels(`SELECT log FROM rewake_logs WHERE ${where}`, where)
  return tx.write(enterMatching(tx.dialect, labels, "0"), [list, list])
}

/** Puts a new subscription at the start of every log that it is for. */
export const enterEveryLog = (tx: Transaction, subscription: StoredSubscription): Effect.Effect<void, StorageError> => {
  const [matches, ...params] = hasLabels(subscription)
  return tx.write(
    `INSERT INTO rewake_backlog (subscription, log, seq, due) SELECT CAST(? AS BIGINT), l.log, 0, ${tx.dialect.now}
      FROM rewake_logs l WHERE ${matches}
        AND NOT EXISTS (SELECT 1 FROM rewake_backlog b WHERE b.subscription = ? AND b.log = l.log AND b.seq = 0)
      ON CONFLICT (log, subscription) DO UPDATE SET seq = 0`,
    [subscription.id, ...params, subscription.id]
  )
}

/** Drops the entries of sessions that lack the subscription's labels. */
export const dropUnmatched = (tx: Transaction, subscription: StoredSubscription): Effect.Effect<void, StorageError> => {
  const [matches, ...params] = hasLabels(subscription)
  return tx.write(`DELETE FROM rewake_backlog AS l WHERE subscription = ? AND NOT (${matches})`, [
    subscription.id,
    ...params
  ])
}

export const deleteBacklog = (tx: Transaction, subscription: number): Effect.Effect<void, StorageError> =>
  tx.write("DELETE FROM rewake_backlog WHERE subscription = ?", [subscription])

type Behind = Pick<Entry, "key" | "seq">

export const wholeBacklog = (
  reader: Reader,
  subscription: number
): Effect.Effect<ReadonlyArray<Behind>, StorageError> =>
  reader.query('SELECT log AS "key", seq FROM rewake_backlog WHERE subscription = ? ORDER BY log', [subscription])

const entries = new ManyRows(
  (values) => `INSERT INTO rewake_backlog (subscription, log, seq) VALUES ${values}`,
  "(?, ?, ?)"
)

/** Of the logs with these `keys`, the subscription is now behind in just those of `behind`. */
export const replaceBacklog = (
  tx: Transaction,
  subscription: number,
  keys: ReadonlyArray<number>,
  behind: ReadonlyArray<Behind>
): Effect.Effect<void, StorageError> =>
  Effect.zipRight(
    tx.write(`DELETE FROM rewake_backlog WHERE subscription = ? AND log ${tx.dialect.amongKeys}`, [
      subscription,
      JSON.stringify(keys)
    ]),
    writeAll(tx, [{ statement: entries, rows: behind.map(({ key, seq }) => [subscription, key, seq]) }])
  )

/** Ends the pauses of the sessions whose handler has failed. */
export const retryAllNow = (tx: Transaction, subscription: number): Effect.Effect<void, StorageError> =>
  tx.write(
    `UPDATE rewake_backlog SET due = ${tx.dialect.now} WHERE subscription = ? AND sign(failures) = 1 AND due > ${tx.dialect.now}`,
    [subscription]
  )

/** The entries whose turn has come. One that has not failed is always due, even if the clock has gone back. */
export const dueEntries = (
  reader: Reader,
  subscription: StoredSubscription,
  limit: number
): Effect.Effect<ReadonlyArray<Entry>, StorageError> => {
  const [matches, ...params] = hasLabels(subscription)
  const first = (where: string): string =>
    `SELECT * FROM (SELECT b.log, l.id, b.seq, l.seq AS last_seq, b.failures, b.due FROM rewake_backlog b CROSS JOIN rewake_logs l
      WHERE l.log = b.log AND b.subscription = ? AND ${where} ORDER BY b.due, b.log LIMIT ?) e`
  return reader.query(
    `SELECT l.log AS "key", l.id AS "sessionId", l.seq, l.last_seq AS "lastSeq", l.failures,
        CASE WHEN ${matches} THEN 1 ELSE 0 END AS matches
      FROM (${first("sign(failures) = 0")} UNION ALL ${first(`sign(failures) = 1 AND due <= ${reader.dialect.now}`)}) l
      ORDER BY l.due, l.log LIMIT ?`,
    [...params, subscription.id, limit, subscription.id, limit, limit]
  )
}

/** The next page of an entry's events that the subscription is for, and the seq that follows the page. */
export const nextPage = Effect.fnUntraced(function* (
  store: LogReads,
  { types }: StoredSubscription,
  entry: Entry
): Effect.fn.Return<{ readonly events: ReadonlyArray<SessionEvent>; readonly end: number }, ReadError> {
  if (!entry.matches || entry.seq > entry.lastSeq) return { events: [], end: entry.lastSeq + 1 }
  const rows = yield* store.storedEvents(entry, entry.seq, entry.lastSeq)
  const wanted = rows.filter(({ type }) => types?.includes(type) ?? true)
  return { events: yield* decodeRows(entry, wanted), end: entry.seq + rows.length }
})

/** Moves an entry from the seq `from` to `to`, and to the back of the line. False if it was no longer at `from`. */
export const advance = Effect.fnUntraced(function* (
  tx: Transaction,
  { id }: StoredSubscription,
  { key }: LogRef,
  from: number,
  to: number
): Effect.fn.Return<boolean, StorageError> {
  // A writer that has seen the row adds none. The lock makes sure that no such writer has yet to commit.
  const [log] = yield* tx.query<{ seq: number }>(`SELECT seq FROM rewake_logs WHERE log = ?${tx.dialect.forUpdate}`, [
    key
  ])
  const where = "WHERE subscription = ? AND log = ? AND seq = ? RETURNING log"
  const moved = yield* log !== undefined && log.seq >= to
    ? tx.query(`UPDATE rewake_backlog SET seq = ?, failures = 0, due = ${tx.dialect.now} ${where}`, [to, id, key, from])
    : tx.query(`DELETE FROM rewake_backlog ${where}`, [id, key, from])
  return moved.length > 0
})

/** Has one session wait before it is tried again, for longer each time. */
export const putOff = (
  database: DatabaseService,
  { id, name }: StoredSubscription,
  { key, sessionId, failures }: Entry,
  cause: Cause<unknown>
): Effect.Effect<void, RuntimeError> =>
  Effect.logWarning(`The subscription ${name} failed, and will try again: ${messageIn(cause)}`).pipe(
    Effect.annotateLogs({ sessionId }),
    Effect.zipRight(
      database.write(sessionId, (tx) =>
        tx.write(
          `UPDATE rewake_backlog SET failures = failures + 1, due = ${tx.dialect.now} + ? WHERE subscription = ? AND log = ?`,
          [Math.round(backoff(failures, 100, 60_000)), id, key]
        )
      )
    )
  )

/** How many events the subscription has yet to get, of one log or of all, and in how many sessions it is failing. */
export const lagOf = (
  reader: Reader,
  subscription: StoredSubscription,
  key?: number
): Effect.Effect<{ readonly lag: number; readonly failing: number }, StorageError> => {
  const { id, types } = subscription
  const [where, ...params] = allOf([
    ["b.subscription = ? AND l.log = b.log AND e.log = b.log AND e.seq >= b.seq", id],
    hasLabels(subscription),
    ...(types === undefined ? [] : [[`e.type IN ${reader.dialect.strings}`, JSON.stringify(types)] as const]),
    ...(key === undefined ? [] : [["b.log = ?", key] as const])
  ])
  const counted = reader.query<{ lag: number; failing: number }>(
    `SELECT count(*) AS "lag", count(DISTINCT CASE WHEN b.failures > 0 THEN b.log END) AS failing
      FROM rewake_backlog b CROSS JOIN rewake_logs l CROSS JOIN rewake_events e WHERE ${where}`,
    params
  )
  return Effect.map(counted, ([row]) => ({ lag: row?.lag ?? 0, failing: row?.failing ?? 0 }))
}
