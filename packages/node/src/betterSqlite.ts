// Connections through @effect/sql-sqlite-node, which uses better-sqlite3 and its native binary.
import * as Reactivity from "@effect/experimental/Reactivity"
import { SafeIntegers } from "@effect/sql/SqlClient"
import { SqlError } from "@effect/sql/SqlError"
import * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { type Connect, maxPreparedStatements } from "./sqliteConnection.js"
import { messageOf } from "./sqliteErrors.js"

/** The connection stays reserved for the scope's life: the client's own semaphore is unfair. */
export const connectBetterSqlite: Connect = (filename, readOnly = false) =>
  Effect.gen(function* () {
    const client = yield* SqliteClient.make({
      filename,
      readonly: readOnly,
      disableWAL: true,
      prepareCacheSize: maxPreparedStatements,
      prepareCacheTTL: Number.POSITIVE_INFINITY
    }).pipe(
      Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make),
      Effect.catchAllDefect((cause) => new SqlError({ cause }))
    )
    const connection = yield* Effect.scoped(client.reserve)
    // The client caches a failed prepare, so "no such table" would outlive the table's creation. Other text misses that cache.
    const respelled = new Map<string, string>()
    let failures = 0
    const explain = (sql: string, error: SqlError): SqlError => {
      if (error.message?.startsWith("Failed to prepare")) respelled.set(sql, `/* ${++failures} */ ${sql}`)
      return new SqlError({ cause: error.cause, message: messageOf(error) })
    }
    const prepared =
      <A>(run: (sql: string, params: ReadonlyArray<unknown>) => Effect.Effect<A, SqlError>) =>
      (sql: string, params: ReadonlyArray<unknown>): Effect.Effect<A, SqlError> =>
        Effect.catchAll(
          Effect.suspend(() => run(respelled.get(sql) ?? sql, params)),
          (error) => explain(sql, error)
        )
    return {
      raw: prepared((sql, params) => connection.executeRaw(sql, params)),
      own: (sql, params, onError) =>
        Effect.withFiberRuntime((fiber): ReturnType<typeof onError> => {
          const rows = connection.execute(respelled.get(sql) ?? sql, params, undefined)
          // An application's `SafeIntegers` would stick to the statement in the cache.
          const isSafe = Context.get(fiber.currentContext, SafeIntegers)
          return Effect.catchAll(isSafe ? Effect.provideService(rows, SafeIntegers, false) : rows, (error) =>
            onError(explain(sql, error))
          )
        }),
      values: prepared((sql, params) => connection.executeValues(sql, params))
    }
  })
