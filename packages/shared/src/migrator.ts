// Brings a set of tables to their current format. The runtime's tables and the loop's each count their own formats.
import * as Effect from "effect/Effect"
import { protectTables } from "./protectTables.js"

/** A database or a transaction, as far as the migrator uses it. */
export interface Connection<E> {
  readonly query: <Row>(sql: string) => Effect.Effect<ReadonlyArray<Row>, E>
}

export interface Tables<E> {
  /** What an error calls the tables, such as "The database". */
  readonly subject: string
  /** The table whose one row has the format as `version`. The first migration creates it, with that row. */
  readonly formatTable: string
  readonly dialect: "sqlite" | "postgres"
  /** The error for tables that this Rewake can't use. */
  readonly incompatible: (detail: string) => E
}

export interface Migrator<Tx extends Connection<E>, E> extends Tables<E> {
  /** Entry n takes the tables from format n to format n + 1. An entry that was released never changes. */
  readonly migrations: ReadonlyArray<ReadonlyArray<string>>
  /** Run before the first migration that is due, and after the last. `from` is the format that was found. */
  readonly first?: (tx: Tx) => Effect.Effect<unknown, E>
  readonly last?: (tx: Tx, from: number) => Effect.Effect<unknown, E>
  readonly database: Connection<E>
  /** Runs `body` in one transaction that makes every other migrator wait. */
  readonly exclusively: (body: (tx: Tx) => Effect.Effect<void, E>) => Effect.Effect<void, E>
}

const findTable = {
  sqlite: (name: string): string => `SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = '${name}'`,
  postgres: (name: string): string =>
    `SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = '${name}'`
}

/** 0 if the tables are not there yet. It fails for a format above `current`. */
export const formatIn = <E>(
  { subject, formatTable, dialect, incompatible }: Tables<E>,
  current: number,
  connection: Connection<E>
): Effect.Effect<number, E> =>
  Effect.gen(function* () {
    if ((yield* connection.query(findTable[dialect](formatTable))).length === 0) return 0
    const [row] = yield* connection.query<{ version: number }>(`SELECT version FROM ${formatTable}`)
    if (row !== undefined && row.version <= current) return row.version
    const detail =
      row === undefined && dialect === "postgres"
        ? `${subject} shows this role no rows. Connect as the role that owns Rewake's tables, or as a member of it.`
        : `${subject} has format ${row?.version ?? "unknown"}, and this Rewake reads up to format ${current}. Upgrade Rewake.`
    return yield* Effect.fail(incompatible(detail))
  })

/** Tables that are in the current format already are only read. */
export const migrate = <Tx extends Connection<E>, E>(migrator: Migrator<Tx, E>): Effect.Effect<void, E> => {
  const { formatTable, migrations, first, last } = migrator
  const current = migrations.length

  const runDue = (tx: Tx): Effect.Effect<void, E> =>
    Effect.gen(function* () {
      // Another process may have migrated while this one waited for the lock.
      const from = yield* formatIn(migrator, current, tx)
      if (from === current) return
      if (first !== undefined) yield* first(tx)
      // A migration may update a table that an earlier one made.
      const protect = protectTables[migrator.dialect]
      const statements = migrations.slice(from).flatMap((migration) => [...protect, ...migration])
      for (const statement of [...statements, ...protect]) yield* tx.query(statement)
      if (last !== undefined) yield* last(tx, from)
      yield* tx.query(`UPDATE ${formatTable} SET version = ${current}`)
    })

  return Effect.flatMap(formatIn(migrator, current, migrator.database), (format) =>
    format === current ? Effect.void : migrator.exclusively(runDue)
  )
}
