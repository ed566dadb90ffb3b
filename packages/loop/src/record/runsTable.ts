// The SQL of the table of runs.
import type { SqlClient } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import type { StorageError } from "rewake"
import { clip, plain } from "../text.js"
import type { Cursor } from "./cursor.js"
import type { Row } from "./row.js"
import { stored } from "./storage.js"
import type { Run } from "./views.js"

type Query<A = unknown> = Effect.Effect<A, StorageError>

/** The part of a run that its owner changes as it goes. */
export interface Position extends Pick<Run, "phase" | "decisions"> {
  readonly cursor: Cursor
}

type NewRun = Position &
  Pick<Run, "id" | "plan" | "file" | "branch" | "worktree" | "origin" | "owner" | "startedAt"> & {
    readonly planKey: string
    readonly lease: string
  }

const first = (rows: Query<ReadonlyArray<Row>>): Query<Row | undefined> => Effect.map(rows, ([row]) => row)

/** Newest first. */
export const allRuns = (sql: SqlClient): Query<ReadonlyArray<Row>> =>
  stored(sql`SELECT * FROM rewake_loop_runs ORDER BY number DESC`)

export const openRunsIn = (sql: SqlClient, worktree: string): Query<ReadonlyArray<Row>> =>
  stored(sql`SELECT * FROM rewake_loop_runs WHERE worktree = ${worktree} AND state IN ('running', 'paused')`)

export const runById = (sql: SqlClient, id: string): Query<Row | undefined> =>
  first(stored(sql`SELECT * FROM rewake_loop_runs WHERE id = ${id}`))

/** Keeps the row as it is until COMMIT. */
export const lockRun = (sql: SqlClient, id: string): Query<Row | undefined> =>
  sql.onDialectOrElse({
    pg: () => first(stored(sql`SELECT * FROM rewake_loop_runs WHERE id = ${id} FOR UPDATE`)),
    orElse: () => runById(sql, id)
  })

export const lastRunOf = (sql: SqlClient, planKey: string): Query<Row | undefined> =>
  first(stored(sql`SELECT * FROM rewake_loop_runs WHERE plan_key = ${planKey} ORDER BY number DESC LIMIT 1`))

/** Also finds the runs of a plan that was forgotten, or whose repository is elsewhere. */
export const lastRunCalled = (sql: SqlClient, plan: string, file: string): Query<Row | undefined> =>
  first(stored(sql`SELECT * FROM rewake_loop_runs WHERE plan = ${plan} OR file = ${file} ORDER BY number DESC LIMIT 1`))

export const stateOf = (sql: SqlClient, id: string): Query =>
  Effect.map(stored(sql`SELECT state FROM rewake_loop_runs WHERE id = ${id}`), ([row]) => row?.state)

export const insertRun = (sql: SqlClient, run: NewRun): Query =>
  stored(sql`INSERT INTO rewake_loop_runs
    (id, number, plan_key, plan, file, branch, worktree, origin, owner, lease, started_at, state, phase, decisions, cursor)
    VALUES (${run.id}, (SELECT COALESCE(MAX(number), 0) + 1 FROM rewake_loop_runs), ${run.planKey}, ${run.plan},
      ${run.file}, ${run.branch}, ${run.worktree}, ${run.origin ?? null}, ${run.owner}, ${run.lease}, ${run.startedAt},
      'running', ${run.phase}, ${JSON.stringify(run.decisions)}, ${JSON.stringify(run.cursor)})`)

export const savePosition = (sql: SqlClient, id: string, { phase, decisions, cursor }: Position): Query =>
  stored(sql`UPDATE rewake_loop_runs
    SET phase = ${phase}, decisions = ${JSON.stringify(decisions)}, cursor = ${JSON.stringify(cursor)} WHERE id = ${id}`)

export const setPaused = (sql: SqlClient, id: string, paused: boolean): Query =>
  stored(sql`UPDATE rewake_loop_runs SET state = ${paused ? "paused" : "running"}
    WHERE id = ${id} AND state IN ('running', 'paused')`)

/** The first end stands. */
export const endRun = (sql: SqlClient, id: string, state: "stopped" | "done", reason: string | undefined): Query =>
  stored(sql`UPDATE rewake_loop_runs
    SET state = ${state}, reason = ${reason === undefined ? null : clip(plain(reason), 4000)}, ended_at = ${Date.now()}
    WHERE id = ${id} AND state IN ('running', 'paused')`)

/** The runs stay, and no longer belong to any plan. */
export const releasePlan = (sql: SqlClient, planKey: string): Query =>
  stored(sql`UPDATE rewake_loop_runs SET plan_key = NULL WHERE plan_key = ${planKey}`)
