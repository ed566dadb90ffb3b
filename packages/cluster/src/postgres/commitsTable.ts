// The table in which each transaction leaves a receipt.

import { protectTables } from "#shared/protectTables"
import type { Run, Statement } from "./batch.js"

/**
 * What a transaction writes so that its outcome can be read, should the answer to its COMMIT be lost. A transaction id
 * would not do: after a crash or a failover, Postgres gives out again the ids that had not reached the disk.
 */
export interface Receipt {
  /** A row that one transaction at a time writes. */
  readonly writer: string
  readonly number: number
}

const statement = (sql: string, ...params: Statement["params"]): Statement => ({ sql, params })

/** Makes the table if it is missing, and clears it of processes that crashed long ago. */
export const prepareCommits = async (run: Run): Promise<void> => {
  const [table] = await run<{ name: string | null }>(statement("SELECT to_regclass('rewake_commits') AS name"))
  if (table?.name === null) {
    await run(
      statement("SELECT pg_advisory_xact_lock(hashtext('rewake_format'))"),
      statement(`CREATE TABLE IF NOT EXISTS rewake_commits (
        writer TEXT PRIMARY KEY, committed BIGINT NOT NULL, refused BIGINT, used_at TIMESTAMPTZ NOT NULL DEFAULT now(),
        CHECK (committed <> refused))`),
      ...protectTables.postgres.map((sql) => statement(sql))
    )
  }
  await run(statement("DELETE FROM rewake_commits WHERE used_at < now() - interval '30 days'"))
}

/** The advisory lock, on this table and the process's own id, marks the transaction as Rewake's for `endStalled`. */
export const writeReceipt = ({ writer, number }: Receipt): Statement =>
  statement(
    `INSERT INTO rewake_commits (writer, committed) VALUES (?, ?)
      ON CONFLICT (writer) DO UPDATE SET committed = excluded.committed, used_at = now()
      RETURNING pg_advisory_xact_lock_shared(CAST(tableoid AS INT), pg_backend_pid())`,
    writer,
    number
  )

/** The answer is final. This waits for a transaction that is still open, and makes one that arrives later fail. */
export const hasCommitted = async (run: Run, { writer, number }: Receipt): Promise<boolean> => {
  const [row] = await run<{ committed: number }>(
    statement(
      `INSERT INTO rewake_commits AS c (writer, committed, refused) VALUES (?, 0, ?)
        ON CONFLICT (writer) DO UPDATE SET refused = nullif(excluded.refused, c.committed) RETURNING committed`,
      writer,
      number
    )
  )
  return row?.committed === number
}

/**
 * Ends those of Rewake's transactions that have waited for their client for too long. The server's idle timeout does not
 * run while it reads a batch or writes an answer, so a node that froze in the middle of either would keep its locks.
 */
export const endStalled = (run: Run, afterMillis: number): Promise<unknown> =>
  run(
    statement(
      `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE state = 'active' AND wait_event_type = 'Client' AND usename = current_user
          AND datname = current_database() AND query_start < now() - ? * interval '1 millisecond'
          AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
            AND classid = to_regclass('rewake_commits') AND objid = CAST(pid AS OID))`,
      afterMillis
    )
  )

export const forgetWriters = (run: Run, writers: ReadonlyArray<string>): Promise<unknown> =>
  run(
    statement(
      "DELETE FROM rewake_commits WHERE writer IN (SELECT json_array_elements_text(CAST(? AS json)))",
      JSON.stringify(writers)
    )
  )
