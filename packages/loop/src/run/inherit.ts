// Decides what a new run takes over from the plan's last one. It is pure.
import { rewritten, sameKey, termsOf } from "../plan/order.js"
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
  const tampered = rewritten(work.tampered ?? [], tasks)
  // After an orderly stop, a change to the task is a person's. After a crash the agent may have made it.
  const trusted = !crashed && tampered.length === 0
  const settled = trusted && (task === undefined || (task.done && work.next !== "close"))
  if (work.kind === "task" && settled && work.next !== "undo") return undefined
  const terms = task && { line: task.line, ...(trusted && termsOf(task)) }
  const carried = { ...work, tampered, task: work.task && { ...work.task, ...terms } }
  const afresh: Work = {
    ...carried,
    session: undefined,
    input: undefined,
    refused: undefined,
    next: work.kind === "task" ? "start" : "check"
  }
  // CI is asked anew after a repair that failed, but only once the check is green again.
  if (work.next === "failed") return { ...afresh, kind: work.kind === "repair" ? "pre-wrap-up" : work.kind, returns: 0 }
  if (work.session === undefined || usable.includes(work.session)) return carried
  return work.next === "wait" || work.next === "decide" ? afresh : { ...afresh, next: work.next }
}

/** A baseline that was taken in the middle of unchecked work would excuse what that work broke. */
const inheritBaseline = ({ run }: StoredRun, { steps, check, hasReport }: CurrentState): Step | undefined => {
  const step = steps.find(({ kind, interrupted }) => kind === "baseline" && !interrupted)
  if (step === undefined || check === undefined) return undefined
  const wasClean = step.green && step.failures.length === 0
  const comparable = step.command === check && hasReport === step.failures.length > 0
  return wasClean || comparable ? { ...step, inheritedFrom: step.inheritedFrom ?? run.id } : undefined
}

export const inherit = (last: StoredRun, now: CurrentState): Inheritance => {
  const { run, cursor, crashed } = last
  if (run.state === "done") return nothing
  const { stage, pullRequest, notes, repairs, boxes, unconfirmed } = cursor
  // Neither the commits nor the files of unfinished work need be in another working tree.
  if (run.worktree !== now.worktree)
    return { ...nothing, cursor: { stage, pullRequest, unconfirmed, ledger: cursor.ledger } }
  const work = cursor.work && inheritWork(cursor.work, crashed, now)
  const between = cursor.work === undefined && (crashed || stage !== undefined || unconfirmed !== undefined)
  const unchecked = work !== undefined || between
  const baseline = unchecked ? inheritBaseline(last, now) : undefined
  // Another command may run other tests. With a new baseline, the ledger only says which failures that can't excuse.
  const ledger = unchecked && (baseline === undefined || baseline.command === now.check) ? cursor.ledger : undefined
  const lastSession = now.usable.find((session) => session === cursor.lastSession)
  return {
    cursor: {
      work,
      stage,
      lastSession,
      pullRequest,
      notes,
      ledger,
      ...(unchecked && { unconfirmed }),
      ...(crashed && { repairs, boxes })
    },
    adopts: work !== undefined && cursor.work?.input !== undefined && cursor.work.next !== "failed",
    baseline
  }
}
