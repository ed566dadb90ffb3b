// What a log says of its session's files.

import type { DataOf, EventOf, Labels, Type } from "../schema/events.js"
import type { Head, LogRef } from "./Head.js"
import type { Asking } from "./lookups.js"
import { findEvent, reject } from "./lookups.js"
import { firstAgentOf, rootOf } from "./state.js"

/** The session that a workspace is opened for. A subagent shares its root's. */
export interface Holder {
  readonly sessionId: string
  readonly agent: string
  readonly createdAt: number
  readonly labels: Labels
  readonly directory: string
}

export type Span = NonNullable<DataOf<"files/changed">["span"]>

/**
 * In place of a name that the log lacks. A workspace may keep something even so: the first snapshot is taken before it is
 * recorded, a fork takes one of its original, and a subagent that has used it may have been deleted.
 */
export const anyWorkspace = ""

/** Nothing for a session without a directory. */
export const holderOf = ({ sessionId, facts }: Pick<Head, "sessionId" | "facts">): Holder | undefined => {
  const { directory, labels = {} } = facts
  if (directory === undefined) return undefined
  const { agent, createdAt } = facts.parent?.root ?? { agent: firstAgentOf(facts), createdAt: facts.createdAt }
  return { sessionId: rootOf(sessionId, facts), agent, createdAt, labels, directory }
}

/** Whether a worker has to see to the workspace before the model is called. Jobs may have ended with their worker. */
export const needsTending = ({ state, facts, claim }: Head): boolean =>
  state.files !== undefined || (facts.jobs !== undefined && facts.jobs.owner !== claim.owner)

/** The events of these types after the seq `after`, up to the seq `to`. */
export function* eventsBetween<T extends Type>(
  log: LogRef,
  types: ReadonlyArray<T>,
  after: number,
  to = Number.POSITIVE_INFINITY
): Asking<ReadonlyArray<EventOf<T>>> {
  const found: Array<EventOf<T>> = []
  for (let seq = after; ; ) {
    const event = yield* findEvent(log, types, "after", seq)
    if (event === undefined || event.seq > to) return found
    found.push(event)
    seq = event.seq
  }
}

/** What the session and its subagents did to the files in a part of its log, and why some of that isn't known, if so. */
export function* knownBetween(
  log: LogRef,
  after: number,
  to?: number
): Asking<{ readonly spans: ReadonlyArray<Span>; readonly unknown: string | undefined }> {
  const changes = yield* eventsBetween(log, ["files/changed"], after, to)
  const last = changes.findLast(({ data }) => data.skipped !== undefined)
  return {
    spans: changes.flatMap(({ data: { span, count } }) => (count > 0 && span) || []),
    unknown: last && `${last.data.skipped} So what the call at the seq ${last.seq} has changed is not known.`
  }
}

/** What they changed after a seq that no rewind can take back, because no snapshot holds it. */
export function* unrecordedAfter(log: LogRef, after: number): Asking<ReadonlyArray<string>> {
  const changes = yield* eventsBetween(log, ["files/changed"], after)
  return [...new Set(changes.flatMap(({ data }) => data.unrecorded ?? []))].sort()
}

/** All that they did after a seq, or a refusal. */
export function* spansAfter(log: LogRef, after: number): Asking<ReadonlyArray<Span>, "FilesUnavailable"> {
  const { spans, unknown: detail } = yield* knownBetween(log, after)
  return detail === undefined ? spans : yield* reject("FilesUnavailable", { sessionId: log.sessionId, detail })
}

const snapshotTypes = ["files/snapshot", "files/changed", "files/planned"] as const

/** The snapshots that an event names, from before it to after it. */
const snapshotsIn = (event: EventOf<(typeof snapshotTypes)[number]>): ReadonlyArray<string> => {
  if (event.type === "files/snapshot") return event.data.snapshot === undefined ? [] : [event.data.snapshot]
  const { from, to } = (event.type === "files/planned" ? event.data : event.data.span) ?? {}
  return [from, to].filter((snapshot) => snapshot !== undefined)
}

export function* snapshotsUpTo(log: LogRef, seq: number): Asking<ReadonlyArray<string>> {
  return [...new Set((yield* eventsBetween(log, snapshotTypes, -1, seq)).flatMap(snapshotsIn))]
}

