// The tables, and the steps from each format to the next.
import * as Effect from "effect/Effect"
import { type MigrationStep, migrate as runMigrations } from "#shared/migrator"
import { StorageError } from "../schema/errors.js"
import { backlogTrigger } from "./backlogTrigger.js"
import type { DriverService } from "./Driver.js"
import { type Dialect, dialects } from "./dialect.js"
import { refuseFormat1Writers } from "./olderWriters.js"
import { OpenTransaction, type Transaction } from "./Transaction.js"

/** The tables that are derived from the log, as they are in the current format. A rebuild makes any that is missing. */
export const readTables = ({ integer, clustered }: Dialect): ReadonlyArray<string> => [
  `CREATE TABLE IF NOT EXISTS rewake_sessions (
    log ${integer} PRIMARY KEY, agent TEXT NOT NULL, title TEXT, root_id TEXT NOT NULL, parent_id TEXT, forked_from TEXT,
    status TEXT NOT NULL, run_at ${integer}, interrupting INTEGER NOT NULL, finish_reason TEXT, search TEXT NOT NULL)`,
  "CREATE INDEX IF NOT EXISTS rewake_sessions_runnable ON rewake_sessions (run_at, log) WHERE run_at IS NOT NULL",
  "CREATE INDEX IF NOT EXISTS rewake_sessions_status ON rewake_sessions (status, log) WHERE status <> 'idle'",
  "CREATE INDEX IF NOT EXISTS rewake_sessions_parent ON rewake_sessions (parent_id) WHERE parent_id IS NOT NULL",
  "CREATE INDEX IF NOT EXISTS rewake_sessions_fork ON rewake_sessions (forked_from) WHERE forked_from IS NOT NULL",
  `CREATE INDEX IF NOT EXISTS rewake_sessions_unfinished ON rewake_sessions (finish_reason, log)
    WHERE finish_reason <> 'completed'`,
  `CREATE TABLE IF NOT EXISTS rewake_labels (
    name TEXT NOT NULL, value TEXT NOT NULL, log ${integer} NOT NULL, PRIMARY KEY (name, value, log))${clustered}`,
  "CREATE INDEX IF NOT EXISTS rewake_labels_log ON rewake_labels (log)",
  `CREATE TABLE IF NOT EXISTS rewake_inputs (
    log ${integer} NOT NULL, id TEXT NOT NULL, seq ${integer} NOT NULL, delivery TEXT NOT NULL, deliver_at ${integer},
    wake INTEGER NOT NULL, status TEXT NOT NULL, settled ${integer}, PRIMARY KEY (log, id))${clustered}`,
  "CREATE INDEX IF NOT EXISTS rewake_inputs_open ON rewake_inputs (log, status, delivery, deliver_at, seq) WHERE settled IS NULL",
  "CREATE INDEX IF NOT EXISTS rewake_inputs_waking ON rewake_inputs (log, wake, deliver_at, seq) WHERE status = 'pending'",
  `CREATE TABLE IF NOT EXISTS rewake_waits (
    log ${integer} NOT NULL, seq ${integer} NOT NULL, key TEXT NOT NULL, kind TEXT NOT NULL, root_id TEXT NOT NULL,
    needs TEXT, status TEXT NOT NULL, ended ${integer}, PRIMARY KEY (log, seq))${clustered}`,
  "CREATE INDEX IF NOT EXISTS rewake_waits_key ON rewake_waits (root_id, key)",
  "CREATE INDEX IF NOT EXISTS rewake_waits_pending ON rewake_waits (root_id, kind) WHERE status = 'pending'",
  "CREATE INDEX IF NOT EXISTS rewake_waits_needs ON rewake_waits (needs) WHERE status = 'pending'"
]

type Steps = ReadonlyArray<MigrationStep<Transaction, StorageError>>

/** Folds every log anew, and writes its state and its rows in the read tables. */
export type RebuildAll = (tx: Transaction) => Effect.Effect<void, StorageError>

