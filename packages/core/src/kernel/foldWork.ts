// The part of the fold that starts and ends calls.

import type { DataOf } from "../schema/events.js"
import { holdKey, markOf, noteResult } from "./foldEffects.js"
import type { Folding, OwnState } from "./foldStep.js"
import { openCall, openStage, openStep, setStage } from "./foldStep.js"
import { impliedWait, park, removeWaits, unpark } from "./foldWaits.js"
import { textOf } from "./messages.js"
import { asDurable, isSame, startedSeqOf } from "./stages.js"
import type { Stage, State, Turn, Whose } from "./state.js"
import { must } from "./state.js"
import { estimateParts } from "./tokens.js"
import { addUsage, countedFrom, totalTokens } from "./usage.js"
import { callHash } from "./values.js"

export const foldCall = (session: Folding, data: DataOf<"tool/call">): void => {
  const { state } = session
  const { index, child, durable, cancellable, awaits, handoff } = data
  const { stage } = openCall(state, data)
  must(startedSeqOf(stage) === undefined, "the call was started already")
  must(stage.is === "requested" || (stage.is === "decided" && stage.approved), "the call is not approved")
  const startedSeq = state.seq
  const mark = markOf(data, stage.is === "decided")
  if (!durable && child === undefined) setStage(state, data, { is: "running", startedSeq, mark })
  else
    setStage(state, data, {
      is: "durable",
      startedSeq,
      child,
      cancellable,
      mark,
      hooked: data.hooked || undefined,
      awaits
    })
  if (handoff !== undefined) state.step &&= { ...state.step, handoff }
  if (data.promised !== undefined) session.facts = { ...session.facts, promised: data.promised }
  holdKey(session, data)
  if (child === undefined) return
  park(state, data)
  impliedWait(session, { key: child, kind: "subagent", index })
}

export const foldRequested = (state: OwnState, data: DataOf<"tool/requested">): void => {
  const { step } = openStep(state, data.step)
  const { index, caller, name, input } = data
  mustBeDurable(state, { step: data.step, index: caller })
  must(index === step.calls.length, `the next call of step ${data.step} is not at the position ${index}`)
  const call = { name: name.slice(0, 128), hash: callHash(name, input), repeat: 1, caller }
  state.step = { ...step, calls: step.calls.concat({ ...call, stage: { is: "requested" } }) }
}

export const foldContinued = (state: OwnState, data: DataOf<"tool/continued">): void => {
  const { stage } = openCall(state, data)
  must(stage.is === "running", "the call is not of a plain tool that is running")
  setStage(state, data, { ...stage, is: "durable", cancellable: data.cancellable })
}

/** With more, a provider may refuse the request. The oldest can be found again. */
const maxLoaded = 64

const load = (session: Folding, names: ReadonlyArray<string>): void => {
  const { config = { added: [], removed: [], loaded: [] } } = session.facts
  const loaded = [...new Set([...(config.loaded ?? []), ...names])].slice(-maxLoaded)
  session.facts = { ...session.facts, config: { ...config, seq: session.state.seq, loaded } }
}

type At = Whose & { readonly step: number; readonly index: number }

const stageAt = (state: State, at: At): Stage =>
  at.task === undefined ? openCall(state, at).stage : openStage(state, at)

export const foldSubagentAnswered = (session: Folding, data: DataOf<"subagent/answered">): void => {
  const stage = asDurable(stageAt(session.state, data))
  must(stage?.hooked === true, "the call waits for no answer that hooks must see")
  removeWaits(session, (wait) => isSame(wait, data))
  setStage(session.state, data, { ...stage, hooked: session.state.seq })
}

export const foldSubagentEnded = (state: OwnState, data: DataOf<"subagent/ended">): void => {
  const { usage, step: began = state.lastStep } = data
  const { turn, crashed, carried, step } = state
  const tokens = totalTokens(usage)
  const charged = (to: Turn): Turn => ({
    ...to,
    usage: addUsage(to.usage, usage),
    earlierTokens: began < countedFrom(to) ? (to.earlierTokens ?? 0) + tokens : to.earlierTokens
  })
  state.usage = addUsage(state.usage, usage)
  state.turn = turn && charged(turn)
  state.crashed = crashed && { ...crashed, turn: charged(crashed.turn) }
  if (carried && began >= countedFrom(carried))
    state.carried = { ...carried, carriedTokens: (carried.carriedTokens ?? 0) + tokens }
  if (step?.number === began) state.step = { ...step, delegated: (step.delegated ?? 0) + tokens }
}

export const foldDeferred = (state: OwnState, data: DataOf<"tool/deferred">): void => {
  const { index, behind } = data
  const { stage } = openCall(state, data)
  must(stage.is === "requested" || stage.is === "decided", "the call was started already")
  must(
    behind.every((earlier) => earlier < index),
    "a call follows only earlier calls"
  )
  setStage(state, data, { ...stage, behind })
}

export const noteCancellation = (state: OwnState, stage: Stage): void => {
  const { cancellable, startedSeq } = asDurable(stage) ?? {}
  if (cancellable && startedSeq !== undefined) state.cancellations = [...(state.cancellations ?? []), startedSeq]
}

export const foldResult = (session: Folding, data: DataOf<"tool/result">): void => {
  const { state } = session
  const call = openCall(state, data)
  const { name, hash, stage, caller } = call
  noteResult(session, call, data)
  const { code, content } = data
  const { repeats, turn } = state
  if (caller === undefined) state.tokens += estimateParts(content)
  else unpark(state, { index: caller })
  if (data.loaded !== undefined) load(session, data.loaded)
  const repaired = code === "TOOL_NOT_STARTED" || code === "TOOL_OUTCOME_UNKNOWN"
  const result = code === undefined ? "ok" : repaired ? "repaired" : "failed"
  setStage(state, data, { is: "done", result, error: result === "failed" ? textOf(content).slice(0, 1000) : undefined })
  removeWaits(session, (wait) => wait.index === data.index)
  if (code === "TOOL_REPEATED") state.turn = turn && { ...turn, loopingTool: name }
  // The model is invited to retry a call that never started, so that retry is no repeat.
  if (code === "TOOL_NOT_STARTED" && repeats?.hash === hash) state.repeats = { ...repeats, count: repeats.count - 1 }
  if (repaired && (turn?.interrupt ?? caller) !== undefined) noteCancellation(state, stage)
}

/** For an event of a durable tool's journal. */
export const mustBeDurable = (state: State, at: At): void => {
  const stage = asDurable(stageAt(state, at))
  must(stage !== undefined && stage.child === undefined, "the call is not of a durable tool")
}

export const foldCancelled = (state: OwnState, { call }: DataOf<"durable/cancelled">): void => {
  must(state.cancellations?.includes(call), `the call at seq ${call} is not being cancelled`)
  const left = state.cancellations?.filter((other) => other !== call)
  state.cancellations = left?.length ? left : undefined
}
