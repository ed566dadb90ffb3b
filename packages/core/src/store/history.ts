// Reads a log into a `History`, and rebuilds the exact request of a past step.

import * as Effect from "effect/Effect"
import type { Reader } from "../database/Transaction.js"
import { isEvent } from "../kernel/events.js"
import type { Head } from "../kernel/Head.js"
import { History } from "../kernel/History.js"
import { applyChanges } from "../kernel/requestChanges.js"
import type { State } from "../kernel/state.js"
import { decodeRows, expectType, findEvent, type ReadError, readRows } from "../log/eventsTable.js"
import type { SessionDamaged } from "../schema/errors.js"
import { InvalidArgument } from "../schema/errors.js"
import type { EventOf, SessionEvent, Type } from "../schema/events.js"
import type { ModelRequest } from "../schema/request.js"

/** Where the events from one seq to another come from. */
export interface EventSource<E = ReadError> {
  /** The events of the head's log from the seq `from` to the seq `to`. */
  readonly events: (head: Head, from: number, to: number) => Effect.Effect<ReadonlyArray<SessionEvent>, E>
}

export const eventsIn = (reader: Reader): EventSource => ({
  events: (head, from, to) => Effect.flatMap(readRows(reader, head, from, to), (rows) => decodeRows(head, rows))
})

export const eventFrom = <T extends Type, E>(
  source: EventSource<E>,
  head: Head,
  seq: number,
  type: T
): Effect.Effect<EventOf<T>, E | SessionDamaged> =>
  Effect.flatMap(source.events(head, seq, seq), ([event]) => expectType(head, seq, event, type))

const pageSize = 256

/** Extends a history with the stored events up to `to`. It keeps no input that is not promoted in the same page. */
export const catchUp = Effect.fnUntraced(function* (
  source: EventSource,
  head: Head,
  history: History,
  to: number
): Effect.fn.Return<History, ReadError> {
  while (history.seq < to) {
    const events = yield* source.events(head, history.seq + 1, Math.min(to, history.seq + pageSize))
    const promoted = new Set(events.flatMap((event) => history.lacks(event) ?? []))
    for (const event of events) {
      const lacking = history.lacks(event)
      if (lacking !== undefined)
        history.inputs.set(lacking, (yield* eventFrom(source, head, lacking, "input/admitted")).data)
      // A commit of this process may have extended it while this was reading.
      if (event.seq <= history.seq) {
        if (lacking !== undefined) history.inputs.delete(lacking)
        continue
      }
      if (promoted.has(event.seq) && isEvent(event, "input/admitted")) history.inputs.set(event.seq, event.data)
      history.add(event)
    }
  }
  return history
})

/** The model's context as of the event `to`. It reads nothing that a replacement shadows. */
export const loadContext = Effect.fnUntraced(function* (
  source: EventSource,
  head: Head,
  context: State["context"],
  to: number
): Effect.fn.Return<History, ReadError> {
  const history = new History(context.from - 1, context.replacement)
  if (context.replacement !== undefined) {
    const replacement = yield* eventFrom(source, head, context.replacement, "history/replaced")
    for (const message of replacement.data.messages) history.insert(message, replacement)
  }
  return yield* catchUp(source, head, history, to)
})

/** Where the model's context began as of the event `seq`. */
export const contextAt = (reader: Reader, head: Head, seq: number): Effect.Effect<State["context"], ReadError> =>
  Effect.map(findEvent(reader, head, ["history/replaced", "history/rewound"], "upTo", seq), (event) => {
    if (event === undefined) return { from: 0 }
    return "context" in event.data ? event.data.context : { from: event.data.shadows.to + 1, replacement: event.seq }
  })

/** Rebuilds the request of the last step that began at or before `seq`, from the log alone. */
export const rebuildRequest = Effect.fnUntraced(function* (
  reader: Reader,
  head: Head,
  seq: number
): Effect.fn.Return<ModelRequest, ReadError | InvalidArgument> {
  const refuse = (detail: string): InvalidArgument => new InvalidArgument({ path: "seq", detail })
  if (!Number.isInteger(seq) || seq < 0 || seq > head.state.seq) {
    return yield* refuse(`session ${head.sessionId} has the seqs 0 to ${head.state.seq}.`)
  }
  const start = yield* findEvent(reader, head, ["step/start"], "upTo", seq)
  if (start === undefined) return yield* refuse(`no step had begun by seq ${seq}.`)
  const after = ["request/changed", "assistant/attempt", "assistant/message", "step/end"] as const
  const next = yield* findEvent(reader, head, after, "after", start.seq)
  const header = yield* findEvent(reader, head, ["request/header"], "upTo", next?.seq ?? head.state.seq)
  if (header === undefined) return yield* refuse(`the model was not called in step ${start.data.step}.`)

  const context = yield* contextAt(reader, head, start.seq)
  const history = yield* loadContext(eventsIn(reader), head, context, start.seq)
  const changed = next !== undefined && isEvent(next, "request/changed") ? next.data : undefined
  return {
    ...header.data,
    system: changed?.system ?? header.data.system,
    messages: applyChanges(history, changed)
  }
})
