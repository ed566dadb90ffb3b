// A subscription's whole position, as an export carries it to another database.

import * as Effect from "effect/Effect"
import type { Reader, Transaction } from "../database/Transaction.js"
import type { Mark } from "../log/marks.js"
import type { InvalidArgument, StorageError } from "../schema/errors.js"
import { replaceBacklog, wholeBacklog } from "../store/backlogTable.js"
import { fillFeed, wholeFeed } from "../store/feedTable.js"
import type { StoredSubscription } from "../store/StoredSubscription.js"
import type { FeedMarks } from "../store/subscriptionsTable.js"
import { allSubscriptions, feedProgress, saveSubscription, startFeedAt } from "../store/subscriptionsTable.js"

export interface SubscriptionState extends Omit<StoredSubscription, "id">, FeedMarks {
  readonly backlog: ReadonlyArray<readonly [sessionId: string, seq: number]>
  readonly positions: ReadonlyArray<readonly [position: number, sessionId: string, seq: number]>
}

/** Events move from the backlog to the feed. Read in that order, one that moves meanwhile is repeated and not lost. */
export const readSubscriptionStates = Effect.fnUntraced(function* (
  reader: Reader,
  logs: ReadonlyMap<number, Mark>
): Effect.fn.Return<ReadonlyArray<SubscriptionState>, StorageError> {
  const idAt = ({ key, seq }: { key: number; seq: number }): ReadonlyArray<string> => {
    const log = logs.get(key)
    return log !== undefined && seq <= log.seq ? [log.sessionId] : []
  }
  const states: Array<SubscriptionState> = []
  for (const { id, ...subscription } of yield* allSubscriptions(reader)) {
    const backlog = (yield* wholeBacklog(reader, id)).flatMap((row) => idAt(row).map((at) => [at, row.seq] as const))
    const positions = (yield* wholeFeed(reader, id)).flatMap((row) =>
      idAt(row).map((at) => [row.position, at, row.seq] as const)
    )
    const marks = yield* feedProgress(reader, id)
    if (marks !== undefined) states.push({ ...subscription, ...marks, backlog, positions })
  }
  return states
})

/** For the logs in `keys`, which this transaction has imported, it puts the subscription where it was. */
export const restoreSubscription = Effect.fnUntraced(function* (
  tx: Transaction,
  { name, kind, types, labels, backlog, positions, ...marks }: SubscriptionState,
  keys: ReadonlyMap<string, number>
): Effect.fn.Return<void, StorageError | InvalidArgument> {
  const known = (yield* allSubscriptions(tx)).find((subscription) => subscription.name === name)
  const { id } = yield* saveSubscription(tx, kind, known ?? { name, types, labels })
  // A feed that has given out positions here keeps them, and gets the imported sessions from their start.
  if (!(yield* startFeedAt(tx, id, marks))) return
  const inLog = <Row>(sessionId: string, row: (key: number) => Row): ReadonlyArray<Row> => {
    const key = keys.get(sessionId)
    return key === undefined ? [] : [row(key)]
  }
  const behind = [...new Map(backlog)].flatMap(([sessionId, seq]) => inLog(sessionId, (key) => ({ key, seq })))
  yield* replaceBacklog(tx, id, [...keys.values()], behind)
  yield* fillFeed(
    tx,
    id,
    positions.flatMap(([position, sessionId, seq]) => inLog(sessionId, (key) => ({ position, key, seq })))
  )
})
