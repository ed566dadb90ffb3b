// Knows which files belong to an open SQLite database, so that no other code opens them. When a process closes any
// descriptor of a file, POSIX drops all its locks on that file. Another process then believes that it is alone, and
// removes the write-ahead log that this one still commits to.
import { type BigIntStats, realpathSync, statSync } from "node:fs"
import { dirname } from "node:path"

export const identityIn = ({ dev, ino }: BigIntStats): string => `${dev}:${ino}`

/** What all the names of a file share. Nothing if there is no such file. */
export const identityOf = (path: string): string | undefined => {
  try {
    const stats = statSync(path, { bigint: true, throwIfNoEntry: false })
    return stats && identityIn(stats)
  } catch {
    return undefined
  }
}

export interface OpenDatabase {
  /** The main file's real path. */
  readonly path: string
  /** The name and version of the library that has it open. */
  readonly library: string
  /** The identity of each file that SQLite holds open, by its path. */
  readonly files: ReadonlyMap<string, string>
}

declare global {
  var rewakeOpenDatabases: Set<OpenDatabase> | undefined
}

// Locks belong to the process, which may hold several copies of this module.
globalThis.rewakeOpenDatabases ??= new Set()
export const openDatabases: Set<OpenDatabase> = globalThis.rewakeOpenDatabases

export const holdersOf = (identity: string | undefined): ReadonlyArray<OpenDatabase> =>
  [...openDatabases].filter(({ files }) => [...files.values()].some((held) => held === identity))

const companion = /-(wal|shm|journal)$/i

/** Only a database in use, or one whose process was killed, has both files beside it. That shows other threads' too. */
const isInUse = (main: string): boolean =>
  holdersOf(identityOf(main)).length > 0 ||
  [...openDatabases].some(({ path }) => path === main) ||
  (identityOf(`${main}-wal`) !== undefined && identityOf(`${main}-shm`) !== undefined)

/** A folder of such a name would be in SQLite's way as much as a file. */
const takesCompanionName = (path: string): boolean =>
  path !== dirname(path) &&
  ((companion.test(path) && isInUse(path.replace(companion, ""))) || takesCompanionName(dirname(path)))

/** Whether `path`, which need not exist, is a name of one of the files of a database that is in use. */
export const isDatabaseFile = (path: string): boolean => {
  const real = identityOf(path) === undefined ? path : realPathOf(path)
  return isInUse(real) || takesCompanionName(real)
}

/** A descriptor's name under /proc leads to its file even when that file has no path. */
const realPathOf = (path: string): string => {
  try {
    return realpathSync.native(path)
  } catch {
    return path
  }
}

/** Call it before a path that came from outside is opened, made or replaced. It gives the path back. */
export const unlessDatabaseFile = (path: string): string => {
  if (isDatabaseFile(path)) throw new Error("It belongs to a database that is in use.")
  return path
}
