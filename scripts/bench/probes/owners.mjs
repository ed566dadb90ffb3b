// Owners that exist only as rows: each holds running sessions and renews its lease, as a worker on another host would.
import assert from "node:assert/strict"
import Sqlite from "better-sqlite3"
import * as Effect from "effect/Effect"
import { offer } from "../processes.mjs"
import { openWorker } from "../runtime.mjs"

/** As often as a worker with the default lease renews it. */
const beatMillis = 1500
let db

offer({
  /** Leaves one session inside its model call, when this process is killed. */
  begin: async ({ database }) => {
    const called = Effect.unsafeMakeLatch()
    const { run, sessions } = await openWorker({ database, script: () => Effect.zipRight(called.open, Effect.never) })
    await run(Effect.flatMap(sessions.create(), ({ id }) => sessions.prompt(id, { content: "Work." })))
    await run(called.await)
  },

  simulate: ({ database, owners }) => {
    db = new Sqlite(database)
    db.exec(`UPDATE rewake_claims SET owner = 'owner-' || (log % ${owners});
      INSERT INTO rewake_owners (id, identity, beat, expires_at)
      SELECT DISTINCT owner, 'another host', 0, 0 FROM rewake_claims`)
    const renew = db.prepare("UPDATE rewake_owners SET beat = beat + 1, expires_at = ? WHERE id LIKE 'owner-%'")
    setInterval(() => renew.run(Date.now() + 10 * beatMillis), beatMillis)
  },

  /** A worker that had taken any session over would not have been idle. */
  check: ({ count }) =>
    assert.equal(db.prepare("SELECT count(*) FROM rewake_claims WHERE owner LIKE 'owner-%'").pluck().get(), count)
})
