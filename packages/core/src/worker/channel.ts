// A job's line to its execution and to the log.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { isOwnFault } from "../database/deadline.js"
import { Edit } from "../kernel/Edit.js"
import type { Head } from "../kernel/Head.js"
import type { Job } from "../kernel/work.js"
import { readable } from "../log/headsTable.js"
import type { PlacedDelta } from "../schema/events.js"
import type { Channel } from "../step/JobContext.js"
import { eventFrom } from "../store/history.js"
import { persist } from "./commit.js"
import type { Jobs } from "./Jobs.js"
import type { KnownSession } from "./SessionCache.js"
import { StreamedResponse } from "./StreamedResponse.js"
import { nowOn, type Worker } from "./Worker.js"

const never = (): boolean => false

export const makeChannel = (
  worker: Worker,
  session: KnownSession,
  jobs: Jobs,
  job: Job,
  latest: () => Head
): Channel => {
  const { events, store, database } = worker
  const { sessionId, key, claim, state } = latest()
  const send = ({ kind, text, index }: Parameters<Channel["stream"]>[0], place: PlacedDelta["place"]): void =>
    events.notify({
      type: "delta",
      sessionId,
      after: latest().state.seq,
      step: state.lastStep,
      kind,
      text,
      index,
      place
    })
  return {
    latest,
    report: (outcome) => jobs.report(job, outcome),
    stored: jobs.stored,
    fail: (error) => jobs.fail(Cause.fail(error)),
    onDecision: (listener) => jobs.onDecision(listener),
    eventAt: (seq, type) => persist(sessionId, eventFrom(store, latest(), seq, type), never),
    events: (from, to) => persist(sessionId, store.events(latest(), from, to), never),
    stream: (delta) => {
      // It comes from a user's model or tool, and its listeners trust the type.
      if (typeof delta.text !== "string") return
      if (job.type !== "callModel") return send(delta, undefined)
      session.streaming ??= new StreamedResponse(state.seq, worker.jobOptions.limits.responseBytes, send)
      session.streaming.add(delta)
    },
    transact: (index, work) =>
      persist(
        sessionId,
        database.writeAlone((tx) => {
          const lockIfOurs = Effect.flatMap(
            Effect.flatMap(
              Effect.suspend(() => events.lock(sessionId, tx)),
              readable
            ),
            (head) => {
              const { step } = head.state
              const isOpen = step?.number === state.lastStep && step.calls[index]?.result === undefined
              // The job just ends. Its execution learns why with its next write.
              return isOpen && head.key === key && head.claim.epoch === claim.epoch
                ? Effect.succeed(head)
                : Effect.interrupt
            }
          )
          return Effect.gen(function* () {
            yield* lockIfOurs
            const draft = yield* work
            // Read anew, because the work may have written to this very session.
            const edit = new Edit(yield* lockIfOurs, nowOn(worker))
            edit.append(draft)
            yield* events.append(edit.finish(), { locked: true })
            return draft
          })
        }),
        isOwnFault
      )
  }
}
