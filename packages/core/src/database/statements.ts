// Builds SQL whose shape depends on its input. Values always go in as parameters.
import * as Effect from "effect/Effect"
import type { StorageError } from "../schema/errors.js"
import type { DriverTransaction, Params } from "./Driver.js"

const maxRows = 32

/** A statement that takes many rows at once. It has one form for each count, so that each can stay prepared. */
export class ManyRows {
  private readonly forms: Array<string | undefined> = []

  /** `statement` gets the rows' placeholders, each of the form `row`. `single` is a cheaper form for one row. */
  constructor(
    private readonly statement: (values: string) => string,
    private readonly row: string,
    single?: string
  ) {
    this.forms[1] = single
  }

  /** An UPDATE of one table. `clauses` gets the SQL for each value of a row, and must use each once, in order. */
  static update(
    table: string,
    types: ReadonlyArray<"text" | "integer">,
    clauses: (...values: ReadonlyArray<string>) => { readonly set: string; readonly where: string }
  ): ManyRows {
    const one = clauses(...types.map(() => "?"))
    const many = clauses(...types.map((_, index) => `v.column${index + 1}`))
    return new ManyRows(
      (values) => `UPDATE ${table} SET ${many.set} FROM (VALUES ${values}) v WHERE ${many.where}`,
      `(${types.map((type) => (type === "text" ? "?" : "CAST(? AS BIGINT)")).join(", ")})`,
      `UPDATE ${table} SET ${one.set} WHERE ${one.where}`
    )
  }

  of(...rows: ReadonlyArray<Params>): RowWrite {
    return { statement: this, rows }
  }

  /** The SQL and the parameters of the statements that these rows take. */
  parts(rows: ReadonlyArray<Params>): Array<readonly [string, Params]> {
    const parts: Array<readonly [string, Params]> = []
    for (let from = 0; from < rows.length; from += maxRows) {
      const part = rows.slice(from, from + maxRows)
      const params: Array<Params[number]> = []
      for (const row of part) params.push(...row)
      const form = this.forms[part.length] ?? this.statement(this.row + `, ${this.row}`.repeat(part.length - 1))
      this.forms[part.length] = form
      parts.push([form, params])
    }
    return parts
  }
}

/** Rows for a statement, which other sessions' rows may join. */
export interface RowWrite {
  readonly statement: ManyRows
  readonly rows: ReadonlyArray<Params>
}

export const writeAll = (
  tx: Pick<DriverTransaction, "write">,
  writes: ReadonlyArray<RowWrite>
): Effect.Effect<void, StorageError> => {
  const statements: Array<Effect.Effect<void, StorageError>> = []
  for (const { statement, rows } of writes) {
    for (const [sql, params] of statement.parts(rows)) statements.push(tx.write(sql, params))
  }
  return inOrder(statements)
}

/** Runs statements one after another. It costs far less than `Effect.all`, and each commit has several. */
export const inOrder = <E>(effects: ReadonlyArray<Effect.Effect<unknown, E>>, from = 0): Effect.Effect<void, E> => {
  const effect = effects[from]
  if (effect === undefined) return Effect.void
  return from === effects.length - 1 ? effect : Effect.flatMap(effect, () => inOrder(effects, from + 1))
}

/** A piece of a WHERE clause, with its parameters. */
export type Condition = readonly [sql: string, ...params: Params]

export const allOf = (conditions: ReadonlyArray<Condition>): Condition => [
  conditions.map(([sql]) => sql).join(" AND "),
  ...conditions.flatMap(([, ...params]) => params)
]

/** The distinct values of an indexed column, with one look into the index for each. */
export const distinctValues = (table: string, column: string, condition: string): string =>
  `WITH RECURSIVE hop (value) AS (
    SELECT min(${column}) FROM ${table} WHERE ${condition}
    UNION ALL SELECT (SELECT min(${column}) FROM ${table} WHERE ${condition} AND ${column} > value)
      FROM hop WHERE value IS NOT NULL
  ) SELECT value AS ${column} FROM hop WHERE value IS NOT NULL`
