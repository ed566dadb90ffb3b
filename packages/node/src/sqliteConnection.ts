// What the driver needs of a SQLite library, and the view of it that an application's statements get.
import type { Connection } from "@effect/sql/SqlConnection"
import type { SqlError } from "@effect/sql/SqlError"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"

export interface SqliteConnection {
  /** The shortest way to a prepared statement. It gives rows, or for a statement that has none, its counts. */
  readonly raw: (sql: string, params: ReadonlyArray<unknown>) => Effect.Effect<unknown, SqlError>
  /**
   * For the runtime's statements, which give rows. It takes the error's handler, because a step runs ten of these, and
   * each Effect around one shows in the benchmark.
   */
  readonly own: <Row, E>(
    sql: string,
    params: ReadonlyArray<unknown>,
    onError: (error: SqlError) => Effect.Effect<ReadonlyArray<Row>, E>
  ) => Effect.Effect<ReadonlyArray<Row>, E>
  readonly values: (
    sql: string,
    params: ReadonlyArray<unknown>
  ) => Effect.Effect<ReadonlyArray<ReadonlyArray<unknown>>, SqlError>
}

/** Opens a connection that lasts as long as the scope. */
export type Connect = (filename: string, readOnly?: boolean) => Effect.Effect<SqliteConnection, SqlError, Scope.Scope>

export const maxPreparedStatements = 500

const rowsOf = <Row>(result: unknown): ReadonlyArray<Row> => (Array.isArray(result) ? result : [])

/** SQLite has no booleans and no dates. */
const bindable = (param: unknown): unknown =>
  typeof param === "boolean" ? Number(param) : param instanceof Date ? param.toISOString() : param

/** The connection that an application's statements run on. `guard` goes around each of them. */
export const forApplication = (
  connection: SqliteConnection,
  guard: <A>(statement: Effect.Effect<A, SqlError>) => Effect.Effect<A, SqlError>
): Connection => {
  const execute: Connection["execute"] = (sql, params, transform) =>
    Effect.map(
      guard(connection.raw(sql, params.map(bindable))),
      (result) => transform?.(rowsOf(result)) ?? rowsOf(result)
    )
  return {
    execute,
    executeUnprepared: execute,
    executeRaw: (sql, params) => guard(connection.raw(sql, params.map(bindable))),
    executeValues: (sql, params) => guard(connection.values(sql, params.map(bindable))),
    executeStream: (sql, params, transform) => Stream.fromIterableEffect(execute(sql, params, transform))
  }
}
