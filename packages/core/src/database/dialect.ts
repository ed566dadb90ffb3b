// The SQL that differs between SQLite and Postgres. All other statements are the same on both.
import type { DriverService } from "./Driver.js"

export interface Dialect {
  readonly name: DriverService["dialect"]
  readonly integer: string
  /** A primary key that is given out in rising order and never reused. */
  readonly serial: string
  /** Follows a table that has a composite primary key and short rows. */
  readonly clustered: string
  /** Follows a SELECT whose rows must stay as they are until COMMIT. SQLite has locked the whole file already. */
  readonly forUpdate: string
  /** Whether a writer locks only its rows, so that a statement outside the writers may write too. */
  readonly rowLocks: boolean
  /** A set of the strings in one parameter, which is a JSON array. */
  readonly strings: string
  /** Follows a column that must be among the integers in one parameter, which is a JSON array. */
  readonly amongKeys: string
  /** The time in milliseconds, by the clock that all processes share. */
  readonly now: string
  /** Gives a row if the table named by the parameter exists. */
  readonly hasTable: string
  /** Keeps other processes from migrating until COMMIT. */
  readonly migrationLock: string | undefined
}

export const dialects: Record<DriverService["dialect"], Dialect> = {
  sqlite: {
    name: "sqlite",
    integer: "INTEGER",
    serial: "INTEGER PRIMARY KEY AUTOINCREMENT",
    clustered: " WITHOUT ROWID",
    forUpdate: "",
    rowLocks: false,
    strings: "(SELECT value FROM json_each(?))",
    amongKeys: "IN (SELECT value FROM json_each(?))",
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    hasTable: "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?",
    migrationLock: undefined
  },
  postgres: {
    name: "postgres",
    integer: "BIGINT",
    serial: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    clustered: "",
    forUpdate: " FOR UPDATE",
    rowLocks: true,
    strings: "(SELECT json_array_elements_text(CAST(? AS json)))",
    amongKeys: "= ANY (ARRAY(SELECT CAST(json_array_elements_text(CAST(? AS json)) AS BIGINT)))",
    now: "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)",
    hasTable: "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?",
    migrationLock: "SELECT pg_advisory_xact_lock(hashtext('rewake_format'))"
  }
}
