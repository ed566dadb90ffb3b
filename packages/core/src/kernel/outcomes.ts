// Turns what came of a job into events. An outcome that the log has moved past, as after an interrupt, changes nothing.

import { kindOf } from "#shared/waitKinds"
import type { Draft } from "../schema/events.js"
import { allowancesFor } from "./allowances.js"
import type { Edit } from "./Edit.js"
import { mistakesTrip } from "./guards.js"
import { isHeldBack } from "./inbox.js"
import type { Invoking } from "./invocations.js"
import { endCompaction, failModelCall, object } from "./modelOutcomes.js"
import { isOpen, isSame, mayGoOn, taskOf } from "./stages.js"
import { cancelTask, endTask, startTask } from "./tasks.js"
import { trip } from "./turns.js"
import { beginWait, endWait, waitForKey } from "./waits.js"
import type { Outcome, Parked, Screened, Situation, Verdict } from "./work.js"

type OutcomeOf<Type> = Extract<Outcome, { type: Type }>

export const isVerdict = (outcome: Outcome): outcome is Verdict =>
  outcome.type === "run" || outcome.type === "result" || outcome.type === "ask" || outcome.type === "lost"

/** Whether storing it would take a key. If another call turns out to have that, the outcome is void. */
export const takesKey = (outcome: Outcome): boolean =>
  outcome.type === "stepStarting"
    ? outcome.step.once !== undefined
    : outcome.type === "run" && outcome.mode === "start" && outcome.call.once !== undefined

export const applyOutcome = (
  edit: Edit,
  outcome: Exclude<Outcome, Verdict | Screened | Invoking>,
  situation: Situation
): void => {
  const { step, turn, waits, cancellations } = edit.state
  const interrupted = turn?.interrupt !== undefined
  const awaitsResponse = step !== undefined && step.responseSeq === undefined

  switch (outcome.type) {
    case "prepared":
      if (awaitsResponse && !interrupted) for (const draft of outcome.drafts) edit.append(draft)
      return
    case "workspace":
      for (const draft of outcome.drafts) noteWorkspace(edit, draft)
      return
    case "briefed":
      for (const data of outcome.notices) edit.append({ type: "notice/queued", data })
      return
    case "response":
      if (awaitsResponse) edit.append({ type: "assistant/message", data: outcome.response })
      return
    case "streamStopped": {
      if (!awaitsResponse || !interrupted) return
      const content = [{ type: "text", text: outcome.text } as const]
      edit.append({
        type: "assistant/message",
        data: { step: step.number, model: outcome.model, content, stopReason: "aborted" }
      })
      return
    }
    case "modelFailed":
      if (awaitsResponse && !interrupted) failModelCall(edit, outcome.failure, situation)
      return
    case "objection":
      if ((awaitsResponse || step === undefined) && !interrupted) object(edit, outcome.objection)
      return
    case "used":
      edit.append({ type: "usage/recorded", data: outcome.used })
      return

    case "stepStarting":
      // A pause lets the open step's calls end, and stops a task before its next step.
      if (outcome.step.task !== undefined && isHeldBack(edit.state)) return
      if (mayGoOn(edit.state, outcome.step) && !situation.closing)
        edit.append({ type: "durable/step", data: outcome.step })
      return
    case "stepEnded":
      if (isOpen(edit.state, outcome.step)) edit.append({ type: "durable/result", data: outcome.step })
      return
    case "waitStarting":
      if (mayGoOn(edit.state, outcome.wait)) startWait(edit, outcome)
      return
    case "needsCode": {
      const { whose, reason, retryMillis } = outcome
      const key = `code:${whose.task ?? `${step?.number}.${whose.index}`}`
      if (mayGoOn(edit.state, whose)) beginWait(edit, { key, kind: "code", ...whose, reason }, retryMillis)
      return
    }
    case "continued":
      if (step?.number === outcome.data.step && step.calls[outcome.data.index]?.stage.is === "running")
        edit.append({ type: "tool/continued", data: outcome.data })
      return
    case "keyTaken":
      if (mayGoOn(edit.state, outcome.whose)) waitForKey(edit, outcome, situation.newId)
      return
    case "delegating": {
      const { request, limit } = outcome
      if (!mayGoOn(edit.state, request.owner)) return
      const allowances = request.allowances ?? allowancesFor(edit, situation.policy)
      startTask(edit, { ...request, allowances }, limit, situation.newId)
      return
    }
    case "taskEnded":
    case "taskAbandoned": {
      const task = taskOf(edit.state, outcome.task)
      if (task === undefined) return
      if (outcome.type === "taskEnded") endTask(edit, task, outcome.result, outcome.inherited)
      else cancelTask(edit, task, "Its code no longer waits for it.", { code: "TASK_ABANDONED" })
      noteProgress(edit)
      return
    }
    case "waitAbandoned": {
      const wait = waits.find(({ seq }) => seq === outcome.waitSeq)
      if (wait !== undefined) edit.append(endWait(wait, "withdrawn"))
      return
    }
    case "parked":
      park(edit, outcome)
      return
    case "cancelled":
    case "cannotCancel": {
      const { callSeq } = outcome
      if (!cancellations?.includes(callSeq)) return
      if (outcome.type === "cannotCancel") edit.related.push({ type: "leaveCancellation", callSeq })
      const error =
        outcome.type === "cancelled"
          ? outcome.error
          : "The worker had no onCancel for the tool, and left it to one that has."
      edit.append({ type: "durable/cancelled", data: { call: callSeq, error } })
      if (edit.claim.inputAttempts > 0) edit.claim = { ...edit.claim, attempts: 0, inputAttempts: 0 }
      return
    }

    case "compacted":
      endCompaction(edit, outcome, situation)
      return
    case "guidance": {
      const stop = interrupted ? undefined : mistakesTrip(edit.state, situation.policy)
      if (stop !== undefined) trip(edit, outcome.text ? { ...stop, action: "guide", message: outcome.text } : stop)
      return
    }
  }
}

