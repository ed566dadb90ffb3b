// Renames agents for plan runs, and picks the one that a run uses.
import * as Effect from "effect/Effect"
import { type Agent, InvalidConfig, type Tool } from "rewake"

const prefix = "loop:"

/** A process runs only the sessions whose agent it has, so under this name no ordinary worker runs them. */
export const forLoop = <R>(agent: Agent<R>): Agent<R> => {
  // A subagent that two tools share must stay one agent, or the registry would see two of one name.
  const copies = new Map<Agent<R>, Agent<R>>()
  const rename = (original: Agent<R>): Agent<R> => {
    const copy = copies.get(original) ?? {
      ...original,
      name: original.name.startsWith(prefix) ? original.name : `${prefix}${original.name}`,
      tools: original.tools?.map(withRenamed),
      optionalTools: original.optionalTools?.map(withRenamed)
    }
    copies.set(original, copy)
    return copy
  }
  const withRenamed = (tool: Tool<R>): Tool<R> =>
    tool.subagent !== undefined ? Object.assign({}, tool, { subagent: rename(tool.subagent) }) : tool
  return rename(agent)
}

/** The stored name of the agent that a run uses. */
export const chooseAgent = (
  agents: ReadonlyArray<string>,
  name: string | undefined
): Effect.Effect<string, InvalidConfig> => {
  const found = agents.find((agent) => (name === undefined ? agent.startsWith(prefix) : agent === `${prefix}${name}`))
  if (found !== undefined) return Effect.succeed(found)
  const which = name === undefined ? "no agent" : `no agent ${name}`
  return new InvalidConfig({ detail: `The runtime has ${which} for plan runs. Give it one as Loop.agent(agent).` })
}
