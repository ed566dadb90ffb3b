// Reads a log into a `History`, and rebuilds the exact request of a past step.

import type { ModelRequest } from "../schema/request.js"
import { isEvent } from "./events.js"
import type { Head, LogRef } from "./Head.js"
import { History } from "./History.js"
import type { Asking } from "./lookups.js"
import { eventAt, findEvent, look, reject } from "./lookups.js"
import { applyChanges } from "./requestChanges.js"
import { sentRequest } from "./sentRequest.js"
import type { State } from "./state.js"

/** Extends a history with the stored events up to `to`. It keeps no input that is not promoted in the same page. */
export function* catchUp(log: LogRef, history: History, to: number): Asking<History> {
  while (history.seq < to) {
    const events = yield* look("events", log, history.seq + 1, to)
    const promoted = new Set(events.flatMap((event) => history.lacks(event) ?? []))
    for (const event of events) {
      const lacking = history.lacks(event)
      if (lacking !== undefined) history.inputs.set(lacking, (yield* eventAt(log, lacking, "input/admitted")).data)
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
}

/** The model's context as of the event `to`. Of what a replacement shadows, it reads only what `tasks` need. */
export function* loadContext(
  log: LogRef,
  context: State["context"],
  to: number,
  tasks?: State["tasks"]
): Asking<History> {
  const history = new History(context.from - 1, context.replacement)
  if (context.replacement !== undefined) {
    const replacement = yield* eventAt(log, context.replacement, "history/replaced")
    for (const message of replacement.data.messages) history.insert(message, replacement)
  }
  for (let from = tasks?.[0]?.id ?? context.from; from < context.from; ) {
    const events = yield* look("events", log, from, context.from - 1)
    for (const event of events) history.addToTask(event)
    from += events.length
  }
  return yield* catchUp(log, history, to)
}

/** Where the model's context began as of the event `seq`. */
export function* contextAt(log: LogRef, seq: number): Asking<State["context"]> {
  const event = yield* findEvent(log, ["history/replaced", "history/rewound", "rewind/undone"], "upTo", seq)
  if (event === undefined) return { from: 0 }
  return "context" in event.data ? event.data.context : { from: event.data.shadows.to + 1, replacement: event.seq }
}

/** The session's agent as of the event `seq`. */
export function* agentAt(head: Head, seq: number): Asking<string> {
  const { agent, firstAgent } = head.facts
  if (firstAgent === undefined) return agent
  return (yield* findEvent(head, ["agent/changed"], "upTo", seq))?.data.agent ?? firstAgent
}

/** Rebuilds the request of the last step that began at or before `seq`, from the log alone. */
export function* rebuildRequest(head: Head, seq: number): Asking<ModelRequest, "InvalidArgument"> {
  const refuse = (detail: string): Asking<never, "InvalidArgument"> =>
    reject("InvalidArgument", { path: "seq", detail })
  if (!Number.isInteger(seq) || seq < 0 || seq > head.state.seq)
    return yield* refuse(`session ${head.sessionId} has the seqs 0 to ${head.state.seq}.`)
  const start = yield* findEvent(head, ["step/start"], "upTo", seq)
  if (start === undefined) return yield* refuse(`no step had begun by seq ${seq}.`)
  const next = yield* findEvent(
    head,
    ["request/changed", "assistant/attempt", "assistant/message", "step/end"],
    "after",
    start.seq
  )
  const header = yield* findEvent(head, ["request/header"], "upTo", next?.seq ?? head.state.seq)
  if (header === undefined) return yield* refuse(`the model was not called in step ${start.data.step}.`)
  const history = yield* loadContext(head, yield* contextAt(head, start.seq), start.seq)
  const changed = next !== undefined && isEvent(next, "request/changed") ? next.data : undefined
  return sentRequest(header.data, changed?.system, applyChanges(history, changed))
}
