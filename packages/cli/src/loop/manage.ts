// The commands that read and control plan runs.

import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Loop, type Run, type RunDamaged, type Step } from "rewake/loop"
import { kindOf } from "#shared/waitKinds"
import { ExitStatus, exitWith, Failure, wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { clientLayer, readerLayer } from "../runtime/database.js"
import { hintFor } from "../sessions/hint.js"
import { durationText, timeText } from "../terminal/describe.js"
import { brief, columns, dim, lines, red, type Text, yellow } from "../terminal/text.js"
import { waitText } from "../terminal/waits.js"
import { withRepositoryDatabase } from "./database.js"
import { decisionText, progressText, runStateText, stepLine, stepText } from "./describe.js"
import { waitingOf } from "./waiting.js"

interface RunFlags extends SharedFlags {
  readonly run: string | undefined
}

const none = "There are no plan runs here yet."
const stepsShown = 10

const withLoop = <A, E, R>(
  given: SharedFlags,
  runtime: typeof readerLayer | typeof clientLayer,
  use: (loop: Loop["Type"], flags: SharedFlags) => Effect.Effect<A, E, R>,
  ifUnused: Effect.Effect<void, Failure, Output> = new Failure({ message: none })
) =>
  Effect.gen(function* () {
    const { flags, unused } = yield* withRepositoryDatabase(given)
    if (unused) return yield* ifUnused
    const layer = Layer.provideMerge(Loop.layer, runtime(flags))
    yield* Effect.provide(
      Effect.flatMap(Loop, (loop) => use(loop, flags)),
      layer
    )
  })

const reportDamage = (damaged: ReadonlyArray<RunDamaged>) =>
  Effect.flatMap(Output, (output) => Effect.forEach(damaged, ({ message }) => output.note([red("rewake: "), message])))

/** The run that was named, or the only live one, or the last. */
const chosen = (loop: Loop["Type"], named: string | undefined) =>
  Effect.gen(function* () {
    if (named !== undefined) return named
    const { runs, damaged } = yield* loop.list()
    yield* reportDamage(damaged)
    const live = runs.filter(({ state }) => state === "running" || state === "paused")
    if (live.length > 1)
      return yield* wrongUsage(
        `Name one of the live runs: ${live.map(({ id, plan }) => `${id} (${plan})`).join(", ")}.`
      )
    return (live[0] ?? runs[0])?.id ?? (yield* new Failure({ message: damaged.length > 0 ? "" : none }))
  })

const statusText = (run: Run, steps: ReadonlyArray<Step>): Text => {
  const facts: ReadonlyArray<readonly [string, Text | undefined]> = [
    ["Run", run.id],
    ["State", [runStateText(run.state), run.reason === undefined ? "" : `. ${brief(run.reason, 400)}`]],
    ["Plan", [run.plan, dim(" ", run.file)]],
    ["Branch", [run.branch, dim(" ", run.worktree)]],
    ["Origin", run.origin],
    ["Started", timeText(run.startedAt)],
    ["Phase", run.phase],
    ["Ticked", progressText(run)],
    ["Task", run.task && [brief(run.task.text, 200), dim(` (line ${run.task.line})`)]],
    ["Session", run.sessionId],
    ["Pull request", run.pullRequest]
  ]
  const shown = steps.slice(-stepsShown)
  return lines([
    ...columns(facts.flatMap(([name, value]) => (value ? [[dim(name), value]] : []))),
    ...run.decisions.map(decisionText),
    ...(steps.length > shown.length ? [dim(`  ${steps.length - shown.length} earlier steps are in --json`)] : []),
    ...shown.map((step) => (step === shown.at(-1) ? stepText(step) : stepLine(step)))
  ])
}

export const status = (given: RunFlags) =>
  withLoop(given, readerLayer, (loop, flags) =>
    Effect.gen(function* () {
      const [output, hint] = [yield* Output, yield* hintFor(flags)]
      const run = yield* loop.get(yield* chosen(loop, given.run))
      const steps = yield* loop.steps(run.id)
      const { approvals, waits } = yield* waitingOf(run)
      yield* output.print({ ...run, approvals, waits, steps }, statusText(run, steps))
      for (const { tool, sessionId } of approvals)
        yield* output.say([yellow(`${tool} needs approval: `), hint("show", sessionId)])
      for (const wait of waits.filter((wait) => kindOf(wait).takes !== "decision"))
        yield* output.say([yellow(`Waiting for ${waitText(wait)}`), "\n", hint("show", wait.sessionId)])
    })
  )

const table = (runs: ReadonlyArray<Run>, now: number): Text =>
  lines(
    columns([
      ["ID", "STATE", "PHASE", "TICKED", "PLAN", "BRANCH", "STARTED", "TASK"].map((title) => dim(title)),
      ...runs.map((run) => [
        ...[run.id, runStateText(run.state), run.phase, progressText(run), brief(run.plan, 40), brief(run.branch, 32)],
        ...[`${durationText(now - run.startedAt)} ago`, brief(run.task?.text ?? "", 40)]
      ])
    ])
  )

const sayNone = Effect.flatMap(Output, (output) => output.note(none))

export const list = (flags: SharedFlags) =>
  withLoop(
    flags,
    readerLayer,
    (loop) =>
      Effect.gen(function* () {
        const output = yield* Output
        const { runs, damaged } = yield* loop.list()
        if (runs.length + damaged.length === 0) yield* sayNone
        if (output.json) yield* Effect.forEach(runs, (run) => output.print(run, ""))
        else if (runs.length > 0) yield* output.say(table(runs, yield* Clock.currentTimeMillis))
        yield* reportDamage(damaged)
        if (damaged.length > 0) yield* exitWith(ExitStatus.failed)
      }),
    sayNone
  )

const control = (action: "pause" | "resume" | "stop") => (flags: RunFlags) =>
  withLoop(flags, clientLayer, (loop) =>
    Effect.gen(function* () {
      const run = yield* loop[action](yield* chosen(loop, flags.run))
      yield* (yield* Output).print(run, [`Run ${run.id} of ${run.plan} is `, runStateText(run.state), "."])
    })
  )

export const pause = control("pause")
export const resume = control("resume")
export const stop = control("stop")

export const forget = ({ run, ...flags }: SharedFlags & { readonly run: string }) =>
  withLoop(flags, clientLayer, (loop) =>
    Effect.gen(function* () {
      yield* loop.forget(run)
      yield* (yield* Output).print({ forgotten: run }, `Forgot ${run}. Its next run starts afresh, on any branch.`)
    })
  )
