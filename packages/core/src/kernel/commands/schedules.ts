// Standing prompts. A firing admits its input and moves the schedule on, in one command.

import type { Schedule } from "../../schema/views.js"
import type { Edit } from "../Edit.js"
import type { Asking } from "../lookups.js"
import { look } from "../lookups.js"
import { isBusy } from "../state.js"
import type { Batch } from "./Batch.js"

const dayMillis = 86_400_000

/** It replaces the schedule with this id. `nextAt` is its first time from now on. */
export function* schedule(
  batch: Batch,
  edit: Edit,
  given: { readonly schedule: Omit<Schedule, "sessionId"> }
): Asking<Schedule> {
  const { id, cron, timeZone, nextAt } = given.schedule
  const old = yield* look("schedule", edit, id)
  // An application that sets its schedules at every start must still get the firing that it missed.
  const missed = old?.cron === cron && old.timeZone === timeZone ? old.nextAt : nextAt
  const stored = { sessionId: edit.sessionId, ...given.schedule, nextAt: Math.min(missed, nextAt) }
  batch.schedules.push({ log: edit, id, schedule: stored })
  return stored
}

export function* unschedule(batch: Batch, edit: Edit, { id }: { readonly id: string }): Asking<void> {
  if ((yield* look("schedule", edit, id)) !== undefined) batch.schedules.push({ log: edit, id })
}

/** Gives why a firing that was due has been left out, unless the schedule asked for that. */
export function* fire(batch: Batch, sessionId: string, { id }: { readonly id: string }): Asking<string | undefined> {
  const edit = yield* batch.openAsItIs(sessionId)
  const due = edit && (yield* look("schedule", edit, id))
  if (edit === undefined || due === undefined) return undefined
  const { now, limits } = batch.circumstances
  const { cron, timeZone, content, metadata, approvals, ifBusy } = due
  // Counting from now skips whatever else was missed, and mends a time that a wrong clock has set. A process that
  // lacks the time zone tries again a day later.
  const nextAt = (yield* look("nextFiring", cron, timeZone, now)) ?? now + dayMillis
  batch.schedules.push({
    log: edit,
    id,
    schedule: { ...due, nextAt: due.nextAt > now ? Math.min(due.nextAt, nextAt) : nextAt }
  })
  const { state } = edit
  if (due.nextAt > now || (ifBusy === "skip" && (isBusy(state) || state.pending > 0))) return undefined

  const inputId = `${id}@${new Date(due.nextAt).toISOString()}`
  const obstacle = edit.unreadable?.detail ?? (state.pending >= limits.pendingInputs ? "its inbox is full." : undefined)
  if (obstacle !== undefined) return `The firing ${inputId} is skipped, because ${obstacle}`
  if ((yield* look("input", edit, inputId)) !== undefined) return undefined
  edit.append({
    type: "input/admitted",
    data: { id: inputId, content, metadata, approvals, delivery: "queue", resume: true }
  })
  batch.wakes.add(edit)
  return undefined
}
