// What one session's change does to its parent and its subagents, in the same transaction.

import type { DataOf } from "../../schema/events.js"
import type { JsonObject } from "../../schema/Message.js"
import type { Usage } from "../../schema/Usage.js"
import { readCancellation } from "../cancellation.js"
import type { Edit } from "../Edit.js"
import type { KeyChange } from "../foldEffects.js"
import { ownWorkAt } from "../inbox.js"
import { newsFor, passOn } from "../leftBehind.js"
import type { Asking } from "../lookups.js"
import { eventAt, findEvent, look } from "../lookups.js"
import { startedSeqOf, workOf } from "../stages.js"
import { isBusy, must, rootOf } from "../state.js"
import { abortTurn, requestInterrupt } from "../turns.js"
import { endWait } from "../waits.js"
import type { Batch } from "./Batch.js"
import { endKey } from "./onceKeys.js"
import { startQueued } from "./queue.js"
import { type Answer, answerCall } from "./subagentAnswers.js"

/** A command that a change to one log brings with it. */
export type Related =
  | {
      readonly type: "createChild"
      readonly sessionId: string
      readonly created: DataOf<"session/created">
      readonly input: DataOf<"input/admitted">
    }
  | { readonly type: "interruptChild"; readonly sessionId: string; readonly reason: string | undefined }
  | { readonly type: "messageChild"; readonly sessionId: string; readonly input: DataOf<"input/admitted"> }
  /** A task has made room. Every command ends by looking for that, so this only has one follow an owner's decision. */
  | { readonly type: "startQueued" }
  | AnswerParent
  /** A subagent has changed the files, whose history is its root's. */
  | { readonly type: "passChangesUp"; readonly changed: DataOf<"files/changed"> }
  | KeyChange
  /** A subagent has begun a wait, whose answer may be kept at its root. */
  | { readonly type: "takeAnswerFromRoot"; readonly waitSeq: number; readonly schema: JsonObject | undefined }
  /** The `onCancel` of the call that began at this seq is for another worker. */
  | { readonly type: "leaveCancellation"; readonly callSeq: number }

interface AnswerParent extends Answer {
  readonly type: "answerParent"
  readonly usage?: Usage | undefined
}

/** A subagent that has ended must not run again for its parent's messages, or for the results of its own tasks. */
function* withdrawLeftovers(child: Edit): Asking<void> {
  if (child.state.pending === 0 || isBusy(child.state)) return
  for (const { id, seq } of yield* look("pendingInputs", child)) {
    const { automatic, task } = (yield* eventAt(child, seq, "input/admitted")).data
    const isLeftOver = task !== undefined || (automatic && id.startsWith("message-"))
    if (isLeftOver && !child.hasCancelled(id)) child.append({ type: "input/cancelled", data: { id } })
  }
}

/** A parent that has answered already can't pass the usage on with its turn's, so that is done here. */
export function* passUsageUp(batch: Batch, child: Edit, usage: Usage): Asking<void> {
  const seen = new Set([child])
  for (const { sessionId, facts } of seen) {
    const parent = facts.parent && (yield* batch.openIfSound(facts.parent.sessionId))
    const { step, task } = facts.parent ?? {}
    parent?.append({ type: "subagent/ended", data: { child: sessionId, step, task, usage } })
    if (parent !== undefined && !isBusy(parent.state)) seen.add(parent)
  }
}

/** Says whether there was one. A subagent that was paused by itself stays so. */
export function* liftParentsPause(child: Edit): Asking<boolean> {
  const paused = child.state.paused ? yield* findEvent(child, ["session/paused"], "upTo", child.state.seq) : undefined
  if (paused?.data.withParent) child.append({ type: "session/resumed", data: {} })
  return paused?.data.withParent === true
}

function* answerParent(batch: Batch, child: Edit, ending: AnswerParent): Asking<void> {
  const link = child.facts.parent
  const parent = link && (yield* batch.openIfSound(link.sessionId))
  if (link === undefined || parent === undefined) return
  const { usage } = ending
  if (usage !== undefined) {
    yield* withdrawLeftovers(child)
    yield* passUsageUp(batch, child, usage)
  }
  // Its parent's resume reaches only those that it still waits for.
  yield* liftParentsPause(child)
  const work = workOf(parent.state, link)
  passOn(parent, newsFor(parent.facts, child.facts, work && startedSeqOf(work.stage)))
  yield* answerCall(parent, link, child, ending)
  if (ownWorkAt(parent.state) === 0 || parent.state.pending > 0) batch.wakes.add(parent)
  yield* settle(batch, parent)
}

/** Asks the open turn to stop. Where no live owner would hear of it, this ends the turn too. */
export function* interruptTurn(batch: Batch, edit: Edit, reason: string | undefined): Asking<void> {
  requestInterrupt(edit, reason)
  if (edit.state.turn === undefined) return
  // Subagents first, so that those which end at once can still answer their calls.
  yield* settle(batch, edit)
  const { owner } = edit.claim
  if (owner !== null && (yield* look("ownerStatus", owner)) !== "dead") return
  abortTurn(edit)
  edit.transferClaim({ owner: null })
  batch.wakes.add(edit)
}

