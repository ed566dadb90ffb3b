// The calls that set, list and remove budgets.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { realSleep } from "#shared/realTime"
import { breathe, loggingDefects } from "../database/background.js"
import { Database } from "../database/Database.js"
import { budgetCap } from "../kernel/meters.js"
import { canonical } from "../kernel/values.js"
import { nowBy } from "../log/answering.js"
import type { Budget, BudgetStatus } from "../schema/Budget.js"
import type { InvalidArgument, RuntimeError } from "../schema/errors.js"
import type { Labels } from "../schema/events.js"
import { deleteBudgets, isShapeKnown, listBudgets, saveBudget, shapesMillis } from "../store/budgetsTable.js"
import { checkLabels, refuse } from "../store/filters.js"
import { readMeter, staleReservations, syncWithLedger } from "../store/metersTable.js"
import { countMeterWaiters, meterWaiters } from "../store/waitsTable.js"
import { makeCommands } from "./commands.js"

/** The part of `Sessions` that is about budgets. */
export interface BudgetCalls {
  /**
   * Caps what the sessions with these labels may spend together, on all workers. What they have spent in the period so far
   * counts. It replaces the budget with the same labels, period and unit, unless `ifExists` is `keep`.
   */
  readonly setBudget: (
    budget: Budget & { readonly ifExists?: "replace" | "keep" | undefined }
  ) => Effect.Effect<void, RuntimeError | InvalidArgument>
  /** The budgets that have all of these labels, with their usage. */
  readonly budgets: (options?: {
    readonly labels?: Labels | undefined
  }) => Effect.Effect<ReadonlyArray<BudgetStatus>, RuntimeError | InvalidArgument>
  /** Removes the budgets with just these labels and this period, in one `unit` or in both. Gives how many there were. */
  readonly removeBudget: (
    which: Pick<Budget, "labels" | "per"> & { readonly unit?: "usd" | "tokens" | undefined }
  ) => Effect.Effect<{ readonly budgets: number }, RuntimeError | InvalidArgument>
}

export const checkBudget = (budget: Budget): Either.Either<Budget, InvalidArgument> => {
  const { usd, tokens, per } = budget
  const cap = usd ?? tokens
  if ((usd === undefined) === (tokens === undefined)) return refuse("budget", "it takes either usd or tokens.")
  if (!Number.isFinite(cap) || Number(cap) < 0)
    return refuse(usd === undefined ? "tokens" : "usd", "it must be a number from 0 up.")
  return Either.map(checkLabels(budget.labels), (labels) => ({ labels, usd, tokens, per }))
}

const wokenAtOnce = 256

export const makeBudgets = Effect.gen(function* () {
  const [{ send }, database, clock] = [yield* makeCommands, yield* Database, yield* Effect.clock]
  const { reader } = database

  /** If this fails, workers get to the rest. */
  const wakeWaiters = Effect.fnUntraced(function* (meter: string) {
    const all = yield* meterWaiters(reader, meter, true, yield* countMeterWaiters(reader, meter))
    yield* Effect.forEach(all, ({ sessionId }) => Effect.ignore(send(sessionId, { type: "endMeterWait", meter })), {
      concurrency: wokenAtOnce,
      discard: true
    })
  })

  /** Workers count a new shape only once they have read it. What they spend until then is in the ledger. */
  const takeEffect = Effect.fnUntraced(function* (labels: Labels) {
    if (!(yield* isShapeKnown(reader, labels))) {
      yield* realSleep(2 * shapesMillis)
      yield* database.writeAlone((tx) => syncWithLedger(tx, labels, nowBy(clock)))
    }
    yield* wakeWaiters(canonical(labels))
  })

  const statusOf = Effect.fnUntraced(function* (budget: Budget) {
    const { meter, unit, spent, reserved, resetsAt } = yield* readMeter(reader, budgetCap(budget, nowBy(clock)))
    const stale = reserved === 0 ? [] : yield* staleReservations(reader, meter, [])
    const live = Math.max(
      0,
      stale.reduce((left, row) => left - row[unit], reserved)
    )
    return {
      ...budget,
      spent,
      reserved: live < 1e-9 ? 0 : live,
      resetsAt,
      waiting: yield* Effect.zipLeft(countMeterWaiters(reader, meter), breathe)
    }
  })

  return {
    setBudget: (given) =>
      Effect.flatMap(checkBudget(given), (budget) =>
        database.writeAlone((tx) => {
          tx.afterCommit(loggingDefects("Applying a budget", takeEffect(budget.labels)))
          return Effect.zipRight(
            saveBudget(tx, budget, given.ifExists),
            syncWithLedger(tx, budget.labels, nowBy(clock))
          )
        })
      ),
    budgets: ({ labels } = {}) =>
      Effect.flatMap(
        Effect.flatMap(checkLabels(labels), (checked) => listBudgets(reader, checked)),
        (all) => Effect.forEach(all, (each) => statusOf(each))
      ),
    removeBudget: ({ labels: given, per, unit }) =>
      Effect.flatMap(checkLabels(given), (labels) =>
        database.writeAlone((tx) => {
          tx.afterCommit(loggingDefects("Removing a budget", wakeWaiters(canonical(labels))))
          return Effect.map(deleteBudgets(tx, labels, per, unit ? [unit] : ["usd", "tokens"]), (budgets) => ({
            budgets
          }))
        })
      )
  } satisfies BudgetCalls
})
