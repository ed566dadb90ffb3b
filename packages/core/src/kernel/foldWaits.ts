// The part of the fold that begins and ends waits.

import type { DataOf } from "../schema/events.js"
import { type Folding, type OwnState, openCall, updateCall } from "./foldStep.js"
import { must, type Wait } from "./state.js"
import { isForCode } from "./waits.js"

export const addWait = (state: OwnState, wait: Wait): void => {
  state.waits = [...state.waits, wait]
}

/** The end of any wait of a parked call lets that call go on, unless it still waits for code. */
export const removeWaits = (state: OwnState, ends: (wait: Wait) => boolean): void => {
  const ended = state.waits.filter(ends)
  if (ended.length === 0) return
  state.waits = state.waits.filter((wait) => !ends(wait))
  const lackingCode = new Set(state.waits.filter(isForCode).map(({ index }) => index))
  for (const { index } of ended) {
    if (index !== undefined && !lackingCode.has(index)) updateCall(state, index, { parked: undefined })
  }
}

export const foldWaitStarted = (state: OwnState, data: DataOf<"wait/started">): void => {
  const { key, kind, index, deadline, outage } = data
  if (index === undefined)
    must(state.step?.responseSeq === undefined, "only a call can wait once the model has answered")
  else
    must(
      openCall(state, { step: state.lastStep, index }).durable || isForCode(data),
      "the call is not of a durable tool"
    )
  if (index !== undefined && isForCode(data)) updateCall(state, index, { parked: true })
  addWait(state, { seq: state.seq, key, kind, index, deadline, endsOnResume: isForCode(data) || outage })
  if (kind !== "provider") return
  const { failures = 0, position = 0, outage: before } = state.retry ?? {}
  // After each wait of an outage, the models are tried again from the first.
  state.retry = outage
    ? { failures: 0, position: 0, outage: { since: before?.since ?? state.time, rounds: (before?.rounds ?? 0) + 1 } }
    : { failures: failures + 1, position, outage: before }
}

export const foldWaitEnded = (session: Folding, data: DataOf<"wait/ended">): void => {
  const wait = session.state.waits.find(({ seq }) => seq === data.wait)
  must(wait !== undefined, `the wait ${data.key} is not pending`)
  must(wait.kind !== "approval" && wait.kind !== "subagent", `the wait ${data.key} ends with an event of its own`)
  removeWaits(session.state, (other) => other === wait)
  if (data.answer !== undefined) dropEarlyAnswer(session, data.answer)
}

export const foldDecision = (state: OwnState, { id, approved, reason, input }: DataOf<"approval/decided">): void => {
  const wait = state.waits.find(({ key, kind }) => key === id && kind === "approval")
  must(wait?.index !== undefined, `approval ${id} is not pending`)
  removeWaits(state, (other) => other === wait)
  updateCall(state, wait.index, {
    approval: { inputSeq: input === undefined ? wait.seq : state.seq, approved, reason }
  })
}

export const keepEarlyAnswer = (session: Folding, { key, step }: DataOf<"answer/received">): void => {
  const { seq, time } = session.state
  session.facts = { ...session.facts, earlyAnswers: [...(session.facts.earlyAnswers ?? []), { key, seq, time, step }] }
}

export const dropEarlyAnswer = (session: Folding, answerSeq: number): void => {
  const { earlyAnswers } = session.facts
  if (!earlyAnswers?.some(({ seq }) => seq === answerSeq)) return
  session.facts = { ...session.facts, earlyAnswers: earlyAnswers.filter(({ seq }) => seq !== answerSeq) }
}
