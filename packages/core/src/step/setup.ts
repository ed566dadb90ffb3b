// What an agent and a session's configuration come to: the models, the tools, the request's header and the kernel's policy.

import * as Duration from "effect/Duration"
import * as Either from "effect/Either"
import { workflowModel } from "#shared/workflows"
import type { InstalledExtension, ResolvedAgent } from "../agent/contributions.js"
import type { Contributions } from "../agent/Extension.js"
import type { RegistryService } from "../agent/Registry.js"
import { type Described, describeSchema } from "../agent/schemas.js"
import { toolsFor, withExternalTools } from "../agent/sessionTools.js"
import type { Tool } from "../agent/Tool.js"
import type { History } from "../kernel/History.js"
import { modelInUse } from "../kernel/retries.js"
import type { Configured, Facts, Folded } from "../kernel/state.js"
import { estimateText } from "../kernel/tokens.js"
import { copyOf, deepFreeze } from "../kernel/values.js"
import type { Policy } from "../kernel/work.js"
import type { ModelInfo, ModelService } from "../model/Model.js"
import type { RequestHeader } from "../schema/request.js"

export interface NamedModel {
  readonly name: string
  readonly service: ModelService
  readonly info: ModelInfo
}

export interface Setup extends ResolvedAgent {
  readonly configSeq: number | undefined
  readonly policy: Policy
  readonly output: Described | undefined
  /** The tools that the session has now. */
  readonly offered: ReadonlySet<Tool>
  /** Set if an extension's tools may change: the agent as it was at start-up. */
  readonly changing: ResolvedAgent | undefined
  readonly modelNamed: (name: string) => NamedModel
  /** The same, for a name that is most likely one of the session's. */
  readonly modelCalled: (name: string) => NamedModel
  /** The model that the session would call now. */
  readonly modelFor: (session: Folded) => NamedModel
  /** With the agent's own system prompt, before any rule. */
  readonly headerFor: (session: Folded) => RequestHeader
  /** Whether an extension adds to the system prompt or changes the tools, so that the header isn't known until it has run. */
  readonly hasRules: boolean
  /** Whether a hook may change a request, or put it off. */
  readonly hooksRequests: boolean
  /** Whether there is a `beforeModel` or an `afterModel`, and whether there is the second. */
  readonly hooksCalls: boolean
  readonly hooksResponses: boolean
}

/** Gives nothing for an agent that the runtime lacks. */
export type SetupOf = (session: Pick<Facts, "agent" | "firstAgent" | "promised" | "config">) => Setup | undefined

export const setupsIn =
  ({ resolve }: Pick<RegistryService, "resolve">, setUp: SetUp): SetupOf =>
  (session) => {
    const agent = resolve(session.agent, session)
    return agent && setUp(agent, session.config)
  }

export type SetUp = (agent: ResolvedAgent, config: Configured | undefined) => Setup

const asJson = new WeakMap<RequestHeader, string>()

const jsonOf = (header: RequestHeader): string => {
  const json = asJson.get(header) ?? JSON.stringify(header)
  asJson.set(header, json)
  return json
}

export const isLogged = (header: RequestHeader, { header: logged }: Pick<History, "header">): boolean =>
  logged !== undefined && (logged.data === header || jsonOf(logged.data) === jsonOf(header))

