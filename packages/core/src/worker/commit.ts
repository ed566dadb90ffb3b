// The owner's write path: decide in memory, and write once. The write is refused if another writer came first, and is
// then decided again under the log's lock.

import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { realSleep } from "#shared/realTime"
import { backoff } from "../database/background.js"
import { inOrder } from "../database/statements.js"
import type { Edit } from "../kernel/Edit.js"
import type { Change, Head } from "../kernel/Head.js"
import { readable } from "../log/headsTable.js"
import { type SessionError, StorageError } from "../schema/errors.js"
import { Edits } from "../store/Edits.js"
import type { KnownSession } from "./SessionCache.js"
import { grewFrom } from "./SessionCache.js"
import type { Worker } from "./Worker.js"

/** The claim has a new epoch, so this execution must write nothing more and start nothing more. */
export class ClaimLost extends Data.TaggedError("ClaimLost") {}

/** A decision, and whether it must be stored even if it changes nothing, as a check of the claim. */
export interface Decided<A> {
  readonly edit: Edit
  readonly checksClaim: boolean
  readonly value: A
}

/** Stores the change with what it asks of the session's family, and with the lease if that has lapsed. */
const store = (worker: Worker, { familyRequests, now }: Edit, change: Change): Effect.Effect<boolean, SessionError> => {
  const { events, database, lease, own } = worker
  const takesClaim = change.after.claim.owner === lease.owner && change.after.claim.epoch !== change.before.claim.epoch
  if (familyRequests.length === 0 && !(takesClaim && lease.hasLapsed())) return events.append(change)
  return database.write(change.sessionId, (tx) =>
    Effect.gen(function* () {
      if (!(yield* events.append(change))) return false
      if (takesClaim) yield* lease.hold(tx)
      const edits = new Edits(worker, tx, now)
      edits.adopt(change.after).familyRequests.push(...familyRequests)
      yield* edits.save()
      if (own !== undefined) yield* inOrder(edits.created.map((child) => own.reserve(child, tx)))
      return true
    })
  )
}

type Committed<A> = { readonly head: Head; readonly value: A; readonly change: Change | undefined }

/** Gives nothing if the write was refused. */
const attempt = <A>(
  worker: Worker,
  on: Head,
  { edit, checksClaim, value }: Decided<A>
): Effect.Effect<Committed<A> | undefined, SessionError> => {
  if (!edit.isChanged && !checksClaim) return Effect.succeed({ head: on, value, change: undefined })
  const change = edit.finish()
  return Effect.flatMap(store(worker, edit, change), (stored) =>
    Effect.succeed(stored ? { head: change.after, value, change } : undefined)
  )
}

type Decide<A> = (head: Head) => Effect.fn.Return<Decided<A>, SessionError>

/** Gives nothing if the claim is lost, or the log has lost events that `head` has. */
const decideUnderLock = <A>(
  worker: Worker,
  head: Head,
  decide: Decide<A>
): Effect.Effect<Committed<A> | undefined, SessionError> =>
  worker.database.write(head.sessionId, (tx) =>
    Effect.gen(function* () {
      const locked = yield* readable(yield* worker.events.lock(head.sessionId, tx))
      const isOurs = locked.claim.epoch === head.claim.epoch && (yield* grewFrom(worker.store, head, locked))
      return isOurs ? yield* attempt(worker, locked, yield* decide(locked)) : undefined
    })
  )

/**
 * Stores what was decided on `head`. If the log has moved, it decides again, unless the claim's epoch is no longer the
 * one in `head`. Gives the new head too.
 */
export function* commit<A>(
  worker: Worker,
  session: KnownSession,
  head: Head,
  decide: Decide<A>
): Effect.fn.Return<Committed<A>, SessionError | ClaimLost> {
  const { lineage } = session
  const outcome = (yield* attempt(worker, head, yield* decide(head))) ?? (yield* decideUnderLock(worker, head, decide))
  if (outcome === undefined) return yield* new ClaimLost()
  // Usually the commit's notice has done this.
  if (outcome.change?.before === session.head && outcome.change !== undefined) session.absorb(outcome.change)
  // If it was decided again under the lock, that was on events which are not known here yet.
  if (session.lineage === lineage) session.moveTo(outcome.head)
  return outcome
}

/** Backs off and tries again for as long as storage fails, unless `givesUp` says otherwise. */
export const persist = <A, E, R>(
  sessionId: string,
  effect: Effect.Effect<A, E, R>,
  givesUp: (error: StorageError) => boolean,
  failures = 0
): Effect.Effect<A, E, R> =>
  Effect.catchAll(effect, (error) => {
    // An unsettled commit may have taken effect. Recovery goes on from whatever the log holds.
    if (
      !(error instanceof StorageError) ||
      error.reason === "constraint" ||
      error.reason === "unsettled" ||
      givesUp(error)
    ) {
      return Effect.fail(error)
    }
    const warn =
      failures === 0 ? Effect.logWarning(`Storage failed, and will be tried again: ${error.detail}`) : Effect.void
    return Effect.annotateLogs(warn, "sessionId", sessionId).pipe(
      Effect.zipRight(Effect.interruptible(realSleep(backoff(failures, 20, 2000)))),
      Effect.flatMap(() => persist(sessionId, effect, givesUp, failures + 1))
    )
  })
