// Effect 4's `SqlClient` on the engine's connections, so that its statements and transactions are the runtime's own.
import * as SqlClient3 from "@effect/sql/SqlClient"
import type { Connection as Connection3 } from "@effect/sql/SqlConnection"
import { SqlError as SqlError3 } from "@effect/sql/SqlError"
import * as Effect3 from "effect/Effect"
import * as Effect from "effect4/Effect"
import * as Reactivity from "effect4/reactivity/Reactivity"
import * as Stream from "effect4/Stream"
import * as SqlClient from "effect4/sql/SqlClient"
import type { Connection } from "effect4/sql/SqlConnection"
import * as SqlError from "effect4/sql/SqlError"
import * as Statement from "effect4/sql/Statement"
import { Database } from "rewake"
import { contextDown, contextUp, type Shared } from "./contexts.js"
import { type Rule, type Unopened, unopened, up } from "./crossing.js"
import { effectDown, effectUp } from "./effects.js"

const reasonOf = ({ cause, message }: SqlError3): SqlError.SqlErrorReason => {
  const { code, constraint = "unknown" }: { code?: unknown; constraint?: string } = Object(cause)
  if (code === "23505") return new SqlError.UniqueViolation({ cause, message, constraint })
  if (code === "40P01") return new SqlError.DeadlockError({ cause, message })
  if (code === "40001") return new SqlError.SerializationError({ cause, message })
  if (/^23\w{3}$/.test(String(code))) return new SqlError.ConstraintError({ cause, message })
  return SqlError.classifySqliteError(cause, { message })
}

const postgresCompiler = (): Statement.Compiler =>
  Statement.makeCompiler({
    dialect: "pg",
    placeholder: (index) => `$${index}`,
    onIdentifier: Statement.defaultEscape('"'),
    onRecordUpdate: (placeholders, alias, columns, values, returning) => [
      `(values ${placeholders}) AS ${alias}${columns}${returning ? ` RETURNING ${returning[0]}` : ""}`,
      [...values.flat(), ...(returning?.[1] ?? [])]
    ],
    onCustom: () => ["", []]
  })

const connectionUp = (connection: Connection3): Connection => {
  const run = <A>(statement: Effect3.Effect<A, SqlError3>): Effect.Effect<A, SqlError.SqlError> => up(statement)
  const executeValues: Connection["executeValues"] = (text, params) => run(connection.executeValues(text, params))
  return {
    execute: (...args) => run(connection.execute(...args)),
    executeUnprepared: (...args) => run(connection.executeUnprepared(...args)),
    executeRaw: (...args) => run(connection.executeRaw(...args)),
    executeStream: (...args) => Stream.fromIterableEffect(run(connection.execute(...args))),
    executeValues,
    executeValuesUnprepared: executeValues
  }
}

/** The database of each client, which knows the open transaction. */
const databases = new WeakMap<object, Database["Type"]>()

const clientUp = (sql: SqlClient3.SqlClient): SqlClient.SqlClient => {
  const isPostgres = sql.onDialectOrElse({ pg: () => true, orElse: () => false })
  const stock = SqlClient.make({
    acquirer: Effect.map(
      up<Effect.Effect<Unopened<Connection3>, SqlError.SqlError>>(Effect3.map(sql.reserve, unopened)),
      ({ value }) => connectionUp(value)
    ),
    compiler: isPostgres ? postgresCompiler() : Statement.makeCompilerSqlite(),
    driver: "rewake",
    spanAttributes: [["db.system.name", isPostgres ? "postgresql" : "sqlite"]]
  })
  // The stock one knows only its own transactions, and would run the effect even if the engine's rolls back.
  const afterCommit = <R>(effect: Effect.Effect<void, never, R>): Effect.Effect<void, never, R> =>
    Effect.contextWith((services) => {
      const logged = Effect.ignoreCause(effect, { log: true })
      // Converting down and up again drops the fiber-local services, which tie the effect to the transaction.
      const later = effectDown(Effect.provideContext(logged, contextUp(contextDown(services))))
      const transaction = databases.get(sql)?.transaction ?? Effect3.dieMessage("This client has no Database.")
      return effectUp(Effect3.flatMap(transaction, (tx) => (tx ? Effect3.sync(() => tx.afterCommit(later)) : later)))
    })
  const client = Effect.runSync(Effect.provideServiceEffect(stock, Reactivity.Reactivity, Reactivity.make))
  return Object.assign(client, { withTransaction: up(sql.withTransaction), afterCommit })
}

const isClient = (value: object): value is SqlClient3.SqlClient => SqlClient3.TypeId in value

/** A client of another database stays the application's own. */
const ifForeign = (value: object): object | undefined => ("~effect/sql/SqlClient" in value ? value : undefined)

export const sqlValues: Rule = {
  up: (value) => {
    if (value instanceof SqlError3) return new SqlError.SqlError({ reason: reasonOf(value) })
    return isClient(value) ? clientUp(value) : ifForeign(value)
  },
  down: ifForeign
}

export const sqlServices: ReadonlyArray<Shared> = [
  {
    keys: { engine: Database.key, application: Database.key },
    up: (database: Database["Type"]) => {
      databases.set(database.sql, database)
      return up(database)
    }
  },
  { keys: { engine: SqlClient3.SqlClient.key, application: SqlClient.SqlClient.key } },
  { keys: { engine: SqlClient3.SafeIntegers.key, application: SqlClient.SafeIntegers.key } }
]
