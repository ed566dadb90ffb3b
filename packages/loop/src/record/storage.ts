// Transactions and locks for the loop's tables, with SQL errors turned into `StorageError`.
import type { SqlClient } from "@effect/sql/SqlClient"
import { SqlError } from "@effect/sql/SqlError"
import * as Effect from "effect/Effect"
import { StorageError } from "rewake"
import { messageOf } from "#shared/errors"

const toStorageError = ({ cause, message }: SqlError): StorageError =>
  cause instanceof StorageError
    ? cause
    : new StorageError({ reason: "failed", detail: `${message}: ${messageOf(cause)}` })

/** Callers get the runtime's own error for the database, whichever way the loop reached it. */
export const stored = <A>(statement: Effect.Effect<A, SqlError>): Effect.Effect<A, StorageError> =>
  Effect.mapError(statement, toStorageError)

/** A transaction that `Sessions` writes join. */
export const transact = <A, E>(sql: SqlClient, body: Effect.Effect<A, E>): Effect.Effect<A, E | StorageError> =>
  Effect.mapError(sql.withTransaction(body), (error) => (error instanceof SqlError ? toStorageError(error) : error))

/** Makes other starts and migrations wait until COMMIT. On SQLite, a transaction has locked the whole file already. */
export const lockAll = (sql: SqlClient): Effect.Effect<unknown, StorageError> =>
  sql.onDialectOrElse({
    pg: () => stored(sql`SELECT pg_advisory_xact_lock(hashtext('rewake_loop_format'))`),
    orElse: () => Effect.void
  })

/** The file that the database is in, if it is in one. */
export const databaseFile = (sql: SqlClient): Effect.Effect<string | undefined, StorageError> =>
  sql.onDialectOrElse({
    sqlite: () =>
      Effect.map(
        stored(sql<{ file: string }>`SELECT file FROM pragma_database_list WHERE name = 'main'`),
        ([row]) => row?.file || undefined
      ),
    orElse: () => Effect.succeed(undefined)
  })
