// A trigger enters a session in each subscription's backlog, in the commit that moves its log. So no order of commits
// can hide an event, and no writer needs to know of subscriptions. It is on only while there is one.
import type { Dialect } from "./dialect.js"

// Not ON CONFLICT: on Postgres that would wait for a transactional handler which has updated the row.
const enter = `INSERT INTO rewake_backlog (subscription, log, seq) SELECT s.id, NEW.log, OLD.seq + 1 FROM rewake_subscriptions s
  WHERE NOT EXISTS (SELECT 1 FROM rewake_backlog b WHERE b.subscription = s.id AND b.log = NEW.log);`
const trigger = "rewake_backlog_entry AFTER UPDATE OF seq ON rewake_logs FOR EACH ROW WHEN (NEW.seq > OLD.seq)"

/** On Postgres, `on` and `off` wait for the writers that are under way. So each commit is either before or after a subscription. */
export const backlogTrigger: Record<
  Dialect["name"],
  { readonly install: ReadonlyArray<string>; readonly on: string; readonly off: string }
> = {
  sqlite: {
    install: [],
    on: `CREATE TRIGGER IF NOT EXISTS ${trigger} BEGIN ${enter} END`,
    off: "DROP TRIGGER IF EXISTS rewake_backlog_entry"
  },
  postgres: {
    install: [
      `CREATE FUNCTION rewake_enter_backlog() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${enter} RETURN NULL; END $$`,
      `CREATE TRIGGER ${trigger} EXECUTE FUNCTION rewake_enter_backlog()`,
      "ALTER TABLE rewake_logs DISABLE TRIGGER rewake_backlog_entry"
    ],
    on: "ALTER TABLE rewake_logs ENABLE TRIGGER rewake_backlog_entry",
    off: "ALTER TABLE rewake_logs DISABLE TRIGGER rewake_backlog_entry"
  }
}
