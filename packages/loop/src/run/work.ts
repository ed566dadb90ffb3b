// Takes one piece of work from its first prompt to its tick, or to its undoing. Each move is safe to repeat.
import * as Effect from "effect/Effect"
import type { TurnResult } from "rewake"
import { everything } from "../check/scope.js"
import { StopRun } from "../errors.js"
import { runTrailer } from "../git/history.js"
import type { LoopEvent } from "../options.js"
import { readPlan, setBox, setBoxes } from "../plan/file.js"
import { decisionOn, keyOf, readyTasks, sameKey } from "../plan/order.js"
import type { Task } from "../plan/parse.js"
import type { Cursor, Span, Work } from "../record/cursor.js"
import type { Step } from "../record/views.js"
import { listed } from "../text.js"
import type { ActiveRun, RunEffect } from "./ActiveRun.js"
import { check } from "./commands.js"
import { commit, describeCommits, openSpan, undoSpan } from "./commits.js"
import { adopt, answer, ask } from "./conversation.js"
import { clearUnverifiedTicks, notesAfterTick, withTampering } from "./oversight.js"
import * as Prompts from "./prompts.js"
import { verify } from "./verify.js"

type Outcome = Extract<LoopEvent, { type: "task" }>["outcome"]

const maxReturns = 3

export const progressOf = (tasks: ReadonlyArray<Task>): Cursor["progress"] => ({
  done: tasks.filter(({ done }) => done).length,
  total: tasks.length
})

const tell = (run: ActiveRun, { task, session }: Work, outcome: Outcome): Effect.Effect<void> => {
  if (task === undefined) return Effect.void
  const decided = outcome === "jumped" || outcome === "deferred"
  const decision = decided ? decisionOn(task, run.position.decisions) : undefined
  return run.emit({ type: "task", outcome, line: task.line, text: task.text, sessionId: session, decision })
}

/** The agent may have ticked its own task, and the next run would then pass over it. */
const reopen = (run: ActiveRun, { task }: Work): RunEffect<Cursor["notes"]> =>
  Effect.tap(
    clearUnverifiedTicks(run, { continuesToCheck: false }),
    () => task && setBox(run.context.place.file, task, false)
  )

/** Nothing says which of the tasks that had only a narrow check broke the suite, so none of their ticks stands. */
const withdrawTicks = (run: ActiveRun, { reopened = [] }: Work): RunEffect<string> =>
  Effect.gen(function* () {
    const { place, checkout, id } = run.context
    if (reopened.length === 0) return ""
    yield* setBoxes(place.file, reopened, false)
    yield* checkout.commitPlan("Reopen the tasks that the check did not confirm", runTrailer(id))
    return ` These are open again until it is green: ${listed(reopened.map(({ text }) => `"${text}"`))}.`
  })

const fail = (run: ActiveRun, unfinished: Work, reason: string, step?: Step): RunEffect<never> =>
  Effect.gen(function* () {
    const reopened = unfinished.task === undefined ? run.cursor.unconfirmed : undefined
    const work: Work = { ...(yield* withTampering(run, unfinished)), next: "failed", reopened }
    const notes = yield* reopen(run, work)
    yield* run.save({ work, boxes: undefined, notes, step })
    const withdrawn = yield* withdrawTicks(run, work)
    yield* run.save({ progress: progressOf((yield* readPlan(run.context.place.file)).tasks) })
    yield* tell(run, work, "failed")
    return yield* new StopRun({ reason: `${reason}${withdrawn}` })
  })

/** With `continue` the agent decides what becomes of a task that isn't done. Otherwise the run stops. */
const giveUp = (run: ActiveRun, work: Work, reason: string, step?: Step): RunEffect =>
  Effect.gen(function* () {
    const { options, place } = run.context
    if (work.task === undefined || !options.continue) return yield* fail(run, work, reason, step)
    const ready = readyTasks((yield* readPlan(place.file)).tasks, run.position.decisions)
    const offered = ready.filter((task) => !sameKey(task, work.task)).map(keyOf)
    return yield* ask(run, { ...work, next: "decide", returns: 0, offered }, Prompts.question(reason, offered), {
      step
    })
  })

/** Gives the problem back to the session while it has tries left. */
const returnToSession = (run: ActiveRun, work: Work, trouble: string, message: string, step?: Step): RunEffect => {
  if (work.returns < maxReturns)
    return ask(run, { ...work, next: "wait", returns: work.returns + 1 }, message, { step })
  const what = work.task === undefined ? `The ${work.kind} check` : `The task "${work.task.text}"`
  return giveUp(run, work, `${what} went back to its session ${maxReturns} times, and ${trouble}.`, step)
}

