// The queries by which a worker finds its work. None of them reads the sessions that other live workers are running.

import * as Effect from "effect/Effect"
import { allOf, type Condition } from "../database/statements.js"
import type { Reader } from "../database/Transaction.js"
import type { LogRef } from "../log/headsTable.js"
import type { StorageError } from "../schema/errors.js"
import { pendingWakes } from "./recoveriesTable.js"
import { underWay } from "./sessionsTable.js"

/** Which sessions a worker looks after. */
export interface WorkerScope {
  readonly agents: ReadonlyArray<string>
  /** Only these sessions and their subagents. All, if left out. */
  readonly roots?: ReadonlyArray<string> | undefined
}

const within = ({ dialect: { strings } }: Reader, { agents, roots }: WorkerScope): Condition =>
  allOf([
    [`s.agent IN ${strings}`, JSON.stringify(agents)],
    ...(roots === undefined ? [] : [[`s.root_id IN ${strings}`, JSON.stringify(roots)] as const])
  ])

// CROSS JOIN fixes SQLite's join order: the partial index comes first.
const sessionsFirst =
  "rewake_sessions s CROSS JOIN rewake_claims c CROSS JOIN rewake_logs l WHERE c.log = s.log AND l.log = s.log"
const claimsFirst =
  "rewake_claims c CROSS JOIN rewake_sessions s CROSS JOIN rewake_logs l WHERE s.log = c.log AND l.log = c.log"

export interface Runnable {
  readonly sessionId: string
  readonly runAt: number
  readonly key: number
  /** Set if some worker has found it too new to read. */
  readonly halt: string | null
}

export const runnablePageSize = 1024

/** A page of the sessions that have work now and no owner. The first page also has every pending continuation. */
export const runnableSessions = (
  reader: Reader,
  scope: WorkerScope,
  now: number,
  after: Pick<Runnable, "runAt" | "key"> | undefined
): Effect.Effect<ReadonlyArray<Runnable>, StorageError> => {
  const [inScope, ...params] = within(reader, scope)
  const select = `SELECT l.id AS "sessionId", s.run_at AS "runAt", s.log AS "key", c.halt FROM ${sessionsFirst}
    AND c.owner IS NULL AND (c.halt IS NULL OR c.halt = 'too-new') AND ${inScope}`
  // The position is the only lower bound. Given a second, SQLite would start every page from that one.
  const page = `SELECT * FROM (${select} AND s.run_at IS NOT NULL AND s.run_at <= ? AND (s.run_at, s.log) > (?, ?)
    ORDER BY s.run_at, s.log LIMIT ${runnablePageSize}) page`
  const from = [...params, now, after?.runAt ?? underWay + 1, after?.key ?? 0]
  if (after !== undefined) return reader.query(page, from)
  return reader.query(`${select} AND s.log IN (${pendingWakes}) AND s.status = 'idle' UNION ALL ${page}`, [
    ...params,
    ...from
  ])
}

/** The waits for code, in sessions that a worker could take now. */
export const waitingForCode = (
  reader: Reader,
  scope: WorkerScope
): Effect.Effect<ReadonlyArray<LogRef & { readonly waitKey: string }>, StorageError> => {
  const [inScope, ...params] = within(reader, scope)
  return reader.query(
    `SELECT l.log AS "key", l.id AS "sessionId", w.key AS "waitKey" FROM rewake_waits w CROSS JOIN ${sessionsFirst}
     AND s.log = w.log AND w.status = 'pending' AND w.kind = 'code' AND s.status NOT IN ('paused', 'stopped')
     AND c.owner IS NULL AND c.halt IS NULL AND ${inScope}`,
    params
  )
}

export interface Claimed {
  readonly sessionId: string
  readonly seq: number
  readonly reserved: number
  readonly attempts: number
  readonly inputAttempts: number
  readonly status: string
  readonly interrupting: number
}

export const claimedBy = (
  reader: Reader,
  scope: WorkerScope,
  owner: string
): Effect.Effect<ReadonlyArray<Claimed>, StorageError> => {
  const [inScope, ...params] = within(reader, scope)
  return reader.query(
    `SELECT l.id AS "sessionId", l.seq, c.reserved, c.attempts, c.input_attempts AS "inputAttempts", s.status, s.interrupting
      FROM ${claimsFirst} AND c.owner IS NOT NULL AND c.owner = ? AND c.halt IS NULL AND ${inScope} ORDER BY c.log`,
    [owner, ...params]
  )
}

/** Whether any session in the scope is held by an owner, or only pauses between two tries at a model call. */
export const anyAtWork = (
  reader: Reader,
  scope: WorkerScope,
  owners: ReadonlyArray<string>
): Effect.Effect<boolean, StorageError> => {
  const [inScope, ...params] = within(reader, scope)
  const held = `SELECT 1 FROM ${claimsFirst} AND c.owner IS NOT NULL AND c.owner IN ${reader.dialect.strings} AND ${inScope}`
  const retrying = `SELECT 1 FROM ${sessionsFirst} AND s.status <> 'idle' AND s.status = 'retrying' AND c.halt IS NULL AND ${inScope}`
  const found = reader.query(`SELECT 1 WHERE EXISTS (${held}) OR EXISTS (${retrying})`, [
    JSON.stringify(owners),
    ...params,
    ...params
  ])
  return Effect.map(found, (rows) => rows.length > 0)
}

/** The agents of sessions that have been ready to run since before `since`, and that nobody has taken. */
export const agentsLeftWaiting = (
  reader: Reader,
  except: ReadonlyArray<string>,
  since: number
): Effect.Effect<ReadonlyArray<string>, StorageError> =>
  Effect.map(
    reader.query<{ agent: string }>(
      `SELECT DISTINCT s.agent FROM ${sessionsFirst} AND s.run_at > ${underWay} AND s.run_at <= ? AND l.time <= ?
        AND c.owner IS NULL AND c.halt IS NULL AND s.agent NOT IN ${reader.dialect.strings}`,
      [since, since, JSON.stringify(except)]
    ),
    (rows) => rows.map(({ agent }) => agent)
  )

/** Those of the sessions that have work, now or later, or wait for something, or have a subagent that is running. */
export const unfinishedAmong = (
  reader: Reader,
  ids: ReadonlyArray<string>
): Effect.Effect<ReadonlySet<string>, StorageError> => {
  const { strings } = reader.dialect
  const found = reader.query<{ id: string }>(
    `SELECT l.id FROM rewake_logs l JOIN rewake_sessions s ON s.log = l.log
        WHERE l.id IN ${strings} AND (s.status <> 'idle' OR s.run_at IS NOT NULL)
      UNION SELECT s.root_id FROM ${claimsFirst} AND c.owner IS NOT NULL AND s.root_id IN ${strings}`,
    [JSON.stringify(ids), JSON.stringify(ids)]
  )
  return Effect.map(found, (rows) => new Set(rows.map(({ id }) => id)))
}
