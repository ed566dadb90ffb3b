// The job that runs a durable tool's `onCancel`, after an interrupt has ended its call.
import * as Effect from "effect/Effect"
import { describeCause } from "../agent/describe.js"
import { decodeInput } from "../agent/toolInput.js"
import { isEvent } from "../kernel/events.js"
import { Journal } from "../kernel/Journal.js"
import { copyOf } from "../kernel/values.js"
import type { SessionError } from "../schema/errors.js"
import type { JobContext } from "./JobContext.js"
import { callOf, withinTimeout, withSignal } from "./toolCall.js"

/** The session's next turn waits for it, so it has a limit even if its tool has none. */
const defaultTimeout = "1 minute"

export const cancelCall = Effect.fnUntraced(function* (
  job: JobContext,
  callSeq: number
): Effect.fn.Return<void, SessionError> {
  const { channel, head, setup } = job
  const { name, index, input, idempotencyKey } = (yield* channel.eventAt(callSeq, "tool/call")).data
  const journal = new Journal(index)
  for (const event of yield* channel.events(callSeq, head.state.seq)) {
    if (isEvent(event, "step/end")) break
    journal.add(event)
  }
  const finished = [...journal.steps].filter(([, { result }]) => result?.outcome === "done")
  const steps = Object.fromEntries(finished.map(([step, { result }]) => [step, copyOf(result?.value)]))
  const tool = setup.available.get(name)
  const onCancel = tool?.onCancel
  const run =
    tool === undefined || onCancel === undefined
      ? Effect.fail("This worker has no onCancel for the tool.")
      : Effect.flatMap(decodeInput(tool, input), (decoded) =>
          withinTimeout(
            tool.timeout ?? defaultTimeout,
            withSignal({ ...callOf(job, index, idempotencyKey), steps }, (call) => onCancel(decoded, call))
          )
        )
  const error = yield* Effect.matchCause(run, {
    onSuccess: () => undefined,
    onFailure: (cause) => describeCause(cause).slice(0, 4000)
  })
  channel.report({ type: "cancelled", callSeq, error })
  if (error !== undefined) yield* Effect.logWarning(`onCancel of the tool ${name} failed. The session's log says why.`)
})
