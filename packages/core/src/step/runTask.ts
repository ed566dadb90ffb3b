// The job that runs a task's durable tool, from its top until it ends or parks. For a subagent, it shows hooks the answer.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { decodeInput } from "../agent/toolInput.js"
import { answerAt } from "../kernel/commands/subagentAnswers.js"
import { eventAt } from "../kernel/lookups.js"
import { answeredSeqOf, asDurable, taskOf } from "../kernel/stages.js"
import { firstAgentOf } from "../kernel/state.js"
import type { Result, Runnable } from "../kernel/work.js"
import type { SessionError } from "../schema/errors.js"
import type { DataOf } from "../schema/events.js"
import type { JobContext } from "./JobContext.js"
import { finalResult, hooked } from "./results.js"
import { executeTool } from "./runCall.js"

type TaskJob = JobContext & { readonly task: DataOf<"task/started"> }

/** A task goes on with the agent and the metadata that it began with, whatever has become of its session since. */
export const jobForTask = Effect.fnUntraced(function* (
  job: JobContext,
  id: number
): Effect.fn.Return<Either.Either<TaskJob, string>, SessionError> {
  const { channel, head, options } = job
  const { data: task } = yield* channel.read(() => eventAt(head, id, "task/started"))
  const { agent = head.facts.agent } = taskOf(head.state, id) ?? {}
  const setup = agent === job.setup.agent.name ? job.setup : options.setupOf({ ...head.facts, agent })
  if (setup === undefined) return Either.left(`The worker lacks the agent ${agent}, which began the task.`)
  const metadata = { ...head.facts.metadata, ...task.metadata }
  const facts = { ...head.facts, agent, firstAgent: firstAgentOf(head.facts), metadata, turnOptions: undefined }
  return Either.right({ ...job, setup, task, head: { ...head, facts } })
})

/** Says why not, if the worker's code can't take the task. */
export const runnableOf = Effect.fnUntraced(function* ({ setup, task: call }: TaskJob) {
  const tool = setup.available.get(call.name)
  const decoded = tool?.durable ? yield* Effect.either(decodeInput(tool, call.input)) : undefined
  if (tool === undefined || decoded === undefined || Either.isLeft(decoded))
    return yield* Effect.fail(
      `The worker has no durable tool ${JSON.stringify(call.name)} that takes the task's input.`
    )
  const started = { ...call, durable: true }
  const runnable: Runnable = { type: "run", index: call.index, mode: "retrace", call: started, decoded: decoded.right }
  return { tool, runnable }
})

const resultOf = Effect.fnUntraced(function* (
  job: TaskJob,
  id: number
): Effect.fn.Return<Result | undefined, SessionError | string> {
  const { channel, head, task } = job
  const stage = asDurable(taskOf(head.state, id)?.stage)
  const [child, answerSeq] = [stage?.child, answeredSeqOf(stage)]
  if (child !== undefined && answerSeq !== undefined)
    return yield* hooked(job, task, yield* channel.read(() => answerAt(head, child, answerSeq)))
  const { tool, runnable } = yield* runnableOf(job)
  const result = yield* executeTool(job, tool, runnable, { step: task.step, index: task.index, task: id })
  return result && (yield* finalResult(job, runnable, result))
})

export const runTask = (given: JobContext, task: number): Effect.Effect<void, SessionError> => {
  const { channel } = given
  const run = (job: TaskJob): Effect.Effect<void, SessionError | string> =>
    Effect.map(
      resultOf(job, task),
      (result) => result && channel.report({ type: "taskEnded", task, result, inherited: job.task })
    )
  return Effect.catchAll(Effect.flatMap(Effect.flatten(jobForTask(given, task)), run), (reason) =>
    typeof reason === "string"
      ? Effect.sync(() => channel.report({ type: "needsCode", whose: { task }, reason }))
      : Effect.fail(reason)
  )
}
