// How sessions begin and end.

import * as Effect from "effect/Effect"
import { breathe, loggingDefects } from "../database/background.js"
import type { Transaction } from "../database/Transaction.js"
import type { Edit } from "../kernel/Edit.js"
import type { Head } from "../kernel/Head.js"
import { repairStep } from "../kernel/repair.js"
import { BrokenInvariant } from "../kernel/state.js"
import { closeTurn } from "../kernel/turns.js"
import { canonical } from "../kernel/values.js"
import { forEachPage } from "../log/eventsTable.js"
import {
  InvalidArgument,
  type RuntimeError,
  SessionDamaged,
  type SessionError,
  SessionExists,
  type StorageError
} from "../schema/errors.js"
import { addCancellation, readCancellation } from "../store/cancellationsTable.js"
import type { Edits } from "../store/Edits.js"
import { checkLabels } from "../store/filters.js"
import type { EventSource } from "../store/history.js"
import { childrenOf } from "../store/sessionsTable.js"
import type { SessionsService } from "./api.js"
import { checkId, checkMessages, checkMetadata } from "./arguments.js"
import { blamingExtensions } from "./extensions.js"
import { markOf, type Parts, withEdits } from "./parts.js"
import { replaceContext } from "./rewrites.js"

/** Fails, and names the agent of the session that has the id. */
export const sessionExists = (edits: Edits, sessionId: string): Effect.Effect<never, RuntimeError | SessionExists> =>
  Effect.flatMap(
    edits.openIfSound(sessionId),
    (edit) => new SessionExists({ sessionId, agent: edit?.facts.agent ?? "unknown" })
  )

/** An empty log under an id that must be free. */
export const createLog = (edits: Edits, sessionId: string): Effect.Effect<Edit, RuntimeError | SessionExists> =>
  Effect.flatMap(edits.create(sessionId), (edit) => (edit ? Effect.succeed(edit) : sessionExists(edits, sessionId)))

/** A worker that runs the session has this long to hear of the delete and stop its calls. */
const stoppingMillis = 1000

/** The `onCancel` of a call that a delete ends, or that an interrupt has ended, outlives the session. */
const keepCancellations = (source: EventSource, head: Head, tx: Transaction): Effect.Effect<void, StorageError> => {
  const { cancellations = [], step } = head.state
  const open = step?.calls.flatMap(
    ({ cancellable, startedSeq, result }) => (cancellable && !result && startedSeq) || []
  )
  const dueAt = Date.now() + (head.claim.owner === null ? 0 : stoppingMillis)
  return Effect.forEach(
    [...cancellations, ...(open ?? [])],
    (callSeq) =>
      readCancellation(source, head, callSeq).pipe(
        Effect.flatMap((cancellation) => addCancellation(tx, cancellation, dueAt)),
        // A damaged session must still be deleted.
        Effect.catchTag("SessionDamaged", "SessionNotFound", () => Effect.void)
      ),
    { discard: true }
  )
}

/** Deletes one session that the transaction has locked, and then stops whatever runs for it. */
export const removeLocked = (
  { events, execution, store }: Parts,
  head: Head,
  tx: Transaction
): Effect.Effect<void, StorageError> =>
  Effect.map(Effect.zipRight(keepCancellations(store, head, tx), events.remove(head, tx)), () =>
    tx.afterCommit(Effect.suspend(() => execution.interrupt(head.sessionId)))
  )

/** Deletes a session and its subagents. Each is locked before its children are read, so that it can make no more. */
const removeFamily = Effect.fnUntraced(function* (
  parts: Parts,
  { tx }: Edits,
  sessionId: string
): Effect.fn.Return<void, RuntimeError> {
  const family = new Set([sessionId])
  for (const id of family) {
    const head = yield* Effect.catchTag(parts.events.lock(id, tx), "SessionNotFound", () => Effect.succeed(undefined))
    if (head === undefined) continue
    for (const child of yield* childrenOf(tx, id)) family.add(child)
    yield* removeLocked(parts, head, tx)
  }
})

/** The delete stands even if its text can't be taken out of the files just now. */
export const scrub = ({ database }: Parts): Effect.Effect<void> =>
  loggingDefects("Removing deleted text from the database's files", database.scrub ?? Effect.void)

