// `EventV2.publish`: events from an application, which are checked as strictly as an import's.
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { DatabaseService } from "../database/Database.js"
import { withTransactionTimeLimit } from "../database/deadline.js"
import type { Transaction } from "../database/Transaction.js"
import { Edit } from "../kernel/Edit.js"
import { isEvent } from "../kernel/events.js"
import type { Change } from "../kernel/Head.js"
import { BrokenInvariant } from "../kernel/state.js"
import { deepFreeze, isStorable } from "../kernel/values.js"
import {
  type ArgumentError,
  InvalidArgument,
  type RuntimeError,
  type SessionError,
  StorageError
} from "../schema/errors.js"
import { type Draft, decodeEvent, type IgnorableDraft, type SessionEvent } from "../schema/events.js"
import { snapshot } from "../schema/json.js"
import type { Limits } from "../schema/limits.js"
import { findEvent } from "./eventsTable.js"
import { lockHead, readable } from "./headsTable.js"

export type Publishable = (Draft | IgnorableDraft) & { readonly sessionId: string }

/** An application's or an extension's projection failed, so the write that it was part of is rolled back. */
export class ProjectionFailed extends StorageError {
  constructor(
    readonly projection: string,
    readonly problem: string,
    /** Whether the event's data is to blame, because it doesn't fit its type's schema. */
    readonly isInvalidEvent = false
  ) {
    super({ reason: "failed", detail: `The projection ${projection} failed: ${problem}` })
  }
}

/** The event as it would read back. */
const check = (event: Publishable, path: string, limits: Limits): Either.Either<SessionEvent, ArgumentError> =>
  Either.flatMap(snapshot(event.data, `${path}.data`, limits), (data) => {
    const { type } = event
    const row = { seq: 0, time: 0, type, ignorable: event.ignorable ? 1 : 0, data: JSON.stringify(data) }
    const decoded = !isStorable(type)
      ? Either.left("its type is not plain text.")
      : !event.ignorable && type.startsWith("input/")
        ? Either.left("inputs go through Sessions, which keeps the inbox whole.")
        : decodeEvent(event.sessionId, row)
    return Either.mapBoth(decoded, { onRight: deepFreeze, onLeft: (detail) => new InvalidArgument({ path, detail }) })
  })

export const makePublish = (
  database: DatabaseService,
  append: (change: Change, options: { readonly locked: true }) => Effect.Effect<unknown, RuntimeError>,
  clock: Clock.Clock,
  limits: Limits
) => {
  const store = Effect.fnUntraced(function* (
    tx: Transaction,
    event: SessionEvent,
    path: string
  ): Effect.fn.Return<SessionEvent, SessionError | InvalidArgument> {
    const { sessionId, seq: _seq, time: _time, ...draft } = event
    const edit = new Edit(
      yield* Effect.flatMap(lockHead(tx, sessionId), readable),
      Math.floor(clock.unsafeCurrentTimeMillis())
    )
    if (isEvent(event, "history/replaced")) {
      const next = yield* findEvent(tx, edit, ["tool/result", "step/start"], "after", event.data.shadows.to)
      const last = yield* findEvent(tx, edit, ["assistant/message", "step/start"], "upTo", event.data.shadows.to)
      if (next?.type === "tool/result" && last?.type === "assistant/message") {
        return yield* new InvalidArgument({ path, detail: "its range parts a tool call from its result." })
      }
    }
    try {
      edit.append(draft)
    } catch (error) {
      if (!(error instanceof BrokenInvariant)) throw error
      return yield* new InvalidArgument({ path, detail: `${error.message}.` })
    }
    yield* Effect.mapError(append(edit.finish(), { locked: true }), (error) =>
      error instanceof ProjectionFailed && error.isInvalidEvent
        ? new InvalidArgument({ path, detail: error.problem })
        : error
    )
    return { ...event, seq: edit.state.seq, time: edit.now }
  })

  return <E = never, R = never>(
    events: ReadonlyArray<Publishable>,
    options?: { readonly commit?: Effect.Effect<unknown, E, R> | undefined }
  ): Effect.Effect<ReadonlyArray<SessionEvent>, SessionError | ArgumentError | E, R> =>
    Effect.gen(function* () {
      const checked = yield* Either.all(events.map((event, index) => check(event, `events[${index}]`, limits)))
      const storeAll = (tx: Transaction) =>
        Effect.forEach(checked, (event, index) => store(tx, event, `events[${index}]`))
      const commit = options?.commit
      if (commit === undefined) return yield* database.write(checked[0]?.sessionId ?? "", storeAll)
      return yield* database.writeAlone((tx) => Effect.tap(storeAll(tx), withTransactionTimeLimit(commit)))
    })
}
