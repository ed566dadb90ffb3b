// How a session shares its `tokenBudget` with its subagents. What they spend reaches its log only when they end, so
// until then a meter counts it, against an allowance: what was left of the budget when the first of them began.

import type { Allowance } from "../schema/eventParts.js"
import { type Copied, Edit } from "./Edit.js"
import { isEvent } from "./events.js"
import type { Head } from "./Head.js"
import { type Cap, longAgo } from "./meters.js"
import { asDurable } from "./stages.js"
import type { State } from "./state.js"
import { countedFrom, spentBy, totalTokens, turnTokens } from "./usage.js"
import { canonical, hashOf } from "./values.js"
import type { Policy } from "./work.js"

const none: ReadonlyArray<never> = []

/** The meter's name holds its limit, so that a wait for it needs no session to be judged by. */
const meterOf = ({ id, tokens }: Allowance): string => `tokens ${tokens} ${id}`

export const allowanceCaps = (meter: string): ReadonlyArray<Cap> => {
  const [prefix, limit] = meter.split(" ")
  const name = `the ${limit} that were left of its tokenBudget`
  return prefix === "tokens"
    ? [{ type: "allowance", meter, unit: "tokens", limit: Number(limit), from: longAgo, name }]
    : none
}

/** Those that the session shares with its tasks. A person's new turn has a budget of its own, whatever tasks are left. */
const sharedBy = ({ allowances, turn }: State): ReadonlyArray<Allowance> =>
  allowances?.filter(({ fromStep }) => fromStep === undefined || fromStep === countedFrom(turn)) ?? none

/** The meters on which a session's own calls count. */
export const allowanceMetersOf = ({ state, facts }: Head): ReadonlyArray<string> =>
  (facts.parent?.allowances ?? state.allowances) === undefined
    ? none
    : [...(facts.parent?.allowances ?? none), ...sharedBy(state)].map(meterOf)

/** While no subagent is at work, the session's log has all that was spent, and its agent has today's limit. */
export const onlyCounts = ({ state }: Head, meter: string): boolean =>
  sharedBy(state).some((allowance) => meterOf(allowance) === meter) &&
  !state.tasks?.some(({ stage }) => asDurable(stage)?.child !== undefined)

/** For a new subagent or task: those that this session is under itself, and what is left of its own budgets. */
export const allowancesFor = (
  { sessionId, state, facts }: Head,
  { tokenBudget: { turn, session } }: Pick<Policy, "tokenBudget">
): ReadonlyArray<Allowance> | undefined => {
  if ((turn ?? session) === undefined) return facts.parent?.allowances
  const allowanceOf = (left: number, fromStep?: number): Allowance =>
    sharedBy(state).find((shared) => shared.fromStep === fromStep) ?? {
      id: hashOf(canonical([sessionId, facts.createdAt, state.turn?.startedAt, state.lastStep, fromStep])),
      // The step's meter has counted the subagents that have ended.
      tokens: Math.max(0, left + (state.step?.delegated ?? 0)),
      fromStep
    }
  return [
    ...(facts.parent?.allowances ?? none),
    ...(turn === undefined ? none : [allowanceOf(turn - turnTokens(state.turn), countedFrom(state.turn))]),
    ...(session === undefined ? none : [allowanceOf(session - totalTokens(state.usage))])
  ]
}

/** The tokens that a session's calls have put on each meter. */
export type Spending = ReadonlyMap<string, number>

/** Counts on from `before`, for a log whose calls this database has not seen. Gives nothing if it has no allowance. */
export const spendingAfter = (
  earlier: Spending | undefined,
  before: Head,
  events: ReadonlyArray<Copied>
): Spending | undefined => {
  const hasAny = earlier !== undefined || events.some(([, data]) => data.includes('"allowances"'))
  if (!hasAny) return undefined
  const [spending, edit] = [new Map(earlier), new Edit(before, 0)]
  for (const copied of events) {
    const [event] = copied
    // What a fork has copied was spent by its original.
    if (isEvent(event, "session/forked")) spending.clear()
    const tokens = totalTokens(spentBy(event)?.usage)
    for (const meter of allowanceMetersOf(edit)) spending.set(meter, (spending.get(meter) ?? 0) + tokens)
    edit.copy([copied])
  }
  return spending
}
