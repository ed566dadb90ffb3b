// What a run cost the benchmark's own Postgres server, as the server counts it: transaction ids, the position in the
// write-ahead log, and the database's size before any vacuum. A transaction that only sends a NOTIFY takes an id too.
import assert from "node:assert/strict"
import { query } from "../postgres.mjs"

// Only a transaction that writes takes an id, so the ids count commits and leave reads out.
const counters = `SELECT
  pg_snapshot_xmax(pg_current_snapshot())::text::float8 AS commits,
  (pg_current_wal_insert_lsn() - '0/0')::float8 AS "walBytes",
  pg_database_size(current_database())::float8 AS bytes,
  current_setting('fsync') = 'on' AND current_setting('synchronous_commit') = 'on' AS synced`

export const postgresMeter = (url) => {
  let before
  return {
    start: async () => {
      before = (await query(url, counters))[0]
    },
    stop: async (contestant) => {
      const [after] = await query(url, counters)
      await contestant.close()
      assert.ok(after.synced, "Commits were not synced.")
      return Object.fromEntries(["commits", "walBytes", "bytes"].map((name) => [name, after[name] - before[name]]))
    }
  }
}
