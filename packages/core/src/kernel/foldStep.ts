// The part of the fold that follows a step: its response, its calls and its end.
import type { DataOf } from "../schema/events.js"
import type { Usage } from "../schema/Usage.js"
import { callsOf, textOf } from "./messages.js"
import { type Call, type Facts, must, type State, type Step, type Turn } from "./state.js"
import { estimateParts } from "./tokens.js"
import { addUsage, totalTokens } from "./usage.js"
import { canonical } from "./values.js"

/** A shallow copy of a state, which the fold assigns to. */
export type OwnState = { -readonly [Key in keyof State]: State[Key] }

/** A log while events are folded into it. */
export interface Folding {
  readonly state: OwnState
  facts: Facts
}

/** Two 32-bit multiplicative hashes. A collision could only miscount a repeat. */
const hashOf = (text: string): string => {
  let [a, b] = [0x811c9dc5, text.length]
  for (let index = 0; index < text.length; index++) {
    a = Math.imul(a ^ text.charCodeAt(index), 0x01000193)
    b = Math.imul((b ^ (b >>> 15)) + text.charCodeAt(index), 0x2c1b3c6d)
  }
  return `${(a >>> 0).toString(36)}.${(b >>> 0).toString(36)}`
}

export const betweenSteps = (state: State): Turn => {
  must(state.turn !== undefined, "no turn is open")
  must(state.step === undefined, `step ${state.step?.number} is still open`)
  return state.turn
}

export const openStep = ({ turn, step }: State, number: number): { turn: Turn; step: Step } => {
  must(turn !== undefined && step?.number === number, `step ${number} is not open`)
  return { turn, step }
}

/** A call of the open step that has no result yet. */
export const openCall = (state: State, at: { readonly step: number; readonly index: number }): Call => {
  const call = openStep(state, at.step).step.calls[at.index]
  must(call !== undefined, `step ${at.step} has no call ${at.index}`)
  must(call.result === undefined, `call ${at.index} of step ${at.step} already has its result`)
  return call
}

export const updateCall = (state: OwnState, index: number, changes: Partial<Call>): void => {
  const { step } = state
  const call = step?.calls[index]
  must(step !== undefined && call !== undefined, `the open step has no call ${index}`)
  state.step = { ...step, calls: step.calls.with(index, { ...call, ...changes }) }
}

export const spend = (state: OwnState, usage: Usage | undefined): void => {
  state.usage = addUsage(state.usage, usage)
  state.turn &&= { ...state.turn, usage: addUsage(state.turn.usage, usage) }
}

export const foldResponse = (state: OwnState, data: DataOf<"assistant/message">): void => {
  const { turn, step } = openStep(state, data.step)
  const { content, stopReason, usage } = data
  must(step.responseSeq === undefined, `step ${data.step} already has its response`)
  const calls = callsOf(content).map((part): Call => {
    const name = part.name.slice(0, 128)
    const hash = hashOf(part.name + canonical(part.input))
    const { repeats } = state
    state.repeats = repeats?.hash === hash ? { ...repeats, count: repeats.count + 1 } : { name, hash, count: 1 }
    // Even a call that looks whole may depend on one that the model never got to write.
    return { name, hash, repeat: state.repeats.count, cutOff: stopReason === "max-tokens" || undefined }
  })
  state.step = { number: data.step, responseSeq: state.seq, calls }
  state.model = data.model
  state.steps++
  state.usage = addUsage(state.usage, usage)
  state.retry = state.retry?.position ? { failures: 0, position: state.retry.position } : undefined
  const counted = totalTokens(usage) > (usage?.outputTokens ?? 0)
  state.tokens = counted ? totalTokens(usage) : state.tokens + estimateParts(content)
  if (counted) state.tokensCounted = true

  // Go by whether the response has calls, not by the provider's stop reason.
  const goesOn = calls.length > 0 && stopReason !== "refused"
  state.turn = {
    ...turn,
    steps: turn.steps + 1,
    stepsSinceInput: turn.stepsSinceInput + 1,
    usage: addUsage(turn.usage, usage),
    answerSeq: content.some((part) => part.type === "text" && part.text !== "") ? state.seq : turn.answerSeq,
    lastStop: goesOn ? "tool-calls" : stopReason === "tool-calls" ? "stop" : stopReason,
    output: data.output,
    compactedFor: undefined
  }
}

export const foldResult = (state: OwnState, data: DataOf<"tool/result">): void => {
  const { name, hash, startedSeq, cancellable } = openCall(state, data)
  const { code, content } = data
  const { repeats, turn } = state
  state.tokens += estimateParts(content)
  const repaired = code === "TOOL_NOT_STARTED" || code === "TOOL_OUTCOME_UNKNOWN"
  const result = code === undefined ? "ok" : repaired ? "repaired" : "failed"
  updateCall(state, data.index, { result, error: result === "failed" ? textOf(content).slice(0, 1000) : undefined })
  if (code === "TOOL_REPEATED") state.turn = turn && { ...turn, loopingTool: name }
  // The model is invited to retry a call that never started, so that retry is no repeat.
  if (code === "TOOL_NOT_STARTED" && repeats?.hash === hash) state.repeats = { ...repeats, count: repeats.count - 1 }
  if (repaired && cancellable && startedSeq !== undefined && turn?.interrupt !== undefined) {
    state.cancellations = [...(state.cancellations ?? []), startedSeq]
  }
}

const maxFailuresKept = 16

export const foldStepEnd = (state: OwnState, data: DataOf<"step/end">): void => {
  const { turn, step } = openStep(state, data.step)
  const { calls } = step
  const open = calls.findIndex((call) => call.result === undefined)
  must(open === -1, `step ${data.step} ends before call ${open} has its result`)
  state.step = undefined
  if (data.repaired && step.responseSeq === undefined) state.turn = { ...turn, requestLost: true }
  if (calls.some((call) => call.result === "ok")) {
    state.mistakes = undefined
    return
  }
  const failures = calls.flatMap(({ name, error }) => (error === undefined ? [] : [{ tool: name, error }]))
  if (failures.length === 0) return
  const earlier = state.mistakes?.failures.filter(({ tool }) => !failures.some((failure) => failure.tool === tool))
  const count = (state.mistakes?.count ?? 0) + 1
  state.mistakes = { count, failures: [...(earlier ?? []), ...failures].slice(-maxFailuresKept) }
}
