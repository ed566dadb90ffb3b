// The agents that a process can run, and what its extensions contributed.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { EventV2 } from "../log/EventV2.js"
import { InvalidConfig } from "../schema/errors.js"
import type { Agent, Outage } from "./Agent.js"
import { outageFault } from "./checks.js"
import {
  type Contribution,
  contributedBy,
  type InstalledExtension,
  type ResolvedAgent,
  resolveAgents,
  toolsOf
} from "./contributions.js"
import { describeCause } from "./describe.js"
import type { Extension } from "./Extension.js"
import { remarksOn } from "./Tool.js"

export interface RegistryService {
  /** The names of the agents, subagents included. The first is the default. */
  readonly agents: ReadonlyArray<string>
  /** Every tool, command, rule, message builder, provider, event type and hook, with where it came from. */
  readonly contributions: ReadonlyArray<Contribution>
  /** The agent of this name, with all that extensions give it. */
  readonly resolve: (agent: string) => ResolvedAgent | undefined
  readonly extensions: ReadonlyArray<InstalledExtension>
  /** The services that tools and hooks asked for. Their types here no longer say which. */
  readonly services: Context.Context<never>
}

/** The agents and extensions of a runtime. */
export interface RegistryOptions<A extends Agent<unknown>, X extends Extension<unknown>> {
  readonly agents?: ReadonlyArray<A> | undefined
  readonly extensions?: ReadonlyArray<X> | undefined
  /** For every agent that has no `outage` of its own. */
  readonly outage?: Outage | undefined
}

/** The services that agents and extensions need, less `Sessions`, which the runtime gives them. */
export type Needs<T> = Exclude<
  T extends Agent<infer R> ? R : T extends Extension<infer R> ? R : never,
  { readonly Id: "rewake/Sessions" }
>

const install = (extension: Extension): Effect.Effect<InstalledExtension, InvalidConfig, Scope.Scope> =>
  Effect.matchCauseEffect(extension.setup, {
    onSuccess: (contributions) => Effect.succeed({ ...contributions, name: extension.name, agents: extension.agents }),
    onFailure: (cause) =>
      new InvalidConfig({ detail: `The extension ${extension.name} failed to start: ${describeCause(cause)}` })
  })

const make = Effect.fnUntraced(function* ({
  agents = [],
  extensions: given = [],
  outage
}: RegistryOptions<Agent, Extension>) {
  const detail = outageFault("the runtime", outage)
  if (detail !== undefined) return yield* new InvalidConfig({ detail })
  const extensions = yield* Effect.forEach(given, install)
  const all = [...(yield* resolveAgents(agents, extensions)).values()]
  for (const { name, parameters } of new Set(all.flatMap(({ available }) => [...available.values()]))) {
    const remark = remarksOn.get(parameters)
    if (typeof remark === "object")
      yield* Effect.logWarning(
        `The parameters of the tool ${name} have a mistake, so its calls may fail: ${remark.mistake}.`
      )
    if (remark !== "opaque") continue
    yield* Effect.logWarning(
      `The model is not shown the parameters of the tool ${name}, because their library gives no JSON Schema. Its calls are still checked.`
    )
  }
  const byName = new Map(
    all.map((each) => [each.agent.name, { ...each, agent: { ...each.agent, outage: each.agent.outage ?? outage } }])
  )
  return Registry.of({
    agents: Object.freeze([...byName.keys()]),
    contributions: [...all.flatMap(({ agent }) => toolsOf(agent)), ...extensions.flatMap(contributedBy)],
    resolve: (name) => byName.get(name),
    extensions,
    services: Context.omit(Scope.Scope)(yield* Effect.context<never>())
  })
})

/** The agents that this process can run, and what its extensions contributed. */
export class Registry extends Context.Tag("rewake/Registry")<Registry, RegistryService>() {
  /** Runs each extension's `setup`. */
  static readonly layer = <A extends Agent<unknown> = never, X extends Extension<unknown> = never>(
    options: RegistryOptions<A, X>
  ): Layer.Layer<Registry, InvalidConfig, EventV2 | Needs<A | X>> =>
    // The layer's type demands the services, and `services` hands them on. In between they need no name.
    Layer.scoped(Registry, make(options as RegistryOptions<never, never>))
}
