// Brings a set of tables to their current format. The runtime's tables and the loop's each count their own formats.
import * as Effect from "effect/Effect"

/** A database or a transaction, as far as the migrator uses it. */
export interface Connection<E> {
  readonly query: <Row>(sql: string) => Effect.Effect<ReadonlyArray<Row>, E>
}

/** An SQL statement, or code for what SQL can't do. */
export type MigrationStep<Tx, E> = string | ((tx: Tx) => Effect.Effect<unknown, E>)

export interface Migrator<Tx extends Connection<E>, E> {
  /** What an error calls the tables, such as "The database". */
  readonly subject: string
  /** The table whose one row has the format as `version`. The first migration creates it, with that row. */
  readonly formatTable: string
  /** Entry n takes the tables from format n to format n + 1. An entry that was released never changes. */
  readonly migrations: ReadonlyArray<ReadonlyArray<MigrationStep<Tx, E>>>
  /** Runs after the last migration, if any was due. */
  readonly afterwards?: ReadonlyArray<MigrationStep<Tx, E>>
  readonly dialect: "sqlite" | "postgres"
  readonly database: Connection<E>
  /** Runs `body` in one transaction that makes every other migrator wait. */
  readonly exclusively: (body: (tx: Tx) => Effect.Effect<void, E>) => Effect.Effect<void, E>
  /** The error for tables that a newer Rewake wrote. */
  readonly incompatible: (detail: string) => E
}

const findTable = {
  sqlite: (name: string): string => `SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = '${name}'`,
  postgres: (name: string): string =>
    `SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = '${name}'`
}

/** Tables that are in the current format already are only read. */
export const migrate = <Tx extends Connection<E>, E>(migrator: Migrator<Tx, E>): Effect.Effect<void, E> => {
  const { subject, formatTable, migrations, afterwards = [] } = migrator
  const current = migrations.length

  const formatIn = (connection: Connection<E>): Effect.Effect<number, E> =>
    Effect.gen(function* () {
      if ((yield* connection.query(findTable[migrator.dialect](formatTable))).length === 0) return 0
      const [row] = yield* connection.query<{ version: number }>(`SELECT version FROM ${formatTable}`)
      if (row !== undefined && row.version <= current) return row.version
      const found = `${subject} has format ${row?.version ?? "unknown"}`
      return yield* Effect.fail(
        migrator.incompatible(`${found}, and this Rewake reads up to format ${current}. Upgrade Rewake.`)
      )
    })

  const runDue = (tx: Tx): Effect.Effect<void, E> =>
    Effect.gen(function* () {
      // Another process may have migrated while this one waited for the lock.
      const due = migrations.slice(yield* formatIn(tx))
      if (due.length === 0) return
      for (const step of [...due.flat(), ...afterwards]) yield* typeof step === "string" ? tx.query(step) : step(tx)
      yield* tx.query(`UPDATE ${formatTable} SET version = ${current}`)
    })

  return Effect.flatMap(formatIn(migrator.database), (format) =>
    format === current ? Effect.void : migrator.exclusively(runDue)
  )
}