/**
 * The snapshot that is nearest to the files at a seq. That is the last one, unless the model has read a file since, or
 * the log ended there. Then it is the next, or nothing if the files as they are now will do.
 */
export function* snapshotAt(log: LogRef, seq: number, isAtEnd = false): Asking<string | undefined, "FilesUnavailable"> {
  const latest = yield* findEvent(log, snapshotTypes, "upTo", seq)
  const seen = yield* findEvent(log, ["files/seen"], "upTo", seq)
  const restored = yield* findEvent(log, ["files/restored"], "upTo", seq)
  // While a call or a restore is under way, the directory is in no state to be copied.
  const isSettled = latest !== undefined && (latest.type === "files/changed" || latest.seq < (restored?.seq ?? -1))
  const isOutdated = isSettled && (isAtEnd || latest.seq < (seen?.seq ?? -1))
  const last = isOutdated ? undefined : latest
  const event = last ?? (yield* findEvent(log, snapshotTypes, "after", seq))
  const detail = event !== undefined && "skipped" in event.data ? event.data.skipped : undefined
  if (detail !== undefined) return yield* reject("FilesUnavailable", { sessionId: log.sessionId, detail })
  return event && snapshotsIn(event).at(last === undefined ? 0 : -1)
}

/** The background jobs that a session still has, and has started after an event of its own or of an ancestor's. */
export function* jobsSince(
  head: Head,
  since: { readonly seq?: number; readonly time: number }
): Asking<ReadonlyArray<string>> {
  const running = head.facts.jobs?.running.map(({ id }) => id) ?? []
  if (running.length === 0) return []
  let earlier = yield* findEvent(head, ["jobs/noted"], "upTo", since.seq ?? head.state.seq)
  while (earlier !== undefined && earlier.time > since.time)
    earlier = yield* findEvent(head, ["jobs/noted"], "upTo", earlier.seq - 1)
  return running.filter((id) => !earlier?.data.running.some((job) => job.id === id))
}

/** What the model was yet to be told of its files at a seq. */
function* untoldAt(log: LogRef, seq: number): Asking<DataOf<"notice/queued"> | undefined> {
  for (let to = seq; ; ) {
    const event = yield* findEvent(log, ["notice/queued", "notice/given", "files/restored"], "upTo", to)
    if (event === undefined || event.type === "files/restored") return undefined
    if (event.data.cause === "files") return event.type === "notice/queued" ? event.data : undefined
    to = event.seq - 1
  }
}

/** The notice that holds once a request is done. A fork keeps its own, and an undoing brings back what its rewind dropped. */
export function* noticeAfter(
  head: Head,
  { seq, data }: EventOf<"files/requested">
): Asking<DataOf<"notice/queued"> | undefined> {
  if (data.fills !== undefined) return head.facts.notices?.find(({ cause }) => cause === "files")
  const cause = yield* findEvent(head, ["history/rewound", "rewind/undone"], "upTo", seq)
  const rewound = cause?.type === "rewind/undone" && (yield* findEvent(head, ["files/restored"], "after", data.after))
  return rewound ? yield* untoldAt(head, rewound.seq - 1) : undefined
}

/** What the calls have changed that began after the model last saw a file. */
export function* spansSinceSeen(head: Head, path: string): Asking<ReadonlyArray<Span>, "FilesUnavailable"> {
  const seen = yield* lastSeen(head, path)
  const next = seen && (yield* findEvent(head, ["files/snapshot"], "after", seen.seq))
  return next === undefined ? [] : yield* spansAfter(head, next.seq)
}

/** The event with the version of a file that the model knows. */
export function* lastSeen(head: Head, path: string): Asking<EventOf<"files/seen"> | undefined> {
  let isUndone = false
  for (let to = head.state.seq; ; ) {
    const event = yield* findEvent(head, ["files/seen", "history/rewound", "rewind/undone"], "upTo", to)
    if (event === undefined) return undefined
    if (event.type === "files/seen" && event.data.path === path) return event
    to = event.type === "history/rewound" && !isUndone ? event.data.toSeq : event.seq - 1
    isUndone = event.type === "rewind/undone"
  }
}
