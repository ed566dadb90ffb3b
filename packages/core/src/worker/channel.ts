// A job's line to its execution and to the log.

import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { Deadline } from "../database/alarms.js"
import { isOwnFault } from "../database/deadline.js"
import type { Transaction } from "../database/Transaction.js"
import { Edit } from "../kernel/Edit.js"
import type { Head } from "../kernel/Head.js"
import type { Job, Outcome } from "../kernel/work.js"
import { readable } from "../log/headsTable.js"
import type { SessionError } from "../schema/errors.js"
import type { Draft, EventOf, PlacedDelta, SessionEvent, Type } from "../schema/events.js"
import type { Channel, LastOutcome } from "../step/JobContext.js"
import type { Cancellation } from "../store/cancellationsTable.js"
import { addCancellation } from "../store/cancellationsTable.js"
import { eventFrom } from "../store/history.js"
import { persist } from "./commit.js"
import type { Jobs } from "./Jobs.js"
import type { KnownSession } from "./SessionCache.js"
import { StreamedResponse } from "./StreamedResponse.js"
import { nowOn, type Worker } from "./Worker.js"

/** What a channel needs of its execution. */
export interface Executing {
  readonly worker: Worker
  readonly session: KnownSession
  readonly jobs: Jobs
  /** As of the last decision. */
  readonly latest: Head
}

type Piece = Parameters<Channel["stream"]>[0]

const never = (): boolean => false

export class JobChannel implements Channel {
  private readonly atStart: Head

  constructor(
    private readonly execution: Executing,
    private readonly job: Job
  ) {
    this.atStart = execution.latest
  }

  latest(): Head {
    return this.execution.latest
  }

  report(outcome: Outcome): void {
    this.execution.jobs.report(this.job, outcome)
  }

  get stored(): Effect.Effect<void> {
    return this.execution.jobs.stored()
  }

  fail(error: SessionError): void {
    this.execution.jobs.fail(Cause.fail(error))
  }

  onDecision(listener: () => void): () => void {
    return this.execution.jobs.onDecision(listener)
  }

  watch(millis: number, lastOutcome: LastOutcome): Deadline {
    return this.execution.jobs.watch(this.job, millis, lastOutcome)
  }

  unwatch(): void {
    this.execution.jobs.unwatch(this.job)
  }

  eventAt<T extends Type>(seq: number, type: T): Effect.Effect<EventOf<T>, SessionError> {
    const { worker, latest } = this.execution
    return persist(latest.sessionId, eventFrom(worker.store, latest, seq, type), never)
  }

  events(from: number, to: number): Effect.Effect<ReadonlyArray<SessionEvent>, SessionError> {
    const { worker, latest } = this.execution
    return persist(latest.sessionId, worker.store.events(latest, from, to), never)
  }

  leaveToOthers(cancellation: Cancellation): Effect.Effect<void, SessionError> {
    const { worker, latest } = this.execution
    const added = worker.database.write(latest.sessionId, (tx) => addCancellation(tx, cancellation, Date.now()))
    return persist(latest.sessionId, added, never)
  }

  stream(delta: Piece): void {
    // It comes from a user's model or tool, and its listeners trust the type.
    if (typeof delta.text !== "string") return
    const { worker, session } = this.execution
    if (this.job.type === "callModel") {
      const { responseBytes } = worker.jobOptions.limits
      session.streaming ??= new StreamedResponse(this.atStart.state.seq, responseBytes, this.send.bind(this))
      session.streaming.add(delta)
    } else this.send(delta, undefined)
  }

  transact<D extends Draft, E, R>(index: number, work: Effect.Effect<D, E, R>): Effect.Effect<D, E | SessionError, R> {
    const { worker } = this.execution
    const written = worker.database.writeAlone((tx) =>
      Effect.gen(this, function* () {
        yield* this.lockIfOurs(index, tx)
        const draft = yield* work
        // Read anew, because the work may have written to this very session.
        const edit = new Edit(yield* this.lockIfOurs(index, tx), nowOn(worker))
        edit.append(draft)
        yield* worker.events.append(edit.finish(), { locked: true })
        return draft
      })
    )
    return persist(this.atStart.sessionId, written, isOwnFault)
  }

  private send({ kind, text, index }: Piece, place: PlacedDelta["place"]): void {
    const { worker, latest } = this.execution
    const { sessionId, key: log, state } = this.atStart
    const after = latest.state.seq
    worker.events.notify({ type: "delta", sessionId, log, after, step: state.lastStep, kind, text, index, place })
  }

  /** If the call is no longer this execution's to answer, the job just ends. Its execution learns why with its next write. */
  private lockIfOurs(index: number, tx: Transaction): Effect.Effect<Head, SessionError> {
    const { sessionId, key, claim, state } = this.atStart
    return Effect.flatMap(Effect.flatMap(this.execution.worker.events.lock(sessionId, tx), readable), (head) => {
      const { step } = head.state
      const isOpen = step?.number === state.lastStep && step.calls[index]?.result === undefined
      return isOpen && head.key === key && head.claim.epoch === claim.epoch ? Effect.succeed(head) : Effect.interrupt
    })
  }
}
