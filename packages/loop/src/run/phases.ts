// A run from its baseline to green CI: which piece of work comes next.
import * as Effect from "effect/Effect"
import { everything } from "../check/scope.js"
import { StopRun } from "../errors.js"
import { fromBaseline } from "../evidence/ledger.js"
import { runTrailer } from "../git/history.js"
import { prepare } from "../git/place.js"
import { readPlan, readWholePlan } from "../plan/file.js"
import { nextTask, sameKey, termsOf } from "../plan/order.js"
import type { Task } from "../plan/parse.js"
import type { Work } from "../record/cursor.js"
import { clip, count } from "../text.js"
import type { ActiveRun, RunEffect } from "./ActiveRun.js"
import { check, publish } from "./commands.js"
import { openSpan } from "./commits.js"
import { ask } from "./conversation.js"
import { boxesOf, clearUnverifiedTicks, closingNotes, snapshotPlan } from "./oversight.js"
import { ciFailed, summaryOf } from "./prompts.js"
import { finish, progressOf } from "./work.js"

/** An agent that rewords its task each time would otherwise be given it for ever. */
const maxGoneInARow = 3

const tasksOf = (run: ActiveRun): RunEffect<ReadonlyArray<Task>> =>
  Effect.map(readPlan(run.context.place.file), ({ tasks }) => tasks)

const checkAll = (run: ActiveRun, kind: "stage" | "pre-wrap-up"): RunEffect<unknown> => {
  const work: Work = { kind, next: "check", session: run.cursor.lastSession, returns: 0, spans: [] }
  return snapshotPlan(run).pipe(
    Effect.flatMap((stock) => run.save({ phase: "task", work, ...stock })),
    Effect.zipRight(finish(run, work))
  )
}

/** The plan is read again before each task, so it can be edited at any time. */
const workThrough = (run: ActiveRun): RunEffect =>
  Effect.gen(function* () {
    let gone = 0
    let checked = false
    while (gone < maxGoneInARow) {
      yield* run.awaitUnpaused()
      const tasks = yield* tasksOf(run)
      const task = nextTask(tasks, run.position.decisions)
      if (run.cursor.stage !== undefined && !sameKey(run.cursor.stage, task?.stage)) yield* checkAll(run, "stage")
      else if (task !== undefined) {
        const { line, stage } = task
        const work: Work = {
          kind: "task",
          task: { ...termsOf(task), line, stage },
          next: "start",
          returns: 0,
          spans: []
        }
        yield* run.save({ phase: "task", work, progress: progressOf(tasks), ...(yield* snapshotPlan(run)) })
        gone = (yield* finish(run, work)) === "gone" ? gone + 1 : 0
        checked = false
      } else if (checked) return undefined
      else {
        yield* checkAll(run, "pre-wrap-up")
        checked = true
      }
    }
    return yield* new StopRun({ reason: `${maxGoneInARow} tasks in a row were reworded or removed while they ran.` })
  })

/** Commits the plan as it stands, and gives an account of it. */
const wrapUp = (run: ActiveRun): RunEffect<string> =>
  Effect.gen(function* () {
    const { tasks } = yield* readWholePlan(run.context.place.file)
    yield* run.save({ phase: "wrap-up", progress: progressOf(tasks) })
    yield* run.context.checkout.commitPlan("Update the plan", runTrailer(run.context.id))
    return summaryOf(tasks, run.position.decisions, run.baseline)
  })

const openPullRequest = (run: ActiveRun, command: string, summary: string): RunEffect =>
  Effect.gen(function* () {
    yield* run.save({ phase: "pull-request" })
    const { step, tail } = yield* publish(run, "pull-request", command, summary)
    const lastLine = clip(tail.slice(tail.lastIndexOf("\n") + 1), 500)
    yield* run.save({ step, pullRequest: step.green ? lastLine : undefined })
    if (!step.green) yield* new StopRun({ reason: `The pull request command failed with ${step.summary}. ${lastLine}` })
  })

const passCi = (run: ActiveRun, command: string, summary: string): RunEffect =>
  Effect.gen(function* () {
    const { maxRepairs = 3 } = run.context.options
    while (true) {
      yield* run.save({ phase: "ci" })
      const { step } = yield* publish(run, "ci", command, summary)
      const { repairs = 0 } = run.cursor
      if (step.green || repairs >= maxRepairs) {
        yield* run.save({ step })
        return step.green ? undefined : yield* new StopRun({ reason: `CI is red after ${count(repairs, "repair")}.` })
      }
      const work = yield* openSpan(run, { kind: "repair", next: "wait", returns: 0, spans: [] })
      yield* ask(run, work, ciFailed(step), {
        step,
        phase: "repair",
        repairs: repairs + 1,
        ...(yield* snapshotPlan(run))
      })
      yield* finish(run, run.cursor.work ?? work)
    }
  })

/** After a crash, ticks may be the agent's. After an orderly stop those were cleared, and any new one is a person's. */
const takeOver = (run: ActiveRun): RunEffect =>
  Effect.gen(function* () {
    const { checkout } = run.context
    const { work, boxes } = run.cursor
    yield* work === undefined ? checkout.refreshIgnored() : checkout.rememberIgnored()
    if (work === undefined && boxes === undefined) return
    const notes = yield* clearUnverifiedTicks(run, { continuesToCheck: work !== undefined })
    yield* run.save({ notes, boxes: work && (boxes ?? boxesOf(yield* tasksOf(run))) })
  })

/** The whole of a run. It gives what a person should still know, if anything. */
export const runPhases = (run: ActiveRun): RunEffect<string | undefined> =>
  Effect.gen(function* () {
    const { place, options, continues } = run.context
    yield* run.announce()
    yield* prepare(place)
    yield* takeOver(run)
    if (!continues && nextTask(yield* tasksOf(run), run.position.decisions) === undefined)
      return `Every task was ticked or jumped over already. ${(yield* closingNotes(run)) ?? ""}`.trim()

    if (run.baseline !== undefined) yield* run.emit({ type: "step", step: run.baseline })
    else if (options.check !== undefined) {
      const { step, results = [] } = yield* check(run, { kind: "baseline", ...everything("stage") })
      run.baseline = step
      yield* run.save({ step, ledger: fromBaseline(results, run.cursor.ledger ?? []) })
    }
    if (run.cursor.work !== undefined) yield* finish(run, run.cursor.work, true)
    yield* workThrough(run)

    const summary = yield* wrapUp(run)
    if (options.prCommand !== undefined && run.cursor.pullRequest === undefined)
      yield* openPullRequest(run, options.prCommand, summary)
    if (options.ciCommand !== undefined) yield* passCi(run, options.ciCommand, summary)
    yield* run.awaitUnpaused()
    // No run takes over from one that is done, and the ledger of a large suite would slow every listing.
    yield* run.save({ ledger: undefined })
    return yield* closingNotes(run)
  })
