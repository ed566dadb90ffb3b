// The decision between any two pieces of work. It moves the log on as far as it goes without a model or a tool, and says
// what to do next. It reads no clock, database or service, so it is the same in a worker, a test and a simulation.

import { startCalls, storeResults, type Verdicts } from "./calls.js"
import { forgetRuns } from "./commands/rewrites.js"
import type { Edit } from "./Edit.js"
import { needsTending } from "./files.js"
import { budgetTrip, correction, handoffTrip, loopTrip, mistakesTrip } from "./guards.js"
import { dueEntries, type Inbox, inboxWakesAt, isHeldBack, promotable } from "./inbox.js"
import { invoke } from "./invocations.js"
import { object } from "./modelOutcomes.js"
import { applyOutcome, isVerdict, noteProgress } from "./outcomes.js"
import { dueSteers, type Promoting, promoteAll, promoteFirst, screen, takeOut } from "./promotion.js"
import { continueTurn, repair } from "./recovery.js"
import { endStep, unanswered } from "./repair.js"
import { modelInUse } from "./retries.js"
import { isDone, isInFlight } from "./stages.js"
import { isBusy, type State, type Step, type Turn } from "./state.js"
import { backgroundTasks } from "./tasks.js"
import { abortTurn, endTurn, trip } from "./turns.js"
import { beginWait, expiries, holdsUpTurn, isBetweenTries, nextDeadline } from "./waits.js"
import { type CompactionTrigger, type Job, type Next, type Outcome, type Policy, type Situation, work } from "./work.js"

export interface Decision {
  readonly next: Next
  /** Outcomes that the log doesn't hold yet, such as the check of a call that waits for its turn. Pass them in again. */
  readonly carried: ReadonlyArray<Outcome>
}

/** A shorter pause between two tries keeps the claim. Any other wait gives it up. */
const longestHeldWaitMillis = 2000

/** One decision while it is being made. */
interface Deciding extends Situation, Promoting {
  readonly verdicts: Verdicts
  /** A task's result has joined the inbox in this decision, so `inbox` lacks it. */
  readonly hasAdmitted: boolean
  /** The briefings are up to date for the next step. */
  isBriefed: boolean
}

const rest: Next = { type: "rest" }

const stillBriefed: Outcome = { type: "briefed", notices: [] }

/** Appends to `edit`, whose claim must be the caller's. The claim is released in the same change, so no wake is lost. */
export const decide = (edit: Edit, inbox: Inbox, outcomes: ReadonlyArray<Outcome>, situation: Situation): Decision => {
  const verdicts: Verdicts = new Map()
  const screened: Deciding["screened"] = new Map()
  const { pending } = edit.state
  for (const outcome of outcomes) {
    if (outcome.type === "invoking") {
      const verdict = invoke(edit, outcome)
      if (verdict !== undefined) verdicts.set(verdict.index, verdict)
    } else if (isVerdict(outcome)) verdicts.set(outcome.index, outcome)
    else if (outcome.type === "screened") screened.set(outcome.seq, outcome)
    else applyOutcome(edit, outcome, situation)
  }
  const { policy, closing, random, newId, newHeader, trace } = situation
  const running = situation.running.filter(({ type }) => type !== "runTask")
  const deciding: Deciding = {
    policy,
    running,
    closing,
    random,
    newId,
    newHeader,
    trace,
    edit,
    verdicts,
    screened,
    inbox,
    hasPromoted: false,
    hasAdmitted: edit.state.pending > pending,
    isBriefed: policy.briefs && outcomes.some(({ type }) => type === "briefed")
  }
  let next: Next | undefined
  while (next === undefined) next = advance(deciding)
  const isTurnAtRest = next.type === "rest"
  if (edit.state.tasks !== undefined || running.length < situation.running.length)
    next = withTasks(deciding, next, situation.running)
  if (next.type === "rest") edit.transferClaim({ owner: null })
  const until = next.type === "work" ? nextLookAt(deciding, isTurnAtRest) : undefined
  const carried = verdicts.size + screened.size === 0 ? [] : [...verdicts.values(), ...screened.values()]
  return {
    next: next.type === "work" && until !== undefined ? { until, ...next } : next,
    carried: deciding.isBriefed && !isTurnAtRest ? [...carried, stillBriefed] : carried
  }
}

