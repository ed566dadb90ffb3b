// Refuses all use of a database once one of its files is lost, and saves what the open connections can still read.
import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { StorageError } from "rewake"
import { identityOf } from "#shared/databaseFiles"
import type { FairLock } from "./fairLock.js"
import { backUp } from "./sqliteFiles.js"
import type { OpenFile } from "./sqliteOpen.js"

/** Each runs its statement only if the files are in place. */
export interface Guard {
  /** Checks every time. */
  readonly write: <A, E>(statement: Effect.Effect<A, E>) => Effect.Effect<A, E | StorageError>
  /** Checks a few times a second. */
  readonly read: <A, E>(statement: Effect.Effect<A, E>) => Effect.Effect<A, E | StorageError>
  /** Watches the write-ahead log too, if the database has one by now. */
  readonly findLog: Effect.Effect<void>
}

export const unguarded: Guard = {
  write: (statement) => statement,
  read: (statement) => statement,
  findLog: Effect.void
}

/** SQLite would rebuild this index from the log, so it holds no data. */
const isIndex = (file: string): boolean => file.endsWith("-shm")

const rescue = ({ reader, watch }: OpenFile): Effect.Effect<string> => {
  const copy = `${watch.realPath}.rescued-${new Date().toISOString().replace(/\D/g, "")}-${process.pid}`
  return Effect.match(
    backUp(copy, (partial) => reader.raw("VACUUM INTO ?", [partial])),
    {
      onSuccess: () => ` What it held is saved in ${copy}.`,
      onFailure: ({ message }) => ` What it held could not be saved. ${message}`
    }
  )
}

export const makeGuard = Effect.fnUntraced(function* (
  file: OpenFile,
  lock: FairLock,
  readOnly: boolean
): Effect.fn.Return<Guard, never, Scope.Scope> {
  const { writer, reader, watch } = file
  const scope = yield* Effect.scope
  let isClosed = false

  // The read makes this connection open the log, and it keeps it open from then on.
  const findLog = Effect.gen(function* () {
    if (watch.hasLog) return
    yield* reader.raw("PRAGMA user_version", [])
    const [[mode] = []] = yield* reader.values("PRAGMA journal_mode", [])
    if (mode === "wal") watch.addLog()
  }).pipe(Effect.ignore)

  // The commits of a removed log can still go into the main file, unless another process has begun a new log.
  const keepLog = Effect.suspend(() => {
    const { realPath, files } = watch
    const isSafe = !readOnly && identityOf(realPath) === files.get(realPath) && !existsSync(`${realPath}-wal`)
    return isSafe ? Effect.ignore(writer.raw("PRAGMA wal_checkpoint(TRUNCATE)", [])) : Effect.void
  })

  const refusal = yield* Effect.cached(
    Effect.gen(function* () {
      const lost = watch.lost() ?? watch.realPath
      const saved = readOnly || isIndex(lost) ? "" : yield* rescue(file)
      // In the background, since the caller may be inside a transaction.
      yield* Effect.forkIn(lock.around(keepLog), scope)
      const detail =
        `${lost} was removed, renamed or replaced while the database was open, so nothing more can be stored.${saved} ` +
        "Restart every process that uses it."
      return new StorageError({ reason: "lost", detail })
    }).pipe(Effect.uninterruptible)
  )

  const write = <A, E>(statement: Effect.Effect<A, E>): Effect.Effect<A, E | StorageError> =>
    Effect.suspend<A, E | StorageError, never>(() =>
      isClosed || watch.lost() === undefined ? statement : Effect.flatMap(refusal, Effect.fail)
    )
  const read: Guard["read"] = (statement) =>
    Effect.suspend(() => (watch.isDue ? Effect.zipRight(findLog, write(statement)) : statement))

  yield* findLog
  yield* Effect.addFinalizer(() =>
    Effect.suspend(() => {
      isClosed = true
      return watch.lost() === undefined ? Effect.void : keepLog
    })
  )
  return { write, read, findLog }
})
