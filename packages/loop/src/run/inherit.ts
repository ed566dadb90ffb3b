// Decides what a new run takes over from the plan's last one. It is pure.
import { sameKey } from "../plan/order.js"
import type { Task } from "../plan/parse.js"
import type { Cursor, Work } from "../record/cursor.js"
import type { StoredRun } from "../record/row.js"
import type { Step } from "../record/views.js"

/** What a run takes over from the plan's last one, its decisions aside. */
interface Inheritance {
  readonly cursor: Cursor
  /** Whether uncommitted changes may be the work of the session that it adopts. */
  readonly adopts: boolean
  readonly baseline: Step | undefined
}

interface CurrentState {
  readonly worktree: string
  readonly tasks: ReadonlyArray<Task>
  readonly check: string | undefined
  readonly hasReport: boolean
  readonly steps: ReadonlyArray<Step>
  /** The last run's sessions that this process can go on with. */
  readonly usable: ReadonlyArray<string>
}

export const nothing: Inheritance = { cursor: {}, adopts: false, baseline: undefined }

const inheritWork = (work: Work, crashed: boolean, { tasks, usable }: CurrentState): Work | undefined => {
  const task = tasks.find((task) => sameKey(task, work.task))
  // After an orderly stop, a tick means that a person marked the task done. After a crash the agent may have made it.
  const settled = task === undefined || (task.done && !crashed && work.next !== "close")
  if (work.kind === "task" && settled && work.next !== "undo") return undefined
  const carried = { ...work, task: work.task && { ...work.task, ...(task && { line: task.line, tests: task.tests }) } }
  const afresh: Work = {
    ...carried,
    session: undefined,
    input: undefined,
    refused: undefined,
    next: work.kind === "task" ? "start" : "check"
  }
  if (work.next === "failed") return work.kind === "repair" ? undefined : { ...afresh, returns: 0 }
  if (work.session === undefined || usable.includes(work.session)) return carried
  return work.next === "wait" || work.next === "decide" ? afresh : { ...afresh, next: work.next }
}

/** A baseline that was taken in the middle of unchecked work would excuse what that work broke. */
const inheritBaseline = ({ run }: StoredRun, { steps, check, hasReport }: CurrentState): Step | undefined => {
  const step = steps.find(({ kind, interrupted }) => kind === "baseline" && !interrupted)
  if (step === undefined || check === undefined) return undefined
  const wasClean = step.exitStatus === 0 && step.failures.length === 0
  const comparable = step.command === check && hasReport === step.failures.length > 0
  return wasClean || comparable ? { ...step, inheritedFrom: step.inheritedFrom ?? run.id } : undefined
}

export const inherit = (last: StoredRun, now: CurrentState): Inheritance => {
  const { run, cursor, crashed } = last
  if (run.state === "done") return nothing
  const { stage, pullRequest, notes, repairs, boxes } = cursor
  // Neither the commits nor the files of unfinished work need be in another working tree.
  if (run.worktree !== now.worktree) return { ...nothing, cursor: { stage, pullRequest } }
  const work = cursor.work && inheritWork(cursor.work, crashed, now)
  const unchecked = work !== undefined || (cursor.work === undefined && (crashed || stage !== undefined))
  const lastSession = now.usable.find((session) => session === cursor.lastSession)
  return {
    cursor: { work, stage, lastSession, pullRequest, notes, ...(crashed && { repairs, boxes }) },
    adopts: work !== undefined && cursor.work?.input !== undefined && cursor.work.next !== "failed",
    baseline: unchecked ? inheritBaseline(last, now) : undefined
  }
}
