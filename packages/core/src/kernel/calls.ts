// Moves the calls of the open step on: refuses, asks about, orders and starts them.
//
//   asked for ─▶ checked ─┬─▶ started ─────────────────────────────┬─▶ result
//       │           │     │     │ ▲ (a durable tool or a subagent) │
//       │           ▼     │     ▼ │                                │
//       │        parked ──┘    parked                              │
//       │     (an approval)                                        │
//       └─ refused, denied, or repaired after a crash ─────────────┘

import { act, endAwaiting } from "./actions.js"
import { allowancesFor } from "./allowances.js"
import type { Edit } from "./Edit.js"
import { isOneRepeatTooMany } from "./guards.js"
import { endOrphans } from "./invocations.js"
import { failure } from "./messages.js"
import { unanswered } from "./repair.js"
import { isDone, isInFlight, isResting } from "./stages.js"
import type { Call, State } from "./state.js"
import { inheritedFrom, isTooDeep, maxSubagentDepth, startSubagent } from "./subagents.js"
import { beginWait, deadlineIn, shortId } from "./waits.js"
import type { Job, Policy, Result, Runnable, Situation, Verdict } from "./work.js"

/** What checks have found, and the log doesn't hold yet, by the position of the call. */
export type Verdicts = Map<number, Verdict>

const answer = (
  edit: Edit,
  index: number,
  { content, code, recovered, effect, earlier, loaded, isText }: Result
): void =>
  void edit.append({
    type: "tool/result",
    data: { step: edit.state.lastStep, index, content, code, recovered, effect, earlier, loaded, isText }
  })

/** The result of a call that is refused whatever its tool would say. */
const refusal = (edit: Edit, call: Call, policy: Policy): Result | undefined => {
  const { stage } = call
  if (stage.is === "decided" && !stage.approved)
    return failure("TOOL_DENIED", `The call was denied. ${stage.reason ?? ""}`.trim())
  if (stage.is !== "requested") return undefined
  if (isOneRepeatTooMany(call, policy)) {
    return failure("TOOL_REPEATED", `The call was not run: it is the same as the ${call.repeat - 1} before it.`)
  }
  if (stage.cutOff) {
    const why = "your response reached its token limit, so the call may not be whole"
    return failure(
      "TOOL_INVALID_INPUT",
      `The tool was not run, because ${why}. Make the call again, shorter or in parts.`
    )
  }
  if (isTooDeep(edit.facts) && policy.traitsOf(call.name)?.isSubagent) {
    return failure("TOOL_BLOCKED", `Subagents nest at most ${maxSubagentDepth} deep. Do this yourself.`)
  }
  return undefined
}

/** Stores the results that are known: refusals first, and then what checks and tools have given. */
export const storeResults = (edit: Edit, verdicts: Verdicts, policy: Policy): void => {
  const { step, turn } = edit.state
  if (step === undefined) verdicts.clear()
  else if (turn?.lastStop === "refused") for (const draft of unanswered(step, "error")) edit.append(draft)
  endAwaiting(edit)
  for (const [index, call] of (edit.state.step?.calls ?? []).entries()) {
    if (isDone(call)) continue
    const verdict = verdicts.get(index)
    const refused = turn?.interrupt === undefined ? refusal(edit, call, policy) : undefined
    const result = refused ?? (verdict?.type === "result" ? verdict.result : undefined)
    if (result !== undefined) answer(edit, index, result)
  }
  endOrphans(edit, (index, result) => answer(edit, index, result))
  for (const index of verdicts.keys()) if (edit.state.step?.calls[index]?.stage.is === "done") verdicts.delete(index)
}

/** Records a call before it starts. Gives its job, unless a subagent or the kernel does the work. */
const start = (edit: Edit, runnable: Runnable, situation: Situation): Job | undefined => {
  const { policy, newId, trace } = situation
  const { index, mode, call, subagent, action } = runnable
  if (mode !== "start") return { type: "runCall", runnable }
  if (action !== undefined) {
    const result = act(edit, runnable, action, situation)
    return result && void answer(edit, index, result)
  }
  const child = subagent && newId()
  const step = edit.state.lastStep
  if (child !== undefined) beginWait(edit, { key: child, kind: "subagent", index })
  edit.append({
    type: "tool/call",
    data: { step, index, ...call, child, hooked: (child !== undefined && policy.hooksResults) || undefined }
  })
  if (subagent === undefined || child === undefined) return { type: "runCall", runnable }
  const at = { step, index, allowances: allowancesFor(edit, policy) }
  startSubagent(edit, at, child, subagent, inheritedFrom(edit, trace?.current()))
  return undefined
}

