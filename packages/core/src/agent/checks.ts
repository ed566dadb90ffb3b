// What is wrong with an agent or a tool, found at start-up. A config module is not type-checked, and a misspelt
// `system` or `approval` would otherwise do nothing, silently.
import * as Duration from "effect/Duration"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import { isStorable } from "../kernel/values.js"
import { accept } from "../schema/json.js"
import { defaultLimits } from "../schema/limits.js"
import { RequestHeader } from "../schema/request.js"
import type { Agent, Outage } from "./Agent.js"
import { cannotCheckAnswers, describeSchema } from "./schemas.js"
import { remarksOn, type Tool } from "./Tool.js"

const agentOptions: Record<keyof Agent, true> = {
  name: true,
  model: true,
  fallbackModels: true,
  outage: true,
  system: true,
  settings: true,
  output: true,
  tools: true,
  optionalTools: true,
  maxSteps: true,
  maxConsecutiveMistakes: true,
  loopDetection: true,
  tokenBudget: true,
  compaction: true,
  toolConcurrency: true,
  maxToolOutputBytes: true,
  maxRetries: true
}

const toolOptions: Record<keyof Tool, true> = {
  name: true,
  formerNames: true,
  description: true,
  parameters: true,
  execute: true,
  replay: true,
  reconcile: true,
  transactional: true,
  approval: true,
  approvalTimeout: true,
  exclusive: true,
  access: true,
  timeout: true,
  loopDetection: true,
  decode: true,
  subagent: true,
  durable: true,
  onCancel: true,
  answer: true
}

const strayOption = (what: string, given: object, known: object): string | undefined => {
  const stray = Object.keys(given).find((key) => !Object.hasOwn(known, key))
  return stray && `The ${what} has no option ${stray}. It takes ${Object.keys(known).join(", ")}.`
}

const durationFault = (what: string, duration: unknown): string | undefined =>
  Option.isSome(Duration.decodeUnknown(duration)) ? undefined : `${what} must be a duration, such as "10 minutes".`

/** `ifOpaque` says why a schema that has no JSON Schema won't do. */
const schemaFault = (what: string, schema: unknown, ifOpaque: string): string | undefined => {
  if (schema === undefined) return undefined
  const fault = Either.merge(Either.map(describeSchema(schema), ({ isOpaque }) => (isOpaque ? ifOpaque : undefined)))
  return fault && `${what} cannot be used: ${fault}`
}

export const outageFault = (of: string, outage: Outage | false | undefined): string | undefined =>
  outage === undefined || outage === false
    ? undefined
    : (durationFault(`outage.waitUpTo of ${of}`, outage.waitUpTo) ??
      strayOption(`outage of ${of}`, outage, { waitUpTo: true }))

const toolFault = (tool: Tool): string | undefined => {
  const { name, parameters, durable, access = "read" } = tool
  const remark = remarksOn.get(parameters)
  // `Tool.make` was released taking a schema with a mistake inside it, so that gets only a warning.
  const fault = typeof remark === "object" ? (remark.fault ?? (durable && `${remark.mistake}.`)) : undefined
  if (fault) return `The parameters of the tool ${name} cannot be used: ${fault}`
  if (typeof tool.execute !== "function")
    return `The tool ${name} needs an execute function. For an answer from outside, use Tool.external.`
  if (durable && (tool.replay ?? tool.reconcile ?? tool.transactional) !== undefined) {
    return `The durable tool ${name} takes no replay, reconcile or transactional. Its steps do.`
  }
  if (!durable && tool.onCancel !== undefined) return `The tool ${name} has an onCancel, which only Tool.durable takes.`
  if (access !== "read" && access !== "write") return `access of the tool ${name} must be "read" or "write".`
  if (tool.approvalTimeout !== undefined && tool.approval === undefined)
    return `The tool ${name} has an approvalTimeout, and no approval.`
  return (
    strayOption(`tool ${name}`, tool, toolOptions) ??
    durationFault(`timeout of the tool ${name}`, tool.timeout ?? 0) ??
    durationFault(`approvalTimeout of the tool ${name}`, tool.approvalTimeout ?? 0) ??
    schemaFault(`The answer of the tool ${name}`, tool.answer, cannotCheckAnswers)
  )
}

/** The header goes into the log as it is, so it must read back. */
const headerFault = (
  { name, model, settings = {}, system = "" }: Agent,
  tools: ReadonlyArray<Tool>
): string | undefined => {
  const offered = tools.map(({ name, description, parameters }) => ({
    name,
    description,
    parameters: JSON.parse(JSON.stringify(parameters))
  }))
  const checked = accept(RequestHeader, { model, settings, system, tools: offered }, "agent", defaultLimits)
  if (Either.isLeft(checked)) return `The agent ${name} cannot be used. ${checked.left.message}`
  const choice = settings.toolChoice
  if (typeof choice !== "object" || tools.some((tool) => tool.name === choice.tool)) return undefined
  return `toolChoice of the agent ${name} names ${choice.tool}, which is not among its tools.`
}

/** `tools` is all that the agent's sessions could be given. */
export const agentFault = (agent: Agent, tools: ReadonlyArray<Tool>): string | undefined => {
  const { name, fallbackModels = [] } = agent
  if (!name || !isStorable(name)) return "An agent needs a name of plain text."
  if (!agent.model) return `The agent ${name} needs a model.`
  if (!Array.isArray(fallbackModels) || !fallbackModels.every((model) => typeof model === "string" && model !== "")) {
    return `fallbackModels of the agent ${name} must be a list of models' names.`
  }
  for (const option of ["maxSteps", "maxConsecutiveMistakes", "toolConcurrency", "maxToolOutputBytes"] as const) {
    if (!((agent[option] ?? 1) >= 1)) return `${option} of the agent ${name} must be at least 1.`
  }
  return (
    strayOption(`agent ${name}`, agent, agentOptions) ??
    outageFault(`the agent ${name}`, agent.outage) ??
    schemaFault(
      `The output of the agent ${name}`,
      agent.output,
      "its library gives no JSON Schema, which the model needs."
    ) ??
    tools.map(toolFault).find(Boolean) ??
    headerFault(agent, tools)
  )
}