const makeSetup = (given: ResolvedAgent, config: Configured | undefined, modelNamed: Setup["modelNamed"]): Setup => {
  const resolved = withExternalTools(given, config?.externalTools)
  const { agent, extensions } = resolved
  const { shown, offered, available } = toolsFor(resolved, config)
  const first = modelNamed(config?.model ?? agent.model)
  const models = [first, ...(agent.fallbackModels ?? []).filter((name) => name !== first.name).map(modelNamed)]
  const output = agent.output === undefined ? undefined : Either.getOrUndefined(describeSchema(agent.output))
  const chosen = config?.settings?.toolChoice
  // The session may have chosen a tool of an agent that has handed it off since.
  const isStale = typeof chosen === "object" && !available.has(chosen.tool)
  const forced = config?.settings?.toolChoice ?? agent.settings?.toolChoice
  const named = typeof forced === "object" ? available.get(forced.tool) : undefined
  const tools = named?.deferred && offered.has(named) ? [...new Set([...shown, named])] : shown
  // The model gets the header as the log will have it.
  const plain: RequestHeader = deepFreeze(
    copyOf({
      model: first.name,
      settings: { ...agent.settings, ...config?.settings, ...(isStale && { toolChoice: undefined }) },
      system: agent.system ?? "",
      tools: tools.map(({ name, description, parameters }) => ({ name, description, parameters })),
      output: output?.jsonSchema
    })
  )
  const { toolChoice, ...unforced } = plain.settings
  const forcesCall = toolChoice === "required" || typeof toolChoice === "object"
  const has = (...hooks: ReadonlyArray<keyof Contributions>): boolean =>
    extensions.some((extension) => hooks.some((hook) => extension[hook] !== undefined))
  const modelFor = ({ state }: Folded): NamedModel => modelInUse(state, models) ?? first
  const traitsOf: Policy["traitsOf"] = (name) => {
    const tool = available.get(name)
    if (tool === undefined) return undefined
    const { exclusive, access, loopDetection, subagent, tools: invoked } = tool
    return { exclusive, access, loopDetection, isSubagent: subagent !== undefined, invokes: invoked !== undefined }
  }

  return {
    ...resolved,
    available,
    changing: has("currentTools") ? given : undefined,
    configSeq: config?.seq,
    output,
    offered,
    modelNamed,
    modelCalled: (name) => models.find((model) => model.name === name) ?? modelNamed(name),
    modelFor,
    hasRules: has("rules", "currentTools"),
    hooksRequests: has("rules", "currentTools", "messageBuilders", "prepareTurn", "beforeModel"),
    hooksCalls: has("beforeModel", "afterModel"),
    hooksResponses: has("afterModel"),
    headerFor: (session) => {
      const { name: model } = modelFor(session)
      const asked = session.facts.turnOptions?.output
      // A call that was forced in every step would never let the turn end.
      const settings = forcesCall && session.state.turn?.stepsSinceInput ? unforced : plain.settings
      if (model === plain.model && asked === undefined && settings === plain.settings) return plain
      return deepFreeze({ ...plain, model, settings, ...(asked && { output: asked }) })
    },
    policy: {
      agent: agent.name,
      isWorkflow: agent.workflow !== undefined,
      models: models.map(({ name, info }) => ({ name, contextWindow: info.contextWindow })),
      maxSteps: agent.maxSteps ?? 200,
      maxRetries: agent.maxRetries ?? 4,
      outageMillis: agent.outage === false ? undefined : Duration.toMillis(agent.outage?.waitUpTo ?? "1 hour"),
      refusedKey: agent.outage === undefined ? "holds" : "as an outage",
      inputHooks: extensions.flatMap(({ name, beforeInput }) => (beforeInput === undefined ? [] : name)),
      hooksResults: has("afterTool"),
      briefs: has("briefing") && agent.workflow === undefined,
      maxMistakes: agent.maxConsecutiveMistakes ?? 6,
      asksAboutMistakes: has("onMistakes"),
      loopDetection: agent.loopDetection !== false,
      tokenBudget: agent.tokenBudget ?? {},
      output: output?.jsonSchema,
      compactAt: agent.compaction === false ? undefined : (agent.compaction?.threshold ?? 0.8),
      overheadTokens: estimateText(plain.system + JSON.stringify(plain.tools)),
      toolConcurrency: agent.toolConcurrency ?? 8,
      taskConcurrency: Math.min(agent.taskConcurrency ?? 16, Number.MAX_SAFE_INTEGER),
      maxHandoffs: agent.maxHandoffs ?? 8,
      traitsOf
    }
  }
}

export const makeSetUp = (fallback: ModelService, extensions: ReadonlyArray<InstalledExtension>): SetUp => {
  const modelNamed = (name: string): NamedModel => {
    const prefix = name.split(":", 1)[0] ?? ""
    const service =
      extensions.find(({ providers = {} }) => Object.hasOwn(providers, prefix))?.providers?.[prefix] ?? fallback
    // A name that `info` throws on is for the call to refuse.
    const known = name === workflowModel ? undefined : Either.getOrUndefined(Either.try(() => service.info?.(name)))
    const info = known ?? { images: true, files: true }
    return { name, service, info: { ...info } }
  }

  // Sessions that were never configured share their agent's.
  const made = new WeakMap<ResolvedAgent, WeakMap<object, Setup>>()
  return (agent, config) => {
    const known = made.get(agent) ?? new WeakMap<object, Setup>()
    const setup = known.get(config ?? agent) ?? makeSetup(agent, config, modelNamed)
    made.set(agent, known.set(config ?? agent, setup))
    return setup
  }
}
