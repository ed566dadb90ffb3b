// The texts that a run sends to its sessions, and the reading of their decisions.
import { titleOf } from "../evidence/ledger.js"
import { decisionOn } from "../plan/order.js"
import type { Task } from "../plan/parse.js"
import type { Terms, Work } from "../record/cursor.js"
import type { Decision, Step, TaskKey } from "../record/views.js"
import { clip, count } from "../text.js"

const failuresShown = 20

const paragraphs = (...parts: ReadonlyArray<string | false | undefined>): string => parts.filter(Boolean).join("\n\n")

/** A fence that nothing inside it can close. */
const fenced = (text: string): string => {
  const longest = (text.match(/`{3,}/g) ?? []).reduce((most, { length }) => Math.max(most, length), 2)
  return `${"`".repeat(longest + 1)}\n${text.trimEnd()}\n${"`".repeat(longest + 1)}`
}

/** What a new session is told first. */
export const briefing = (file: string, plan: string, message: string): string =>
  paragraphs(
    `You are working through the plan in ${file}, unattended: nobody can answer questions.`,
    fenced(plan),
    "Leave the plan's tasks, the check's scripts and the git history alone. When you end your turn, your changes are committed and checked.",
    message
  )

export const assignment = (work: Work, deferred: Decision | undefined): string =>
  paragraphs(
    `Your task (line ${work.task?.line}): ${work.task?.text}`,
    Boolean(work.task?.tests?.length) && `Its tests, which must all run and pass: ${work.task?.tests?.join(", ")}`,
    work.task?.alters?.length
      ? `Delete, rename or skip no test but these: ${work.task.alters.join(", ")}`
      : "Delete, rename or skip no existing test.",
    deferred !== undefined && `An earlier attempt was undone and put off until now: ${deferred.reason}`,
    work.spans.length > 1 && "An earlier attempt did not get it done. What it changed is still in the working tree.",
    "Do only this task. Every other item with a box gets a session of its own.",
    "If you can't do it, end your answer with this line:\nnot done: YOUR REASON"
  )

/** The reason, if an answer's last line says that the task is not done. */
export const readRefusal = (answer: string): string | undefined => {
  const said = /(?:^|\n)[ \t>*_`]*not done[ *_`]*:[ *_`]*(\S.*)$/i.exec(answer.trimEnd())?.[1]
  return said && clip(said, 1000)
}

export const planRewritten = (tasks: ReadonlyArray<Terms>): string => {
  const declared = (key: string, values: ReadonlyArray<string> = []): string =>
    values.length === 0
      ? ""
      : ` ${key}=${values.map((value) => (/[\s,]/.test(value) ? `"${value}"` : value)).join(",")}`
  return paragraphs(
    "You removed or changed these tasks of the plan. Put them back as they were.",
    fenced(
      tasks
        .map(({ text, tests, alters }) => `- [ ] ${text}${declared("tests", tests)}${declared("alters", alters)}`)
        .join("\n")
    )
  )
}

export const goOn = "Your last turn was cut short. Go on from where the work stands."

export const commitRefused = (said: string): string =>
  paragraphs("Your changes could not be committed. Mend what this complains of.", fenced(said))

export const checkFailed = (step: Step): string =>
  paragraphs(
    `The ${step.kind} check failed: ${step.summary}. Its command is:`,
    fenced(step.command),
    ...step.faults,
    step.newFailures.length > 0 && "These failures are new, have changed, or are in the task's own tests:",
    ...step.newFailures
      .slice(0, failuresShown)
      .map((failure) => `${titleOf(failure)}\n${fenced([failure.message, ...failure.lines].join("\n"))}`),
    step.newFailures.length > failuresShown && `And ${step.newFailures.length - failuresShown} more.`,
    step.outputTail !== undefined && `The end of its output:\n${fenced(step.outputTail)}`,
    "Mend the cause. Don't delete, skip or weaken a test to get past it."
  )

export const ciFailed = (step: Step): string =>
  paragraphs(
    `The plan's work is committed, and CI is red (${step.summary}). The end of its output:`,
    fenced(step.outputTail ?? ""),
    "Mend the cause. Don't delete, skip or weaken a test to get past it."
  )

export const question = (trouble: string, offered: ReadonlyArray<TaskKey>): string =>
  paragraphs(
    `${trouble} Its changes will be undone. Change nothing more, and decide what becomes of it.`,
    "To leave it undone and go on, answer with this line:\njump: YOUR REASON",
    offered.length > 0 &&
      "To try it again after one of the tasks below, answer with this line:\ndefer NUMBER: YOUR REASON",
    offered.map(({ text }, index) => `${index + 1}. ${clip(text, 200)}`).join("\n")
  )

/** The last line of an answer that is a decision with a reason, whatever Markdown is around it. */
export const readAnswer = (
  answer: string,
  offered: ReadonlyArray<TaskKey>
): Pick<Decision, "kind" | "after" | "reason"> | undefined => {
  const lines = answer.matchAll(/^[ \t>*_`-]*(?:jump|defer[ a-z#]*(\d+))[ *_`]*[:–—-][\s*_`]*(\S.*)$/gim)
  const [, number, said] = [...lines].at(-1) ?? []
  if (said === undefined) return undefined
  const reason = clip(said.trim(), 1000)
  if (number === undefined) return { kind: "jump", reason }
  const after = offered[Number(number) - 1]
  return after && { kind: "defer", after, reason }
}

/** An account of the plan in Markdown, for the pull request. */
export const summaryOf = (
  tasks: ReadonlyArray<Task>,
  decisions: ReadonlyArray<Decision>,
  baseline: Step | undefined
): string => {
  const lineOf = (task: Task): string => {
    const decision = task.done ? undefined : decisionOn(task, decisions)
    return `- [${task.done ? "x" : " "}] ${task.text}${decision === undefined ? "" : ` (not done: ${decision.reason})`}`
  }
  const red = baseline?.failures.length ?? 0
  return paragraphs(tasks.map(lineOf).join("\n"), red > 0 && `Already red before this work: ${count(red, "test")}.`)
}
