// News of sessions, from this process's commits, from other processes' signals, and from a poll that misses nothing.

import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { keepRunning } from "../database/background.js"
import type { DriverService } from "../database/Driver.js"
import type { Reader } from "../database/Transaction.js"
import { hasTrait } from "../kernel/events.js"
import type { Change, Head } from "../kernel/Head.js"
import type { PlacedDelta } from "../schema/deltas.js"
import type { Mark } from "./marks.js"
import { marksOf } from "./marks.js"

/** News of a session. */
export type Notice =
  /** This process has stored a change. */
  | { readonly type: "committed"; readonly sessionId: string; readonly change: Change }
  /** Another process wrote, the session is deleted, or the runtime is closing. Read to find out. */
  | { readonly type: "changed"; readonly sessionId: string }
  /** The session has been given work, and nobody has woken it. */
  | { readonly type: "runnable"; readonly sessionId: string; readonly fromAnotherProcess?: boolean | undefined }
  /** A follower asks for the response that is streaming, from its start. */
  | { readonly type: "wantsText"; readonly sessionId: string }
  | PlacedDelta

/** A listener only takes note. It never throws or blocks. */
type Listener = (notice: Notice) => void

export interface Notices {
  /** Tells this process's listeners, and other processes where the driver can. */
  readonly notify: (notice: Notice) => void
  /**
   * Hears of one session, whichever process changes it, until the function that it returns is called. If this process
   * has admitted an input a moment ago, the listener is told at once of that change and of those since.
   */
  readonly watch: (sessionId: string, listener: Listener) => () => void
  /** Hears of every commit of this process, and of other processes' hints, but of no delta. */
  readonly watchAll: (listener: Listener) => Effect.Effect<void, never, Scope.Scope>
  readonly isClosed: () => boolean
}

/** How often a process looks for what others have committed. */
const pollMillis = 100

const markOf = ({ key, sessionId, state, claim }: Head): Mark => ({
  key,
  sessionId,
  seq: state.seq,
  epoch: claim.epoch,
  time: state.time
})

const isKnown = (known: Mark | undefined, found: Mark | undefined): boolean =>
  known !== undefined &&
  known.key === found?.key &&
  known.seq === found.seq &&
  known.epoch === found.epoch &&
  known.time === found.time

export const makeNotices = Effect.fnUntraced(function* (
  reader: Reader,
  signals: DriverService["signals"]
): Effect.fn.Return<Notices, never, Scope.Scope> {
  const watched = new Map<string, { readonly listeners: Set<Listener>; mark?: Mark }>()
  const global = new Set<Listener>()
  const anyWatched = Effect.unsafeMakeLatch(false)
  /** The admissions of this turn of the event loop. A caller that waits for its input does so at once. */
  const fresh = new Map<string, Array<Change>>()
  let closed = false

  const remember = (notice: Notice): void => {
    if (notice.type === "committed" && notice.change.events[0]?.type === "input/admitted") {
      if (fresh.size === 0) setImmediate(() => fresh.clear())
      fresh.set(notice.sessionId, [notice.change])
    } else if (notice.type === "committed") fresh.get(notice.sessionId)?.push(notice.change)
    else if (notice.type === "changed") fresh.delete(notice.sessionId)
  }

  const deliver = (notice: Notice): void => {
    remember(notice)
    const entry = watched.get(notice.sessionId)
    // Move the mark past this process's own commit, so that the next poll doesn't report it again.
    if (entry?.mark !== undefined && notice.type === "committed") {
      const { before, after } = notice.change
      if (isKnown(entry.mark, markOf(before))) entry.mark = markOf(after)
    }
    if (notice.type !== "delta") for (const listener of global) listener(notice)
    if (notice.type !== "wantsText") for (const listener of entry?.listeners ?? []) listener(notice)
  }

  // One query for all that is watched, however many followers and waiters there are.
  const poll = Effect.gen(function* () {
    yield* anyWatched.await
    yield* realSleep(pollMillis)
    if (watched.size === 0) return anyWatched.unsafeClose()
    const ids = [...watched.keys()]
    const before = ids.map((sessionId) => watched.get(sessionId)?.mark)
    const marks = new Map((yield* marksOf(reader, ids)).map((mark) => [mark.sessionId, mark]))
    for (const [index, sessionId] of ids.entries()) {
      const entry = watched.get(sessionId)
      const mark = marks.get(sessionId)
      // If this process has committed meanwhile, the mark that was read may be out of date. The next poll tells.
      if (entry === undefined || entry.mark !== before[index] || isKnown(entry.mark, mark)) continue
      entry.mark = mark
      for (const listener of entry.listeners) listener({ type: "changed", sessionId })
    }
  })
  // No news will ever come from a lost database. Those who wait find that out when they read.
  const tellAll = Effect.sync(() => watched.forEach((_, sessionId) => void deliver({ type: "changed", sessionId })))
  const pollOrTell = Effect.tapError(poll, ({ reason }) => (reason === "lost" ? tellAll : Effect.void))
  yield* keepRunning("Looking for other processes' commits", pollOrTell)

  const stopListening = signals?.listen((signal) => {
    if (signal.type === "delta") return deliver(signal)
    deliver({ type: "changed", sessionId: signal.sessionId })
    if (signal.wantsText) deliver({ type: "wantsText", sessionId: signal.sessionId })
    if (signal.runnable) deliver({ type: "runnable", sessionId: signal.sessionId, fromAnotherProcess: true })
  })
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      closed = true
      stopListening?.()
      for (const sessionId of watched.keys()) deliver({ type: "changed", sessionId })
    })
  )

  return {
    isClosed: () => closed,
    notify: (notice) => {
      deliver(notice)
      if (signals === undefined) return
      if (notice.type === "delta") return signals.send(notice)
      const runnable =
        notice.type === "committed"
          ? notice.change.events.some((event) => hasTrait(event, "wakesWorkers"))
          : notice.type === "runnable"
      const wantsText = notice.type === "wantsText" || undefined
      signals.send({ type: "changed", sessionId: notice.sessionId, runnable, wantsText })
    },
    watch: (sessionId, listener) => {
      const changes = fresh.get(sessionId) ?? []
      const last = changes.at(-1)
      const entry = watched.get(sessionId) ?? { listeners: new Set(), mark: last && markOf(last.after) }
      watched.set(sessionId, entry)
      entry.listeners.add(listener)
      anyWatched.unsafeOpen()
      for (const change of changes) listener({ type: "committed", sessionId, change })
      return () => {
        if (entry.listeners.delete(listener) && entry.listeners.size === 0) watched.delete(sessionId)
      }
    },
    watchAll: (listener) =>
      Effect.acquireRelease(
        Effect.sync(() => global.add(listener)),
        () => Effect.sync(() => global.delete(listener))
      )
  }
})
