// Triggers enter a session in the backlog of each subscription that is for it, in the commit that moves its log. So no
// order of commits can hide an event, and no writer needs to know of subscriptions. The first subscription makes them.

import * as Effect from "effect/Effect"
import { realSleep } from "#shared/realTime"
import type { Dialect } from "../database/dialect.js"
import { inOrder } from "../database/statements.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import { StorageError } from "../schema/errors.js"
import { enterMatching, storedLabels } from "../store/backlogTable.js"

/** The labels in a new row of `rewake_facts`, as `key` and `value`. */
const newLabels = {
  sqlite: "json_each(NEW.facts, '$.labels')",
  // Postgres refuses JSON with a NUL or half a surrogate pair anywhere in it. No label has either.
  postgres: String.raw`json_each_text(CAST(regexp_replace(NEW.facts, E'(\\\\\\\\)|\\\\u(0000|d[89a-f]..)', E'\\1', 'g') AS json) -> 'labels')`
}

const triggers = (dialect: Dialect): ReadonlyArray<readonly [name: string, on: string, body: string]> => [
  [
    "rewake_backlog_entry",
    "AFTER UPDATE OF seq ON rewake_logs FOR EACH ROW WHEN (NEW.seq > OLD.seq)",
    enterMatching(dialect, storedLabels("SELECT NEW.log AS log", "log = NEW.log"), "OLD.seq + 1")
  ],
  // A first commit moves the log before its labels are in `rewake_labels`. It is the only one that inserts the facts.
  [
    "rewake_backlog_first_entry",
    "AFTER INSERT ON rewake_facts FOR EACH ROW",
    enterMatching(
      dialect,
      {
        rows: `SELECT NEW.log AS log, j.key AS name, j.value FROM ${newLabels[dialect.name]} j`,
        has: `SELECT 1 FROM ${newLabels[dialect.name]} y WHERE y.key = f.name AND y.value = f.value`
      },
      "0"
    )
  ]
]

/** A plan lasts as long as its connection. One that was made while the tables were small must use their indexes too. */
const byIndex =
  "SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_material = off SET jit = off"

/** Writers queue behind a statement that waits for a table's lock, so it gives up almost at once. */
const tryOnPostgres = (dialect: Dialect): string => {
  const statements = triggers(dialect).map(
    ([name, on, body]) =>
      `CREATE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql ${byIndex} AS $body$ BEGIN ${body}; RETURN NULL; END $body$;
      CREATE TRIGGER ${name} ${on} EXECUTE FUNCTION ${name}();`
  )
  return `DO $$ DECLARE usual TEXT := current_setting('lock_timeout'); BEGIN
    SET LOCAL lock_timeout = 50;
    LOCK TABLE rewake_logs, rewake_facts IN SHARE ROW EXCLUSIVE MODE;
    IF NOT EXISTS (${madeOnPostgres}) THEN ${statements.join("\n")} END IF;
    PERFORM set_config('lock_timeout', usual, true);
  EXCEPTION WHEN lock_not_available THEN NULL; END $$`
}

const madeOnPostgres =
  "SELECT 1 FROM pg_trigger WHERE tgrelid = to_regclass('rewake_logs') AND tgname = 'rewake_backlog_entry'"
const pauseMillis = 250
const maxTries = 200

/** On Postgres, the transaction that makes them keeps writers waiting until it ends. */
export const makeTriggers = Effect.fnUntraced(function* (tx: Transaction): Effect.fn.Return<void, StorageError> {
  const { dialect } = tx
  if (dialect.name === "sqlite")
    return yield* inOrder(
      triggers(dialect).map(([name, on, body]) =>
        tx.write(`CREATE TRIGGER IF NOT EXISTS ${name} ${on} BEGIN ${body}; END`)
      )
    )
  for (let tries = 0; (yield* tx.query(madeOnPostgres)).length === 0; tries++) {
    if (tries === maxTries) {
      const detail = "The first subscription needs a moment in which no transaction has a session open, and found none."
      return yield* new StorageError({ reason: "busy", detail })
    }
    if (tries > 0) yield* realSleep(pauseMillis)
    yield* tx.write(tryOnPostgres(dialect))
  }
})

/** On Postgres they stay, since dropping one would stop all writers. */
export const dropTriggers = (tx: Transaction): Effect.Effect<void, StorageError> =>
  tx.dialect.name === "sqlite"
    ? inOrder(triggers(tx.dialect).map(([name]) => tx.write(`DROP TRIGGER IF EXISTS ${name}`)))
    : Effect.void

// Each of Rewake's transactions writes to `rewake_commits` first.
const openTransactions = `SELECT DISTINCT virtualtransaction AS id FROM pg_locks
  WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND mode = 'RowExclusiveLock'
    AND relation = to_regclass('rewake_commits')`

/** On Postgres, waits for the transactions that are open now. Their triggers may not have seen the latest filters. */
export const outlastWriters = Effect.fnUntraced(function* (reader: Reader): Effect.fn.Return<void, StorageError> {
  const look = Effect.map(reader.query<{ id: string }>(openTransactions), (rows) => rows.map(({ id }) => id))
  let open = yield* look
  for (let millis = 5; open.length > 0; millis = Math.min(2 * millis, pauseMillis)) {
    yield* realSleep(millis)
    const now = yield* look
    open = open.filter((id) => now.includes(id))
  }
})
