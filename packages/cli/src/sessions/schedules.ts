// `rewake schedule`: prompts that repeat.

import * as Effect from "effect/Effect"
import { type Schedule, Sessions } from "rewake"
import { Failure } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { labelsFrom } from "../parsing/labels.js"
import { clientLayer, readerLayer } from "../runtime/database.js"
import { textOf, timeText } from "../terminal/describe.js"
import { brief, type Text } from "../terminal/text.js"
import { type Destination, storeFor } from "./destination.js"
import { readPrompt } from "./readPrompt.js"
import { printTable } from "./table.js"

interface AddFlags extends Destination {
  readonly prompt: string
  readonly id: string
  readonly cron: string
  readonly timeZone: string | undefined
  readonly ifBusy: Schedule["ifBusy"] | undefined
}

export const add = (flags: AddFlags) =>
  Effect.gen(function* () {
    const { sessionId, id, cron, ifBusy, timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone } = flags
    const content = yield* readPrompt(flags.prompt)
    const approvals = flags.yes ? "waive" : undefined
    const schedule = yield* storeFor(flags, (sessions) =>
      sessions.schedule(sessionId, { id, cron, timeZone, content, approvals, ifBusy })
    )
    yield* (yield* Output).print(
      schedule,
      `Scheduled ${id} in the time zone ${timeZone}. It fires next at ${timeText(schedule.nextAt)}.`
    )
  })

const rowOf = ({ sessionId, id, cron, timeZone, nextAt, ifBusy, content }: Schedule): ReadonlyArray<Text> => [
  ...[sessionId, id, cron, timeZone].map((text) => brief(text, 256)),
  timeText(nextAt),
  ifBusy,
  brief(textOf(content), 48)
]

export const list = (
  flags: SharedFlags & { readonly sessionId: string | undefined; readonly label: ReadonlyArray<string> }
) =>
  Effect.gen(function* () {
    const found = yield* (yield* Sessions).schedules({
      sessionId: flags.sessionId,
      labels: yield* labelsFrom(flags.label)
    })
    if (found.length === 0) return yield* (yield* Output).note("There are no such schedules.")
    yield* printTable(["SESSION", "ID", "CRON", "ZONE", "NEXT", "IF BUSY", "PROMPT"], found, rowOf)
  }).pipe(Effect.provide(readerLayer(flags)))

export const remove = (flags: SharedFlags & { readonly sessionId: string; readonly id: string }) =>
  Effect.gen(function* () {
    const { sessionId, id } = flags
    const sessions = yield* Sessions
    // The runtime takes any id, and a mistyped one would leave the schedule firing.
    if (!(yield* sessions.schedules({ sessionId })).some((schedule) => schedule.id === id)) {
      return yield* new Failure({ message: `Session ${sessionId} has no schedule ${id}.` })
    }
    yield* sessions.unschedule(sessionId, id)
    yield* (yield* Output).print({ sessionId, id, removed: true }, `Removed ${id}.`)
  }).pipe(Effect.provide(clientLayer(flags)))
