// Opens the two connections to a SQLite file, and closes them in the order that keeps its data.
import type { SqlError } from "@effect/sql/SqlError"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { StorageError } from "rewake"
import { holdersOf, identityOf, type OpenDatabase, openDatabases } from "#shared/databaseFiles"
import { FileWatch, realPathOf } from "./FileWatch.js"
import type { SqliteConnection } from "./sqliteConnection.js"

export interface OpenFile {
  readonly writer: SqliteConnection
  /** Reads have a connection of their own, so they neither wait for the writer nor see what it has not committed. */
  readonly reader: SqliteConnection
  readonly watch: FileWatch
}

export interface Opener {
  /** The name and version of the library. */
  readonly library: string
  readonly writer: Effect.Effect<SqliteConnection, SqlError, Scope.Scope>
  /** It must be read-only. */
  readonly reader: Effect.Effect<SqliteConnection, SqlError, Scope.Scope>
}

/** SQLite keeps the locks of several connections in one process apart, but only within one library, and under one name. */
const checkNeighbours = ({ path, library, files }: OpenDatabase): Effect.Effect<void, StorageError> => {
  const holders = ["", "-wal", "-shm"].flatMap((suffix) => holdersOf(identityOf(path + suffix)))
  const isSame = (held: OpenDatabase): boolean =>
    held.library === library && held.path === path && held.files.get(path) === files.get(path)
  const other = holders.find((held) => !isSame(held))
  if (other === undefined) return Effect.void
  const detail =
    `Cannot open ${path} with ${library}: this process has its files open as ${other.path}, with ${other.library}. ` +
    "Both at once could corrupt it. Close that runtime first."
  return new StorageError({ reason: "unavailable", detail })
}

/**
 * The last connection to close copies the log into the main file and removes it, unless it is read-only. Once a file
 * is lost, the log at that path may be another process's, and must be left alone.
 */
const openOnce = Effect.fnUntraced(function* (watch: FileWatch, opener: Opener) {
  const held = { path: watch.realPath, library: opener.library, files: watch.files }
  yield* checkNeighbours(held)
  const [writing, reading] = [yield* Scope.make(), yield* Scope.make()]
  yield* Effect.acquireRelease(
    Effect.sync(() => openDatabases.add(held)),
    (_, exit) =>
      Effect.forEach(watch.lost() === undefined ? [reading, writing] : [writing, reading], (scope) =>
        Scope.close(scope, exit)
      ).pipe(Effect.map(() => openDatabases.delete(held)))
  )
  const writer = yield* Scope.extend(opener.writer, writing)
  return { writer, reader: yield* Scope.extend(opener.reader, reading), watch }
})

/** Starts again if another process moved the file meanwhile, and left a link. */
export const openFile = (path: string, opener: Opener): Effect.Effect<OpenFile, SqlError | StorageError, Scope.Scope> =>
  Effect.gen(function* () {
    const watch = new FileWatch(path)
    const scope = yield* Effect.acquireRelease(Scope.make(), Scope.close)
    const opened = yield* Effect.exit(Scope.extend(openOnce(watch, opener), scope))
    if (realPathOf(path) === watch.realPath) return yield* opened
    yield* Scope.close(scope, Exit.void)
    return yield* openFile(path, opener)
  })
