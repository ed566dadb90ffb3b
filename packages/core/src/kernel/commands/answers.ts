// How somebody outside ends a wait by answering it.

import { kindOf } from "#shared/waitKinds"
import type { DataOf } from "../../schema/events.js"
import type { Settling } from "../../schema/OnceKey.js"
import type { Edit } from "../Edit.js"
import type { Asking } from "../lookups.js"
import { eventAt, findEvent, look, reject, type WaitRecord } from "../lookups.js"
import { durableWork, startedSeqOf } from "../stages.js"
import type { Wait } from "../state.js"
import { isBusy } from "../state.js"
import { canonical } from "../values.js"
import { endWait, externalKey, isOverdue } from "../waits.js"
import type { Batch } from "./Batch.js"
import { askToRun } from "./family.js"
import { markSettled, mayBeStopping, notStoppedYet } from "./onceKeys.js"

type Answer = DataOf<"answer/received">

/** `delivered`: its wait has it, now or from before. `kept`: its wait has not begun. */
export type AnswerStatus = "delivered" | "kept"

/** An early answer that no wait has taken by then makes room for newer ones. */
const earlyAnswerMillis = 7 * 86_400_000

interface Found {
  readonly record: WaitRecord
  readonly edit: Edit
  /** Set while it is pending and its deadline has not passed. */
  readonly open: Wait | undefined
}

/** The waits with this key, of the session or beneath it, with their logs locked: the pending ones, or else the latest. */
export function* lockWaits(batch: Batch, named: Edit, key: string): Asking<ReadonlyArray<Found>> {
  const records = yield* look("waitsWithKey", named, key)
  const pending = records.filter(({ status }) => status === "pending")
  const found: Array<Found> = []
  for (const seen of pending.length > 0 ? pending : records.slice(0, 1)) {
    const edit = yield* batch.open(seen.sessionId)
    // Read again, now that the subagent's log is locked too.
    const record =
      edit === named ? seen : ((yield* look("waitsWithKey", edit, key)).find(({ seq }) => seq === seen.seq) ?? seen)
    const wait = edit.state.waits.find(({ seq }) => seq === record.seq)
    const isLate = wait !== undefined && isOverdue(wait, edit.now)
    found.push({ record: isLate ? { ...record, status: "expired" } : record, edit, open: isLate ? undefined : wait })
  }
  return found
}

function* isRepeatOf(edit: Edit, seq: number, { value, failed }: Answer): Asking<boolean> {
  const { data } = yield* eventAt(edit, seq, "answer/received")
  return data.failed === failed && canonical(data.value) === canonical(value)
}

function* keepEarly(
  batch: Batch,
  edit: Edit,
  answer: Answer
): Asking<AnswerStatus, "AnswerConflict" | "LimitExceeded"> {
  const { key } = answer
  const kept = edit.facts.earlyAnswers ?? []
  const same = kept.find((early) => early.key === key)
  if (same !== undefined) {
    if (yield* isRepeatOf(edit, same.seq, answer)) return "kept"
    return yield* reject("AnswerConflict", { sessionId: edit.sessionId, key, status: "answered" })
  }
  const [oldest] = kept
  const maximum = batch.circumstances.limits.earlyAnswers
  if (kept.length >= maximum) {
    if (oldest === undefined || oldest.time > edit.now - earlyAnswerMillis)
      return yield* reject("LimitExceeded", { limit: "earlyAnswers", maximum })
    edit.append({
      type: "answer/discarded",
      data: { answer: oldest.seq, key: oldest.key, reason: "No wait took it in 7 days." }
    })
  }
  edit.append({ type: "answer/received", data: { ...answer, early: true } })
  return "kept"
}

/** The key that the call at `callSeq` waits under if it is an external tool's. It then never has another. */
function* externalKeyAt(edit: Edit, callSeq: number): Asking<string> {
  return externalKey(
    (yield* findEvent(edit, ["tool/call", "task/started"], "upTo", callSeq))?.data.idempotencyKey ?? ""
  )
}

/** Whether a call or a task is under way, in the session or beneath it, that has not had a wait with this key and may yet begin one. */
function* mayWaitAgain(batch: Batch, edit: Edit, key: string): Asking<boolean> {
  if (edit.state.step?.calls.some(({ stage }) => stage.is !== "done" && startedSeqOf(stage) === undefined)) return true
  const earlier = (yield* look("waitsWithKey", edit, key)).filter((record) => record.key === edit.key)
  for (const { child, startedSeq } of durableWork(edit.state)) {
    if (child !== undefined) {
      const subagent = yield* batch.openIfSound(child)
      if (subagent !== undefined && (yield* mayWaitAgain(batch, subagent, key))) return true
    } else if (!earlier.some(({ callSeq }) => callSeq === startedSeq)) {
      const own = yield* externalKeyAt(edit, startedSeq)
      if (!edit.state.waits.some((wait) => wait.key === own)) return true
    }
  }
  return false
}

