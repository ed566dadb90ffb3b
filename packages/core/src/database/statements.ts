// Builds SQL whose shape depends on its input. Values always go in as parameters.
import * as Effect from "effect/Effect"
import type { StorageError } from "../schema/errors.js"
import type { Params } from "./Driver.js"
import type { Transaction } from "./Transaction.js"

const maxRows = 32

/** A statement that takes many rows at once. It has one form for each count, so that each can stay prepared. */
export class ManyRows {
  private readonly forms: Array<string | undefined> = []

  /** `statement` gets the rows' placeholders, each of the form `row`. */
  constructor(
    private readonly statement: (values: string) => string,
    private readonly row: string
  ) {}

  write(tx: Transaction, rows: ReadonlyArray<Params>): Effect.Effect<void, StorageError> {
    return inOrder(this.parts(rows).map(([sql, params]) => tx.write(sql, params)))
  }

  query<Row>(tx: Transaction, rows: ReadonlyArray<Params>): Effect.Effect<ReadonlyArray<Row>, StorageError> {
    const parts = Effect.forEach(this.parts(rows), ([sql, params]) => tx.query<Row>(sql, params))
    return Effect.map(parts, (found) => found.flat())
  }

  private parts(rows: ReadonlyArray<Params>): Array<readonly [string, Params]> {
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