const askForApproval = (edit: Edit, verdict: Extract<Verdict, { type: "ask" }>, { newId }: Situation): void => {
  const { index, name, input, timeoutMillis, reason, offers } = verdict
  const id = shortId(newId())
  const deadline = deadlineIn(edit, timeoutMillis)
  beginWait(edit, { key: id, kind: "approval", index, reason, offers }, timeoutMillis)
  edit.append({ type: "approval/requested", data: { step: edit.state.lastStep, index, id, name, input, deadline } })
}

/** Two calls of one step may have the same key. The second is checked again, and then finds it taken. */
const needsHeldKey = ({ onceKeys }: State, verdict: Verdict | undefined): boolean =>
  verdict?.type === "run" &&
  verdict.mode === "start" &&
  onceKeys?.some(({ id }) => id === verdict.call.once?.id) === true

/**
 * Starts every call that can start now, and asks for a check of those that have had none. During a recovery that goes
 * only for the calls that were in flight.
 *
 * Calls start in the model's order. An exclusive tool runs alone, but passes calls that rest. Of two calls with `access`,
 * the later follows the earlier unless both only read, and it does so even while the earlier rests.
 */
export const startCalls = (edit: Edit, verdicts: Verdicts, situation: Situation): ReadonlyArray<Job> => {
  const { policy, running } = situation
  const isChecking = running.some(({ type }) => type === "callModel" || type === "checkCalls")
  const active = new Set(running.flatMap((job) => (job.type === "runCall" ? job.runnable.index : [])))
  const isExclusive = (index: number): boolean =>
    policy.traitsOf(edit.state.step?.calls[index]?.name ?? "")?.exclusive === true
  const invokes = (index: number): boolean =>
    policy.traitsOf(edit.state.step?.calls[index]?.name ?? "")?.invokes === true
  const jobs: Array<Job> = []
  const unchecked: Array<number> = []
  let exclusiveAhead = [...active].some(isExclusive)
  let taken = [...active].filter((index) => !invokes(index)).length
  let anyAhead = taken > 0
  // The unfinished calls with `access` that a later one must follow: the last write, and the reads since.
  let lastWrite: Array<number> = []
  let reads: Array<number> = []

  for (let index = 0; ; index++) {
    const { step } = edit.state
    const call = step?.calls[index]
    if (step === undefined || call === undefined) break
    if (isDone(call)) continue
    if (needsHeldKey(edit.state, verdicts.get(index))) verdicts.delete(index)
    const verdict = verdicts.get(index)
    if (verdict?.type === "lost" || (edit.claim.recovering && !isInFlight(call))) continue
    const { access, exclusive } = policy.traitsOf(call.name) ?? {}
    const follows = access === undefined ? [] : access === "write" ? [...lastWrite, ...reads] : lastWrite
    if (access === "write") [lastWrite, reads] = [[index], []]
    else if (access === "read") reads.push(index)

    if (verdict?.type === "ask") {
      askForApproval(edit, verdict, situation)
      verdicts.delete(index)
      continue
    }
    if (active.has(index) || isResting(step, call)) continue
    const resting = follows.filter((earlier) => step.calls[earlier] && isResting(step, step.calls[earlier]))
    if (verdict?.type !== "run") unchecked.push(index)
    else if (resting.length > 0) {
      edit.append({ type: "tool/deferred", data: { step: step.number, index, behind: resting } })
      continue
    } else if (follows.length === 0 && !exclusiveAhead && !(exclusive && anyAhead) && taken < policy.toolConcurrency) {
      verdicts.delete(index)
      const job = start(edit, verdict, situation)
      if (job === undefined) continue
      jobs.push(job)
      if (invokes(index)) continue
      taken++
    }
    anyAhead = true
    exclusiveAhead ||= exclusive === true
  }
  return unchecked.length > 0 && !isChecking ? [...jobs, { type: "checkCalls", indexes: unchecked }] : jobs
}