/** Entry n takes a database from format n to format n + 1. An entry that was released never changes. */
const migrations = (rebuildAll: RebuildAll): ReadonlyArray<(dialect: Dialect) => Steps> => [
  ({ integer, serial, clustered }) => [
    "CREATE TABLE rewake_format (version INTEGER NOT NULL)",
    "INSERT INTO rewake_format (version) VALUES (0)",
    `CREATE TABLE rewake_logs (log ${serial}, id TEXT NOT NULL UNIQUE, seq ${integer} NOT NULL, state TEXT NOT NULL)`,
    `CREATE TABLE rewake_events (
      log ${integer} NOT NULL, seq ${integer} NOT NULL, type TEXT NOT NULL, time ${integer} NOT NULL,
      ignorable INTEGER NOT NULL, data TEXT NOT NULL, PRIMARY KEY (log, seq))`,
    `CREATE TABLE rewake_claims (
      log ${integer} PRIMARY KEY, owner TEXT, epoch ${integer} NOT NULL DEFAULT 0, reserved INTEGER NOT NULL DEFAULT 0,
      contested ${integer} NOT NULL DEFAULT 0,
      attempts INTEGER NOT NULL DEFAULT 0, input_attempts INTEGER NOT NULL DEFAULT 0, halted TEXT)`,
    "CREATE INDEX rewake_claims_owner ON rewake_claims (owner) WHERE owner IS NOT NULL",
    "CREATE INDEX rewake_claims_halted ON rewake_claims (log) WHERE halted IS NOT NULL",
    `CREATE TABLE rewake_owners (
      id TEXT PRIMARY KEY, identity TEXT NOT NULL, beat ${integer} NOT NULL, expires_at ${integer} NOT NULL)`,
    `CREATE TABLE rewake_recoveries (
      log ${integer} NOT NULL, input_id TEXT NOT NULL, wake_pending INTEGER NOT NULL,
      PRIMARY KEY (log, input_id))${clustered}`
  ],
  (dialect) => {
    const { integer, serial, clustered } = dialect
    return [
      `ALTER TABLE rewake_logs ADD COLUMN epoch ${integer} NOT NULL DEFAULT 0`,
      `ALTER TABLE rewake_logs ADD COLUMN time ${integer} NOT NULL DEFAULT 0`,
      "UPDATE rewake_logs SET epoch = (SELECT epoch FROM rewake_claims c WHERE c.log = rewake_logs.log)",
      `CREATE TABLE rewake_facts (log ${integer} PRIMARY KEY, facts TEXT NOT NULL)`,
      "INSERT INTO rewake_facts (log, facts) SELECT log, '' FROM rewake_logs",
      "ALTER TABLE rewake_claims ADD COLUMN recovering INTEGER NOT NULL DEFAULT 0",
      "ALTER TABLE rewake_claims ADD COLUMN isolated INTEGER NOT NULL DEFAULT 0",
      "ALTER TABLE rewake_claims ADD COLUMN halt TEXT",
      "ALTER TABLE rewake_claims ADD COLUMN halt_detail TEXT",
      `UPDATE rewake_claims SET halt = CASE halted WHEN 'imported' THEN 'imported' ELSE 'damaged' END,
        halt_detail = NULLIF(halted, 'imported'), halted = NULL WHERE halted IS NOT NULL`,
      "DROP INDEX rewake_claims_halted",
      "CREATE INDEX rewake_claims_halt ON rewake_claims (halt, log) WHERE halt IS NOT NULL",
      "CREATE INDEX rewake_recoveries_pending ON rewake_recoveries (log) WHERE wake_pending = 1",
      "ALTER TABLE rewake_owners ADD COLUMN format INTEGER",
      `CREATE TABLE rewake_usage (
        labels TEXT NOT NULL, hour ${integer} NOT NULL, agent TEXT NOT NULL, model TEXT NOT NULL, lane TEXT NOT NULL,
        input_tokens ${integer} NOT NULL, output_tokens ${integer} NOT NULL, cache_read_tokens ${integer} NOT NULL,
        cache_write_tokens ${integer} NOT NULL, cost DOUBLE PRECISION, PRIMARY KEY (labels, hour, agent, model, lane))${clustered}`,
      `CREATE TABLE rewake_usage_labels (
        name TEXT NOT NULL, value TEXT NOT NULL, labels TEXT NOT NULL, PRIMARY KEY (name, value, labels))${clustered}`,
      `CREATE TABLE rewake_subscriptions (
        id ${serial}, name TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, filters TEXT NOT NULL, holder TEXT, identity TEXT,
        beat ${integer} NOT NULL DEFAULT 0, fed ${integer} NOT NULL DEFAULT 0, resumed ${integer} NOT NULL DEFAULT 0)`,
      `CREATE TABLE rewake_backlog (
        subscription ${integer} NOT NULL, log ${integer} NOT NULL, seq ${integer} NOT NULL,
        failures INTEGER NOT NULL DEFAULT 0, due ${integer} NOT NULL DEFAULT 0, PRIMARY KEY (log, subscription))${clustered}`,
      "CREATE INDEX rewake_backlog_due ON rewake_backlog (subscription, due, log)",
      `CREATE TABLE rewake_feed (
        subscription ${integer} NOT NULL, place ${integer} NOT NULL, log ${integer} NOT NULL, seq ${integer} NOT NULL,
        PRIMARY KEY (subscription, place))${clustered}`,
      ...backlogTrigger[dialect.name].install,
      `CREATE TABLE rewake_schedules (
        log ${integer} NOT NULL, id TEXT NOT NULL, next_at ${integer} NOT NULL, definition TEXT NOT NULL, PRIMARY KEY (log, id))`,
      "CREATE INDEX rewake_schedules_due ON rewake_schedules (next_at)",
      `CREATE TABLE rewake_imports (id TEXT PRIMARY KEY, identity TEXT NOT NULL, active_at ${integer} NOT NULL)`,
      `CREATE TABLE rewake_staged_logs (
        log ${integer} PRIMARY KEY, import_id TEXT NOT NULL, id TEXT NOT NULL, seq ${integer} NOT NULL,
        epoch ${integer} NOT NULL, time ${integer} NOT NULL, state TEXT NOT NULL)`,
      ...["sessions", "inputs", "approvals"].map((table) => `DROP TABLE IF EXISTS rewake_${table}`),
      ...readTables(dialect),
      rebuildAll,
      ...refuseFormat1Writers(dialect)
    ]
  }
]

/** Brings the database to the current format. One that is there already is only read. */
export const migrate = (driver: DriverService, rebuildAll: RebuildAll): Effect.Effect<void, StorageError> => {
  const dialect = dialects[driver.dialect]
  const exclusively = Effect.fnUntraced(function* (body: (tx: Transaction) => Effect.Effect<void, StorageError>) {
    const open = yield* driver.begin
    const lock = dialect.migrationLock === undefined ? Effect.void : open.query(dialect.migrationLock)
    yield* Effect.onError(
      Effect.flatMap(lock, () => body(new OpenTransaction(open, driver))),
      () => open.rollback
    )
    yield* open.commit
  })
  return runMigrations<Transaction, StorageError>({
    subject: "The database",
    formatTable: "rewake_format",
    migrations: migrations(rebuildAll).map((migration) => migration(dialect)),
    dialect: driver.dialect,
    database: driver,
    exclusively,
    incompatible: (detail) => new StorageError({ reason: "incompatible", detail })
  }).pipe(Effect.uninterruptible)
}
