// The way into the inbox. Inputs wait there, unseen by the model, until the kernel promotes them into a turn.

import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Database } from "../database/Database.js"
import type { Transaction } from "../database/Transaction.js"
import type { Handled } from "../kernel/commands/Batch.js"
import { followedBy } from "../kernel/commands/Batch.js"
import type { Change, Head } from "../kernel/Head.js"
import type { EventV2 } from "../log/EventV2.js"
import type {
  InputConflict,
  InputDelivered,
  InputNotFound,
  LimitExceeded,
  RuntimeError,
  SessionError
} from "../schema/errors.js"
import type { DataOf } from "../schema/events.js"
import type { Receipt } from "../schema/views.js"
import type { SessionStore } from "./SessionStore.js"
import { makeWriteGate } from "./WriteGate.js"

/** Gives the change that starts the turn for an input which is being admitted at `head`, if there is to be one. */
export type Begin = (
  head: Head,
  input: DataOf<"input/admitted">,
  tx: Transaction
) => Effect.Effect<Change | undefined, RuntimeError>

/** Each operation is part of its caller's transaction, takes a head that the caller has locked, and gives the new one. */
export interface InputService {
  /** Stores an input. For a repeat it stores nothing, and gives the first receipt. What `begin` gives is stored with it. */
  readonly admit: (
    head: Head,
    input: DataOf<"input/admitted">,
    tx: Transaction,
    begin?: Begin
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

/** The session that a command names is the first that it opens. */
const headAfter = (head: Head, { changes: [first] }: Handled<unknown>): Head =>
  first?.after.key === head.key ? first.after : head

const make = Effect.map(makeWriteGate, ({ handle, commit, carryOut }) =>
  SessionInput.of({
    admit: Effect.fnUntraced(function* (head, input, tx, begin) {
      const admitted = yield* handle(tx, head, { type: "admit", input })
      const { receipt, repeat } = admitted.value
      const begun = begin === undefined || repeat ? undefined : yield* begin(headAfter(head, admitted), input, tx)
      const handled = begun === undefined ? admitted : followedBy(admitted, begun)
      yield* commit(tx, handled)
      return { head: headAfter(head, handled), receipt, repeat }
    }),
    cancel: (head, inputId, tx) =>
      Effect.map(carryOut(tx, head, { type: "cancel", inputId }), (handled) => headAfter(head, handled))
  })
)

/** The inbox: inputs wait here, unseen by the model, until they are promoted into a turn. */
export class SessionInput extends Context.Tag("rewake/SessionInput")<SessionInput, InputService>() {
  static readonly layer: Layer.Layer<SessionInput, never, Database | EventV2 | SessionStore> = Layer.effect(
    SessionInput,
    make
  )
}
