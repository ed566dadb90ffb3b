// The logs that a replay reads, from a database of any format, and a way to step through one of them.

import * as Effect from "effect/Effect"
import type { DriverService } from "../database/Driver.js"
import { readerOn } from "../database/Transaction.js"
import { catchUp, loadContext } from "../kernel/context.js"
import { emptyHead, refolded } from "../kernel/Edit.js"
import { isEvent } from "../kernel/events.js"
import type { Head, LogRef } from "../kernel/Head.js"
import type { History } from "../kernel/History.js"
import type { Asking, ErrorTag, Lookups } from "../kernel/lookups.js"
import { eventAt } from "../kernel/lookups.js"
import { applyChanges } from "../kernel/requestChanges.js"
import { sentRequest } from "../kernel/sentRequest.js"
import { emptyState } from "../kernel/stateValues.js"
import type { Answering, ErrorOf } from "../log/answering.js"
import { answering } from "../log/answering.js"
import { forEachPage, type ReadError, readEvents } from "../log/eventsTable.js"
import { notFound } from "../log/marks.js"
import { type MediaLookups, mediaLookupsIn } from "../log/mediaTable.js"
import { SessionDamaged, StorageError } from "../schema/errors.js"
import type { EventOf, SessionEvent, Type } from "../schema/events.js"
import type { ModelRequest } from "../schema/request.js"
import { formatOf } from "../store/migrate.js"

export type Log = ReadonlyArray<SessionEvent>

export interface Recording {
  /** The oldest first, so a session comes before its subagents and its forks. */
  readonly sessionIds: ReadonlyArray<string>
  /** Those that wait for something. A task may do so after its turn has ended. */
  readonly waiting: ReadonlySet<string>
  readonly read: (sessionId: string) => Effect.Effect<Log, ReadError>
  readonly lastEvent: (sessionId: string) => Effect.Effect<SessionEvent, ReadError>
  /** The files of one session, whichever log is named. */
  readonly filesOf: (sessionId: string) => MediaLookups
}

const firstFormatWithTasks = 3

/** It never writes. It reads only the columns that the database's format has, so an older database needs no migration. */
export const recordingIn = Effect.fnUntraced(function* (
  driver: DriverService
): Effect.fn.Return<Recording, StorageError> {
  const reader = readerOn(driver)
  const unmigrated = new StorageError({ reason: "incompatible", detail: "The database holds no tables of Rewake's." })
  const format = yield* formatOf(driver)
  if (format === 0) return yield* unmigrated
  const waiting = yield* format < firstFormatWithTasks
    ? Effect.succeed([])
    : reader.query<{ id: string }>(
        "SELECT id FROM rewake_logs WHERE log IN (SELECT log FROM rewake_waits WHERE status = 'pending')"
      )
  const rows = yield* reader.query<LogRef & { readonly seq: number }>(
    `SELECT log AS "key", id AS "sessionId", seq FROM rewake_logs ORDER BY log`
  )
  const logs = new Map(rows.map((row) => [row.sessionId, row]))
  const find = (id: string) => Effect.mapError(Effect.fromNullable(logs.get(id)), () => notFound(id))
  const files = mediaLookupsIn(reader)
  return {
    filesOf: (sessionId) => ({
      media: (_log, ids) => Effect.flatMap(find(sessionId), (log) => files.media(log, ids)),
      mediaData: (_log, id) => Effect.flatMap(find(sessionId), (log) => files.mediaData(log, id))
    }),
    sessionIds: [...logs.keys()],
    waiting: new Set(waiting.map(({ id }) => id)),
    read: Effect.fnUntraced(function* (sessionId) {
      const log = yield* find(sessionId)
      const events: Array<SessionEvent> = []
      yield* forEachPage(reader, log, log.seq, (page) => Effect.sync(() => events.push(...page.map(([each]) => each))))
      return events
    }),
    lastEvent: (sessionId) =>
      Effect.flatMap(find(sessionId), (log) =>
        Effect.flatMap(readEvents(reader, log, log.seq, log.seq), (events) =>
          Effect.orDie(Effect.fromNullable(events[0]))
        )
      )
  }
})

export const firstOf = <T extends Type>(events: Log, type: T): EventOf<T> | undefined =>
  events.find((event) => isEvent(event, type))

/** The events from the `step/start` at `seq` to that step's end, or to the log's. */
export const stepAt = (log: Log, seq: number): Log => {
  let end = seq
  for (let event = log[end]; event !== undefined && !isEvent(event, "step/end"); event = log[end]) end++
  return log.slice(seq, end)
}

/** A session as it was just after one of its events. The history is valid only until the playback moves on. */
export interface Moment {
  readonly head: Head
  readonly history: History
}

/** Moves forward through a log, with the folds that a worker uses. */
export class Playback {
  private head: Head
  private history: History | undefined
  private context = emptyState.context

  constructor(
    readonly sessionId: string,
    readonly log: Log,
    readonly files: MediaLookups
  ) {
    this.head = emptyHead({ sessionId, key: 0 })
  }

  read<A, Tag extends ErrorTag = never>(ask: () => Asking<A, Tag>): Effect.Effect<A, ReadError | ErrorOf<Tag>> {
    // A recording has no keys, and no other log to look into.
    const answers: Partial<Answering<Lookups>> = {
      ...this.files,
      events: (_log, from, to) => Effect.succeed(this.log.slice(from, to + 1)),
      findEvent: (_log, types, where, seq) => {
        const fits = (event: SessionEvent): boolean => types.some((type) => isEvent(event, type))
        return Effect.sync(() =>
          where === "upTo" ? this.log.slice(0, seq + 1).findLast(fits) : this.log.slice(seq + 1).find(fits)
        )
      },
      onceKey: () => Effect.succeed(undefined),
      onceShapes: () => Effect.succeed([]),
      head: notFound
    }
    return answering(answers, ask)
  }

  moveTo(seq: number): Effect.Effect<Moment, ReadError> {
    return Effect.gen(this, function* () {
      const { sessionId, history: known } = this
      const change = refolded(
        this.head,
        this.log.slice(this.head.state.seq + 1, seq + 1).map((event) => [event, ""])
      )
      if ("detail" in change)
        return yield* new SessionDamaged({ sessionId, detail: `an event is out of place: ${change.detail}.` })
      const head = change.after
      this.head = head
      const { context, headerSeq } = head.state
      const history = yield* this.read(() =>
        known !== undefined && context === this.context
          ? catchUp(head, known, seq)
          : loadContext(head, context, seq, head.state.tasks)
      )
      if (headerSeq !== undefined) history.header = yield* this.read(() => eventAt(head, headerSeq, "request/header"))
      this.history = history
      this.context = context
      return { head, history }
    })
  }
}

/**
 * The request that the model got in the step that has just started. It is `undefined` if the log has no response and no
 * failed attempt, because such a step may have ended before its request was stored.
 */
export const recordedRequest = ({ history }: Moment, step: Log): ModelRequest | undefined => {
  const wasSent = step.some(
    (event) =>
      isEvent(event, "assistant/message") || (isEvent(event, "assistant/attempt") && event.data.kind !== "handover")
  )
  const header = (firstOf(step, "request/header") ?? history.header)?.data
  if (!wasSent || header === undefined) return undefined
  const changes = firstOf(step, "request/changed")?.data
  return sentRequest(header, changes?.system, applyChanges(history, changes))
}
