// Picks the SQLite library: better-sqlite3 where its binary loads and is safe, and otherwise Node's own.
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { StorageError } from "rewake"
import { connectBetterSqlite } from "./betterSqlite.js"
import { findNodeSqlite } from "./nodeSqlite.js"
import type { Connect } from "./sqliteConnection.js"
import { messageOf } from "./sqliteErrors.js"

export interface Library {
  readonly name: string
  /** Of the SQLite in it. */
  readonly version: string
  readonly connect: Connect
}

/**
 * Without this fix, two processes that write and checkpoint at once can corrupt a database. It came with 3.51.3, and
 * was added to two older lines: https://sqlite.org/wal.html#walresetbug
 */
export const hasWalResetFix = (version: string): boolean => {
  const [major = 0, minor = 0, patch = 0] = version.split(".").map(Number)
  const firstFixed: Readonly<Record<number, number>> = { 44: 6, 50: 7, 51: 3 }
  return major > 3 || (major === 3 && (minor > 51 || patch >= (firstFixed[minor] ?? Number.POSITIVE_INFINITY)))
}

const advice =
  "Update Node, whose own SQLite is safe from 22.22.3, 24.15 and 25.9. Or install better-sqlite3 12.8 or later, " +
  "allow its install script and run `npm rebuild better-sqlite3` (pnpm: `pnpm approve-builds`). In a bundle, mark it as external."

const probe = (name: string, connect: Connect): Effect.Effect<Either.Either<Library, string>> =>
  connect(":memory:").pipe(
    Effect.flatMap(({ values }) => values("SELECT sqlite_version()", [])),
    Effect.scoped,
    Effect.mapBoth({
      onSuccess: ([row]) => ({ name, version: String(row?.[0]), connect }),
      onFailure: (error) =>
        `${name} has no binary for Node ${process.versions.node} (${messageOf(error).split(/\.\s|\n/, 1)[0]})`
    }),
    Effect.either
  )

/** The first that is safe. A database in memory is shared with no process, so for that any version will do. */
export const chooseLibrary = Effect.fnUntraced(function* (
  candidates: Readonly<Record<string, () => Connect | undefined>>,
  { inMemory }: { readonly inMemory: boolean }
): Effect.fn.Return<Library, StorageError> {
  const faults: Array<string> = []
  for (const [name, find] of Object.entries(candidates)) {
    const connect = find()
    if (connect === undefined) continue
    const found = yield* probe(name, connect)
    if (Either.isLeft(found)) faults.push(found.left)
    else if (inMemory || hasWalResetFix(found.right.version)) return found.right
    else faults.push(`${name} has SQLite ${found.right.version}, which can corrupt a file that processes share`)
  }
  const detail = `SQLite cannot load: ${faults.join(", and ")}. ${advice}`
  return yield* new StorageError({ reason: "unavailable", detail })
})

const installed = { "better-sqlite3": () => connectBetterSqlite, "node:sqlite": findNodeSqlite }

// Two copies of SQLite in one process would drop each other's file locks, so the first choice stands.
let chosen: Library | undefined

/** The library for files. */
export const sqliteLibrary: Effect.Effect<Library, StorageError> = Effect.suspend(() =>
  chosen !== undefined
    ? Effect.succeed(chosen)
    : Effect.map(chooseLibrary(installed, { inMemory: false }), (library) => {
        chosen ??= library
        return chosen
      })
)

export const memoryLibrary: Effect.Effect<Library, StorageError> = Effect.orElse(sqliteLibrary, () =>
  chooseLibrary(installed, { inMemory: true })
)
