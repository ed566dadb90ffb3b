// The one procedure that every contestant goes through, in its own process.
import assert from "node:assert/strict"
import { fileBytes, timed } from "./measure.mjs"
import { offer } from "./processes.mjs"
import { makeWorkload } from "./workload.mjs"

/** What makes SQLite sync each commit. `fullfsync` matters on macOS, where a plain fsync stops at the drive's cache. */
export const durablePragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"

const sqliteMeter = (file) => ({
  start: () => {},
  stop: async (contestant) => {
    assert.deepEqual({ ...(await contestant.synchronous()) }, { synchronous: 2 }, "Commits were not synced.")
    await contestant.close()
    return { bytes: fileBytes(file) + fileBytes(`${file}-wal`) }
  }
})

const meterFor = async (database) =>
  database.startsWith("postgres")
    ? (await import("./postgresMeter.mjs")).postgresMeter(database)
    : sqliteMeter(database)

/**
 * Enters a contestant. `open(database, workload)` gives `run(prompts)`, which takes a new session through a turn for each,
 * `close()`, and on SQLite `synchronous()`, which reads that pragma on the connection that writes. One that has workflows
 * also gives `fanOut(prompts)`, which runs one that starts a child for each prompt at once, and gives their answers.
 * One that stores in neither SQLite nor Postgres gives a `meter` of its own, which also closes it.
 */
export const compete = (open) =>
  offer({
    run: async ({ database, sessions, turns = 1, steps, fansOut }) => {
      const workload = makeWorkload({ sessions, turns, steps })
      const contestant = await open(database, workload)
      const meter = contestant.meter ?? (await meterFor(database))
      await meter.start()
      const { chats } = workload
      const fanOut = async () => assert.deepEqual(await contestant.fanOut(chats.flat()), Array(sessions).fill("Done."))
      const ms = await timed(fansOut ? fanOut : () => Promise.all(chats.map((prompts) => contestant.run(prompts))))
      workload.check()
      return {
        ms,
        msPerStep: ms / (sessions * turns * steps),
        stepsPerSecond: (sessions * turns * steps * 1000) / ms,
        ...(turns === 1 && !fansOut && { secondTenthMs: workload.tenth(2), lastTenthMs: workload.tenth(10) }),
        ...(await meter.stop(contestant))
      }
    }
  })
