// How a turn ends, whoever ends it.
//
//   idle ─▶ open ─┬─ the model answers, a limit, a guard or a failure ─▶ ended
//             ▲   ├─ an interrupt ─────────────────────────────────────▶ ended (aborted)
//             │   └─ a crash ─▶ crashed, with a continuation in the inbox
//             └──────────────────┘

import type { DataOf } from "../schema/events.js"
import { endAwaiting } from "./actions.js"
import type { Edit } from "./Edit.js"
import type { Trip } from "./guards.js"
import { type RepairCause, repairStep } from "./repair.js"
import { durableWork, workingChildOf } from "./stages.js"
import { backgroundTasks, cancelTask } from "./tasks.js"

export type Ending = Pick<DataOf<"turn/end">, "finishReason" | "reason" | "keyRefused">

/** Appends the open turn's `turn/end`, and nothing else. */
export const closeTurn = (edit: Edit, { finishReason, reason, keyRefused }: Ending, time?: number): void => {
  const { turn, model } = edit.state
  if (turn === undefined) return
  const { id, answerSeq: answer, fileSeqs: files, steps, startedAt, usage, output } = turn
  const typed = (finishReason === "completed" && output !== undefined) || undefined
  const data = {
    turn: id,
    finishReason,
    reason,
    answer,
    files,
    typed,
    keyRefused,
    steps,
    model: steps > 0 ? model : undefined,
    startedAt,
    usage
  }
  edit.append({ type: "turn/end", data }, time)
}

/** Ends the open turn for good. With a `cause`, an open step is repaired first. */
export const endTurn = (edit: Edit, ending: Ending, cause?: RepairCause): void => {
  const { turn, time } = edit.state
  if (turn === undefined) return
  if (cause !== undefined) for (const draft of repairStep(edit.state, cause)) edit.append(draft, time)
  closeTurn(edit, ending)
  const { inputAttempts, recovering } = edit.claim
  if (inputAttempts > 0 || recovering) edit.claim = { ...edit.claim, attempts: 0, inputAttempts: 0, recovering: false }
  if (edit.facts.parent === undefined) return
  // Their results would make a subagent run again that has given its answer.
  for (const task of backgroundTasks(edit.state)) cancelTask(edit, task, "The subagent that started it has ended.")
  const { finishReason, reason } = ending
  const failure =
    finishReason === "completed" ? undefined : `The subagent ended as ${finishReason}${reason ? `: ${reason}` : "."}`
  edit.related.push({
    type: "answerParent",
    failure,
    answerSeq: turn.answerSeq,
    fileSeqs: turn.fileSeqs,
    usage: turn.usage
  })
}

export const trip = (edit: Edit, data: Trip): void => {
  edit.append({ type: "guard/tripped", data })
  if (data.action === "stop") endTurn(edit, { finishReason: "guard", reason: data.message })
}

/** Opens a crashed turn again without its continuation, so that it can be ended and its inputs get their result. */
export const reopenCrashed = (edit: Edit): void => {
  const { crashed } = edit.state
  if (crashed === undefined) return
  if (crashed.continuation !== undefined) edit.append({ type: "input/cancelled", data: { id: crashed.continuation } })
  edit.append({ type: "turn/start", data: { continues: crashed.turn.id } })
}

export const interruptChildren = (edit: Edit, reason: string | undefined): void => {
  for (const work of durableWork(edit.state)) {
    const child = workingChildOf(work)
    const isOfTurn = work.task === undefined || work.owner?.index !== undefined
    if (child !== undefined && isOfTurn) edit.related.push({ type: "interruptChild", sessionId: child, reason })
  }
}

/** Asks the open turn, and its subagents' turns, to stop. */
export const requestInterrupt = (edit: Edit, reason: string | undefined): void => {
  reopenCrashed(edit)
  const { turn } = edit.state
  if (turn === undefined) return
  if (turn.interrupt === undefined) edit.append({ type: "interrupt/requested", data: { turn: turn.id, reason } })
  interruptChildren(edit, reason)
}

/** Ends a turn that was asked to stop. Nothing of it may be running. */
export const abortTurn = (edit: Edit): void => {
  endAwaiting(edit)
  endTurn(edit, { finishReason: "aborted", reason: edit.state.turn?.interrupt?.reason }, "interrupt")
}