/** Tasks run beside the turn, and keep the claim when it rests. None starts during a recovery. */
const withTasks = (deciding: Deciding, next: Next, running: ReadonlyArray<Job>): Next => {
  const { state, claim } = deciding.edit
  if (next.type === "stop" || next.type === "again") return next
  const jobs = running.filter((job) => job.type === "runTask")
  const open = new Set(state.tasks?.map(({ id }) => id))
  const ended = jobs.filter(({ task }) => !open.has(task))
  const wanted = next.type === "work" ? next.jobs : []
  // Whatever the turn has just recorded a start for must start, so the stop waits for the next decision.
  if (ended.length > 0)
    return wanted.every(({ type }) => type === "cancelCall")
      ? { type: "stop", jobs: ended }
      : { type: "work", jobs: wanted, until: 0 }
  const started = new Set(jobs.map(({ task }) => task))
  const ready = mustRest(deciding) || claim.recovering ? [] : (state.tasks ?? [])
  const starting = ready.flatMap(
    ({ id, stage }): Array<Job> => (stage.is === "parked" || started.has(id) ? [] : [{ type: "runTask", task: id }])
  )
  return next.type === "rest" && starting.length + jobs.length === 0
    ? next
    : { type: "work", jobs: [...wanted, ...starting] }
}

/** While only tasks run, a timed input may come due too. */
const nextLookAt = ({ edit: { state, now }, inbox }: Deciding, isTurnAtRest: boolean): number | undefined => {
  const due = isTurnAtRest && !isBusy(state) ? inboxWakesAt(state, inbox.entries) : null
  return due === null || due <= now ? nextDeadline(state) : Math.min(due, nextDeadline(state) ?? due)
}

/** Gives `undefined` if it only appended events, and must then be called again. */
const advance = (deciding: Deciding): Next | undefined => {
  const { edit, verdicts, policy, running } = deciding
  // A recovery must see the waits as the crash left them.
  if (edit.state.waits.length > 0 && !edit.claim.recovering) {
    for (const draft of expiries(edit.state, edit.now)) edit.append(draft)
  }
  storeResults(edit, verdicts, policy)
  const { turn, step } = edit.state
  if (turn?.interrupt !== undefined) return running.length > 0 ? { type: "stop", jobs: running } : void abortTurn(edit)
  if (edit.claim.recovering) return recover(deciding)
  if (step?.responseSeq !== undefined) return runCalls(deciding, step)
  if (running.length > 0) return work()
  if (edit.state.waits.some(holdsUpTurn)) return waitOrRest(deciding)
  if (step !== undefined) return callModel(deciding, step)
  // A worker that lacks the new agent closes, and so leaves the session to another.
  if (deciding.hasAdmitted || (policy.agent !== edit.facts.agent && !deciding.closing)) return { type: "again" }
  return turn === undefined ? betweenTurns(deciding) : betweenSteps(deciding, turn)
}

const waitOrRest = ({ edit, closing }: Deciding): Next => {
  const soon = (nextDeadline(edit.state) ?? Number.POSITIVE_INFINITY) <= edit.now + longestHeldWaitMillis
  return soon && isBetweenTries(edit.state) && !closing ? work() : rest
}

const mustRest = ({ edit: { state }, closing }: Deciding): boolean => closing || isHeldBack(state)

/** Gets the real results of the calls that were in flight, where their tools allow it, and then repairs the rest. */
const recover = (deciding: Deciding): Next | undefined => {
  const { edit, verdicts, running, closing } = deciding
  const jobs = closing ? [] : startCalls(edit, verdicts, deciding)
  if (jobs.length > 0 || running.length > 0) return work(...jobs)
  if (closing && edit.state.step?.calls.some(isInFlight)) return rest
  verdicts.clear()
  // The continuation is promoted in a transaction of its own, which has to clear its `wake_pending`.
  return repair(edit, deciding.newId) ? { type: "again" } : undefined
}

