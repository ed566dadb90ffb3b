// The formats of the loop's own tables.
import type { SqlClient } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import { StorageError } from "rewake"
import { migrate as runMigrations } from "#shared/migrator"
import { lockAll, stored, transact } from "./storage.js"

/** Entry n takes the tables from format n to format n + 1. An entry that was released never changes. */
const migrations: ReadonlyArray<ReadonlyArray<string>> = [
  [
    "CREATE TABLE rewake_loop_format (version INTEGER NOT NULL)",
    "INSERT INTO rewake_loop_format (version) VALUES (0)",
    `CREATE TABLE rewake_loop_runs (
      id TEXT PRIMARY KEY, number INTEGER NOT NULL UNIQUE, plan_key TEXT, plan TEXT NOT NULL, file TEXT NOT NULL,
      branch TEXT NOT NULL, worktree TEXT NOT NULL, origin TEXT, owner TEXT NOT NULL, heartbeat BIGINT,
      started_at BIGINT NOT NULL, ended_at BIGINT, state TEXT NOT NULL, reason TEXT, phase TEXT NOT NULL,
      decisions TEXT NOT NULL, cursor TEXT NOT NULL)`,
    "CREATE INDEX rewake_loop_runs_plan ON rewake_loop_runs (plan_key, number)",
    `CREATE TABLE rewake_loop_steps (
      run_id TEXT NOT NULL, number INTEGER NOT NULL, data TEXT NOT NULL, PRIMARY KEY (run_id, number))`
  ],
  ["ALTER TABLE rewake_loop_runs ADD COLUMN lease TEXT", "ALTER TABLE rewake_loop_runs DROP COLUMN heartbeat"]
]

export const migrate = (sql: SqlClient): Effect.Effect<void, StorageError> => {
  const database = { query: <Row>(statement: string) => stored(sql.unsafe<Row & object>(statement)) }
  return runMigrations({
    subject: "The record of plan runs",
    formatTable: "rewake_loop_format",
    migrations,
    dialect: sql.onDialectOrElse({ pg: () => "postgres" as const, orElse: () => "sqlite" as const }),
    database,
    exclusively: (body: (tx: typeof database) => Effect.Effect<void, StorageError>) =>
      transact(sql, Effect.zipRight(lockAll(sql), body(database))),
    incompatible: (detail) => new StorageError({ reason: "incompatible", detail })
  })
}
