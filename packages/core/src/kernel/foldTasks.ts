// The part of the fold that starts and ends tasks, and changes the session's agent.

import { kindOf } from "#shared/waitKinds"
import type { DataOf } from "../schema/events.js"
import { holdKey, markOf, noteResult } from "./foldEffects.js"
import type { Folding } from "./foldStep.js"
import { openStage } from "./foldStep.js"
import { park, removeWaits } from "./foldWaits.js"
import { noteCancellation } from "./foldWork.js"
import { asDurable, isDone, isOwnedBy, taskOf } from "./stages.js"
import type { Stage, State, Task, Wait } from "./state.js"
import { firstAgentOf, must } from "./state.js"
import { callHash } from "./values.js"

const briefLength = 120

export const briefOf = (input: unknown): string => {
  const json = JSON.stringify(input) ?? "null"
  return json.length > briefLength ? `${json.slice(0, briefLength).toWellFormed()}…` : json
}

export const foldTaskStarted = (session: Folding, data: DataOf<"task/started">): void => {
  const { state, facts } = session
  const { name, input, owner, subagent, child, queued, cancellable, hooked, traceparent, allowances } = data
  const id = state.seq
  must(owner === undefined || asDurable(openStage(state, owner)) !== undefined, "its owner is no durable tool")
  const mark = subagent === undefined ? markOf(data, true) : undefined
  const stage: Stage = { is: "durable", startedSeq: id, child, cancellable, mark, hooked: hooked || undefined }
  const takesMessages = (subagent !== undefined && !subagent.isWorkflow) || undefined
  const inBackground = owner === undefined && { agent: facts.agent, brief: briefOf(input), takesMessages }
  const task = { id, name, stage, owner, queued, traceparent, ...inBackground }
  state.tasks = (state.tasks ?? []).concat(task)
  // What a task delegates has that task's allowances, which may be an earlier turn's.
  if (owner?.task === undefined) state.allowances = allowances?.slice(facts.parent?.allowances?.length)
  holdKey(session, { ...data, task: id })
  if ((child ?? queued) !== undefined) park(state, { task: id })
}

export const foldDequeued = ({ state }: Folding, { task: id, child }: DataOf<"task/dequeued">): void => {
  const task = taskOf(state, id)
  const from = asDurable(task?.stage)
  must(task?.queued !== undefined && from !== undefined, `the task ${id} is not queued`)
  const stage: Stage = child === undefined ? from : { is: "parked", from: { ...from, child } }
  state.tasks = state.tasks?.with(state.tasks.indexOf(task), { ...task, queued: undefined, stage })
}

const isAwaited = (wait: Wait, task: Task): boolean =>
  wait.awaits === undefined ? isOwnedBy(task, wait) : wait.awaits.tasks.includes(task.id)

const isOver = ({ tasks = [] }: State, wait: Wait): boolean =>
  (wait.awaits === undefined ? wait.lagMillis === undefined : wait.awaits.any === true) ||
  !tasks.some((task) => isAwaited(wait, task))

export const foldTaskEnded = (session: Folding, data: DataOf<"task/ended">): void => {
  const { state } = session
  const task = taskOf(state, data.task)
  must(task !== undefined, `the task ${data.task} is not open`)
  const left = state.tasks?.toSpliced(state.tasks.indexOf(task), 1)
  state.tasks = left?.length ? left : undefined
  removeWaits(session, (wait) => wait.task === task.id)
  const concerns = (wait: Wait): boolean => kindOf(wait).isForTasks === true && isAwaited(wait, task)
  removeWaits(session, (wait) => concerns(wait) && isOver(state, wait), "answered")
  const lagging = state.waits.findIndex((wait) => wait.lagMillis && wait.deadline === undefined && concerns(wait))
  const wait = state.waits[lagging]
  if (wait !== undefined)
    state.waits = state.waits.with(lagging, { ...wait, deadline: state.time + (wait.lagMillis ?? 0) })
  const hash = asDurable(task.stage)?.mark?.hash ?? callHash(task.name, null)
  noteResult(session, { name: task.name, hash, stage: task.stage }, data)
  if (data.code === "TASK_CANCELLED" && task.queued === undefined) noteCancellation(state, task.stage)
}

/** What was counted against one agent's model and tools is not held against the next. */
export const foldAgentChanged = (session: Folding, { agent }: DataOf<"agent/changed">): void => {
  const { state, facts } = session
  const { turn, step } = state
  must(step === undefined || (step.handoff === agent && step.calls.every(isDone)), "the open step has not handed off")
  session.facts = { ...facts, agent, firstAgent: firstAgentOf(facts) }
  state.step = step && { ...step, handoff: undefined }
  state.turn = turn && { ...turn, handoffs: (turn.handoffs ?? 0) + 1 }
  state.retry = state.mistakes = state.repeats = state.tokensCounted = undefined
}
