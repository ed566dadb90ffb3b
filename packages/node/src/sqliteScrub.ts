// Removes deleted text from a database's files. `secure_delete` overwrites the rows, and this deals with the two places
// that it misses: earlier versions of their pages, and stale bytes that SQLite leaves in a page when it moves rows.
import type { SqlError } from "@effect/sql/SqlError"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { isBusy, messageOf } from "./sqliteErrors.js"

/** Runs a statement on the connection that writes, outside any transaction. */
type Run = <Row>(sql: string) => Effect.Effect<ReadonlyArray<Row>, SqlError>

/** Says whether it got done, or another process was in the way. */
type Attempt = Effect.Effect<boolean, SqlError>

/** How long a delete, and closing, wait for other processes. */
const patienceMillis = { delete: 50, close: 1000 }
const retryMillis = 250

/** A rebuild holds up all writers for a time that grows with the file. */
const maxRebuiltBytes = 32 * 1024 * 1024

/** `VACUUM` would renumber the rows of a table with neither a key nor an index, which could only be the application's. */
const canRebuild = `SELECT 1 FROM pragma_page_count, pragma_page_size WHERE page_count * page_size <= ${maxRebuiltBytes}
  AND NOT EXISTS (SELECT 1 FROM sqlite_master t WHERE type = 'table' AND name NOT GLOB 'rewake_*' AND name NOT GLOB 'sqlite_*'
    AND NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE pk)
    AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name)))`

const tryFor = (millis: number, attempt: Attempt): Attempt =>
  Effect.gen(function* () {
    const deadline = performance.now() + millis
    while (!(yield* Effect.catchIf(attempt, isBusy, () => Effect.succeed(false)))) {
      if (performance.now() >= deadline) return false
      yield* realSleep(5)
    }
    return true
  })

const warn = (why: string): Effect.Effect<void> =>
  Effect.logWarning(`Deleted text may still be in the database's files: ${why}.`)

/**
 * Gives the effect that follows a delete. It empties the write-ahead log, in the background if someone is reading it.
 * Closing after a delete also rebuilds a small file.
 */
export const makeScrub = (run: Run): Effect.Effect<Effect.Effect<void, SqlError>, never, Scope.Scope> =>
  Effect.gen(function* () {
    const due = Effect.unsafeMakeLatch(false)
    let isDue = false
    let hasDeleted = false

    const checkpoint = Effect.map(run<{ busy: number }>("PRAGMA wal_checkpoint(TRUNCATE)"), ([row]) => row?.busy === 0)
    const emptyLog = (millis: number): Effect.Effect<void, SqlError> =>
      Effect.flatMap(tryFor(millis, checkpoint), (isEmpty) => {
        isDue = !isEmpty
        return isDue ? due.open : due.close
      })
    const rebuild = Effect.flatMap(run(canRebuild), (found) =>
      Effect.as(found.length > 0 ? run("VACUUM") : Effect.void, true)
    )

    yield* Effect.addFinalizer(() =>
      Effect.gen(function* () {
        if (!hasDeleted) return
        const isRebuilt = yield* tryFor(patienceMillis.close, rebuild)
        yield* emptyLog(patienceMillis.close)
        if (isDue || !isRebuilt) yield* warn("another process is using them")
      }).pipe(Effect.catchAll((error) => warn(messageOf(error))))
    )
    yield* Effect.all([due.await, realSleep(retryMillis), emptyLog(0)]).pipe(
      Effect.catchAll((error) => Effect.zipRight(due.close, warn(messageOf(error)))),
      Effect.forever,
      Effect.tapDefect((cause) => Effect.logError("Emptying the write-ahead log has stopped.", cause)),
      Effect.interruptible,
      Effect.forkScoped
    )
    return Effect.suspend(() => {
      hasDeleted = true
      // While a long read is in the way, further deletes don't wait for it one by one.
      return emptyLog(isDue ? 0 : patienceMillis.delete)
    })
  })
