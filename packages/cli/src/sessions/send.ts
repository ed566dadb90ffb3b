// `rewake send`: stores an input for a worker.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { isHeld } from "#shared/effectGate"
import { Output } from "../Output.js"
import { dueTime } from "../parsing/time.js"
import { timeText } from "../terminal/describe.js"
import { type Destination, storeFor } from "./destination.js"
import { hintFor } from "./hint.js"
import { heldText } from "./operator.js"
import { readPrompt } from "./readPrompt.js"

interface SendFlags extends Destination {
  readonly prompt: string
  readonly id: string | undefined
  readonly queue: boolean
  readonly at: string | undefined
}

export const send = (flags: SendFlags) =>
  Effect.gen(function* () {
    const now = yield* Clock.currentTimeMillis
    const deliverAt = flags.at === undefined ? undefined : yield* dueTime(flags.at, now)
    const content = yield* readPrompt(flags.prompt)
    const [receipt, session] = yield* storeFor(flags, (sessions) =>
      Effect.zip(
        sessions.prompt(flags.sessionId, {
          id: flags.id,
          content,
          deliverAt,
          delivery: flags.queue ? "queue" : "steer",
          approvals: flags.yes ? "waive" : undefined
        }),
        sessions.get(flags.sessionId)
      )
    )

    const output = yield* Output
    yield* output.print(receipt, receipt.id)
    if (isHeld(session)) yield* output.note(heldText(session.id, yield* hintFor(flags)))
    if (receipt.admittedAt < now) return yield* output.note("That input was already stored.")
    if (deliverAt === undefined) return
    yield* output.note(
      deliverAt > now ? `Held until ${timeText(deliverAt)}.` : "That time has passed, so it is due now."
    )
  })