const tamperingOf = ({ tampered = [] }: Work): string | undefined =>
  tampered.length === 0
    ? undefined
    : `its session removed or changed these tasks: ${listed(tampered.map(({ text }) => `"${text}"`))}. Put them back, or forget the plan to accept it as it is`

const redOf = ({ summary, faults }: Step): string => {
  const advice = "If a task is meant to remove a test or to change the check, name that in the task with alters="
  return [`it is still red: ${summary}`, ...faults, ...(faults.length > 0 ? [advice] : [])].join(". ")
}

const endOf = ({ finishReason, reason }: TurnResult): string => `${finishReason}${reason ? ` (${reason})` : ""}`

/** A provider that is down or refuses, or a person's interrupt, is no fault of the task's, so it stays there to be adopted. */
const cutOff = (result: TurnResult): StopRun | undefined =>
  ["error", "refused", "aborted", "cancelled"].includes(result.finishReason)
    ? new StopRun({ reason: `The turn of session ${result.sessionId} ended as ${endOf(result)}.` })
    : undefined

const start = (run: ActiveRun, work: Work): RunEffect =>
  Effect.gen(function* () {
    const started = yield* openSpan(run, { ...work, next: "wait" })
    yield* ask(run, started, Prompts.assignment(started, work.task && decisionOn(work.task, run.position.decisions)))
  })

const wait = (run: ActiveRun, work: Work, adopted: boolean): RunEffect =>
  Effect.gen(function* () {
    const result = yield* answer(run, work)
    yield* run.awaitUnpaused()
    const notes = yield* clearUnverifiedTicks(run, { continuesToCheck: true })
    const completed = result.finishReason === "completed"
    const refusal = completed && work.task !== undefined ? Prompts.readRefusal(result.text) : undefined
    if (completed && refusal === undefined) return yield* run.save({ work: { ...work, next: "check" }, notes })
    yield* run.save({ notes })
    const halt = cutOff(result)
    if (halt !== undefined) return yield* adopted ? ask(run, work, Prompts.goOn) : halt
    const [committed] = yield* commit(run, work)
    if (refusal !== undefined)
      return yield* giveUp(run, committed, `The agent says that "${work.task?.text}" is not done: ${refusal}`)
    return yield* returnToSession(run, committed, `its turn ended as ${endOf(result)}`, Prompts.goOn)
  })

const checkWork = (run: ActiveRun, uncommitted: Work): RunEffect =>
  Effect.gen(function* () {
    // Until a session was asked to mend a wider check, changes in the tree are not its work.
    const untouched = uncommitted.task === undefined && uncommitted.input === undefined && uncommitted.kind !== "repair"
    const [committed, refusal] = untouched
      ? [yield* openSpan(run, uncommitted), undefined]
      : yield* commit(run, uncommitted)
    const work = yield* withTampering(run, committed)
    if (refusal !== undefined)
      return yield* returnToSession(run, work, `it cannot be committed: ${refusal}`, Prompts.commitRefused(refusal))
    const tampering = tamperingOf(work)
    if (tampering !== undefined)
      return yield* returnToSession(run, work, tampering, Prompts.planRewritten(work.tampered ?? []))

    const verdict = yield* verify(run, work)
    if (verdict === undefined) return yield* run.save({ work: { ...work, next: "close" } })
    const { step, ledger } = verdict
    if (!step.green) return yield* returnToSession(run, work, redOf(step), Prompts.checkFailed(step), step)
    const narrow = step.scope === "full" ? undefined : work.task
    const unconfirmed = narrow && [...(run.cursor.unconfirmed ?? []), keyOf(narrow)]
    return yield* run.save({ work: { ...work, next: "close" }, step, ledger, unconfirmed })
  })

const decide = (run: ActiveRun, work: Work, adopted: boolean): RunEffect =>
  Effect.gen(function* () {
    const { task, offered = [] } = work
    const result = yield* answer(run, work)
    const halt = cutOff(result)
    if (halt !== undefined && !adopted) return yield* halt
    const choice = halt === undefined ? Prompts.readAnswer(result.text, offered) : undefined
    const [committed, refusal] = yield* commit(run, work)
    if (refusal !== undefined) return yield* fail(run, committed, `The task's work cannot be committed: ${refusal}`)
    // An undo leaves the plan alone, so a task that the session took out would be lost.
    const tampering = tamperingOf(yield* withTampering(run, committed))
    if (tampering !== undefined)
      return yield* fail(run, committed, `The task "${task?.text}" is not done, and ${tampering}.`)
    if (choice !== undefined && task !== undefined) {
      const decisions = [...run.position.decisions, { ...choice, task: keyOf(task), runId: run.context.id }]
      return yield* run.save({ work: { ...committed, next: "undo" }, decisions })
    }
    if (work.returns >= maxReturns)
      return yield* fail(run, committed, `The task "${task?.text}" stayed red, and the agent gave no decision on it.`)
    const again = Prompts.question("That was no decision with a reason. The task is still not done.", offered)
    return yield* ask(run, { ...committed, returns: work.returns + 1 }, again)
  })

