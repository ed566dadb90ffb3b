// What a session keeps of its first agent after a hand-off. Its callers still reach it as that agent's, so what that
// agent promises them must go on holding.

import * as Struct from "effect/Struct"
import type { Agent } from "./Agent.js"
import type { InstalledExtension, ResolvedAgent } from "./contributions.js"

/** All that can refuse or hide something. */
const guardrailsOf = ({ name, agents, ...hooks }: InstalledExtension): InstalledExtension => ({
  name,
  agents,
  ...Struct.pick(
    hooks,
    "beforeInput",
    "messageBuilders",
    "prepareTurn",
    "beforeModel",
    "afterModel",
    "beforeTool",
    "afterTool"
  )
})

const lower = (a: number | undefined, b: number | undefined): number | undefined =>
  a === undefined || b === undefined ? (a ?? b) : Math.min(a, b)

/** On a worker that lacks the first agent, `first` comes from the log. */
export const afterHandoff = (
  resolved: ResolvedAgent,
  firstName: string,
  first: Pick<Agent, "tokenBudget" | "output"> | undefined,
  all: ReadonlyArray<InstalledExtension>
): ResolvedAgent => {
  const { agent, extensions: own } = resolved
  const [ours, theirs] = [agent.tokenBudget, first?.tokenBudget]
  const tokenBudget = { turn: lower(ours?.turn, theirs?.turn), session: lower(ours?.session, theirs?.session) }
  return {
    ...resolved,
    agent: { ...agent, tokenBudget, output: first?.output ?? agent.output },
    extensions: all.flatMap((each) =>
      own.includes(each) ? each : each.agents?.includes(firstName) ? guardrailsOf(each) : []
    )
  }
}
