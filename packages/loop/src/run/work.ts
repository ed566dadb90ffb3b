// Takes one piece of work from its first prompt to its tick, or to its undoing. Each move is safe to repeat.
import * as Effect from "effect/Effect"
import type { TurnResult } from "rewake"
import { scopeOf } from "../check/check.js"
import { StopRun } from "../errors.js"
import { runTrailer } from "../git/history.js"
import type { LoopEvent } from "../options.js"
import { readPlan, setBox } from "../plan/file.js"
import { decisionOn, keyOf, readyTasks, sameKey } from "../plan/order.js"
import type { Task } from "../plan/parse.js"
import type { Cursor, Span, Work } from "../record/cursor.js"
import type { Step } from "../record/views.js"
import type { ActiveRun, RunEffect } from "./ActiveRun.js"
import { check } from "./commands.js"
import { commit, describeCommits, undoSpan } from "./commits.js"
import { adopt, answer, ask } from "./conversation.js"
import { clearUnverifiedTicks } from "./oversight.js"
import * as Prompts from "./prompts.js"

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

const fail = (run: ActiveRun, work: Work, reason: string, step?: Step): RunEffect<never> =>
  Effect.gen(function* () {
    const notes = yield* reopen(run, work)
    yield* run.save({ work: { ...work, next: "failed" }, boxes: undefined, notes, step })
    yield* tell(run, work, "failed")
    return yield* new StopRun({ reason })
  })

/** Gives the problem back to the session while it has tries left. After that the agent decides, or the run stops. */
const returnToSession = (run: ActiveRun, work: Work, trouble: string, message: string, step?: Step): RunEffect =>
  Effect.gen(function* () {
    const { options, place } = run.context
    if (work.returns < maxReturns)
      return yield* ask(run, { ...work, next: "wait", returns: work.returns + 1 }, message, { step })
    const what = work.task === undefined ? `The ${work.kind} check` : `The task "${work.task.text}"`
    const reason = `${what} went back to its session ${maxReturns} times, and ${trouble}.`
    if (work.task === undefined || !options.continue) return yield* fail(run, work, reason, step)
    const ready = readyTasks((yield* readPlan(place.file)).tasks, run.position.decisions)
    const offered = ready.filter((task) => !sameKey(task, work.task)).map(keyOf)
    return yield* ask(run, { ...work, next: "decide", returns: 0, offered }, Prompts.question(reason, offered), {
      step
    })
  })

const endOf = ({ finishReason, reason }: TurnResult): string => `${finishReason}${reason ? ` (${reason})` : ""}`

/** A provider that is down or refuses, or a person's interrupt, is no fault of the task's, so it stays there to be adopted. */
const cutOff = (result: TurnResult): StopRun | undefined =>
  ["error", "refused", "aborted", "cancelled"].includes(result.finishReason)
    ? new StopRun({ reason: `The turn of session ${result.sessionId} ended as ${endOf(result)}.` })
    : undefined

const start = (run: ActiveRun, work: Work): RunEffect =>
  Effect.gen(function* () {
    const head = yield* run.context.checkout.head()
    const started: Work = { ...work, next: "wait", spans: [...work.spans, { from: head, to: head }] }
    yield* ask(run, started, Prompts.assignment(started, work.task && decisionOn(work.task, run.position.decisions)))
  })

const wait = (run: ActiveRun, work: Work, adopted: boolean): RunEffect =>
  Effect.gen(function* () {
    const result = yield* answer(run, work)
    yield* run.awaitUnpaused()
    const notes = yield* clearUnverifiedTicks(run, { continuesToCheck: true })
    if (result.finishReason === "completed") return yield* run.save({ work: { ...work, next: "check" }, notes })
    yield* run.save({ notes })
    const halt = cutOff(result)
    if (halt !== undefined) return yield* adopted ? ask(run, work, Prompts.goOn) : halt
    const [committed] = yield* commit(run, work)
    return yield* returnToSession(run, committed, `its turn ended as ${endOf(result)}`, Prompts.goOn)
  })

const verify = (run: ActiveRun, uncommitted: Work): RunEffect =>
  Effect.gen(function* () {
    const { file, directory } = run.context.place
    // Until a session was asked to mend a wider check, changes in the tree are not its work.
    const untouched = uncommitted.task === undefined && uncommitted.input === undefined && uncommitted.kind !== "repair"
    const [work, refusal] = untouched ? [uncommitted, undefined] : yield* commit(run, uncommitted)
    if (refusal !== undefined)
      return yield* returnToSession(run, work, `it cannot be committed: ${refusal}`, Prompts.commitRefused(refusal))
    const { kind, task } = work
    const tests = task && ((yield* readPlan(file)).tasks.find((now) => sameKey(now, task)) ?? task).tests
    const step = yield* check(run, {
      kind,
      subject: kind === "stage" ? run.cursor.stage?.text : task?.text,
      ...(kind === "task" || kind === "repair" ? scopeOf(tests ?? [], directory) : { scope: "full", reason: "stage" })
    })
    if (step === undefined || step.green) return yield* run.save({ work: { ...work, next: "close" }, step })
    return yield* returnToSession(run, work, `it is still red: ${step.summary}`, Prompts.checkFailed(step), step)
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
    if (others.length === 0 || work.spans.length > 1) return undefined
    const scope = scopeOf(work.task?.tests ?? [], run.context.place.directory)
    const step = yield* check(run, { kind: "task", subject: work.task?.text, ...scope })
    yield* run.save({ step })
    if (step === undefined || step.green) return undefined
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
    yield* run.save({ work: undefined, boxes: undefined, notes })
    if (trouble === undefined) return decision?.kind === "defer" ? "deferred" : "jumped"
    return yield* new StopRun({
      reason: `The task "${work.task?.text}" was given up, but ${trouble}, and start again.`
    })
  })

const close = (run: ActiveRun, { kind, task, session }: Work): RunEffect<Outcome> =>
  Effect.gen(function* () {
    const { place, checkout } = run.context
    if (task === undefined) {
      yield* run.save({ work: undefined, boxes: undefined, ...(kind === "stage" && { stage: undefined }) })
      return "done"
    }
    const ticked = yield* setBox(place.file, task, true)
    yield* checkout.commitPlan(`Tick: ${task.text}`, runTrailer(run.context.id))
    const progress = progressOf((yield* readPlan(place.file)).tasks)
    yield* run.save({ work: undefined, boxes: undefined, stage: task.stage, lastSession: session, progress })
    return ticked ? "done" : "gone"
  })

const advance = (run: ActiveRun, work: Work, adopted: boolean): RunEffect<Outcome | undefined> => {
  if (work.next === "undo") return undo(run, work)
  if (work.next === "close") return close(run, work)
  const move = { start, wait, decide, check: verify, failed: verify }[work.next]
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
