// Large databases, made cheaply: some sessions really run, and SQL then copies their rows under new ids.
import assert from "node:assert/strict"
import Sqlite from "better-sqlite3"
import * as Effect from "effect/Effect"
import { range } from "../measure.mjs"
import { offer } from "../processes.mjs"
import { openWorker } from "../runtime.mjs"

/** Every table with a `log` column has rows of one session. A session's id is a UUID, so it can be replaced in any text. */
const copyRows = (db, times) => {
  db.exec(`CREATE TEMP TABLE copies AS
    WITH RECURSIVE n(copy) AS (SELECT 1 UNION ALL SELECT copy + 1 FROM n WHERE copy + 1 < ${times})
    SELECT log AS source, log + copy * (SELECT max(log) FROM rewake_logs) AS target, id AS old, id || '-' || copy AS new
    FROM n, rewake_logs ORDER BY target`)
  for (const table of db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").pluck().all()) {
    const columns = db.pragma(`table_info(${table})`)
    if (!columns.some(({ name }) => name === "log")) continue
    const values = columns.map(({ name, type }) =>
      name === "log" ? "c.target" : type === "TEXT" ? `replace(t."${name}", c.old, c.new)` : `t."${name}"`
    )
    db.exec(`INSERT INTO ${table} SELECT ${values} FROM copies c CROSS JOIN ${table} t WHERE t.log = c.source`)
  }
}

/** Leaves `times` as many sessions, and has the runtime verify the last copy. */
const multiply = async ({ database, times }) => {
  if (times === 1) return
  const db = new Sqlite(database)
  db.pragma("journal_mode = DELETE")
  db.pragma("cache_size = -262144")
  db.transaction(copyRows)(db, times)
  db.pragma("journal_mode = WAL")
  const sessionId = db.prepare("SELECT id FROM rewake_logs ORDER BY log DESC LIMIT 1").pluck().get()
  db.close()
  const { run, sessions, close } = await openWorker({ database, worker: false })
  assert.deepEqual((await run(sessions.verify({ sessionId }))).problems, [])
  await close()
}

offer({
  multiply,

  /** Each tenant has `each` sessions of one turn, spread evenly among the others'. */
  finished: async ({ database, tenants, each }) => {
    const script = () => ({ text: "Done.", usage: { inputTokens: 10, outputTokens: 2 } })
    const { run, sessions, turn, close } = await openWorker({ database, script })
    const chat = (index) =>
      Effect.flatMap(sessions.create({ labels: { tenant: `tenant-${index}` } }), ({ id }) => turn(id, "Hello."))
    await run(Effect.forEach(range(tenants), chat, { concurrency: 256, discard: true }))
    await close()
    if (tenants > 0) await multiply({ database, times: each })
  }
})
