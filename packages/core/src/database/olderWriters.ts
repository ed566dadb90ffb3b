// A process of format 1 checks the format only when it starts. These triggers refuse each write of one that is still
// running after the migration. They refuse its lease too, so that a newer worker takes its sessions over.
import type { Dialect } from "./dialect.js"

const message = "This database was upgraded to format 2 while this process ran. Upgrade Rewake here too, and restart it"

/** Each write of format 1, and how it differs from today's. */
const olderWrites = [
  ["state", "UPDATE OF seq ON rewake_logs", `NEW.state NOT LIKE '{"format":%' AND NEW.state <> OLD.state`],
  ["delete", "DELETE ON rewake_logs", "OLD.epoch >= 0"],
  ["claim", "UPDATE OF halted ON rewake_claims", "NEW.log > 0"],
  ["lease", "INSERT ON rewake_owners", "NEW.format IS NULL"]
] as const

// Format 1 takes a constraint's error for damage to the session, and logs nothing. So SQLite's refusal is a bad JSON
// path, which is reported with its text, and not a RAISE.
const refuseOnSqlite = `BEGIN SELECT json_extract('{}', '${message}' || substr(random(), 1, 0)); END`

export const refuseFormat1Writers = ({ name }: Dialect): ReadonlyArray<string> => [
  // Without it, format 1 would fail on a missing table before it got as far as the refusal.
  `CREATE TABLE rewake_approvals (log BIGINT, id TEXT, seq BIGINT, root_id TEXT, status TEXT)`,
  `INSERT INTO rewake_approvals SELECT log, key, seq, root_id, status FROM rewake_waits
    WHERE kind = 'approval' AND status = 'pending'`,
  ...(name === "postgres"
    ? [
        `CREATE FUNCTION rewake_refuse_format_1() RETURNS trigger LANGUAGE plpgsql
          AS $$ BEGIN RAISE EXCEPTION '${message}'; END $$`
      ]
    : []),
  ...olderWrites.map(
    ([what, write, isOlder]) =>
      `CREATE TRIGGER rewake_format_1_${what} BEFORE ${write} FOR EACH ROW WHEN (${isOlder})
        ${name === "postgres" ? "EXECUTE FUNCTION rewake_refuse_format_1()" : refuseOnSqlite}`
  )
]