/** If something that the tool waits for has ended meanwhile, it is not parked, and simply runs again. */
const park = (edit: Edit, { at, waitSeqs, tasks = [], calls = [], lagMillis }: Parked): void => {
  if (!calls.every((index) => mayGoOn(edit.state, { index })) || !isOpen(edit.state, at)) return
  const { waits, tasks: open = [], lastStep } = edit.state
  if (new Set([...waits.map(({ seq }) => seq), ...waitSeqs]).size > waits.length) return
  if (tasks.length > 0) {
    const ended = new Set([...open.map(({ id }) => id), ...tasks]).size - open.length
    if (!mayGoOn(edit.state, at) || (ended > 0 && (lagMillis === undefined || ended === tasks.length))) return
    const earlier = waits.find((wait) => kindOf(wait).isForTasks && isSame(wait, at))
    if (earlier !== undefined) edit.append(endWait(earlier, "withdrawn"))
    const whose = at.task === undefined ? { index: at.index } : { task: at.task }
    const key = `tasks:${at.task ?? `${lastStep}.${at.index}`}`
    beginWait(edit, { key, kind: "tasks", ...whose, lagMillis }, ended > 0 ? lagMillis : undefined)
  }
  edit.append({ type: "durable/parked", data: at })
  noteProgress(edit)
}

const noteWorkspace = (edit: Edit, draft: Draft): void => {
  edit.append(draft)
  if (draft.type === "files/restored") edit.claim = { ...edit.claim, attempts: 0, inputAttempts: 0 }
  const isNews = draft.type === "files/changed" && (draft.data.count > 0 || draft.data.skipped !== undefined)
  if (isNews && edit.facts.parent !== undefined) edit.related.push({ type: "passChangesUp", changed: draft.data })
}

/** Crashes in a row are counted from here. */
export const noteProgress = (edit: Edit): void => {
  if (edit.claim.attempts > 0) edit.claim = { ...edit.claim, attempts: 0 }
}

const startWait = (edit: Edit, { wait, timeoutMillis, early }: OutcomeOf<"waitStarting">): void => {
  const { key, kind } = wait
  const takesAnswer = kindOf(wait).takes === "answer"
  const kept = takesAnswer ? edit.facts.earlyAnswers?.find((answer) => answer.key === key) : undefined
  // An answer came after the job had looked. The job will check it, and ask again.
  if (kept?.seq !== early?.seq) return
  const seq = beginWait(edit, wait, timeoutMillis)
  if (takesAnswer && edit.facts.parent !== undefined)
    edit.related.push({ type: "takeAnswerFromRoot", waitSeq: seq, schema: wait.schema })
  if (early === undefined) return
  edit.append(
    early.problem === undefined
      ? endWait({ seq, key, kind, task: wait.task }, "answered", early.seq)
      : { type: "answer/discarded", data: { answer: early.seq, key, reason: early.problem } }
  )
}
