// Picks the next task, given the decisions to jump over or defer others.
import type { Terms } from "../record/cursor.js"
import type { Decision, TaskKey } from "../record/views.js"
import type { Task } from "./parse.js"

type Decisions = ReadonlyArray<Decision>

export const sameKey = (a: TaskKey | undefined, b: TaskKey | undefined): boolean =>
  a?.text === b?.text && a?.occurrence === b?.occurrence

/** Tests whether a task is one of `keys`. */
export const among = (keys: ReadonlyArray<TaskKey>): ((task: TaskKey) => boolean) => {
  const idOf = ({ text, occurrence }: TaskKey): string => `${occurrence} ${text}`
  const ids = new Set(keys.map(idOf))
  return (task) => ids.has(idOf(task))
}

export const keyOf = ({ text, occurrence }: TaskKey): TaskKey => ({ text, occurrence })

export const termsOf = ({ text, occurrence, tests, alters }: Terms): Terms => ({ text, occurrence, tests, alters })

/** Those of `earlier` that the plan has lost, or that now declare something else. */
export const rewritten = (earlier: ReadonlyArray<Terms>, tasks: ReadonlyArray<Task>): ReadonlyArray<Terms> =>
  earlier.filter((old) => {
    const now = tasks.find((task) => sameKey(task, old))
    const kept = (key: "tests" | "alters"): boolean => old[key] === undefined || `${old[key]}` === `${now?.[key]}`
    return now === undefined || !kept("tests") || !kept("alters")
  })

/** The decision that stands for a task: the last one. */
export const decisionOn = (task: TaskKey, decisions: Decisions): Decision | undefined =>
  decisions.findLast((decision) => sameKey(decision.task, task))

const outstanding = (tasks: ReadonlyArray<Task>, decisions: Decisions): ReadonlyArray<Task> =>
  tasks.filter((task) => !task.done && decisionOn(task, decisions)?.kind !== "jump")

/** The open tasks that were not jumped over and wait for no other. */
export const readyTasks = (tasks: ReadonlyArray<Task>, decisions: Decisions): ReadonlyArray<Task> => {
  const open = outstanding(tasks, decisions)
  return open.filter((task) => {
    const after = decisionOn(task, decisions)?.after
    return after === undefined || !open.some((other) => sameKey(other, after))
  })
}

/** Unticking can leave tasks that wait for each other, and then the first of them goes. */
export const nextTask = (tasks: ReadonlyArray<Task>, decisions: Decisions): Task | undefined =>
  readyTasks(tasks, decisions)[0] ?? outstanding(tasks, decisions)[0]
