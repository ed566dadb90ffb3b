// `rewake_feed`: the numbers that a feed has given to events. It holds no text.

import * as Effect from "effect/Effect"
import { firstToReach, pageBytes } from "../database/pages.js"
import { ManyRows, writeAll } from "../database/statements.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import type { LogRef } from "../kernel/Head.js"
import { unlessMissing } from "../log/answering.js"
import type { ReadError } from "../log/eventsTable.js"
import type { EventRow } from "../schema/EventRow.js"
import type { StorageError } from "../schema/errors.js"
import type { LogReads } from "./SessionStore.js"

/** How far behind the foremost reader another may resume. */
export const keptPositions = 10_000

const inserts = new ManyRows(
  (values) => `INSERT INTO rewake_feed (subscription, place, log, seq) VALUES ${values}`,
  "(?, ?, ?, ?)"
)

/** Numbers a log's events so that the last gets the position `last`, and forgets the positions that are too old. */
export const addToFeed = (
  tx: Transaction,
  subscription: number,
  { key }: LogRef,
  seqs: ReadonlyArray<number>,
  last: number
): Effect.Effect<void, StorageError> =>
  Effect.zipRight(
    writeAll(tx, [inserts.of(...seqs.map((seq, index) => [subscription, last - seqs.length + 1 + index, key, seq]))]),
    tx.write("DELETE FROM rewake_feed WHERE subscription = ? AND place <= ?", [subscription, last - keptPositions])
  )

interface Position {
  readonly position: number
  readonly key: number
  readonly seq: number
}

export const wholeFeed = (reader: Reader, subscription: number): Effect.Effect<ReadonlyArray<Position>, StorageError> =>
  reader.query('SELECT place AS "position", log AS "key", seq FROM rewake_feed WHERE subscription = ? ORDER BY place', [
    subscription
  ])

export const fillFeed = (
  tx: Transaction,
  subscription: number,
  positions: ReadonlyArray<Position>
): Effect.Effect<void, StorageError> =>
  writeAll(tx, [
    { statement: inserts, rows: positions.map(({ position, key, seq }) => [subscription, position, key, seq]) }
  ])

export const deleteFeed = (tx: Transaction, subscription: number): Effect.Effect<void, StorageError> =>
  tx.write("DELETE FROM rewake_feed WHERE subscription = ?", [subscription])

/** Whether a feed has numbered an event of the log, and its reader has yet to handle it. */
export const hasUnhandled = (reader: Reader, { key }: LogRef): Effect.Effect<boolean, StorageError> =>
  Effect.map(
    reader.query(
      "SELECT 1 FROM rewake_feed f JOIN rewake_subscriptions s ON s.id = f.subscription WHERE f.log = ? AND f.place > s.handled LIMIT 1",
      [key]
    ),
    (rows) => rows.length > 0
  )

/** Events that follow each other both in one log and in the feed. `position` is that of the event `from`. */
interface Stretch extends LogRef {
  readonly position: number
  readonly from: number
  to: number
}

export interface FeedPage {
  readonly rows: ReadonlyArray<EventRow & LogRef & { readonly position: number }>
  /** The position that the page reaches. A deleted session leaves gaps, so no row need have it. */
  readonly end: number
}

/** The first rows after `after`, up to `to`: as many as are small enough to hold. */
export const readFeedPage = Effect.fnUntraced(function* (
  reader: Reader,
  store: LogReads,
  subscription: number,
  after: number,
  to: number
): Effect.fn.Return<FeedPage, ReadError> {
  const all = yield* reader.query<LogRef & { position: number; seq: number; bytes: number }>(
    `SELECT f.place AS "position", l.log AS "key", l.id AS "sessionId", f.seq, octet_length(e.data) AS bytes
      FROM rewake_feed f JOIN rewake_logs l ON l.log = f.log JOIN rewake_events e ON e.log = f.log AND e.seq = f.seq
      WHERE f.subscription = ? AND f.place > ? AND f.place <= ? ORDER BY f.place`,
    [subscription, after, to]
  )
  const places = firstToReach(all, ({ bytes }) => bytes, pageBytes)
  const stretches: Array<Stretch> = []
  for (const { key, sessionId, position, seq } of places) {
    const last = stretches.at(-1)
    if (last?.key === key && last.to + 1 === seq && position - last.position === seq - last.from) last.to = seq
    else stretches.push({ key, sessionId, position, from: seq, to: seq })
  }
  const read = Effect.fnUntraced(function* ({ key, sessionId, position, from, to }: Stretch) {
    const rows: Array<EventRow> = []
    while (from + rows.length <= to)
      rows.push(...(yield* store.storedEvents({ key, sessionId }, from + rows.length, to)))
    return rows.map((row, index) => ({ ...row, key, sessionId, position: position + index }))
  }, unlessMissing)
  const pages = yield* Effect.forEach(stretches, (stretch) => read(stretch), {
    concurrency: reader.dialect.rowLocks ? 4 : 1
  })
  return { rows: pages.flatMap((rows) => rows ?? []), end: places.at(-1)?.position ?? to }
})
