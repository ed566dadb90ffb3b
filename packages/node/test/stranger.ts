import * as Reactivity from "@effect/experimental/Reactivity"
import { SqlClient, Statement } from "@effect/sql"
import * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import { Effect } from "effect"
import { connectBetterSqlite } from "../src/betterSqlite.js"
import { forApplication } from "../src/sqliteConnection.js"
import { sqliteLibrary } from "../src/sqliteLibrary.js"

/** A stock `SqlClient` that knows nothing of Rewake's runtime, on whichever SQLite library loads here. */
export const stranger = (filename) =>
  Effect.gen(function* () {
    const { connect } = yield* sqliteLibrary
    if (connect === connectBetterSqlite) return yield* SqliteClient.make({ filename })
    const acquirer = Effect.succeed(forApplication(yield* connect(filename), (statement) => statement))
    const sql = yield* SqlClient.make({ acquirer, compiler: Statement.makeCompilerSqlite(), spanAttributes: [] })
    return yield* Effect.as(Effect.all([sql`PRAGMA busy_timeout = 5000`, sql`PRAGMA journal_mode = WAL`]), sql)
  }).pipe(Effect.provide(Reactivity.layer))