const respond = ({ isWorkflow }: Policy): Next => work({ type: isWorkflow ? "answerInCode" : "callModel" })

const callModel = ({ edit, closing, policy }: Deciding, { number: step }: Step): Next | undefined => {
  // Failed tries may have used the budget up.
  const spent = budgetTrip(edit.state, policy)
  if (spent !== undefined) return void object(edit, { is: "stop", guard: spent.guard, message: spent.message })
  if (!closing) return respond(policy)
  edit.append({ type: "assistant/attempt", data: { step, kind: "handover", detail: "The runtime closed." } })
  edit.append({ type: "step/end", data: { step } })
  return undefined
}

const runCalls = (deciding: Deciding, step: Step): Next | undefined => {
  const { edit, verdicts, running, closing } = deciding
  const lost = unanswered(step, "crash", (_call, index) => verdicts.get(index)?.type !== "lost")
  for (const draft of lost) edit.append(draft)
  if (lost.length > 0) return undefined
  const { seq } = edit.state
  const jobs: ReadonlyArray<Job> = closing ? [] : startCalls(edit, verdicts, deciding)
  if (jobs.length > 0 || running.length > 0) return work(...jobs)
  const { step: now = step } = edit.state
  // The kernel has carried out some calls by itself, which may let others go on.
  if (!now.calls.every(isDone)) return edit.state.seq > seq ? undefined : rest
  for (const draft of endStep(now)) edit.append(draft)
  noteProgress(edit)
  return undefined
}

/** A subagent's answer is its last word, so it first hears from all of its tasks. */
const endOnAnswer = ({ edit, policy }: Deciding, turn: Turn): void => {
  const tasks = edit.facts.parent === undefined ? [] : backgroundTasks(edit.state).map(({ id }) => id)
  if (tasks.length > 0)
    return void beginWait(edit, { key: "rewake/tasks", kind: "tasks", awaits: { tasks, any: true } })
  const problem = turn.output?.problem
  const guidance = problem === undefined || policy.isWorkflow ? undefined : correction(turn, problem)
  if (guidance !== undefined) trip(edit, guidance)
  else if (problem === undefined) endTurn(edit, { finishReason: "completed" })
  else endTurn(edit, { finishReason: "error", reason: `The answer does not fit the output schema. ${problem}` })
}

const betweenSteps = (deciding: Deciding, turn: Turn): Next | undefined => {
  const { edit, policy } = deciding
  const { lastStop } = turn
  if (lastStop === "max-tokens" || lastStop === "refused") return void endTurn(edit, { finishReason: lastStop })
  const steers = dueSteers(deciding)
  const screening = mustRest(deciding) ? undefined : screen(deciding, steers)
  if (screening !== undefined) return screening
  if ((lastStop === "stop" || lastStop === "aborted") && steers.length === 0) return void endOnAnswer(deciding, turn)

  const loop = loopTrip(edit.state, policy) ?? (steers.length === 0 ? handoffTrip(edit.state, policy) : undefined)
  if (loop !== undefined) return void trip(edit, loop)
  const mistakes = mistakesTrip(edit.state, policy)
  if (mistakes !== undefined && !policy.asksAboutMistakes) return void trip(edit, mistakes)
  if (mustRest(deciding)) return rest
  if (mistakes !== undefined) return work({ type: "askAboutMistakes" })
  promoteAll(deciding, steers)
  return startStep(deciding)
}

const compactionDue = (state: State, policy: Policy): CompactionTrigger | undefined => {
  if (state.turn?.overflowed) return "overflow"
  if (state.compactionRequested) return "request"
  const window = modelInUse(state, policy.models)?.contextWindow
  if (policy.compactAt === undefined || window === undefined || state.turn?.compactedFor !== undefined) return undefined
  const overhead = state.tokensCounted ? 0 : policy.overheadTokens
  const size = state.tokens + overhead
  // No summary makes it smaller than this, so one is worth its price only when half of the rest of the window is in use.
  const floor = Math.max(policy.overheadTokens, (state.compactedTokens ?? 0) + overhead)
  return size > window * policy.compactAt && size > (floor + window) / 2 ? "threshold" : undefined
}