/** A subagent that has not begun loses its prompt. */
function* interruptChild(batch: Batch, child: Edit, reason: string | undefined): Asking<void> {
  if (isBusy(child.state)) yield* interruptTurn(batch, child, reason)
  else {
    for (const { id } of yield* look("pendingInputs", child))
      if (!child.hasCancelled(id)) child.append({ type: "input/cancelled", data: { id } })
    child.related.push({ type: "answerParent", failure: "The subagent was stopped before it began." })
  }
  batch.wakes.add(child)
  yield* settle(batch, child)
}

/** The root is locked, so an answer is either kept there by now, or will find the wait. */
function* takeAnswerFromRoot(batch: Batch, child: Edit, waitSeq: number, schema: JsonObject = {}): Asking<void> {
  const wait = child.state.waits.find(({ seq }) => seq === waitSeq)
  const root = wait && (yield* batch.openIfSound(rootOf(child.sessionId, child.facts)))
  const kept = root?.facts.earlyAnswers?.find(({ key }) => key === wait?.key)
  if (wait === undefined || root === undefined || kept === undefined) return
  const { key, value, by, failed } = (yield* eventAt(root, kept.seq, "answer/received")).data
  // It may be meant for another wait with this key.
  if (!failed && (yield* look("misfit", schema, value)) !== undefined) return
  child.append(endWait(wait, "answered", child.append({ type: "answer/received", data: { key, value, by, failed } })))
  const reason = `The subagent ${child.sessionId} took it.`
  root.append({ type: "answer/discarded", data: { answer: kept.seq, key, reason } })
}

function* passChangesUp(batch: Batch, { sessionId, facts }: Edit, changed: DataOf<"files/changed">): Asking<void> {
  const root = yield* batch.openIfSound(rootOf(sessionId, facts))
  root?.append({ type: "files/changed", data: { ...changed, step: undefined, index: undefined, child: sessionId } })
}

function* carryOut(batch: Batch, edit: Edit, command: Related): Asking<void> {
  switch (command.type) {
    case "answerParent":
      return yield* answerParent(batch, edit, command)
    case "passChangesUp":
      return yield* passChangesUp(batch, edit, command.changed)
    case "changeKey":
      return yield* endKey(batch, edit, command)
    case "takeAnswerFromRoot":
      return yield* takeAnswerFromRoot(batch, edit, command.waitSeq, command.schema)
    case "leaveCancellation":
      batch.cancellations.push({ cancellation: yield* readCancellation(edit, command.callSeq), isRunning: false })
      return
    case "interruptChild":
    case "messageChild": {
      const child = yield* batch.openIfSound(command.sessionId)
      if (child?.facts.parent?.sessionId !== edit.sessionId) return
      if (command.type === "interruptChild") return yield* interruptChild(batch, child, command.reason)
      child.append({ type: "input/admitted", data: command.input })
      batch.wakes.add(child)
      return
    }
    case "createChild": {
      const child = yield* batch.create(command.sessionId)
      must(child !== undefined, `the random id ${command.sessionId} is taken`)
      child.append({ type: "session/created", data: command.created })
      passOn(child, edit.facts.leftCalls)
      child.append({ type: "input/admitted", data: command.input })
      if (edit.state.paused) child.append({ type: "session/paused", data: { withParent: true } })
      batch.wakes.add(child)
    }
  }
}

/** Carries out the commands that a log's change has brought with it, and those that they bring in turn. */
export function* settle(batch: Batch, edit: Edit): Asking<void> {
  do {
    // One at a time, since carrying one out may settle this log again.
    for (let command = edit.related.shift(); command; command = edit.related.shift())
      yield* carryOut(batch, edit, command)
    if (edit.state.tasks !== undefined) yield* startQueued(batch, edit)
  } while (edit.related.length > 0)
}

/** A session, its subagents and theirs, parents first. Each is locked before its children are read, so that it can make no more. */
export function* openFamily(batch: Batch, sessionId: string): Asking<ReadonlyArray<Edit>> {
  const ids = new Set([sessionId])
  const family: Array<Edit> = []
  for (const id of ids) {
    const member = yield* batch.openAsItIs(id)
    if (member === undefined) continue
    family.push(member)
    for (const child of yield* look("children", id)) ids.add(child)
  }
  return family
}

/** Has the session run. Parents and subagents wait for each other, so an imported family goes on as one. */
export function* askToRun(batch: Batch, edit: Edit): Asking<void> {
  batch.runs.add(edit)
  if (edit.claim.halt?.type !== "imported") return
  for (const member of [edit, ...(yield* openFamily(batch, rootOf(edit.sessionId, edit.facts)))]) {
    if (member.claim.halt?.type !== "imported") continue
    member.transferClaim({ halt: undefined })
    batch.wakes.add(member)
  }
}
