// `rewake_budgets`: the caps that applications have set. A budget's shape is the names of its labels. There are few shapes, so
// workers keep them in memory, and a session that fits none costs no look at this table.

import * as Effect from "effect/Effect"
import { shapeOf } from "#shared/labels"
import type { Condition } from "../database/statements.js"
import { allOf, distinctValues, writeAll } from "../database/statements.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import type { Unit } from "../kernel/meters.js"
import { canonical } from "../kernel/values.js"
import type { Budget } from "../schema/Budget.js"
import type { StorageError } from "../schema/errors.js"
import type { Labels } from "../schema/events.js"
import { hasLabelAmong, labelSetRows } from "./usageTable.js"

/** How long a worker may go by the shapes that it has read. */
export const shapesMillis = 200

export type Shape = ReadonlyArray<string>

export const allShapes = (reader: Reader): Effect.Effect<ReadonlyArray<Shape>, StorageError> =>
  Effect.map(reader.query<{ shape: string }>(distinctValues("rewake_budgets", "shape", "1 = 1")), (rows) =>
    rows.map(({ shape }) => JSON.parse(shape))
  )

/** Whether every worker knows the shape of these labels by now. */
export const isShapeKnown = (reader: Reader, labels: Labels): Effect.Effect<boolean, StorageError> =>
  Effect.map(
    reader.query(
      `SELECT 1 FROM rewake_budgets WHERE shape = ? AND set_at < ${reader.dialect.now} - ${2 * shapesMillis} LIMIT 1`,
      [shapeOf(labels)]
    ),
    (rows) => rows.length > 0
  )

export interface BudgetRow {
  readonly labels: string
  readonly per: NonNullable<Budget["per"]> | ""
  readonly unit: "usd" | "tokens"
  readonly cap: number
}

export const budgetIn = ({ labels, per, unit, cap }: BudgetRow): Budget => ({
  labels: JSON.parse(labels),
  [unit]: cap,
  ...(per && { per })
})

const select = (reader: Reader, [where, ...params]: Condition): Effect.Effect<ReadonlyArray<Budget>, StorageError> =>
  Effect.map(
    reader.query<BudgetRow>(
      `SELECT labels, per, unit, cap FROM rewake_budgets WHERE ${where} ORDER BY labels, per, unit`,
      params
    ),
    (rows) => rows.map(budgetIn)
  )

export const budgetsOn = (reader: Reader, meter: string): ReturnType<typeof select> =>
  select(reader, ["labels = ?", meter])

/** The budgets that have all of these labels. */
export const listBudgets = (reader: Reader, labels: Labels): ReturnType<typeof select> =>
  select(reader, allOf([["1 = 1"], ...Object.entries(labels).map(hasLabelAmong)]))

/** `ifExists` is about the budget with the same labels, period and unit. */
export const saveBudget = (
  tx: Transaction,
  { labels, usd, tokens = 0, per }: Budget,
  ifExists: "replace" | "keep" = "replace"
): Effect.Effect<void, StorageError> =>
  Effect.zipRight(
    tx.write(
      `INSERT INTO rewake_budgets (labels, per, unit, cap, shape, set_at) VALUES (?, ?, ?, ?, ?, ${tx.dialect.now})
        ON CONFLICT (labels, per, unit) DO ${ifExists === "keep" ? "NOTHING" : "UPDATE SET cap = excluded.cap"}`,
      [canonical(labels), per ?? "", usd === undefined ? "tokens" : "usd", usd ?? tokens, shapeOf(labels)]
    ),
    writeAll(tx, [labelSetRows(labels)])
  )

export const deleteBudgets = (
  tx: Transaction,
  labels: Labels,
  per: Budget["per"],
  units: ReadonlyArray<Unit>
): Effect.Effect<number, StorageError> =>
  Effect.map(
    tx.query(
      `DELETE FROM rewake_budgets WHERE labels = ? AND per = ? AND unit IN ${tx.dialect.strings} RETURNING unit`,
      [canonical(labels), per ?? "", JSON.stringify(units)]
    ),
    (rows) => rows.length
  )
