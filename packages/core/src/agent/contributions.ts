// Puts agents and extensions together, and finds the names that clash.

import * as Either from "effect/Either"
import { withOwnMembers } from "#shared/members"

import { InvalidConfig } from "../schema/errors.js"
import { isKnownType } from "../schema/events.js"
import type { Agent } from "./Agent.js"
import { agentFault, agentOptionsFault, handoffFault, toolOptionsFault } from "./checks.js"
import type { Contributions } from "./Extension.js"
import type { Tool } from "./Tool.js"
import { taskToolsFor } from "./taskTools.js"
import { searchToolName } from "./toolSearch.js"

/** An extension whose `setup` has run. */
export interface InstalledExtension extends Contributions {
  readonly name: string
  readonly agents: ReadonlyArray<string> | undefined
}

/** An agent with all that extensions give it. */
export interface ResolvedAgent {
  readonly agent: Agent
  readonly extensions: ReadonlyArray<InstalledExtension>
  readonly tools: ReadonlyArray<Tool>
  /** All that `configure` may add, by their names and their former names. */
  readonly available: ReadonlyMap<string, Tool>
  /** The names of those among them that only the code of other tools may call. */
  readonly onlyInvoked: ReadonlySet<string>
}

/** One thing that an agent or an extension brought. */
export interface Contribution {
  readonly kind: "tool" | "command" | "rule" | "messageBuilder" | "provider" | "event" | "hook"
  readonly name: string
  /** As in `extension audit` or `agent support`. */
  readonly from: string
}

const mayRepeat = new Set<Contribution["kind"]>(["hook"])

const hooks = [
  "currentTools",
  "briefing",
  "beforeInput",
  "beforeModel",
  "afterModel",
  "prepareTurn",
  "beforeTool",
  "afterTool",
  "onMistakes",
  "onEvent"
] as const

export const contributedBy = (extension: InstalledExtension): ReadonlyArray<Contribution> => {
  const named = (kind: Contribution["kind"], names: ReadonlyArray<string> = []): ReadonlyArray<Contribution> =>
    names.map((name) => ({ kind, name, from: `extension ${extension.name}` }))
  return [
    ...named(
      "tool",
      extension.tools?.map(({ name }) => name)
    ),
    ...named("command", Object.keys(extension.commands ?? {})),
    ...named("rule", Object.keys(extension.rules ?? {})),
    ...named("messageBuilder", Object.keys(extension.messageBuilders ?? {})),
    ...named("provider", Object.keys(extension.providers ?? {})),
    ...named(
      "event",
      extension.events?.map(({ type }) => type)
    ),
    ...named(
      "hook",
      hooks.filter((hook) => extension[hook] !== undefined)
    )
  ]
}

export const namesOf = ({ name, formerNames = [] }: Pick<Tool, "name" | "formerNames">): ReadonlyArray<string> => [
  name,
  ...formerNames
]

/** The tools that a tool brings for its own code to call. */
export const invokedBy = ({ tools }: Tool): ReadonlyArray<Tool> => (Array.isArray(tools) ? tools : [])

const withInvoked = (tools: ReadonlyArray<Tool>): ReadonlyArray<Tool> => [
  ...tools,
  ...new Set(tools.flatMap((tool) => (tool ? invokedBy(tool) : [])).filter((tool) => !tools.includes(tool)))
]

const givenTools = (agent: Agent): ReadonlyArray<Tool> => [...(agent.tools ?? []), ...(agent.optionalTools ?? [])]

const ownTools = (agent: Agent): ReadonlyArray<Tool> => withInvoked(givenTools(agent))

export const toolsOf = (agent: Agent): ReadonlyArray<Contribution> =>
  ownTools(agent).map(({ name }) => ({ kind: "tool", name, from: `agent ${agent.name}` }))

export const clash = (all: ReadonlyArray<Contribution>): string | undefined => {
  const seen = new Map<string, string>()
  for (const { kind, name, from } of all) {
    const first = seen.get(`${kind} ${name}`)
    if (first !== undefined && !mayRepeat.has(kind))
      return `The ${kind} ${name} comes from both ${first} and ${from}. Rename one.`
    if (kind === "tool" && !/^[\w-]{1,64}$/.test(name)) {
      return `The tool name "${name}" from ${from} must be 1 to 64 letters, digits, _ or -.`
    }
    if (kind === "event" && (isKnownType(name) || name === "delta" || !/^[\w./-]{1,128}$/.test(name))) {
      return `The event type "${name}" from ${from} is the runtime's own, or is not of the form noun/verb.`
    }
    seen.set(`${kind} ${name}`, from)
  }
  return undefined
}