/** Whether the step whose call had this wait is still open, or for a subagent that has ended, the step that called it. */
function* isOfOpenStep(batch: Batch, edit: Edit, { responseSeq }: WaitRecord): Asking<boolean> {
  if (isBusy(edit.state)) return edit.state.step?.responseSeq === responseSeq
  for (let link = edit.facts.parent; link !== undefined; ) {
    const parent = yield* batch.openIfSound(link.sessionId)
    if (parent === undefined || isBusy(parent.state)) return parent?.state.step?.number === link.step
    link = parent.facts.parent
  }
  return false
}

/** For an answer that fits the schema of a wait for an unknown outcome. */
function* settleByAnswer(
  batch: Batch,
  edit: Edit,
  wait: Wait,
  { value, by, failed }: Answer
): Asking<void, "AnswerConflict" | "InvalidArgument"> {
  const { onceKey = "", version } = wait
  const { outcome, result }: Settling & { readonly result?: unknown } = Object(value)
  // The wait's own schema may have come in an import.
  if (failed || !["done", "never-happened"].includes(outcome))
    return yield* reject("InvalidArgument", {
      path: failed ? "failed" : "value.outcome",
      detail: "this wait takes an outcome. To give it up, interrupt the session."
    })
  const key = yield* batch.openKey(onceKey)
  if (key !== undefined && outcome === "never-happened" && (yield* mayBeStopping(key)))
    return yield* reject("InvalidArgument", { path: "value.outcome", detail: notStoppedYet })
  if (key !== undefined && key.version === version)
    markSettled(batch, key, { outcome, result: { value: result }, by }, edit)
  // Somebody else was first, and no worker has ended this wait yet.
  else if (key?.status !== outcome)
    yield* reject("AnswerConflict", { sessionId: edit.sessionId, key: wait.key, status: "answered" })
}

export function* answer(
  batch: Batch,
  named: Edit,
  { answer }: { readonly answer: Answer }
): Asking<AnswerStatus, "AnswerConflict" | "InvalidArgument" | "LimitExceeded"> {
  const { key } = answer
  const all = yield* lockWaits(batch, named, key)
  const found = all.filter(({ record }) => kindOf(record).takes === "answer")
  const [latest = all.find(({ open }) => open)] = found
  if (latest === undefined) return yield* keepEarly(batch, named, answer)
  const { record, edit } = latest
  const { takes } = kindOf(record)
  if (takes !== "answer") {
    const instead = takes === "decision" ? "Approve or deny it." : "It takes no answer."
    return yield* reject("InvalidArgument", {
      path: "key",
      detail: `${key} is a wait of the kind ${record.kind}. ${instead}`
    })
  }
  if (!found.some(({ open }) => open)) {
    const ended =
      record.status === "answered" && record.ended !== null
        ? yield* eventAt(edit, record.ended, "wait/ended")
        : undefined
    const isRepeat = ended?.data.answer !== undefined && (yield* isRepeatOf(edit, ended.data.answer, answer))
    // Within one step, another answer is most likely a rival or a late one, and its sender must be told.
    const mayBeNew =
      !record.onceKey &&
      (yield* externalKeyAt(edit, record.callSeq ?? 0)) !== key &&
      (isRepeat || !(yield* isOfOpenStep(batch, edit, record)))
    // It may as well be a late repeat of the last answer, which must not be kept for the calls of some later step.
    if (mayBeNew && (yield* mayWaitAgain(batch, named, key)))
      return yield* keepEarly(batch, named, { ...answer, step: named.state.lastStep })
    if (!isRepeat) return yield* reject("AnswerConflict", { sessionId: named.sessionId, key, status: record.status })
  }
  for (const { edit, open } of found) {
    yield* askToRun(batch, edit)
    if (open === undefined) continue
    const { schema = {} } = (yield* eventAt(edit, open.seq, "wait/started")).data
    const detail = answer.failed ? undefined : yield* look("misfit", schema, answer.value)
    if (detail !== undefined) return yield* reject("InvalidArgument", { path: "value", detail })
    if (open.onceKey !== undefined) yield* settleByAnswer(batch, edit, open, answer)
    edit.append(endWait(open, "answered", edit.append({ type: "answer/received", data: answer })))
  }
  return "delivered"
}
