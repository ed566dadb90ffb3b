// A schedule that fires every second for a while, and the check of its firings.
import { setTimeout as sleep } from "node:timers/promises"
import { ofType, textOf } from "./log.mjs"

const content = "<tick>"

/** Keeps a schedule until it is past its second firing. Gives the times between which it may have fired. */
export const keepSchedule = async (call, sessionId) => {
  const from = Date.now()
  const { nextAt } = await call("schedule", sessionId, { id: "tick", cron: "* * * * * *", timeZone: "UTC", content })
  while ((await call("schedules", { sessionId }))[0].nextAt < nextAt + 2000) await sleep(300)
  await call("unschedule", sessionId, "tick")
  return { from, until: Date.now() }
}

export const isFiring = ({ content: said }) => textOf(said) === content

export function* checkFirings(log, kept) {
  let previous = Number.NEGATIVE_INFINITY
  for (const { time, data } of ofType(log, "input/admitted").filter(({ data }) => isFiring(data))) {
    // A firing's id ends with the time that it was due.
    const due = Date.parse(data.id.split("@")[1])
    if (!(due >= previous + 1000)) yield `The firing ${data.id} repeats an earlier one.`
    if (time < due) yield `The firing ${data.id} came early.`
    if (due < kept?.from || time > kept?.until) yield `The firing ${data.id} came with no schedule.`
    const promoted = ofType(log, "input/promoted").filter((event) => event.data.id === data.id)
    if (promoted.length !== 1) yield `The firing ${data.id} was delivered ${promoted.length} times.`
    previous = due
  }
  if (kept !== undefined && previous < kept.from) yield "Its schedule moved on, and admitted nothing."
}
