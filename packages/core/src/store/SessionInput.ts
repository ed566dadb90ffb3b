// The way into the inbox. Inputs wait there, unseen by the model, until the kernel promotes them into a turn.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Transaction } from "../database/Transaction.js"
import { Edit } from "../kernel/Edit.js"
import type { Head } from "../kernel/Head.js"
import { canonical } from "../kernel/values.js"
import { EventV2 } from "../log/EventV2.js"
import { eventAt } from "../log/eventsTable.js"
import {
  InputConflict,
  InputDelivered,
  InputNotFound,
  type LimitExceeded,
  type SessionError
} from "../schema/errors.js"
import type { DataOf, EventOf } from "../schema/events.js"
import { exceeded } from "../schema/limits.js"
import type { Receipt } from "../schema/views.js"
import { findInput } from "./inputsTable.js"
import { SessionProjector } from "./SessionProjector.js"

/** Each operation is part of its caller's transaction, takes a head that the caller has locked, and gives the new one. */
export interface InputService {
  /** Stores an input. For a repeat it stores nothing, and gives the first receipt. */
  readonly admit: (
    head: Head,
    input: DataOf<"input/admitted">,
    tx: Transaction
  ) => Effect.Effect<
    { readonly head: Head; readonly receipt: Receipt; readonly repeat: boolean },
    SessionError | InputConflict | LimitExceeded
  >
  readonly cancel: (
    head: Head,
    inputId: string,
    tx: Transaction
  ) => Effect.Effect<Head, SessionError | InputNotFound | InputDelivered>
}

export const receiptOf = ({ sessionId, seq, time, data }: Omit<EventOf<"input/admitted">, "type">): Receipt => ({
  id: data.id,
  sessionId,
  seq,
  delivery: data.delivery,
  admittedAt: time
})

const fingerprintOf = ({ delivery, content, output }: DataOf<"input/admitted">): string =>
  canonical([delivery, content, output ?? null])

const make = Effect.gen(function* () {
  const events = yield* EventV2
  const clock = yield* Effect.clock
  // This may be a wrapper around the projector that its own layer has given to the log.
  yield* events.projectThrough(yield* SessionProjector)

  const editOf = (head: Head): Edit => new Edit(head, Math.floor(clock.unsafeCurrentTimeMillis()))
  const save = (edit: Edit): Effect.Effect<Head, SessionError> => {
    const change = edit.finish()
    return Effect.as(change.events.length > 0 ? events.append(change, { locked: true }) : Effect.void, change.after)
  }

  return SessionInput.of({
    admit: Effect.fnUntraced(function* (head, input, tx) {
      const { sessionId, state } = head
      const edit = editOf(head)
      const known = yield* findInput(tx, head, input.id)
      if (known === undefined) {
        if (state.pending >= events.limits.pendingInputs) return yield* exceeded(events.limits, "pendingInputs")
        const seq = edit.append({ type: "input/admitted", data: input })
        return {
          head: yield* save(edit),
          receipt: receiptOf({ sessionId, seq, time: edit.now, data: input }),
          repeat: false
        }
      }
      const first = yield* eventAt(tx, head, known.seq, "input/admitted")
      if (fingerprintOf(first.data) !== fingerprintOf(input))
        return yield* new InputConflict({ sessionId, inputId: input.id })
      // Sending a held input again is a prompt like any other, and its sender will wait for it.
      const isHeld = known.status === "pending" && known.seq <= state.heldThroughSeq
      if (input.resume && isHeld && !state.paused && state.stopped === undefined)
        edit.append({ type: "session/resumed", data: {} })
      return { head: yield* save(edit), receipt: receiptOf(first), repeat: true }
    }),

    cancel: Effect.fnUntraced(function* (head, inputId, tx) {
      const { sessionId } = head
      const input = yield* findInput(tx, head, inputId)
      if (input === undefined) return yield* new InputNotFound({ sessionId, inputId })
      if (input.status === "promoted" || head.state.crashed?.continuation === inputId) {
        return yield* new InputDelivered({ sessionId, inputId })
      }
      const edit = editOf(head)
      if (input.status === "pending") edit.append({ type: "input/cancelled", data: { id: inputId } })
      return yield* save(edit)
    })
  })
})

/** The inbox: inputs wait here, unseen by the model, until they are promoted into a turn. */
export class SessionInput extends Context.Tag("rewake/SessionInput")<SessionInput, InputService>() {
  static readonly layer: Layer.Layer<SessionInput, never, EventV2 | SessionProjector> = Layer.effect(SessionInput, make)
}
