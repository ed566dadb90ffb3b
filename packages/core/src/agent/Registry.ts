// The agents that a process can run, and what its extensions contributed.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { definedMembers } from "#shared/members"
import { anything, type Check, type Checks, configFault, listOf, only } from "#shared/options"
import type { Database } from "../database/Database.js"
import type { Facts } from "../kernel/state.js"
import type { EventV2 } from "../log/EventV2.js"
import { checkedLayer } from "../schema/checkedLayer.js"
import { InvalidConfig } from "../schema/errors.js"
import type { WorkspaceChoice } from "../schema/Workspace.js"
import type { Agent, Outage } from "./Agent.js"
import { outageOptions } from "./checks.js"
import {
  type Contribution,
  contributedBy,
  gather,
  type InstalledExtension,
  type ResolvedAgent,
  resolveAgents,
  toolsOf
} from "./contributions.js"
import { describeCause } from "./describe.js"
import type { Extension } from "./Extension.js"
import { contributionOptions, extensionOptions } from "./extensionOptions.js"
import { afterHandoff } from "./handedOff.js"
import { finishDescribing } from "./parameters.js"
import { loadConverterFor } from "./schemas.js"
import { makeWorkspaces, type OpenFor, workspaceCheck } from "./workspaces.js"

/** What `Registry` holds. */
export interface RegistryService {
  /** The names of the agents, subagents included. The first is the default. */
  readonly agents: ReadonlyArray<string>
  /** Every tool, command, rule, message builder, provider, event type and hook, with where it came from. */
  readonly contributions: ReadonlyArray<Contribution>
  /** The agent of this name, with all that extensions give it, and what a session keeps of the agent that it began with. */
  readonly resolve: (agent: string, session?: Pick<Facts, "firstAgent" | "promised">) => ResolvedAgent | undefined
  readonly extensions: ReadonlyArray<InstalledExtension>
  /** Opens the workspace that the runtime chooses for a session. */
  readonly openWorkspace: OpenFor
  /** The services that tools and hooks asked for. Their types here no longer say which. */
  readonly services: Context.Context<never>
}

/** The agents and extensions of a runtime. */
export interface RegistryOptions<A extends Agent<unknown>, X extends Extension<unknown>> {
  readonly agents?: ReadonlyArray<A> | undefined
  readonly extensions?: ReadonlyArray<X> | undefined
  /** For every agent that has no `outage` of its own. */
  readonly outage?: Outage | false | undefined
  /** Where the sessions' files are and their commands run, or how to choose that for each. A sandbox by default. */
  readonly workspace?: WorkspaceChoice | undefined
}

/** The services that agents and extensions need, less `Sessions`, which the runtime gives them. */
export type Needs<T> = Exclude<
  T extends Agent<infer R> ? R : T extends Extension<infer R> ? R : never,
  { readonly Id: "rewake/Sessions" }
>

/** @internal */
export const registryChecks: Checks<RegistryOptions<Agent<unknown>, Extension<unknown>>> = {
  agents: listOf(anything),
  extensions: listOf(anything),
  outage: outageOptions,
  workspace: workspaceCheck
}

const install = Effect.fnUntraced(function* (
  extension: Extension
): Effect.fn.Return<InstalledExtension, InvalidConfig, Scope.Scope> {
  const name = extension?.name
  const refuseUnless = (check: Check<never>, given: unknown): Effect.Effect<void, InvalidConfig> => {
    const detail = configFault(`the extension ${name}`, check, given)
    return detail === undefined ? Effect.void : new InvalidConfig({ detail })
  }
  yield* refuseUnless(extensionOptions, extension)
  const given = yield* Effect.catchAllCause(
    extension.setup,
    (cause) => new InvalidConfig({ detail: `The extension ${name} failed to start: ${describeCause(cause)}` })
  )
  yield* refuseUnless(contributionOptions, given)
  const { commands, rules, messageBuilders, providers, events, ...rest } = definedMembers(given ?? {})
  return {
    ...rest,
    commands: commands && definedMembers(commands),
    rules: rules && definedMembers(rules),
    messageBuilders: messageBuilders && definedMembers(messageBuilders),
    providers: providers && definedMembers(providers),
    events: events?.map(definedMembers),
    name,
    agents: extension.agents
  }
})

const make = Effect.fnUntraced(function* ({
  agents = [],
  extensions: given = [],
  outage,
  workspace
}: RegistryOptions<Agent, Extension>) {
  const extensions = yield* Effect.forEach(given, install)
  const found = yield* gather(agents, extensions)
  for (const { output } of found.agents) yield* loadConverterFor(output)
  for (const { parameters, answer } of found.tools)
    yield* Effect.zip(finishDescribing(parameters), loadConverterFor(answer))
  const all = [...(yield* resolveAgents(found.agents, extensions)).values()]
  const byName = new Map(
    all.map((each) => [each.agent.name, { ...each, agent: { ...each.agent, outage: each.agent.outage ?? outage } }])
  )
  const handedOff = new Map<string, ResolvedAgent>()
  const resolve: RegistryService["resolve"] = (name, { firstAgent: first = name, promised } = {}) => {
    const resolved = byName.get(name)
    if (resolved === undefined || first === name) return resolved
    const known = byName.get(first)?.agent
    const key = JSON.stringify([name, first, known ? null : promised])
    const made = handedOff.get(key) ?? afterHandoff(resolved, first, known ?? promised, extensions)
    handedOff.set(key, made)
    return made
  }
  return Registry.of({
    agents: Object.freeze([...byName.keys()]),
    contributions: [...all.flatMap(({ agent }) => toolsOf(agent)), ...extensions.flatMap(contributedBy)],
    resolve,
    extensions,
    openWorkspace: yield* makeWorkspaces(workspace),
    services: Context.omit(Scope.Scope)(yield* Effect.context<never>())
  })
})

/** The agents that this process can run, and what its extensions contributed. */
export class Registry extends Context.Tag("rewake/Registry")<Registry, RegistryService>() {
  /** Runs each extension's `setup`. */
  static readonly layer = <A extends Agent<unknown> = never, X extends Extension<unknown> = never>(
    options: RegistryOptions<A, X>
  ): Layer.Layer<Registry, InvalidConfig, Database | EventV2 | Needs<A | X>> =>
    checkedLayer("Registry.layer", only<RegistryOptions<never, never>>(registryChecks), options, () =>
      // The layer's type demands the services, and `services` hands them on. In between they need no name.
      Layer.scoped(Registry, make(options as RegistryOptions<never, never>))
    )
}