/** Commits that were not undone may still hold the task's changes, so the check runs again if there are any. */
const undoLastSpan = (run: ActiveRun, work: Work, span: Span, reason: string): RunEffect<string | undefined> =>
  Effect.gen(function* () {
    const { stuck, others } = yield* undoSpan(run, work, span, reason)
    if (stuck.length > 0)
      return `other changes are in the way of undoing ${describeCommits(stuck)}. Revert what is left of it`
    if (others.length === 0 || work.spans.length > 1 || run.context.options.check === undefined) return undefined
    const { step } = yield* check(run, { kind: "task", subject: work.task?.text, ...everything("fallback") })
    yield* run.save({ step })
    if (step.green) return undefined
    return `the check is still red, and these commits may be someone else's: ${describeCommits(others)}. Revert or mend them`
  })

/** Undoes a task that was given up. Otherwise its failures would be blamed on every later task. */
const undo = (run: ActiveRun, work: Work): RunEffect<Outcome | undefined> =>
  Effect.gen(function* () {
    const decision = work.task && decisionOn(work.task, run.position.decisions)
    const span = work.spans.at(-1)
    const trouble = span && (yield* undoLastSpan(run, work, span, decision?.reason ?? ""))
    if (span !== undefined && trouble === undefined) {
      yield* run.save({ work: { ...work, spans: work.spans.slice(0, -1) } })
      return undefined
    }
    const notes = yield* reopen(run, work)
    // Like an unconfirmed tick, what is left of the task must not become part of the next run's baseline.
    const unconfirmed = run.cursor.unconfirmed ?? (trouble === undefined ? undefined : [])
    yield* run.save({ work: undefined, boxes: undefined, notes, unconfirmed })
    if (trouble === undefined) return decision?.kind === "defer" ? "deferred" : "jumped"
    return yield* new StopRun({
      reason: `The task "${work.task?.text}" was given up, but ${trouble}, and start again.`
    })
  })

const close = (run: ActiveRun, { kind, task, session, reopened = [] }: Work): RunEffect<Outcome> =>
  Effect.gen(function* () {
    const { place, checkout } = run.context
    if (task === undefined) {
      if (reopened.length > 0) {
        yield* setBoxes(place.file, reopened, true)
        yield* checkout.commitPlan("Tick the tasks that the check has confirmed", runTrailer(run.context.id))
      }
      yield* run.save({ work: undefined, boxes: undefined, ...(kind === "stage" && { stage: undefined }) })
      return "done"
    }
    const ticked = yield* setBox(place.file, task, true)
    yield* checkout.commitPlan(`Tick: ${task.text}`, runTrailer(run.context.id))
    const progress = progressOf((yield* readPlan(place.file)).tasks)
    const notes = notesAfterTick(run, task)
    yield* run.save({ work: undefined, boxes: undefined, stage: task.stage, lastSession: session, progress, notes })
    return ticked ? "done" : "gone"
  })

const advance = (run: ActiveRun, work: Work, adopted: boolean): RunEffect<Outcome | undefined> => {
  if (work.next === "undo") return undo(run, work)
  if (work.next === "close") return close(run, work)
  const move = { start, wait, decide, check: checkWork, failed: checkWork }[work.next]
  return Effect.as(move(run, work, adopted), undefined)
}

/** Takes work to its end, from wherever it stands. `adopted` work was begun by an earlier run. */
export const finish = (run: ActiveRun, first: Work, adopted = false): RunEffect<Outcome> =>
  Effect.gen(function* () {
    if (adopted && first.session !== undefined) yield* adopt(run, first.session)
    for (let work = first; ; work = run.cursor.work ?? work) {
      yield* run.awaitUnpaused()
      const outcome = yield* advance(run, work, adopted && work === first)
      if (outcome !== undefined) return yield* Effect.as(tell(run, work, outcome), outcome)
    }
  })
