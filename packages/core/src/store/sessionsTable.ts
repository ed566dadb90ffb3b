// `rewake_sessions`: what lists and workers search by. `run_at` marks a session as runnable, so no wake can be lost.
import * as Effect from "effect/Effect"
import { allOf, ManyRows, type RowWrite } from "../database/statements.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import { isEvent } from "../kernel/events.js"
import type { Change, Head } from "../kernel/Head.js"
import { hasWorkAt, inboxWakesAt } from "../kernel/inbox.js"
import { rootOf, type State } from "../kernel/state.js"
import { isBetweenTries, isWaiting } from "../kernel/waits.js"
import type { LogRef } from "../log/headsTable.js"
import type { StorageError } from "../schema/errors.js"
import type { Labels } from "../schema/events.js"
import { inboxFront } from "./inputsTable.js"
import { hasLabel } from "./labelsTable.js"

/** What the log alone says. Whether a session is running is for its claim to say. */
export const statusOf = (state: State): "stopped" | "paused" | "retrying" | "waiting" | "idle" => {
  if (state.stopped !== undefined) return "stopped"
  if (state.paused) return "paused"
  return !isWaiting(state) ? "idle" : isBetweenTries(state) ? "retrying" : "waiting"
}

/** Text in a form in which case makes no difference, in any script. */
export const foldCase = (text: string): string =>
  text.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase().replaceAll("ς", "σ").replaceAll("i\u0307", "i")

const upserts = new ManyRows(
  (values) => `INSERT INTO rewake_sessions
    (status, run_at, interrupting, finish_reason, log, agent, title, root_id, parent_id, forked_from, search)
    VALUES ${values} ON CONFLICT (log) DO UPDATE SET status = excluded.status, run_at = excluded.run_at,
    interrupting = excluded.interrupting, finish_reason = excluded.finish_reason, title = excluded.title, root_id = excluded.root_id,
    parent_id = excluded.parent_id, forked_from = excluded.forked_from, search = excluded.search`,
  "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
)
const updates = ManyRows.update(
  "rewake_sessions",
  ["text", "integer", "integer", "text", "integer"],
  (status, runAt, interrupting, finishReason, log) => ({
    set: `status = ${status}, run_at = ${runAt}, interrupting = ${interrupting}, finish_reason = ${finishReason}`,
    where: `log = ${log}`
  })
)

/** The `run_at` of a session whose owner is at work on it. It is before all real times, so a search for work skips it. */
export const underWay = Number.MIN_SAFE_INTEGER

const rowOf = ({ before, after }: Change, dueAt: number | null): RowWrite => {
  const { key, sessionId, state, facts, claim } = after
  const runAt = dueAt === 0 && claim.owner !== null ? underWay : dueAt
  const status = [statusOf(state), runAt, state.turn?.interrupt === undefined ? 0 : 1, state.finishReason ?? null, key]
  if (facts === before.facts) return updates.of(status)
  const { agent, title = null, parent, forkedFrom } = facts
  const search = foldCase(`${sessionId} ${agent} ${title ?? ""}`)
  const family = [rootOf(sessionId, facts), parent?.sessionId ?? null, forkedFrom?.sessionId ?? null]
  return upserts.of([...status, agent, title, ...family, search])
}

const ownerUpdates = ManyRows.update("rewake_sessions", ["integer", "integer", "integer"], (to, log, from) => ({
  set: `run_at = ${to}`,
  where: `log = ${log} AND run_at = ${from}`
}))

/** For a change of owner alone. It doesn't go by the state, which this worker may be unable to read. */
export const projectOwner = ({ after: { key, claim } }: Change): RowWrite =>
  ownerUpdates.of(claim.owner === null ? [0, key, underWay] : [underWay, key, 0])

const hasSameRow = (a: Head, b: Head): boolean =>
  a.facts === b.facts &&
  (a.claim.owner === null) === (b.claim.owner === null) &&
  statusOf(a.state) === statusOf(b.state) &&
  hasWorkAt(a.state) === hasWorkAt(b.state) &&
  a.state.finishReason === b.state.finishReason &&
  (a.state.turn?.interrupt === undefined) === (b.state.turn?.interrupt === undefined)

/** Writes the session's row after `writes`, since it may have to read the inbox. The commits of a plain step change no row. */
export const projectSession = (
  change: Change,
  writes: Array<RowWrite>,
  tx: Transaction
): Effect.Effect<void, StorageError> => {
  const { sessionId, before, after, events } = change
  const runAt = hasWorkAt(after.state)
  const last = events.at(-1)
  if (runAt !== "inbox") {
    if (!hasSameRow(before, after)) writes.push(rowOf(change, runAt))
  } else if (
    last !== undefined &&
    isEvent(last, "input/admitted") &&
    last.data.resume &&
    last.data.deliverAt === undefined
  ) {
    writes.push(rowOf(change, 0))
  } else {
    return Effect.flatMap(Effect.zipRight(tx.writeRows(sessionId, writes), inboxFront(tx, after)), (entries) =>
      tx.writeRows(sessionId, [rowOf(change, inboxWakesAt(after.state, entries))])
    )
  }
  return tx.writeRows(sessionId, writes)
}

export const childrenOf = (reader: Reader, sessionId: string): Effect.Effect<ReadonlyArray<string>, StorageError> =>
  Effect.map(
    reader.query<{ id: string }>(
      "SELECT l.id FROM rewake_sessions s JOIN rewake_logs l ON l.log = s.log WHERE s.parent_id = ? ORDER BY s.log",
      [sessionId]
    ),
    (rows) => rows.map(({ id }) => id)
  )

/** A page of the sessions whose last event came before `cutoff`. A subagent counts only if its parent is not here. */
export const rootsOlderThan = (
  reader: Reader,
  page: { readonly cutoff: number; readonly labels: Labels; readonly after: number; readonly limit: number }
): Effect.Effect<ReadonlyArray<LogRef>, StorageError> => {
  const [where, ...params] = allOf([
    ["l.log > ? AND l.time < ?", page.after, page.cutoff],
    ...Object.entries(page.labels).map(hasLabel)
  ])
  return reader.query(
    `SELECT l.log AS "key", l.id AS "sessionId" FROM rewake_logs l JOIN rewake_sessions s ON s.log = l.log
      WHERE ${where} AND NOT EXISTS (SELECT 1 FROM rewake_logs p WHERE p.id = s.parent_id) ORDER BY l.log LIMIT ?`,
    [...params, page.limit]
  )
}

/** The session, its subagents and theirs, parents first. */
export const familyOf = Effect.fnUntraced(function* (
  reader: Reader,
  sessionId: string
): Effect.fn.Return<ReadonlyArray<string>, StorageError> {
  const family = new Set([sessionId])
  for (const parent of family) for (const id of yield* childrenOf(reader, parent)) family.add(id)
  return [...family]
})
