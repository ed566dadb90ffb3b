// A subscription as one numbered stream, for a reader that keeps its own place. `rewake_feed` holds the numbers, and no
// text. Events are numbered only when a reader has caught up, under a lock, so the numbers commit in order.
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { breathe } from "../database/background.js"
import type { DatabaseService } from "../database/Database.js"
import { ManyRows, writeAll } from "../database/statements.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import { decodeRow } from "../log/eventsTable.js"
import type { LogRef } from "../log/headsTable.js"
import type { Notices } from "../log/notices.js"
import {
  InvalidArgument,
  RuntimeClosed,
  type RuntimeError,
  type SessionError,
  type StorageError
} from "../schema/errors.js"
import type { EventRow, SessionEvent } from "../schema/events.js"
import { advance, dueEntries, type Entry, nextPage, putOff } from "./backlog.js"
import { makeNews } from "./news.js"
import type { Stored, SubscriptionOptions } from "./subscriptionsTable.js"

/** An event of a feed. Give its `position` as `after` to go on from it. */
export interface FeedItem<Event = SessionEvent> {
  readonly position: number
  readonly event: Event
}

/** Options of `Sessions.feed`. */
export interface FeedOptions<Types extends string = string> extends SubscriptionOptions<Types> {
  /** Start after this position. By default, after the last one that was given here. */
  readonly after?: number | undefined
  /** `false` ends the stream once it has caught up. */
  readonly follow?: boolean | undefined
}

/** How far behind the foremost reader another may resume. */
const keptPositions = 10_000
const pageSize = 64
const pageBytes = 1024 * 1024

const inserts = new ManyRows(
  (values) => `INSERT INTO rewake_feed (subscription, place, log, seq) VALUES ${values}`,
  "(?, ?, ?, ?)"
)

const number = Effect.fnUntraced(function* (
  tx: Transaction,
  subscription: Stored,
  entry: Entry,
  { events, end }: { readonly events: ReadonlyArray<SessionEvent>; readonly end: number }
): Effect.fn.Return<void, StorageError> {
  const { id } = subscription
  if (!(yield* advance(tx, subscription, entry, entry.seq, end)) || events.length === 0) return
  for (const { fed } of yield* tx.query<{ fed: number }>(
    "UPDATE rewake_subscriptions SET fed = fed + ? WHERE id = ? RETURNING fed",
    [events.length, id]
  )) {
    const rows = events.map(({ seq }, index) => [id, fed - events.length + 1 + index, entry.key, seq])
    yield* writeAll(tx, [{ statement: inserts, rows }])
    yield* tx.write("DELETE FROM rewake_feed WHERE subscription = ? AND place <= ?", [id, fed - keptPositions])
  }
})

/** Numbers some of the backlog, and says whether there was any. */
const fill = Effect.fnUntraced(function* (
  database: DatabaseService,
  subscription: Stored
): Effect.fn.Return<boolean, RuntimeError> {
  const entries = yield* dueEntries(database.outside, subscription, 16)
  const fillFrom = (entry: Entry): Effect.Effect<void, RuntimeError> =>
    Effect.matchCauseEffect(nextPage(database.outside, subscription, entry), {
      onSuccess: (page) => database.write(entry.sessionId, (tx) => number(tx, subscription, entry, page)),
      onFailure: (cause) => putOff(database, subscription, entry, cause)
    })
  yield* Effect.forEach(entries, fillFrom, { concurrency: "unbounded", discard: true })
  return entries.length > 0
})

type Page = readonly [items: Array<FeedItem>, end: number]

const inRange = `FROM rewake_feed f JOIN rewake_logs l ON l.log = f.log JOIN rewake_events e ON e.log = f.log AND e.seq = f.seq
  WHERE f.subscription = ? AND f.place > ? AND f.place <= ? ORDER BY f.place`

/** The first items after `after`: as many as are small enough to hold. A deleted session leaves gaps. */
const readPage = Effect.fnUntraced(function* (
  reader: Reader,
  id: number,
  after: number,
  to: number
): Effect.fn.Return<Page, SessionError> {
  const sizes = yield* reader.query<{ place: number; bytes: number }>(
    `SELECT f.place, octet_length(e.data) AS bytes ${inRange}`,
    [id, after, to]
  )
  let total = 0
  const filling = sizes.find(({ bytes }) => {
    total += bytes
    return total >= pageBytes
  })
  const end = filling?.place ?? to
  const rows = yield* reader.query<EventRow & LogRef & { place: number }>(
    `SELECT f.place, l.log AS "key", l.id AS "sessionId", e.seq, e.type, e.time, e.ignorable, e.data ${inRange}`,
    [id, after, end]
  )
  const items = yield* Effect.forEach(rows, (row) =>
    Effect.map(decodeRow(row, row), (event) => ({ position: row.place, event }))
  )
  return [items, end]
})

export const readFeed = (
  database: DatabaseService,
  notices: Notices,
  subscription: Stored,
  { after, follow = true }: FeedOptions
): Stream.Stream<FeedItem, SessionError | InvalidArgument> =>
  Stream.unwrapScoped(
    Effect.gen(function* () {
      const { id } = subscription
      const news = yield* makeNews(notices, subscription)
      if (after !== undefined) {
        yield* database.write(subscription.name, (tx) =>
          tx.write("UPDATE rewake_subscriptions SET resumed = ? WHERE id = ? AND fed >= ?", [after, id, after])
        )
      }
      let cursor = after

      const pull = Effect.gen(function* () {
        while (!notices.isClosed()) {
          yield* breathe
          const [now] = yield* database.outside.query<{ fed: number; resumed: number }>(
            "SELECT fed, resumed FROM rewake_subscriptions WHERE id = ?",
            [id]
          )
          if (now === undefined) return Option.none()
          const oldest = Math.max(0, now.fed - keptPositions)
          cursor ??= Math.max(oldest, now.resumed)
          if (cursor < oldest || cursor > now.fed)
            return yield* new InvalidArgument({
              path: "after",
              detail: `the feed can go on after ${oldest} to ${now.fed}.`
            })
          if (cursor === now.fed) {
            if (yield* fill(database, subscription)) continue
            if (!follow) return Option.none()
            yield* news.next
            continue
          }
          const [items, end]: Page = yield* readPage(database.outside, id, cursor, Math.min(cursor + pageSize, now.fed))
          cursor = end
          return Option.some([Chunk.unsafeFromArray(items), undefined] as const)
        }
        return yield* new RuntimeClosed()
      })
      return Stream.unfoldChunkEffect(undefined, () => pull)
    })
  )
