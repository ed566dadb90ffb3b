// Whether a model call may start. A meter counts what some sessions have spent, and the worst case of their calls in
// flight. Budgets, rate limits and what subagents share of a `tokenBudget` are all caps on meters.

import type { Budget, RateLimit } from "../schema/Budget.js"
import type { Need } from "../schema/eventParts.js"
import type { DataOf } from "../schema/events.js"
import { canonical } from "./values.js"

export type Unit = "usd" | "tokens" | "requests"

export interface Cap {
  readonly type: "budget" | "rate" | "allowance"
  readonly meter: string
  readonly unit: Unit
  readonly limit: number
  /** What was spent before this time doesn't count. */
  readonly from: number
  readonly resetsAt?: number | undefined
  /** As in `the monthly budget in dollars for {"tenant":"acme"}`. It goes into logs, whose readers must not learn a shared cap. */
  readonly name: string
}

export interface Reading extends Cap {
  readonly spent: number
  readonly reserved: number
}

/** Why the model gate lets a call not start, or its response not count. */
export type Objection =
  | { readonly is: "stop"; readonly guard: string; readonly message: string }
  | { readonly is: "error"; readonly reason: string }
  | { readonly is: "retry"; readonly guidance: string }
  | {
      readonly is: "wait"
      readonly wait: Pick<DataOf<"wait/started">, "reason" | "meter" | "need" | "isSpent"> & {
        readonly kind: "budget" | "rate" | "hook"
      }
      readonly until?: number | undefined
    }

/** A call may start unless there is an objection. */
export interface Admission {
  readonly objection?: Objection | undefined
}

const amountOf = ({ type, unit }: Cap, need: Need): number =>
  unit === "requests" ? 1 : unit === "usd" ? (need.usd ?? 0) : type === "rate" ? need.rateTokens : need.tokens

/** A budget is passed by one call at most. A rate limit is passed only by a call that is alone, and larger than all of it. */
const hasRoom = (reading: Reading, need: Need): boolean => {
  const used = reading.spent + reading.reserved
  return reading.type === "rate" ? used === 0 || used + amountOf(reading, need) <= reading.limit : used < reading.limit
}

const isSpent = ({ type, spent, limit }: Reading): boolean => type !== "rate" && spent >= limit

export const objectionTo = (need: Need, readings: ReadonlyArray<Reading>): Objection | undefined => {
  const unpriced = need.usd === undefined ? readings.find(({ unit }) => unit === "usd") : undefined
  if (unpriced !== undefined)
    return {
      is: "error",
      reason: `The model ${need.model} has no known price, and so can't be called under ${unpriced.name}. Give its prices in the providers' option models.`
    }
  const usedUp = readings.find((reading) => reading.type === "allowance" && isSpent(reading))
  if (usedUp !== undefined)
    return {
      is: "stop",
      guard: "budget",
      message: `A session and its subagents have used ${usedUp.spent} tokens, of ${usedUp.name}.`
    }
  const full = readings.find(isSpent) ?? readings.find((reading) => !hasRoom(reading, need))
  if (full === undefined) return undefined
  const { type, meter, name, resetsAt } = full
  const why = isSpent(full) ? "is spent" : type === "rate" ? "is reached" : "may be spent by the calls in flight"
  const reason = `${name[0]?.toUpperCase()}${name.slice(1)} ${why}.`
  return {
    is: "wait",
    wait: { kind: type === "rate" ? type : "budget", reason, meter, need, isSpent: isSpent(full) || undefined },
    until: resetsAt
  }
}

/** The reading once a call has been let through. */
export const withCall = <R extends Reading>(reading: R, need: Need): R => ({
  ...reading,
  reserved: reading.reserved + amountOf(reading, need)
})

/** How many of the calls that wait for one meter, oldest first, should try again now. */
export const countToWake = (
  waiting: ReadonlyArray<Pick<DataOf<"wait/started">, "need" | "isSpent">>,
  readings: ReadonlyArray<Reading>
): number => {
  let now = readings
  const first = waiting.findIndex(({ need, isSpent: wasSpent }) => {
    const objection = need && objectionTo(need, now)
    // One whose reason to wait has changed is to hear the new one.
    if (objection?.is === "wait") return objection.wait.isSpent === wasSpent
    if (need !== undefined) now = now.map((reading) => withCall(reading, need))
    return false
  })
  return first === -1 ? waiting.length : first
}

const dayMillis = 86_400_000

export const dayOf = (time: number): number => Math.floor(time / dayMillis) * dayMillis

const monthOf = (time: number, later: number): number => {
  const date = new Date(time)
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + later)
}

export const longAgo = -8.64e15

export const periodOf = (per: Budget["per"], now: number): Pick<Cap, "from" | "resetsAt"> => {
  if (per === "day") return { from: dayOf(now), resetsAt: dayOf(now) + dayMillis }
  return per === "month" ? { from: monthOf(now, 0), resetsAt: monthOf(now, 1) } : { from: longAgo }
}

export const budgetCap = ({ labels, usd, tokens = 0, per }: Budget, now: number): Cap => {
  const [unit, limit] = usd === undefined ? (["tokens", tokens] as const) : (["usd", usd] as const)
  const meter = canonical(labels)
  const period = per === undefined ? "" : { day: "daily ", month: "monthly " }[per]
  const name = `the ${period}budget in ${unit === "usd" ? "dollars" : "tokens"} for ${meter === "{}" ? "all sessions" : meter}`
  return { type: "budget", meter, unit, limit, name, ...periodOf(per, now) }
}

/** Spending under a rate limit is rounded up to this, so that a minute has few rows. */
const rateSlotMillis = 250

export const rateSlotOf = (time: number): number => Math.ceil(time / rateSlotMillis) * rateSlotMillis

export const rateMeterOf = ({ model }: RateLimit): string => `rate ${model}`

export const isBudgetMeter = (meter: string): boolean => meter.startsWith("{")

export const isRateMeter = (meter: string): boolean => meter.startsWith("rate ")

export const rateCaps = (rule: RateLimit, now: number): ReadonlyArray<Cap> =>
  (
    [
      ["requests", rule.requestsPerMinute],
      ["tokens", rule.tokensPerMinute]
    ] as const
  ).flatMap(([unit, limit]) =>
    limit === undefined
      ? []
      : {
          type: "rate",
          meter: rateMeterOf(rule),
          unit,
          limit,
          from: now - 59_999,
          name: `the limit on ${unit} a minute for ${rule.model}`
        }
  )
