// The operations that change what the model sees. The log keeps everything.
import * as Effect from "effect/Effect"
import type { Transaction } from "../database/Transaction.js"
import type { Edit } from "../kernel/Edit.js"
import { isBusy } from "../kernel/state.js"
import { estimateMessages } from "../kernel/tokens.js"
import { findEvent } from "../log/eventsTable.js"
import { readable } from "../log/headsTable.js"
import {
  CompactionFailed,
  InputNotFound,
  InvalidArgument,
  type SessionError,
  StateConflict,
  WaitInTransaction
} from "../schema/errors.js"
import type { EventOf, Type } from "../schema/events.js"
import type { Message } from "../schema/Message.js"
import { contextAt, loadContext } from "../store/history.js"
import { findInput } from "../store/inputsTable.js"
import { statusOf } from "../store/sessionsTable.js"
import { stateOf, unlessHalted } from "../store/views.js"
import type { SessionsService } from "./api.js"
import { checkId, checkMessages } from "./arguments.js"
import { awaitChange } from "./awaitChange.js"
import { askToRun, type Parts, update } from "./parts.js"

/** Shadows the whole context. */
export const replaceContext = (
  edit: Edit,
  cause: "initial" | "clear" | "restore",
  messages: ReadonlyArray<Message>
): void => {
  const { context, seq } = edit.state
  const shadows = { from: context.from, to: seq, replacement: context.replacement }
  edit.append({ type: "history/replaced", data: { cause, shadows, messages, tokens: estimateMessages(messages) } })
}

const duringTurn = (edit: Edit): StateConflict =>
  new StateConflict({
    sessionId: edit.sessionId,
    state: stateOf(edit, false).state,
    detail: "Its history cannot be changed during a turn or a compaction. Wait for that, or interrupt the turn."
  })

/** The first event of a type after `seq` that fits. */
const firstAfter = Effect.fnUntraced(function* <T extends Type>(
  tx: Transaction,
  edit: Edit,
  type: T,
  seq: number,
  fits: (event: EventOf<T>) => boolean
): Effect.fn.Return<EventOf<T> | undefined, SessionError> {
  let event = yield* findEvent(tx, edit, [type], "after", seq)
  while (event !== undefined && !fits(event)) event = yield* findEvent(tx, edit, [type], "after", event.seq)
  return event
})

const rewind = Effect.fnUntraced(function* ({ store }: Parts, tx: Transaction, edit: Edit, inputId: string) {
  if (isBusy(edit.state) || edit.state.compactionRequested) return yield* duringTurn(edit)
  const input = yield* findInput(tx, edit, inputId)
  if (input === undefined) return yield* new InputNotFound({ sessionId: edit.sessionId, inputId })
  const promoted = yield* firstAfter(tx, edit, "input/promoted", input.seq, ({ data }) => data.id === inputId)
  if (promoted === undefined)
    return yield* new InvalidArgument({ path: "before", detail: "the model has not seen that input. Cancel it." })
  const toSeq = promoted.seq - 1
  if (yield* firstAfter(tx, edit, "history/rewound", toSeq, ({ data }) => data.toSeq <= toSeq)) return
  const context = yield* contextAt(tx, edit, toSeq)
  const { messages } = yield* loadContext(store, edit, context, toSeq)
  edit.append({ type: "history/rewound", data: { toSeq, context, tokens: estimateMessages(messages) } })
})

export const makeRewrites = (parts: Parts): Pick<SessionsService, "clear" | "restore" | "rewind" | "compact"> => {
  const { events, database, store } = parts

  const replace = (
    sessionId: string,
    cause: "clear" | "restore",
    messages: ReadonlyArray<Message>
  ): Effect.Effect<void, SessionError | StateConflict> =>
    update(parts, sessionId, (edit) =>
      isBusy(edit.state) ? duringTurn(edit) : Effect.sync(() => replaceContext(edit, cause, messages))
    )

  const outcomeAfter = Effect.fnUntraced(function* (sessionId: string, seq: number) {
    const head = yield* Effect.flatMap(store.head(sessionId), readable)
    if (head.state.compactionRequested) return yield* unlessHalted(head)
    const event = yield* findEvent(database.reader, head, ["history/replaced", "compaction/skipped"], "after", seq)
    if (event?.type !== "compaction/skipped") return "compacted" as const
    const detail = event.data.error
    return detail === undefined ? ("unchanged" as const) : yield* new CompactionFailed({ sessionId, detail })
  })

  return {
    clear: (sessionId) => replace(sessionId, "clear", []),
    restore: (sessionId, messages) =>
      Effect.flatMap(checkMessages(messages, events.limits), (checked) => replace(sessionId, "restore", checked)),
    rewind: (sessionId, options) =>
      Effect.flatMap(checkId(options?.before, "before", events.limits), (inputId) =>
        update(parts, sessionId, (edit, { tx }) => rewind(parts, tx, edit, inputId))
      ),
    compact: Effect.fnUntraced(function* (sessionId, options) {
      if (options?.wait !== false && (yield* database.transaction) !== undefined) return yield* new WaitInTransaction()
      const { waits, seq } = yield* update(parts, sessionId, (edit, edits) => {
        const waits =
          options?.wait !== false && !isBusy(edit.state) && ["idle", "retrying"].includes(statusOf(edit.state))
        if (!edit.state.compactionRequested) edit.append({ type: "compaction/requested", data: {} })
        return Effect.as(askToRun(parts, edits, edit), { waits, seq: edit.state.seq })
      })
      return waits ? yield* awaitChange(parts, sessionId, () => outcomeAfter(sessionId, seq)) : "scheduled"
    })
  }
}
