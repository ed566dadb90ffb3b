// The part of the fold that follows inputs and turns.

import { kindOf } from "#shared/waitKinds"
import type { DataOf } from "../schema/events.js"
import type { Content } from "../schema/Message.js"
import { forgetRewound, noteCompleted, noteWritten } from "./foldEffects.js"
import { betweenSteps, type Folding } from "./foldStep.js"
import { removeWaits } from "./foldWaits.js"
import { rightsOf, titleOf } from "./inbox.js"
import { must, type State, type Turn } from "./state.js"
import { estimateText } from "./tokens.js"
import { countedFrom, noUsage, turnTokens } from "./usage.js"
import { holdsUpTurn } from "./waits.js"

export const setTitle = (session: Folding, content: ReadonlyArray<Content> = []): void => {
  const title = titleOf(content)
  if (title !== session.facts.title) session.facts = { ...session.facts, title }
}

export const foldAdmitted = (session: Folding, data: DataOf<"input/admitted">): void => {
  const { state, facts } = session
  state.pending++
  if (facts.title === undefined && data.source === undefined) setTitle(session, data.content)
  if (data.continues === undefined) {
    // A task's result asks for a run, but only a person lifts a hold.
    if (!data.resume || data.deliverAt !== undefined || data.task !== undefined) return
    state.heldThroughSeq = -1
    if (data.delivery === "steer") removeWaits(session, ({ awaits }) => awaits !== undefined)
    // Whoever writes may have mended the key.
    if (state.keyRefused) removeWaits(session, (wait) => kindOf(wait).isRetry === true && wait.endsOnResume === true)
    return
  }
  const { crashed } = state
  must(crashed?.turn.id === data.continues, `turn ${data.continues} did not crash`)
  must(crashed.continuation === undefined, `turn ${data.continues} has a continuation already`)
  state.crashed = { ...crashed, continuation: data.id }
}

const fresh = { stepsSinceInput: 0, handoffs: undefined, byResults: undefined }
/** Only a person's prompt ends the count of tokens that a turn has taken up, so that a crash doesn't. */
const byPerson = { ...fresh, carriedTokens: undefined, carriedFrom: undefined }

/** A step that only answers is not held against the next result, of which there may be hundreds. */
const stepsToCarry = ({ stepsSinceInput, lastStop }: Turn): number =>
  Math.max(0, stepsSinceInput - (lastStop === "stop" ? 1 : 0))

const toCarry = (turn: Turn): State["carried"] => ({
  stepsSinceInput: stepsToCarry(turn),
  handoffs: turn.handoffs,
  carriedTokens: turnTokens(turn),
  carriedFrom: countedFrom(turn)
})

/** A result is no new prompt. So a model that answers each with another task still comes to its limits. */
const countsAfterResult = (state: State, turn: Turn, data: DataOf<"input/promoted">): Partial<Turn> =>
  turn.steps === 0 && turn.byResults === undefined && state.carried !== undefined
    ? { ...state.carried, byResults: rightsOf(data) }
    : { stepsSinceInput: stepsToCarry(turn) }

export const foldPromoted = (session: Folding, data: DataOf<"input/promoted">): void => {
  const { state } = session
  const turn = betweenSteps(state)
  must(state.pending > 0, "no input is pending")
  state.pending--
  if (data.silent) return
  if (data.wasTitle) setTitle(session, data.content)
  if (data.task === undefined && state.tasks === undefined) forgetRewound(session, ({ lingers }) => lingers === true)
  if (!data.automatic) noteWritten(session, data.admitted)
  state.tokens += data.tokens
  // One input that insists on approvals is not overruled by another in its turn.
  const approvals = turn.approvals === "ask" ? "ask" : (data.approvals ?? turn.approvals)
  const counts = data.task !== undefined ? countsAfterResult(state, turn, data) : data.automatic ? fresh : byPerson
  state.carried = undefined
  state.turn = { ...turn, ...counts, lastStop: undefined, approvals }
  if (data.metadata === undefined && data.output === undefined) return
  const { facts } = session
  const { metadata, output } = facts.turnOptions ?? {}
  const merged = data.metadata === undefined ? metadata : { ...metadata, ...data.metadata }
  session.facts = { ...facts, turnOptions: { metadata: merged, output: data.output ?? output } }
}

export const forgetTurnOptions = (session: Folding): void => {
  if (session.facts.turnOptions !== undefined) session.facts = { ...session.facts, turnOptions: undefined }
}

/** It names the fields that every step sets: a spread that adds a field is twenty times as slow as one that replaces it. */
const newTurn = ({ seq, time, lastStep }: State, traceparent: string | undefined): Turn => ({
  id: seq,
  startedAt: time,
  firstStep: lastStep + 1,
  traceparent,
  steps: 0,
  stepsSinceInput: 0,
  usage: noUsage,
  approvals: undefined,
  handoffs: undefined,
  byResults: undefined,
  carriedTokens: undefined,
  carriedFrom: undefined,
  answerSeq: undefined,
  lastStop: undefined,
  output: undefined,
  compactedFor: undefined,
  failed: undefined,
  rejected: undefined
})

export const foldTurnStart = (session: Folding, { continues, traceparent }: DataOf<"turn/start">): void => {
  const { state } = session
  const { crashed, seq } = state
  must(state.turn === undefined, "a turn is open already")
  must(continues === crashed?.turn.id, "only a crashed turn is continued, and it always is")
  state.crashed = undefined
  state.turn = crashed
    ? { ...crashed.turn, id: seq, firstId: crashed.turn.firstId ?? crashed.turn.id }
    : newTurn(state, traceparent)
  if (crashed !== undefined) return
  state.retry = undefined
  forgetTurnOptions(session)
}

export const foldTurnEnd = (session: Folding, { turn: id, finishReason, keyRefused }: DataOf<"turn/end">): void => {
  const { state } = session
  const turn = betweenSteps(state)
  must(turn.id === id, `turn ${id} is not open`)
  state.turn = undefined
  const mayBeTakenUp = finishReason !== "interrupted" && (state.tasks !== undefined || state.pending > 0)
  state.carried = mayBeTakenUp ? toCarry(turn) : undefined
  removeWaits(session, holdsUpTurn)
  state.unfinished = finishReason === "completed" ? undefined : { approvals: turn.approvals }
  if (keyRefused) [state.keyRefused, state.heldThroughSeq] = [true, state.seq]
  if (finishReason !== "aborted") state.runRequestedThroughSeq = state.seq
  if (finishReason === "completed") {
    state.repeats = undefined
    noteCompleted(session)
  }
  // A workflow that is refused a repeat can only fail. Whoever writes after that has been told.
  if (finishReason === "error") forgetRewound(session, ({ standing }) => standing === "unknown")
  if (finishReason === "interrupted") state.crashed = { turn }
  else state.retry = undefined
  if (finishReason !== "interrupted" && finishReason !== "forked") state.finishReason = finishReason
}

export const foldTrip = ({ state }: Folding, { guard, action, message }: DataOf<"guard/tripped">): void => {
  const turn = betweenSteps(state)
  if (action !== "stop") state.tokens += estimateText(message)
  if (guard === "mistakes") state.mistakes = undefined
  if (guard === "loop")
    state.repeats = action === "warn" ? state.repeats && { ...state.repeats, warned: true } : undefined
  if (guard === "hook" && action !== "stop") state.turn = { ...turn, rejected: (turn.rejected ?? 0) + 1 }
  if (guard === "output") state.turn = { ...turn, lastStop: undefined, corrections: (turn.corrections ?? 0) + 1 }
}
