// Starts and cancels durable work that no step waits for.
import type { DataOf } from "../../schema/events.js"
import type { Edit } from "../Edit.js"
import type { Asking } from "../lookups.js"
import { text } from "../messages.js"
import { asDurable, workOf } from "../stages.js"
import type { Assignment } from "../turns.js"
import { startSubagent } from "../turns.js"
import { beginWait } from "../waits.js"
import type { Batch } from "./Batch.js"
import { askToRun } from "./family.js"

export interface StartTask {
  /** A durable tool of the session's agent, with its input. */
  readonly tool: Omit<DataOf<"task/started">, "idempotencyKey" | "child">
  /** Set if a subagent does the work. */
  readonly subagent?: Assignment | undefined
}

/** Gives the task's id. */
export function* startTask(batch: Batch, edit: Edit, { tool, subagent }: StartTask): Asking<number> {
  const { newId } = batch.circumstances
  const child = subagent && newId()
  const task = edit.append({ type: "task/started", data: { ...tool, idempotencyKey: newId(), child } })
  if (subagent !== undefined && child !== undefined) {
    beginWait(edit, { key: child, kind: "subagent", task })
    startSubagent(edit, { step: tool.step, index: tool.index, task }, child, subagent)
  }
  yield* askToRun(batch, edit)
  return task
}

/** Doing it twice, or to a task that has ended, is harmless. */
export function* cancelTask(batch: Batch, edit: Edit, { task }: { readonly task: number }): Asking<void> {
  const stage = asDurable(workOf(edit.state, { task })?.stage)
  if (stage === undefined) return
  edit.append({ type: "task/ended", data: { task, code: "TASK_CANCELLED", content: text("The task was cancelled.") } })
  if (stage.child !== undefined)
    edit.related.push({ type: "interruptChild", sessionId: stage.child, reason: "Its task was cancelled." })
  yield* askToRun(batch, edit)
}
