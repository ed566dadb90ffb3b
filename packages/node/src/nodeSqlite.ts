// Connections through Node's built-in `node:sqlite`. Rows and errors are given the shapes that better-sqlite3 gives them.
import { SafeIntegers } from "@effect/sql/SqlClient"
import { SqlError } from "@effect/sql/SqlError"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { type Connect, maxPreparedStatements, type SqliteConnection } from "./sqliteConnection.js"
import { messageOf } from "./sqliteErrors.js"

// The types of Node 20, which Rewake is compiled against, lack this module.
interface Statement {
  readonly sourceSQL: string
  iterate<Row>(...params: ReadonlyArray<unknown>): IterableIterator<Row>
  run(...params: ReadonlyArray<unknown>): unknown
  columns(): ReadonlyArray<unknown>
  setReadBigInts(enabled: boolean): void
  setReturnArrays(enabled: boolean): void
}

interface Database {
  prepare(sql: string): Statement
  close(): void
}

interface NodeSqlite {
  readonly DatabaseSync: new (filename: string, options: { readonly readOnly: boolean }) => Database
}

/** `setReturnArrays` is the newest of the methods above. It came with Node 22.16. */
const isUsable = (module: unknown): module is NodeSqlite =>
  Predicate.hasProperty(module, "StatementSync") &&
  Predicate.hasProperty(module.StatementSync, "prototype") &&
  Predicate.hasProperty(module.StatementSync.prototype, "setReturnArrays")

// The names of SQLite's result codes, by number: https://sqlite.org/rescode.html
const primaryCodes =
  `OK ERROR INTERNAL PERM ABORT BUSY LOCKED NOMEM READONLY INTERRUPT IOERR CORRUPT NOTFOUND FULL CANTOPEN
  PROTOCOL EMPTY SCHEMA TOOBIG CONSTRAINT MISMATCH MISUSE NOLFS AUTH FORMAT RANGE NOTADB`.split(/\s+/)
const constraintKinds = "CHECK COMMITHOOK FOREIGNKEY FUNCTION NOTNULL PRIMARYKEY TRIGGER UNIQUE VTAB ROWID".split(" ")

const codeName = (code: number): string => {
  const primary = primaryCodes[code & 0xff] ?? "ERROR"
  const kind = primary === "CONSTRAINT" ? constraintKinds[(code >> 8) - 1] : undefined
  return kind === undefined ? `SQLITE_${primary}` : `SQLITE_${primary}_${kind}`
}

const toSqlError = (cause: unknown): SqlError => {
  if (Predicate.hasProperty(cause, "errcode")) Object.assign(cause, { code: codeName(Number(cause.errcode)) })
  return new SqlError({ cause, message: messageOf(cause) })
}

const asBuffer = (value: unknown): unknown =>
  value instanceof Uint8Array ? Buffer.from(value.buffer, value.byteOffset, value.length) : value

/** Not `all`, which counts the columns before SQLite has noticed a change of the table, and so gets `SELECT *` wrong. */
const rowsOf = <Row>(statement: Statement, params: ReadonlyArray<unknown>): Array<Row> => {
  const rows = statement.iterate<Row>(...params)
  try {
    return Array.from(rows)
  } finally {
    // After an error, only this resets the statement.
    rows.return?.()
  }
}

const commentsAndBlanks = /--.*|\/\*[\s\S]*?(\*\/|$)|[\s;]+/g

const connectionTo = (database: Database): SqliteConnection => {
  const statements = new Map<string, Statement>()
  const prepare = (sql: string): Statement => {
    const statement = database.prepare(sql)
    // Node would drop the rest without a word.
    if (sql.slice(statement.sourceSQL.length).replace(commentsAndBlanks, "") !== "") {
      throw new RangeError("The supplied SQL string contains more than one statement")
    }
    if (statements.size >= maxPreparedStatements) statements.clear()
    statements.set(sql, statement)
    return statement
  }

  const run = <A>(
    sql: string,
    params: ReadonlyArray<unknown>,
    read: (statement: Statement, bound: ReadonlyArray<unknown>) => A
  ): Effect.Effect<A, SqlError> =>
    Effect.withFiberRuntime((fiber) => {
      let statement: Statement | undefined
      try {
        statement = statements.get(sql) ?? prepare(sql)
        statement.setReadBigInts(Context.get(fiber.currentContext, SafeIntegers))
        const bound = params.map((param) => param ?? null)
        return Effect.succeed(read(statement, bound))
      } catch (error) {
        return Effect.fail(toSqlError(error))
      } finally {
        statement?.setReadBigInts(false)
        statement?.setReturnArrays(false)
      }
    })

  return {
    raw: (sql, params) =>
      run(sql, params, (statement, bound) =>
        statement.columns().length === 0
          ? statement.run(...bound)
          : rowsOf<Record<string, unknown>>(statement, bound).map((row) => Record.map(row, asBuffer))
      ),
    own: (sql, params, onError) =>
      Effect.suspend((): ReturnType<typeof onError> => {
        try {
          return Effect.succeed(rowsOf(statements.get(sql) ?? prepare(sql), params))
        } catch (error) {
          return onError(toSqlError(error))
        }
      }),
    values: (sql, params) =>
      run(sql, params, (statement, bound) => {
        statement.setReturnArrays(true)
        return rowsOf<Array<unknown>>(statement, bound).map((row) => row.map(asBuffer))
      })
  }
}

/** Nothing on a Node that lacks the module. */
export const findNodeSqlite = (): Connect | undefined => {
  const sqlite = process.getBuiltinModule("node:sqlite")
  if (!isUsable(sqlite)) return undefined
  return (filename, readOnly = false) =>
    Effect.acquireRelease(
      Effect.try({ try: () => new sqlite.DatabaseSync(filename, { readOnly }), catch: toSqlError }),
      (database) => Effect.sync(() => database.close())
    ).pipe(Effect.map(connectionTo))
}
