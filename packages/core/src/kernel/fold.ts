// The fold from events to state. It refuses any event that would break the log's order, so the same code checks an
// append, an import and `verify`.

import type { DataOf, SessionEvent } from "../schema/events.js"
import { stepTookEffect } from "./effects.js"
import { foldCompacted, foldReplaced, foldRewound, foldTrimmed, foldUndone } from "./foldContext.js"
import { endKeys, holdKey, recall, setNotice } from "./foldEffects.js"
import { betweenSteps, type Folding, foldFallback, foldResponse, foldStepEnd, openStep, spend } from "./foldStep.js"
import { foldAgentChanged, foldDequeued, foldTaskEnded, foldTaskStarted } from "./foldTasks.js"
import { foldAdmitted, foldPromoted, foldTrip, foldTurnEnd, foldTurnStart, setTitle } from "./foldTurn.js"
import {
  dropEarlyAnswer,
  foldApprovalRequested,
  foldDecision,
  foldWaitEnded,
  foldWaitStarted,
  keepEarlyAnswer,
  park,
  removeWaits
} from "./foldWaits.js"
import {
  foldCall,
  foldCancelled,
  foldContinued,
  foldDeferred,
  foldRequested,
  foldResult,
  foldSubagentAnswered,
  foldSubagentEnded,
  mustBeDurable
} from "./foldWork.js"
import { foldWorkspace } from "./foldWorkspace.js"
import { callMarkOf, isDone, isSame, startedSeqOf } from "./stages.js"
import type { Stage } from "./state.js"
import { must } from "./state.js"
import { estimateText } from "./tokens.js"
import { noUsage } from "./usage.js"
import { holdsUpTurn } from "./waits.js"

/**
 * Folds one more event. It assigns to `session.state`, which must be the caller's own copy, and never changes what that
 * points to. It throws `BrokenInvariant` for an event that the log so far does not allow.
 */
export const fold = (session: Folding, event: SessionEvent): void => {
  const { state } = session
  const { seq, time } = event
  must(seq === state.seq + 1, `seq ${seq} follows seq ${state.seq}`)
  const creates = !event.ignorable && event.type === "session/created"
  must(creates === (seq === 0), "a log begins with session/created, and has only one")
  state.seq = seq
  state.time = time
  if (event.ignorable) return

  switch (event.type) {
    case "session/created": {
      const { agent, directory, metadata, labels, parent } = event.data
      session.facts = { createdAt: time, agent, directory, metadata, labels, parent }
      return
    }
    case "session/configured":
      configured(session, event.data)
      return
    case "session/forked":
      forked(session, event.data)
      return
    case "session/rerooted": {
      const { parent } = session.facts
      const { rootId } = event.data
      must(parent !== undefined, "the session is no subagent")
      session.facts = { ...session.facts, parent: rootId === event.sessionId ? undefined : { ...parent, rootId } }
      return
    }
    case "session/paused":
      state.paused = true
      return
    case "session/resumed":
      state.paused = state.stopped = undefined
      state.heldThroughSeq = -1
      state.runRequestedThroughSeq = state.resumedThroughSeq = seq
      removeWaits(session, (wait) => wait.endsOnResume === true)
      return
    case "session/stopped":
      state.stopped = event.data.reason
      return

    case "session/held":
    case "session/proceeded":
      state.held = event.type === "session/held" || undefined
      return
    case "input/admitted":
      foldAdmitted(session, event.data)
      return
    case "input/promoted":
      foldPromoted(session, event.data)
      return
    case "input/cancelled":
      must(state.pending > 0, "no input is pending")
      state.pending--
      if (event.data.wasTitle) setTitle(session)
      return

    case "turn/start":
      foldTurnStart(session, event.data)
      return
    case "turn/end":
      foldTurnEnd(session, event.data)
      return
    case "interrupt/requested":
      must(state.turn?.id === event.data.turn, `turn ${event.data.turn} is not open`)
      state.heldThroughSeq = seq
      state.turn = { ...state.turn, interrupt: { seq, reason: event.data.reason } }
      removeWaits(session, holdsUpTurn)
      return

    case "step/start": {
      const turn = betweenSteps(state)
      must(event.data.step === state.lastStep + 1, `step ${event.data.step} follows step ${state.lastStep}`)
      state.lastStep = event.data.step
      if (state.tasks === undefined) state.allowances = undefined
      state.step = { number: event.data.step, responseSeq: undefined, calls: [] }
      if (turn.requestLost) state.turn = { ...turn, requestLost: undefined }
      return
    }
    case "request/header":
      state.headerSeq = seq
      return
    case "request/changed":
      must(openStep(state, event.data.step).step.responseSeq === undefined, "the step already has its response")
      return
    case "assistant/attempt": {
      const { turn, step } = openStep(state, event.data.step)
      must(step.responseSeq === undefined, "the step already has its response")
      state.step = { ...step, tried: true }
      const overflowed = event.data.kind === "overflow" || turn.overflowed
      state.turn = { ...turn, overflowed, failed: (turn.failed ?? 0) + 1 }
      return
    }
    case "model/fallback":
      foldFallback(state, event.data)
      return
    case "assistant/message":
      foldResponse(state, event.data)
      return
    case "tool/requested":
      foldRequested(state, event.data)
      return
    case "tool/continued":
      foldContinued(state, event.data)
      return
    case "tool/call":
      foldCall(session, event.data)
      return
    case "tool/deferred":
      foldDeferred(state, event.data)
      return
    case "tool/result":
      foldResult(session, event.data)
      return
    case "step/end":
      foldStepEnd(state, event.data)
      for (const { seq, step } of session.facts.earlyAnswers ?? [])
        if (step !== undefined) dropEarlyAnswer(session, seq)
      return
    case "subagent/answered":
      foldSubagentAnswered(session, event.data)
      return
    case "subagent/ended":
      foldSubagentEnded(state, event.data)
      return

    case "task/started":
      foldTaskStarted(session, event.data)
      return
    case "task/dequeued":
      foldDequeued(session, event.data)
      return
    case "agent/changed":
      foldAgentChanged(session, event.data)
      return
    case "task/ended":
      foldTaskEnded(session, event.data)
      return
    case "durable/step":
      mustBeDurable(state, event.data)
      holdKey(session, event.data, event.data.name)
      return
    case "durable/result":
      mustBeDurable(state, event.data)
      endKeys(session, event.data, event.data.name, stepTookEffect(event.data))
      return
    case "durable/parked":
      mustBeDurable(state, event.data)
      must(
        state.waits.some((wait) => isSame(wait, event.data)) ||
          state.step?.calls.some((call) => call.caller === event.data.index && !isDone(call)),
        "the call waits for nothing"
      )
      park(state, event.data)
      return
    case "durable/cancelled":
      foldCancelled(state, event.data)
      return
    case "approval/requested":
      foldApprovalRequested(session, event.data)
      return
    case "approval/decided":
      foldDecision(session, event.data)
      return
    case "approval/standing": {
      const standingApprovals = [...new Set([...(session.facts.standingApprovals ?? []), ...event.data.covers])]
      session.facts = { ...session.facts, standingApprovals }
      return
    }
    case "wait/started":
      foldWaitStarted(session, event.data)
      return
    case "wait/ended":
      foldWaitEnded(session, event.data)
      return
    case "answer/received":
      if (event.data.early) keepEarlyAnswer(session, event.data)
      return
    case "answer/discarded":
      dropEarlyAnswer(session, event.data.answer)
      return

    case "compaction/requested":
      state.compactionRequested = true
      return
    case "usage/recorded":
    case "compaction/attempt":
      spend(state, event.data.usage)
      return
    case "compaction/skipped":
      spend(state, event.data.usage)
      foldCompacted(session, event.data.trigger)
      return
    case "history/replaced":
      foldReplaced(session, event.data)
      return
    case "history/trimmed":
      foldTrimmed(session, event.data)
      return
    case "history/rewound":
      foldRewound(session, event.data)
      return
    case "calls/recalled":
      recall(session, event.data.calls)
      return
    case "notice/queued":
      setNotice(session, event.data.cause, event.data.message)
      return
    case "notice/given":
      betweenSteps(state)
      state.tokens += estimateText(event.data.message)
      setNotice(session, event.data.cause)
      return
    case "guard/tripped":
      foldTrip(session, event.data)
      return
    case "recovery/scheduled":
    case "media/uploaded":
      return
    case "rewind/undone":
      foldUndone(session, event.data)
      return
    default:
      foldWorkspace(session, event)
  }
}

