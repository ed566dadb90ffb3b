// Standing prompts. A firing admits its input and moves `next_at` in one transaction, with the session's log locked.
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { keepRunning } from "../database/background.js"
import { allOf } from "../database/statements.js"
import type { Reader } from "../database/Transaction.js"
import { readable, readMark } from "../log/headsTable.js"
import type { RuntimeError, StorageError } from "../schema/errors.js"
import type { Schedule } from "../schema/views.js"
import { checkLabels, onlyOptions } from "../store/filters.js"
import { hasLabel } from "../store/labelsTable.js"
import type { SessionsService } from "./api.js"
import { checkId, checkPrompt } from "./arguments.js"
import { nextFiring } from "./cron.js"
import { nowIn, type Parts, update } from "./parts.js"

const pollMillis = 250
const batchSize = 64
/** An input's id is the schedule's, and then this much for the time. */
const suffixLength = 25

const findSchedules = (
  reader: Reader,
  [where, ...params]: ReturnType<typeof allOf>,
  order = "s.log, s.id"
): Effect.Effect<ReadonlyArray<Schedule>, StorageError> =>
  Effect.map(
    reader.query<{ sessionId: string; id: string; nextAt: number; definition: string }>(
      `SELECT l.id AS "sessionId", s.id, s.next_at AS "nextAt", s.definition
        FROM rewake_schedules s JOIN rewake_logs l ON l.log = s.log WHERE ${where} ORDER BY ${order}`,
      params
    ),
    (rows) => rows.map(({ definition, ...row }) => ({ ...row, ...JSON.parse(definition) }))
  )

const findOne = (reader: Reader, key: number, id: string): Effect.Effect<Schedule | undefined, StorageError> =>
  Effect.map(findSchedules(reader, ["s.log = ? AND s.id = ?", key, id]), ([found]) => found)

export const makeSchedules = (parts: Parts): Pick<SessionsService, "schedule" | "schedules" | "unschedule"> => {
  const { database, events } = parts
  const { limits } = events
  return {
    schedule: Effect.fnUntraced(function* (sessionId, options) {
      const { cron, timeZone } = yield* onlyOptions(options, [
        "id",
        "cron",
        "timeZone",
        "content",
        "metadata",
        "approvals"
      ])
      const id = yield* checkId(options.id, "id", { ...limits, idLength: limits.idLength - suffixLength })
      const { content, metadata, approvals } = yield* checkPrompt(options, limits)
      const first = yield* nextFiring(cron, timeZone, nowIn(parts))
      const definition = { cron, timeZone, content, metadata, approvals }
      return yield* update(parts, sessionId, ({ key }, { tx }) =>
        Effect.gen(function* () {
          // An application that sets its schedules at every start must still get the firing that it missed.
          const old = yield* findOne(tx, key, id)
          const nextAt = old?.cron === cron && old.timeZone === timeZone ? old.nextAt : first
          yield* tx.write(
            `INSERT INTO rewake_schedules (log, id, next_at, definition) VALUES (?, ?, ?, ?)
              ON CONFLICT (log, id) DO UPDATE SET next_at = excluded.next_at, definition = excluded.definition`,
            [key, id, nextAt, JSON.stringify(definition)]
          )
          return { sessionId, id, nextAt, ...definition }
        })
      )
    }),

    schedules: Effect.fnUntraced(function* (options = {}) {
      const { sessionId, labels } = yield* onlyOptions(options, ["sessionId", "labels"])
      const mark = sessionId === undefined ? undefined : yield* readMark(database.reader, sessionId)
      const labelled = Object.entries(yield* checkLabels(labels)).map(hasLabel)
      return yield* findSchedules(database.reader, allOf([mark ? ["s.log = ?", mark.key] : ["1 = 1"], ...labelled]))
    }),

    unschedule: (sessionId, id) =>
      Effect.flatMap(checkId(id, "id", limits), () =>
        update(parts, sessionId, ({ key }, { tx }) =>
          tx.write("DELETE FROM rewake_schedules WHERE log = ? AND id = ?", [key, id])
        )
      )
  }
}

const fire = (parts: Parts, { sessionId, id }: Schedule): Effect.Effect<void, RuntimeError> =>
  parts.database
    .write(sessionId, (tx) =>
      Effect.gen(function* () {
        const head = yield* parts.events.lock(sessionId, tx)
        const due = yield* findOne(tx, head.key, id)
        const now = nowIn(parts)
        if (due === undefined || due.nextAt > now) return
        const { cron, timeZone, content, metadata, approvals, nextAt } = due
        // Counting from now skips whatever else was missed. A process that lacks the time zone leaves it for a while.
        const next = Either.getOrElse(nextFiring(cron, timeZone, now), () => now + 86_400_000)
        yield* tx.write("UPDATE rewake_schedules SET next_at = ? WHERE log = ? AND id = ?", [next, head.key, id])
        const inputId = `${id}@${new Date(nextAt).toISOString()}`
        const input = { id: inputId, content, metadata, approvals, delivery: "queue", resume: true } as const
        yield* Effect.flatMap(readable(head), () => parts.inbox.admit(head, input, tx)).pipe(
          Effect.catchTag("LimitExceeded", "InputConflict", "SessionDamaged", ({ message }) =>
            Effect.sync(() => tx.afterCommit(Effect.logWarning(`The firing ${inputId} is skipped. ${message}`)))
          )
        )
        tx.onCommit(() => parts.events.notify({ type: "runnable", sessionId }))
      })
    )
    .pipe(Effect.catchTag("SessionNotFound", () => Effect.void))

/** What a worker does until its scope closes. */
export const fireSchedules = (parts: Parts): Effect.Effect<void, never, Scope.Scope> =>
  keepRunning(
    "Firing schedules",
    Effect.gen(function* () {
      const due = yield* findSchedules(
        parts.database.outside,
        ["s.next_at <= ?", nowIn(parts)],
        `s.next_at LIMIT ${batchSize}`
      )
      yield* Effect.forEach(due, (schedule) => fire(parts, schedule), { concurrency: "unbounded", discard: true })
      yield* realSleep(due.length < batchSize ? pollMillis : 1)
    })
  )
