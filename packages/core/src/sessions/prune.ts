// Removes old sessions that have no work, a few at a time. Each is judged under its lock.

import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { breathe } from "../database/background.js"
import type { Reader } from "../database/Transaction.js"
import type { Head } from "../kernel/Head.js"
import { hasWorkAt } from "../kernel/inbox.js"
import { type LogRef, readHead } from "../log/headsTable.js"
import type { InvalidArgument, RuntimeError, SessionNotFound, StorageError } from "../schema/errors.js"
import { checkLabels, refuse } from "../store/filters.js"
import { listSchedules } from "../store/schedulesTable.js"
import { childrenOf, rootsOlderThan } from "../store/sessionsTable.js"
import { lagOf } from "../subscriptions/backlog.js"
import { hasUnhandled } from "../subscriptions/feedTable.js"
import type { StoredSubscription } from "../subscriptions/StoredSubscription.js"
import { allSubscriptions } from "../subscriptions/subscriptionsTable.js"
import type { SessionsService } from "./api.js"
import { blamingExtensions } from "./extensions.js"
import { removeLocked, scrub } from "./lifecycle.js"
import { makePause } from "./pacing.js"
import { nowIn, type Parts } from "./parts.js"
import { discardDeadImports } from "./StagedImport.js"

const batchSize = 16

/** What the sessions of one batch are judged with. */
interface Batch {
  readonly reader: Reader
  readonly headOf: (sessionId: string) => Effect.Effect<Head, StorageError | SessionNotFound>
  readonly subscriptions: ReadonlyArray<StoredSubscription>
  /** A session with an event at this time or later stays. */
  readonly cutoff: number
}

const isOldAndIdle = ({ state, claim, unreadable }: Head, cutoff: number): boolean => {
  // A pause puts work off, and doesn't end it.
  const hasWork = state.waits.length > 0 || hasWorkAt({ ...state, paused: undefined, stopped: undefined }) !== null
  return unreadable === undefined && state.time < cutoff && claim.owner === null && !hasWork
}

const mustStay = Effect.fnUntraced(function* (
  { reader, subscriptions, cutoff }: Batch,
  head: Head
): Effect.fn.Return<boolean, StorageError> {
  if (!isOldAndIdle(head, cutoff)) return true
  for (const subscription of subscriptions) if ((yield* lagOf(reader, subscription, head.key)).lag > 0) return true
  // After the backlog, since that is where a feed's positions come from.
  if (subscriptions.length > 0 && (yield* hasUnhandled(reader, head))) return true
  return (yield* listSchedules(reader, head.key)).length > 0
})

/** A session and its subagents, or nothing if any of them has to stay. */
const prunableFamily = Effect.fnUntraced(
  function* (batch: Batch, root: LogRef): Effect.fn.Return<ReadonlyArray<Head>, StorageError | SessionNotFound> {
    const ids = new Set([root.sessionId])
    const heads: Array<Head> = []
    for (const id of ids) {
      const head = yield* batch.headOf(id)
      // Its id may have gone to another tenant's session since it was found.
      if ((id === root.sessionId && head.key !== root.key) || (yield* mustStay(batch, head))) return []
      heads.push(head)
      for (const child of yield* childrenOf(batch.reader, id)) ids.add(child)
    }
    return heads
  },
  Effect.catchTag("SessionNotFound", () => Effect.succeed([]))
)

/** Hands each session that may go to `remove`, and counts them. */
const pruneBatch = Effect.fnUntraced(function* (
  given: Omit<Batch, "subscriptions">,
  roots: ReadonlyArray<LogRef>,
  remove: (head: Head) => Effect.Effect<void, StorageError>
): Effect.fn.Return<number, StorageError> {
  const batch = { ...given, subscriptions: yield* allSubscriptions(given.reader) }
  let count = 0
  for (const root of roots) {
    const family = yield* prunableFamily(batch, root)
    for (const head of family) yield* Effect.zipRight(remove(head), breathe)
    count += family.length
  }
  return count
})

const checkAge = (olderThan: unknown): Effect.Effect<number, InvalidArgument> => {
  // A negative age would be read as none, and every session would go.
  const age = /^\s*(-|NaN)/.test(String(olderThan)) ? Option.none() : Duration.decodeUnknown(olderThan)
  return Option.isSome(age)
    ? Effect.succeed(Duration.toMillis(age.value))
    : refuse("olderThan", 'it must be a duration, such as "30 days".')
}

export const makePrune = (parts: Parts): SessionsService["prune"] =>
  Effect.fnUntraced(function* (options) {
    const { database, events } = parts
    const { reader } = database
    const { dryRun = false, onProgress } = options
    const cutoff = Math.max(
      Math.floor(nowIn(parts) - (yield* checkAge(options.olderThan))) + 1,
      Number.MIN_SAFE_INTEGER
    )
    const labels = yield* checkLabels(options.labels)

    const prune = (roots: ReadonlyArray<LogRef>): Effect.Effect<number, RuntimeError> =>
      dryRun
        ? pruneBatch({ reader, headOf: (id) => readHead(reader, id), cutoff }, roots, () => Effect.void)
        : database.writeAlone((tx) =>
            pruneBatch({ reader: tx, headOf: (id) => events.lock(id, tx), cutoff }, roots, (head) =>
              removeLocked(parts, head, tx)
            )
          )

    if (!dryRun) yield* discardDeadImports(parts)
    const pause = makePause()
    let sessions = 0
    for (let after = 0; ; ) {
      const roots = yield* rootsOlderThan(reader, { cutoff, labels, after, limit: batchSize })
      const last = roots.at(-1)
      if (last === undefined) break
      after = last.key
      sessions += yield* blamingExtensions(prune(roots))
      onProgress?.({ done: sessions })
      yield* pause
    }
    if (!dryRun && sessions > 0) yield* scrub(parts)
    return { sessions }
  })
