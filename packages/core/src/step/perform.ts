// Does a job that the kernel has asked for.

import * as Effect from "effect/Effect"
import { contextOf } from "../agent/sessionContext.js"
import { copyOf } from "../kernel/values.js"
import type { Job } from "../kernel/work.js"
import type { SessionError } from "../schema/errors.js"
import { answerInCode } from "./answerInCode.js"
import { brief } from "./brief.js"
import { callModel } from "./callModel.js"
import { cancelCall } from "./cancelCall.js"
import { checkCalls } from "./checkCalls.js"
import { compact } from "./compact.js"
import { withCurrentTools } from "./currentTools.js"
import { askHook } from "./hooks.js"
import type { JobContext } from "./JobContext.js"
import { runCall } from "./runCall.js"
import { runTask } from "./runTask.js"
import { screenInputs } from "./screenInput.js"
import { tendWorkspace } from "./tendWorkspace.js"

/** The first hook with guidance keeps the turn going. Without one, the guard ends it. */
const askAboutMistakes = Effect.fnUntraced(function* ({ head, setup, channel }: JobContext): Effect.fn.Return<void> {
  const { mistakes } = head.state
  for (const extension of setup.extensions) {
    const { onMistakes } = extension
    if (onMistakes === undefined || mistakes === undefined) continue
    const asked = askHook(extension, "onMistakes", copyOf(mistakes), (copy) => onMistakes(copy, contextOf(head)))
    const guidance = (yield* Effect.catchAll(asked, ({ detail }) => Effect.as(Effect.logWarning(detail), undefined)))
      ?.guidance
    if (guidance) return channel.report({ type: "guidance", text: String(guidance) })
  }
  channel.report({ type: "guidance", text: undefined })
})

export const perform = (job: Job, context: JobContext): Effect.Effect<void, SessionError> =>
  context.setup.changing === undefined || !usesTools.has(job.type)
    ? performWith(job, context)
    : Effect.flatMap(withCurrentTools(context), (current) => performWith(job, current))

const usesTools: ReadonlySet<Job["type"]> = new Set(["callModel", "checkCalls", "runCall"])

const performWith = (job: Job, context: JobContext): Effect.Effect<void, SessionError> => {
  switch (job.type) {
    case "callModel":
      return callModel(context)
    case "answerInCode":
      return answerInCode(context)
    case "checkCalls":
      return checkCalls(context, job.indexes)
    case "runCall":
      return runCall(context, job.runnable)
    case "runTask":
      return runTask(context, job.task)
    case "cancelCall":
      return cancelCall(context, job.callSeq)
    case "compact":
      return compact(context, job.trigger)
    case "screenInputs":
      return screenInputs(context, job.seqs)
    case "tendWorkspace":
      return tendWorkspace(context)
    case "brief":
      return brief(context)
    case "askAboutMistakes":
      return askAboutMistakes(context)
  }
}
