// Standing prompts. A firing admits its input and moves `next_at` in one transaction, with the session's log locked.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { keepRunning } from "../database/background.js"
import { readable } from "../log/headsTable.js"
import type { ArgumentError, RuntimeError } from "../schema/errors.js"
import type { Limits } from "../schema/limits.js"
import type { Schedule } from "../schema/views.js"
import { checkLabels } from "../store/filters.js"
import { deleteSchedule, dueSchedules, findSchedule, listSchedules, saveSchedule } from "../store/schedulesTable.js"
import type { SessionsService } from "./api.js"
import { checkId, checkPrompt } from "./arguments.js"
import { nextFiring } from "./cron.js"
import { markOf, nowIn, type Parts, update } from "./parts.js"

const batchSize = 64
const dayMillis = 86_400_000
/** A firing's input has the schedule's id, followed by an `@` and the time. Those take this many characters. */
const suffixLength = 25

type Definition = Omit<Schedule, "sessionId">

/** With the first time after `now` at which it would fire. */
export const checkSchedule = (
  given: Parameters<SessionsService["schedule"]>[1],
  limits: Limits,
  now: number
): Effect.Effect<Definition, ArgumentError> =>
  Effect.gen(function* () {
    const { cron, timeZone } = given
    const id = yield* checkId(given.id, "id", { ...limits, idLength: limits.idLength - suffixLength })
    const { content, metadata, approvals } = yield* checkPrompt(given, limits)
    return { id, nextAt: yield* nextFiring(cron, timeZone, now), cron, timeZone, content, metadata, approvals }
  })

export const makeSchedules = (parts: Parts): Pick<SessionsService, "schedule" | "schedules" | "unschedule"> => {
  const { database, events } = parts
  const { limits } = events
  return {
    schedule: Effect.fnUntraced(function* (sessionId, options) {
      const definition = yield* checkSchedule(options, limits, nowIn(parts))
      const { id, cron, timeZone } = definition
      return yield* update(parts, sessionId, ({ key }, { tx }) =>
        Effect.gen(function* () {
          // An application that sets its schedules at every start must still get the firing that it missed.
          const old = yield* findSchedule(tx, key, id)
          const nextAt = old?.cron === cron && old.timeZone === timeZone ? old.nextAt : definition.nextAt
          const schedule = { sessionId, ...definition, nextAt }
          return yield* Effect.as(saveSchedule(tx, key, schedule), schedule)
        })
      )
    }),

    schedules: Effect.fnUntraced(function* (options = {}) {
      const { sessionId, labels } = options
      const mark = sessionId === undefined ? undefined : yield* markOf(parts, sessionId)
      return yield* listSchedules(database.reader, mark?.key, yield* checkLabels(labels))
    }),

    unschedule: (sessionId, id) =>
      Effect.flatMap(checkId(id, "id", limits), () =>
        update(parts, sessionId, ({ key }, { tx }) => deleteSchedule(tx, key, id))
      )
  }
}

const fire = (parts: Parts, { sessionId, id }: Schedule): Effect.Effect<void, RuntimeError> =>
  parts.database
    .write(sessionId, (tx) =>
      Effect.gen(function* () {
        const head = yield* parts.events.lock(sessionId, tx)
        const due = yield* findSchedule(tx, head.key, id)
        const now = nowIn(parts)
        if (due === undefined || due.nextAt > now) return
        const { cron, timeZone, content, metadata, approvals, nextAt } = due
        // Counting from now skips whatever else was missed. A process that lacks the time zone tries again a day later.
        const next = Either.getOrElse(nextFiring(cron, timeZone, now), () => now + dayMillis)
        yield* saveSchedule(tx, head.key, { ...due, nextAt: next })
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

/** A cron fires only on whole seconds. The workers look a little after each, and not all at once. */
const untilNextLook = (): number => 1000 - (Date.now() % 1000) + 5 + 100 * Math.random()

/** What a worker does until its scope closes. */
export const fireSchedules = (parts: Parts): Effect.Effect<void, never, Scope.Scope> =>
  keepRunning(
    "Firing schedules",
    Effect.gen(function* () {
      const due = yield* dueSchedules(parts.database.outside, nowIn(parts), batchSize)
      yield* Effect.forEach(due, (schedule) => fire(parts, schedule), { concurrency: "unbounded", discard: true })
      yield* realSleep(due.length < batchSize ? untilNextLook() : 1)
    })
  )
