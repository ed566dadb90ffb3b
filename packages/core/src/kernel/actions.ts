// The calls that the kernel carries out by itself, since all that they do is in the log. Each is stored with its result.

import { kindOf } from "#shared/waitKinds"
import { allowancesFor } from "./allowances.js"
import type { Edit } from "./Edit.js"
import { failure, text } from "./messages.js"
import { answeredSeqOf, asDurable } from "./stages.js"
import type { State, Task } from "./state.js"
import { inheritedFrom } from "./subagents.js"
import { backgroundTasks, cancelTask, describeTask, startTask } from "./tasks.js"
import { beginWait } from "./waits.js"
import type { Action, Result, Runnable, Situation } from "./work.js"

const said = (words: string): Result => ({ content: text(words) })

const toBackground = (edit: Edit, runnable: Runnable, callId: string, situation: Situation): Result => {
  const { policy, newId, trace } = situation
  const { index, subagent } = runnable
  const { name, input, idempotencyKey, once, cancellable, inspectable } = runnable.call
  const request = {
    ...{ step: edit.state.lastStep, index, name, input, callId, idempotencyKey, once, cancellable, inspectable },
    ...(subagent && { subagent, hooked: policy.hooksResults || undefined }),
    ...inheritedFrom(edit, trace?.current()),
    allowances: allowancesFor(edit, policy)
  }
  const id = startTask(edit, request, policy.taskConcurrency, newId)
  const how = edit.state.tasks?.at(-1)?.queued === undefined ? "has started" : "is queued, and will start"
  return said(`The task ${id} ${how} in the background. Its result will come as a message, even after your turn ends.`)
}

const standingOf = ({ waits }: State, { id, queued }: Task): string => {
  if (queued !== undefined) return "is queued"
  const wait = waits.find((each) => each.task === id && !kindOf(each).isForChild)
  return wait === undefined ? "is running" : `waits for ${kindOf(wait).subject}`
}

const listOf = (state: State, tasks: ReadonlyArray<Task>): string =>
  tasks.map((task) => `- The ${describeTask(task)} ${standingOf(state, task)}.`).join("\n")

/** The result of a call that has waited for these tasks. */
const afterWaiting = (state: State, awaited: ReadonlyArray<number>): Result => {
  const open = backgroundTasks(state).filter(({ id }) => awaited.includes(id))
  const ended = awaited.filter((id) => !open.some((task) => task.id === id))
  const lines = [
    ended.length > 0 &&
      `These tasks are not running: ${ended.join(", ")}. Any result that you lack follows as a message.`,
    open.length > 0 && `These have not ended:\n${listOf(state, open)}`
  ]
  return said(lines.filter(Boolean).join("\n") || "No task is running.")
}

/** Answers each such call whose wait is over, whatever has ended that. */
export const endAwaiting = (edit: Edit): void => {
  const { step, lastStep } = edit.state
  step?.calls.forEach(({ stage }, index) => {
    if (stage.is === "durable" && stage.awaits !== undefined)
      edit.append({ type: "tool/result", data: { step: lastStep, index, ...afterWaiting(edit.state, stage.awaits) } })
  })
}

const awaitedBy = (state: State, { tasks }: Extract<Action, { is: "wait" }>): ReadonlyArray<number> =>
  tasks ?? backgroundTasks(state).map(({ id }) => id)

/** Gives nothing if the call has to wait. */
const wait = (edit: Edit, index: number, action: Extract<Action, { is: "wait" }>): Result | undefined => {
  const { state } = edit
  const tasks = awaitedBy(state, action)
  const open = backgroundTasks(state).filter(({ id }) => tasks.includes(id)).length
  if (open === 0 || (action.any && open < new Set(tasks).size)) return afterWaiting(state, tasks)
  const awaits = { tasks, any: action.any || undefined }
  beginWait(edit, { key: `tasks:${state.lastStep}.${index}`, kind: "tasks", index, awaits }, action.timeoutMillis)
  edit.append({ type: "durable/parked", data: { step: state.lastStep, index } })
  return undefined
}

const sendMessage = (edit: Edit, task: Task, message: string, newId: () => string): Result => {
  const stage = asDurable(task.stage)
  const refused = (why: string): Result =>
    failure("TOOL_FAILED", `The message was not sent. The task ${task.id} ${why}.`)
  if (!task.takesMessages) return refused("is done by code, and not by a model")
  if (stage?.child === undefined) return refused("has not started. Cancel it and start another, or try again later")
  if (answeredSeqOf(stage) !== undefined) return refused("has just ended")
  const input = { id: `message-${newId()}`, content: text(message), delivery: "steer", resume: true } as const
  edit.related.push({ type: "messageChild", sessionId: stage.child, input: { ...input, automatic: true } })
  return said(`The task ${task.id} gets the message before its next step.`)
}

const onTask = (edit: Edit, action: Extract<Action, { task: number }>, { newId }: Situation): Result => {
  const task = backgroundTasks(edit.state).find(({ id }) => id === action.task)
  if (task === undefined) return failure("TOOL_FAILED", `No task ${action.task} is running. It may have ended.`)
  if (action.is === "message") return sendMessage(edit, task, action.message, newId)
  cancelTask(edit, task, "The model asked for that.")
  return said(
    `The task ${task.id} is cancelled.${task.queued === undefined ? " It may have done part of its work." : ""}`
  )
}

/** Records the call and does what it asks. Gives its result, unless it waits. */
export const act = (edit: Edit, runnable: Runnable, action: Action, situation: Situation): Result | undefined => {
  const { state } = edit
  const { index, call } = runnable
  const { name, input, idempotencyKey } = call
  const data = { step: state.lastStep, index, name, input, idempotencyKey, inspectable: true }
  const record = (more?: Partial<Runnable["call"]>): number =>
    edit.append({ type: "tool/call", data: { ...data, ...more } })
  switch (action.is) {
    case "background":
      record({ background: true })
      return toBackground(edit, runnable, action.callId, situation)
    case "handOff": {
      const earlier = state.step?.handoff
      if (earlier !== undefined)
        return failure("TOOL_FAILED", `This step has handed the session to ${earlier} already.`)
      const { tokenBudget, output } = situation.policy
      const hasPromises =
        edit.facts.firstAgent === undefined && (tokenBudget.turn ?? tokenBudget.session ?? output) !== undefined
      record({ handoff: action.agent, promised: hasPromises ? { tokenBudget, output } : undefined })
      return said(`The conversation is handed to the agent ${action.agent}, who goes on from here.`)
    }
    case "load":
      record()
      return { ...said(action.text), loaded: action.names.length > 0 ? action.names : undefined }
    case "list":
      record()
      return said(listOf(state, backgroundTasks(state)) || "No task is running.")
    case "wait":
      record({ durable: true, awaits: awaitedBy(state, action) })
      return wait(edit, index, action)
    default:
      record()
      return onTask(edit, action, situation)
  }
}