const copyLog = (
  edits: Edits,
  child: Edit,
  parent: { key: number; sessionId: string },
  to: number
): Effect.Effect<void, SessionError> =>
  forEachPage(edits.tx, parent, to, (page) =>
    Effect.suspend(() => {
      try {
        for (const [event, stored] of page) child.copy({ ...event, sessionId: child.sessionId }, stored)
      } catch (error) {
        if (!(error instanceof BrokenInvariant)) throw error
        return new SessionDamaged({
          sessionId: parent.sessionId,
          detail: `an event is out of place: ${error.message}.`
        })
      }
      return Effect.zipRight(edits.save(), breathe)
    })
  )

export const makeLifecycle = (parts: Parts): Pick<SessionsService, "create" | "fork" | "delete"> => {
  const { events, store, database, registry } = parts
  const { limits } = events

  return {
    create: Effect.fnUntraced(function* (options = {}) {
      const sessionId = yield* checkId(options.id ?? crypto.randomUUID(), "id", limits)
      const agent = yield* checkId(options.agent ?? registry?.agents[0] ?? "default", "agent", limits)
      const directory =
        options.directory === undefined
          ? undefined
          : yield* checkId(options.directory, "directory", { ...limits, idLength: 4096 })
      const metadata = yield* checkMetadata(options.metadata, limits)
      const labels = options.labels === undefined ? undefined : yield* checkLabels(options.labels)
      const messages = options.messages === undefined ? [] : yield* checkMessages(options.messages, limits)
      const createOrAdopt = (edits: Edits): Effect.Effect<void, SessionError | SessionExists> =>
        Effect.flatMap(edits.create(sessionId), (edit) => {
          if (edit === undefined) {
            return Effect.flatMap(edits.open(sessionId), ({ facts }) => {
              // A call without labels must not adopt a session that has some.
              if (canonical(facts.labels ?? {}) !== canonical(labels ?? {}))
                return new SessionExists({ sessionId, agent: facts.agent, otherLabels: true })
              return options.agent === undefined || facts.agent === agent
                ? Effect.void
                : new SessionExists({ sessionId, agent: facts.agent })
            })
          }
          edit.append({ type: "session/created", data: { agent, directory, metadata, labels } })
          if (messages.length > 0) replaceContext(edit, "initial", messages)
          return Effect.void
        })
      yield* database.write(sessionId, withEdits(parts, createOrAdopt))
      return yield* store.get(sessionId)
    }),

    fork: Effect.fnUntraced(function* (sessionId, options = {}) {
      const id = yield* checkId(options.id ?? crypto.randomUUID(), "id", limits)
      const fork = Effect.fnUntraced(function* (edits: Edits) {
        const parent = yield* markOf(parts, sessionId)
        const seq = options.at ?? parent.seq
        if (!Number.isInteger(seq) || seq < 0 || seq > parent.seq) {
          return yield* new InvalidArgument({
            path: "at",
            detail: `session ${sessionId} has the seqs 0 to ${parent.seq}.`
          })
        }
        const child = yield* createLog(edits, id)
        yield* copyLog(edits, child, parent, seq)
        child.append({ type: "session/forked", data: { sessionId, seq } })
        for (const draft of repairStep(child.state, "fork")) child.append(draft)
        return closeTurn(child, { finishReason: "forked", reason: "forked" })
      })
      yield* blamingExtensions(database.writeAlone(withEdits(parts, fork)))
      return yield* store.get(id)
    }),

    delete: (sessionId) => {
      const remove = Effect.fnUntraced(function* (edits: Edits) {
        const head = yield* events.lock(sessionId, edits.tx)
        edits.adopt(head).familyRequests.push({ type: "answerParent", failure: "The subagent's session was deleted." })
        yield* edits.save()
        yield* removeFamily(parts, edits, sessionId)
        edits.tx.afterCommit(scrub(parts))
      })
      // Answering a parent reads none of the deleted session's events, so it can't find them damaged.
      return Effect.catchTag(
        blamingExtensions(database.writeAlone(withEdits(parts, remove))),
        "SessionDamaged",
        Effect.die
      )
    }
  }
}
