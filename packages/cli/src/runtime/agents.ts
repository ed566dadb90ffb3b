// The agents that the command uses: the config's, or the built-in one.
import * as Effect from "effect/Effect"
import { Agent, type Extension } from "rewake"
import type { UserConfig } from "./config.js"

export const builtInName = "default"

/** The built-in agent's model when none was chosen. Its sessions can still have their own. */
export const noModel = "unset"

const system = [
  "You are a careful software agent. You work in one directory with the tools read, grep, glob, write, edit, bash and jobs.",
  "Give paths relative to that directory. Read a file before you change it, and check your work by running it.",
  "Your process can be stopped and started again. If a call's outcome is unknown, look before you repeat it.",
  "When you are done, say briefly what you did."
].join("\n")

export const builtInAgent = (model: string): Effect.Effect<Agent> =>
  Effect.map(
    Effect.promise(() => import("rewake/tools")),
    ({ read, grep, glob, write, edit, bash, jobs }) =>
      Agent.make({ name: builtInName, model, system, tools: [read, grep, glob, write, edit, bash, jobs] })
  )

/** The config's extensions. The built-in agent also gets the project's context, unless the config sets that up itself. */
export const extensionsOf = ({ agents = [], extensions = [] }: UserConfig): Effect.Effect<ReadonlyArray<Extension>> =>
  agents.length > 0
    ? Effect.succeed(extensions)
    : Effect.promise(async () => {
        const context = (await import("rewake/tools")).projectContext()
        return extensions.some(({ name }) => name === context.name) ? extensions : [context, ...extensions]
      })

/** The agents that `agent` can call, delegate to or hand off to, at any depth. */
export const subagentsOf = (agent: Agent): ReadonlyArray<Agent> =>
  [...(agent.tools ?? []), ...(agent.optionalTools ?? [])]
    .flatMap(({ subagent, agents = [] }) => (subagent === undefined ? agents : [subagent]))
    .flatMap((other) => [other, ...subagentsOf(other)])

/** The config's agents, or else the built-in one. `model` takes the place of their own, but not of a subagent's. */
export const agentsOf = (config: UserConfig, model: string | undefined): Effect.Effect<ReadonlyArray<Agent>> => {
  const { agents = [] } = config
  if (agents.length === 0) return Effect.map(builtInAgent(model ?? noModel), (agent) => [agent])
  const subagents = agents.flatMap(subagentsOf)
  return Effect.succeed(
    agents.map((agent) =>
      model === undefined || agent.workflow || subagents.includes(agent) ? agent : { ...agent, model }
    )
  )
}