const configured = (session: Folding, data: DataOf<"session/configured">): void => {
  const { state, facts } = session
  const merge = (
    had: ReadonlyArray<string> = [],
    add: ReadonlyArray<string> = [],
    drop: ReadonlyArray<string> = []
  ): ReadonlyArray<string> => [...new Set([...had.filter((name) => !drop.includes(name)), ...add])]
  const config = {
    seq: state.seq,
    model: data.model ?? facts.config?.model,
    settings: { ...facts.config?.settings, ...data.settings },
    added: merge(facts.config?.added, data.addTools, data.removeTools),
    removed: merge(facts.config?.removed, data.removeTools, data.addTools),
    loaded: facts.config?.loaded,
    externalTools: data.externalTools ?? facts.config?.externalTools
  }
  session.facts = { ...facts, config, directory: data.directory ?? facts.directory }
  if (data.revokeApprovals) session.facts = { ...session.facts, standingApprovals: undefined }
  if (data.model !== undefined) state.retry &&= { ...state.retry, position: 0 }
}

/** A fork has its parent's history, and nothing that its parent was waiting for or had spent. */
const forked = (session: Folding, forkedFrom: DataOf<"session/forked">): void => {
  const { state } = session
  session.facts = {
    ...session.facts,
    forkedFrom,
    createdAt: state.time,
    parent: undefined,
    earlyAnswers: undefined,
    standingApprovals: undefined,
    jobs: undefined
  }
  removeWaits(session, () => true)
  state.paused = state.stopped = state.crashed = state.retry = state.tasks = undefined
  state.compactionRequested = state.cancellations = state.finishReason = state.held = state.onceKeys = undefined
  state.keyRefused = state.files = state.allowances = undefined
  state.pending = 0
  state.heldThroughSeq = -1
  state.usage = noUsage
  state.turn &&= { ...state.turn, interrupt: undefined }
  const inherited = (stage: Stage): Stage => {
    const startedSeq = startedSeqOf(stage)
    return stage.is === "done"
      ? stage
      : startedSeq === undefined
        ? { is: "requested" }
        : { is: "running", startedSeq, mark: callMarkOf(stage) }
  }
  state.step &&= { ...state.step, calls: state.step.calls.map((call) => ({ ...call, stage: inherited(call.stage) })) }
}
