// The logs that a replay reads, from a database of any format, and a way to step through one of them.

import * as Effect from "effect/Effect"
import type { DriverService } from "../database/Driver.js"
import { dialects } from "../database/dialect.js"
import { Edit } from "../kernel/Edit.js"
import { isEvent } from "../kernel/events.js"
import { type Head, unclaimed } from "../kernel/Head.js"
import type { History } from "../kernel/History.js"
import { applyChanges } from "../kernel/requestChanges.js"
import { BrokenInvariant, emptyState, noFacts } from "../kernel/state.js"
import { forEachPage, type ReadError, readEvent } from "../log/eventsTable.js"
import { type LogRef, notFound } from "../log/headsTable.js"
import { SessionDamaged, StorageError } from "../schema/errors.js"
import type { EventOf, SessionEvent, Type } from "../schema/events.js"
import type { ModelRequest } from "../schema/request.js"
import { catchUp, type EventSource, eventFrom, loadContext } from "../store/history.js"
import { formatOf } from "../store/migrate.js"

export type Log = ReadonlyArray<SessionEvent>

export interface Recording {
  /** The oldest first, so a session comes before its subagents and its forks. */
  readonly sessionIds: ReadonlyArray<string>
  readonly read: (sessionId: string) => Effect.Effect<Log, ReadError>
  readonly lastEvent: (sessionId: string) => Effect.Effect<SessionEvent, ReadError>
}

/** It never writes. It reads only the columns that every format has, so an older database needs no migration. */
export const recordingIn = Effect.fnUntraced(function* (
  driver: DriverService
): Effect.fn.Return<Recording, StorageError> {
  const reader = { dialect: dialects[driver.dialect], query: driver.query }
  const unmigrated = new StorageError({ reason: "incompatible", detail: "The database holds no tables of Rewake's." })
  if ((yield* formatOf(driver)) === 0) return yield* unmigrated
  const rows = yield* reader.query<LogRef & { readonly seq: number }>(
    `SELECT log AS "key", id AS "sessionId", seq FROM rewake_logs ORDER BY log`
  )
  const logs = new Map(rows.map((row) => [row.sessionId, row]))
  const find = (id: string) => Effect.mapError(Effect.fromNullable(logs.get(id)), () => notFound(id))
  return {
    sessionIds: [...logs.keys()],
    read: Effect.fnUntraced(function* (sessionId) {
      const log = yield* find(sessionId)
      const events: Array<SessionEvent> = []
      yield* forEachPage(reader, log, log.seq, (page) => Effect.sync(() => events.push(...page.map(([each]) => each))))
      return events
    }),
    lastEvent: (sessionId) => Effect.flatMap(find(sessionId), (log) => readEvent(reader, log, log.seq))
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
export class Playback implements EventSource {
  private readonly edit: Edit
  private history: History | undefined
  private context = emptyState.context

  constructor(
    readonly sessionId: string,
    readonly log: Log
  ) {
    this.edit = new Edit({ sessionId, key: 0, state: emptyState, facts: noFacts, claim: unclaimed }, 0)
  }

  events(_head: Head, from: number, to: number): Effect.Effect<Log> {
    return Effect.succeed(this.log.slice(from, to + 1))
  }

  moveTo(seq: number): Effect.Effect<Moment, ReadError> {
    return Effect.gen(this, function* () {
      const { edit, sessionId } = this
      try {
        for (const event of this.log.slice(edit.state.seq + 1, seq + 1)) edit.copy(event, "")
      } catch (error) {
        if (!(error instanceof BrokenInvariant)) throw error
        return yield* new SessionDamaged({ sessionId, detail: `an event is out of place: ${error.message}.` })
      }
      const head = edit.finish().after
      const { context, headerSeq } = head.state
      const history = yield* this.history !== undefined && context === this.context
        ? catchUp(this, head, this.history, seq)
        : loadContext(this, head, context, seq)
      if (headerSeq !== undefined) history.header = yield* eventFrom(this, head, headerSeq, "request/header")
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
  return { ...header, system: changes?.system ?? header.system, messages: applyChanges(history, changes) }
}
