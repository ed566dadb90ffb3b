// The guards that stop an agent which is stuck: repeats, mistakes, hand-offs, a budget and answers that don't fit.
import type { DataOf } from "../schema/events.js"
import type { Call, State, Turn } from "./state.js"
import { totalTokens, turnTokens } from "./usage.js"
import type { Policy } from "./work.js"

export type Trip = DataOf<"guard/tripped">

const warnAtRepeat = 3
const refuseAtRepeat = 5
const maxCorrections = 2

const watchesLoops = (policy: Policy, tool: string): boolean =>
  policy.loopDetection && policy.traitsOf(tool)?.loopDetection !== false

export const isOneRepeatTooMany = (call: Call, policy: Policy): boolean =>
  call.repeat >= refuseAtRepeat && watchesLoops(policy, call.name)

export const loopTrip = ({ turn, repeats }: State, policy: Policy): Trip | undefined => {
  if (turn?.loopingTool !== undefined) {
    const message = `The model called ${turn.loopingTool} with the same input ${refuseAtRepeat} times in a row.`
    return { guard: "loop", action: "stop", message }
  }
  if (repeats === undefined || repeats.warned || repeats.count < warnAtRepeat) return undefined
  if (!watchesLoops(policy, repeats.name)) return undefined
  const message = `You have called ${repeats.name} with the same input ${repeats.count} times in a row. Try something else: \
at ${refuseAtRepeat} times the call is not run, and the turn ends.`
  return { guard: "loop", action: "warn", message }
}

export const mistakesTrip = ({ mistakes, turn }: State, policy: Policy): Trip | undefined => {
  // A count that an interrupted turn left at its limit must not end the next one before the model has had a try.
  if (mistakes === undefined || mistakes.count < policy.maxMistakes || !turn?.steps) return undefined
  const failures = mistakes.failures.map(({ tool, error }) => `${tool}: ${error}`).join("; ")
  return { guard: "mistakes", action: "stop", message: `Tools failed in ${mistakes.count} steps in a row. ${failures}` }
}

export const handoffTrip = ({ turn }: State, { maxHandoffs }: Policy): Trip | undefined => {
  const { handoffs = 0 } = turn ?? {}
  const message = `The session was handed off ${handoffs} times with no new input.`
  return handoffs > maxHandoffs ? { guard: "handoffs", action: "stop", message } : undefined
}

export const budgetTrip = (state: State, { tokenBudget, isWorkflow }: Policy): Trip | undefined => {
  // Its later steps only pass on what has been paid for.
  if (isWorkflow && state.turn?.stepsSinceInput) return undefined
  for (const scope of ["turn", "session"] as const) {
    const budget = tokenBudget[scope]
    const used = scope === "turn" ? turnTokens(state.turn) : totalTokens(state.usage)
    if (budget === undefined || used < budget) continue
    return {
      guard: "budget",
      action: "stop",
      message: `The ${scope} has used ${used} tokens, of a budget of ${budget}.`
    }
  }
  return undefined
}

/** Tells the model what is wrong with its answer, unless it has been told often enough. */
export const correction = ({ corrections = 0 }: Turn, problem: string): Trip | undefined => {
  const message = `Your answer does not fit the output schema. ${problem} Answer again, with only the JSON.`
  return corrections < maxCorrections ? { guard: "output", action: "guide", message } : undefined
}
