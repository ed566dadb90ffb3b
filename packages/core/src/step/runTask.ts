// The job that runs a task's durable tool, from its top until it ends or parks.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { decodeInput } from "../agent/toolInput.js"
import { eventAt } from "../kernel/lookups.js"
import type { Runnable } from "../kernel/work.js"
import type { SessionError } from "../schema/errors.js"
import type { JobContext } from "./JobContext.js"
import { finalResult } from "./results.js"
import { executeTool } from "./runCall.js"

export const runTask = Effect.fnUntraced(function* (
  job: JobContext,
  task: number
): Effect.fn.Return<void, SessionError> {
  const { channel, head, setup } = job
  const { data: call } = yield* channel.read(() => eventAt(head, task, "task/started"))
  const tool = setup.available.get(call.name)
  const decoded = tool?.durable ? yield* Effect.either(decodeInput(tool, call.input)) : undefined
  if (tool === undefined || decoded === undefined || Either.isLeft(decoded)) {
    const reason = `The worker has no durable tool ${JSON.stringify(call.name)} that takes the task's input.`
    return channel.report({ type: "needsCode", whose: { task }, reason })
  }
  const runnable: Runnable = { type: "run", index: call.index, mode: "retrace", call, decoded: decoded.right }
  const result = yield* executeTool(job, tool, runnable, { step: call.step, index: call.index, task })
  if (result !== undefined)
    channel.report({ type: "taskEnded", task, result: yield* finalResult(job, runnable, result) })
})
