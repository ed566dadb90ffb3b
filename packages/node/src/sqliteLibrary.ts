// Picks the SQLite library: better-sqlite3 where its binary loads, and otherwise Node's own.
import * as Effect from "effect/Effect"
import { StorageError } from "rewake"
import { connectBetterSqlite } from "./betterSqlite.js"
import { findNodeSqlite } from "./nodeSqlite.js"
import type { Connect } from "./sqliteConnection.js"
import { messageOf } from "./sqliteErrors.js"

const neitherLoads = (error: unknown): StorageError => {
  const said = messageOf(error).split(/\.\s|\n/, 1)[0]
  return new StorageError({
    reason: "unavailable",
    detail:
      `SQLite cannot load: better-sqlite3 has no binary for Node ${process.versions.node} (${said}). ` +
      "Use Node 22.16 or later, which has SQLite built in, or allow its install script and run " +
      "`npm rebuild better-sqlite3` (pnpm: `pnpm approve-builds`). In a bundle, mark it as external."
  })
}

// Two copies of SQLite in one process would drop each other's file locks, so the first choice stands.
let chosen: Connect | undefined

const choose: Effect.Effect<Connect, StorageError> = Effect.scoped(connectBetterSqlite(":memory:")).pipe(
  Effect.as(connectBetterSqlite),
  Effect.catchAll((error) => Effect.mapError(Effect.fromNullable(findNodeSqlite()), () => neitherLoads(error))),
  Effect.map((connect) => {
    chosen ??= connect
    return chosen
  })
)

export const sqliteLibrary: Effect.Effect<Connect, StorageError> = Effect.suspend(() =>
  chosen === undefined ? choose : Effect.succeed(chosen)
)
