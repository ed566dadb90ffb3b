// A plan run, its checks and its decisions as text for the terminal.
import type { Decision, Failure, Run, Step } from "rewake/loop"
import { durationText } from "../terminal/describe.js"
import { bold, brief, dim, green, lines, red, type Text, yellow } from "../terminal/text.js"

const barWidth = 16
const failuresShown = 10

export const runStateText = (state: Run["state"]): Text =>
  ({ running: green, paused: yellow, stopped: red, done: dim })[state](state)

export const progressText = ({ progress }: Run): string =>
  progress === undefined ? "" : `${progress.done}/${progress.total}`

const barText = ({ progress }: Run): Text => {
  const share = progress === undefined || progress.total < 1 ? 0 : progress.done / progress.total
  const filled = Math.round(Math.min(1, Math.max(0, share)) * barWidth)
  return [green("█".repeat(filled)), dim("░".repeat(barWidth - filled))]
}

const verdictText = (step: Step): Text => {
  if (step.kind === "baseline" && !step.interrupted) return dim("·")
  return step.green ? green("✓") : red("✗")
}

/** The one line that a terminal keeps up to date: progress, the current task and the last check. */
export const liveText = (run: Run, last: Step | undefined): Text => [
  [barText(run), " ", progressText(run), " ", run.state === "paused" ? yellow("paused ") : ""],
  run.task === undefined ? run.phase : bold(brief(run.task.text, 40)),
  last === undefined ? "" : ["  ", verdictText(last), dim(" ", last.kind, ": ", brief(last.summary, 60))]
]

const failureText = ({ file, name, message, passedAlone }: Failure): Text => [
  "      ",
  brief(file === undefined || file === name ? name : `${file}: ${name}`, 160),
  passedAlone === undefined
    ? dim(message === "" ? "" : ` (${brief(message, 100)})`)
    : yellow(` passes alone; it was file ${passedAlone.position}, after ${passedAlone.before.join(", ") || "none"}`)
]

export const stepLine = (step: Step): Text => {
  const widened = step.reason === "trigger" || step.reason === "no-module-tests" ? ` [full: ${step.reason}]` : ""
  const scope = step.scope === "full" ? widened : ` [${step.scope}: ${brief(step.tests.join(", "), 60)}]`
  const source = step.inheritedFrom === undefined ? durationText(step.durationMs) : `from ${step.inheritedFrom}`
  return ["  ", verdictText(step), " ", step.kind, scope, ": ", step.summary, dim(" · ", source)]
}

/** A step with what went wrong in it. */
export const stepText = (step: Step): Text => {
  const failures = [...step.newFailures, ...step.failures.filter(({ passedAlone }) => passedAlone !== undefined)]
  return lines([
    stepLine(step),
    ...step.faults.map((fault) => ["      ", brief(fault, 300)]),
    ...failures.slice(0, failuresShown).map(failureText),
    ...(failures.length > failuresShown ? [dim(`      and ${failures.length - failuresShown} more`)] : []),
    ...(step.outputTail ? step.outputTail.split("\n") : []).slice(-8).map((line) => dim("      │ ", line.slice(0, 200)))
  ])
}

export const decisionText = ({ kind, task, after, reason }: Decision): Text => [
  yellow(kind === "jump" ? "Jumped over " : "Deferred "),
  brief(task.text),
  after === undefined ? "" : [yellow(" until after "), brief(after.text)],
  dim(": ", brief(reason, 300))
]
