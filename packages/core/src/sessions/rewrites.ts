// The operations that change what the model sees. The transcript keeps everything.
import * as Effect from "effect/Effect"
import type { Edit } from "../kernel/Edit.js"
import { isBusy } from "../kernel/state.js"
import { estimateMessages } from "../kernel/tokens.js"
import { findEvent } from "../log/eventsTable.js"
import { readable } from "../log/headsTable.js"
import { CompactionFailed, type SessionError, StateConflict, WaitInTransaction } from "../schema/errors.js"
import type { Message } from "../schema/Message.js"
import { statusOf } from "../store/sessionsTable.js"
import { stateOf, unlessHalted } from "../store/views.js"
import type { SessionsService } from "./api.js"
import { checkMessages } from "./arguments.js"
import { askToRun, awaitChange, type Parts, update } from "./parts.js"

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

export const makeRewrites = (parts: Parts): Pick<SessionsService, "clear" | "restore" | "compact"> => {
  const { events, database, store } = parts

  const replace = (
    sessionId: string,
    cause: "clear" | "restore",
    messages: ReadonlyArray<Message>
  ): Effect.Effect<void, SessionError | StateConflict> =>
    update(parts, sessionId, (edit) => {
      if (!isBusy(edit.state)) return Effect.sync(() => replaceContext(edit, cause, messages))
      const detail = "Its history cannot be replaced during a turn. Wait for the turn, or interrupt it."
      return new StateConflict({ sessionId, state: stateOf(edit, false).state, detail })
    })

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