const formerNameClash = (tools: ReadonlyArray<Tool>): string | undefined => {
  for (const tool of tools) {
    const taken = tool.formerNames?.find((name) =>
      tools.some((other) => other !== tool && namesOf(other).includes(name))
    )
    if (taken !== undefined) return `The tool ${tool.name} has the former name ${taken}, which another tool has too.`
  }
  return undefined
}

/** Every agent and every tool, those of subagents included. Fails for an option that is unknown or of the wrong kind. */
export const gather = (
  declared: ReadonlyArray<Agent>,
  extensions: ReadonlyArray<InstalledExtension>
): Either.Either<{ readonly agents: ReadonlyArray<Agent>; readonly tools: ReadonlyArray<Tool> }, InvalidConfig> => {
  const agents = new Set(declared)
  const tools: Array<Tool> = []
  const take = (more: ReadonlyArray<Tool>): string | undefined => {
    const fault = more.map(toolOptionsFault).find(Boolean)
    if (fault !== undefined) return fault
    tools.push(...more)
    for (const { subagent, agents: others = [] } of more)
      for (const agent of subagent === undefined ? others : [subagent]) agents.add(agent)
    return undefined
  }
  let detail = take(withInvoked(extensions.flatMap((extension) => extension.tools ?? [])))
  for (const agent of agents) detail ??= agentOptionsFault(agent) ?? take(ownTools(agent))
  detail ??= tools.map((tool) => handoffFault(tool, [...agents])).find(Boolean)
  return detail === undefined
    ? Either.right({ agents: [...agents], tools })
    : Either.left(new InvalidConfig({ detail }))
}

/** The agents by name. Fails where two things share a name. */
export const resolveAgents = (
  agents: ReadonlyArray<Agent>,
  extensions: ReadonlyArray<InstalledExtension>
): Either.Either<ReadonlyMap<string, ResolvedAgent>, InvalidConfig> => {
  const contributed = extensions.flatMap((extension) => extension.tools ?? [])
  const shared = withInvoked(contributed)
  const resolved = new Map<string, ResolvedAgent>()
  const twice = extensions.find(({ name }, index) => extensions.findIndex((other) => other.name === name) !== index)
  let fault = twice ? `Two extensions are named ${twice.name}. Rename one.` : clash(extensions.flatMap(contributedBy))

  for (const agent of agents) {
    const own = extensions.filter((extension) => extension.agents?.includes(agent.name) ?? true)
    const forTasks = taskToolsFor([...shared, ...ownTools(agent)])
    const all = [...shared, ...ownTools(agent), ...forTasks]
    fault ??= resolved.has(agent.name) ? `Two agents are named ${agent.name}. Rename one.` : agentFault(agent, all)
    fault ??= clash([
      ...toolsOf(agent),
      ...own.flatMap(contributedBy),
      ...[...forTasks.map(({ name }) => name), ...(all.some(({ deferred }) => deferred) ? [searchToolName] : [])].map(
        (name) => ({ kind: "tool", name, from: "the runtime" }) as const
      )
    ])
    fault ??= formerNameClash(all)
    if (ownTools(agent).some(({ handoff }) => handoff?.agent === agent.name))
      fault ??= `The agent ${agent.name} hands off to itself.`
    if (agent.workflow && ![agent.tools?.[0]?.parameters.type ?? "object"].flat().includes("object"))
      fault ??= `The input of the workflow ${agent.name} must be the schema of an object.`
    const direct = new Set([...contributed, ...givenTools(agent), ...forTasks])
    resolved.set(agent.name, {
      onlyInvoked: new Set(all.filter((tool) => !direct.has(tool)).flatMap(namesOf)),
      agent: withOwnMembers(agent),
      extensions: own,
      tools: [...(agent.tools ?? []), ...own.flatMap((extension) => extension.tools ?? [])],
      available: new Map(all.flatMap((tool) => namesOf(tool).map((name) => [name, tool])))
    })
  }
  return fault === undefined ? Either.right(resolved) : Either.left(new InvalidConfig({ detail: fault }))
}