const giveNotices = (edit: Edit): void => {
  for (const data of edit.facts.notices ?? []) edit.append({ type: "notice/given", data })
}

/** A summary may have taken their place, and another agent may have others. What a trim has cut would be too large again. */
const mayLackBriefings = ({ turn }: State): boolean =>
  turn?.compactedFor === undefined ? turn?.handoffs !== undefined : turn.compactedFor !== "trim"

const briefFirst = ({ policy, isBriefed }: Deciding): Next | undefined =>
  policy.briefs && !isBriefed ? work({ type: "brief" }) : undefined

const startStep = (deciding: Deciding): Next | undefined => {
  const { edit, policy, newHeader } = deciding
  if ((edit.state.turn?.stepsSinceInput ?? 0) >= policy.maxSteps) {
    return void endTurn(edit, { finishReason: "max-steps", reason: `The turn used its ${policy.maxSteps} steps.` })
  }
  const budget = budgetTrip(edit.state, policy)
  if (budget !== undefined) return void trip(edit, budget)
  if (needsTending(edit)) return work({ type: "tendWorkspace" })
  const trigger = compactionDue(edit.state, policy)
  const briefing = mayLackBriefings(edit.state) ? briefFirst(deciding) : undefined
  deciding.isBriefed = false
  if (trigger !== undefined) return work({ type: "compact", trigger })
  if (briefing !== undefined) return briefing
  giveNotices(edit)
  edit.append({ type: "step/start", data: { step: edit.state.lastStep + 1 } })
  const header = newHeader(edit)
  if (header !== undefined) edit.append({ type: "request/header", data: header })
  return respond(policy)
}

const betweenTurns = (deciding: Deciding): Next | undefined => {
  const { edit, inbox } = deciding
  if (mustRest(deciding)) return rest
  if (edit.state.crashed !== undefined) {
    takeOut(deciding, new Set([continueTurn(edit, inbox)]))
    // A request that the crash cut off is sent again as it was, and so is a continuation that the model is to answer.
    const { requestLost, lastStop } = edit.state.turn ?? {}
    return requestLost || lastStop === undefined ? startStep(deciding) : undefined
  }
  if (edit.state.files !== undefined) return work({ type: "tendWorkspace" })
  const [callSeq] = edit.state.cancellations ?? []
  if (callSeq !== undefined) return work({ type: "cancelCall", callSeq })
  // What a subagent's parent had yet to tell it is withdrawn with its answer.
  const hasAnswered = edit.related.some(({ type }) => type === "answerParent")
  if ((deciding.hasPromoted || hasAnswered) && edit.state.pending > 0) return { type: "again" }
  if ((inboxWakesAt(edit.state, inbox.entries) ?? Number.POSITIVE_INFINITY) > edit.now) {
    return edit.state.compactionRequested ? work({ type: "compact", trigger: "request" }) : rest
  }
  const screening = screen(deciding, promotable(edit.state, inbox.entries, edit.now))
  const preparation = screening ?? briefFirst(deciding)
  if (preparation !== undefined) return preparation
  const due = dueEntries(edit.state, inbox.entries, edit.now)
  const [first] = due
  // The turn belongs to the trace of the input that asked for it.
  const cause = due.find(({ seq, resume }) => resume && inbox.inputs.has(seq)) ?? first
  const traceparent = (cause && inbox.inputs.get(cause.seq)?.traceparent) ?? deciding.trace?.start()
  if (deciding.policy.isWorkflow) forgetRuns(edit)
  edit.append({ type: "turn/start", data: { traceparent } })
  giveNotices(edit)
  promoteFirst(deciding, due)
  return undefined
}
