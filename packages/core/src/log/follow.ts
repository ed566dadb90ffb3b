// Replays a log and then follows it. The cursor alone decides what comes next, so nothing is missed or repeated.
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { Reader } from "../database/Transaction.js"
import { hasTrait } from "../kernel/events.js"
import type { Change } from "../kernel/Head.js"
import { bytesIn, deepFreeze } from "../kernel/values.js"
import { RuntimeClosed, type SessionError, SessionNotFound } from "../schema/errors.js"
import type { LiveDelta, SessionEvent } from "../schema/events.js"
import { DeltaBuffer } from "./DeltaBuffer.js"
import { decodeRows, readPage } from "./eventsTable.js"
import { readMark } from "./headsTable.js"
import type { Notice, Notices } from "./notices.js"
import { withoutSlot } from "./slot.js"

export interface FollowOptions {
  readonly after?: number | undefined
  readonly follow?: boolean | undefined
  readonly deltas?: boolean | undefined
}

type Item = SessionEvent | LiveDelta

/** A follower that is further behind than this keeps nothing in memory, and reads the log when it asks again. */
const maxBufferedBytes = 128 * 1024

const sizes = new WeakMap<Change, number>()

/** Measured once, however many follow the session. */
const sizeOf = (change: Change): number => {
  const size = sizes.get(change) ?? bytesIn(change.events)
  sizes.set(change, size)
  return size
}

export const follow = (
  reader: Reader,
  notices: Notices,
  sessionId: string,
  options: FollowOptions
): Stream.Stream<Item, SessionError> =>
  Stream.unwrapScoped(
    Effect.gen(function* () {
      const news = Effect.unsafeMakeLatch(false)
      let events: Array<SessionEvent> = []
      const askForText = (): void => notices.notify({ type: "wantsText", sessionId })
      const deltas = new DeltaBuffer(askForText)
      let bufferedBytes = 0
      let mustRead = false

      const hear = (notice: Notice): void => {
        if (notice.type === "delta") {
          if (!options.deltas) return
          deltas.add(notice)
        } else if (notice.type === "committed" && bufferedBytes + sizeOf(notice.change) <= maxBufferedBytes) {
          bufferedBytes += sizeOf(notice.change)
          events.push(...notice.change.events.map(deepFreeze))
        } else {
          events = []
          mustRead = true
        }
        news.unsafeOpen()
      }
      if (options.follow) {
        yield* Effect.acquireRelease(
          Effect.sync(() => notices.watch(sessionId, hear)),
          (stop) => Effect.sync(stop)
        )
        if (options.deltas) askForText()
      }
      const log = yield* readMark(reader, sessionId)
      let stored = log.seq
      let cursor = options.after !== undefined && options.after >= 0 ? Math.floor(options.after) : -1
      let streamedUntil = -1

      const nextEvents = Effect.gen(function* () {
        const fresh = events.filter((event) => event.seq > cursor)
        events = []
        bufferedBytes = 0
        const contiguous = fresh.every((event, index) => event.seq === cursor + 1 + index)
        if (contiguous && fresh.length > 0) return fresh
        if (mustRead || !contiguous) {
          mustRead = false
          const head = yield* readMark(reader, sessionId)
          if (head.key !== log.key) return yield* new SessionNotFound({ sessionId })
          stored = head.seq
        }
        if (cursor >= stored) return []
        return yield* decodeRows(log, yield* readPage(reader, log, cursor + 1, stored))
      })

      const pull = Effect.gen(function* () {
        while (true) {
          if (notices.isClosed()) return yield* new RuntimeClosed()
          news.unsafeClose()
          const batch = yield* nextEvents
          const items: Array<Item> = [...deltas.takeDue(cursor, streamedUntil)]
          for (const event of batch) {
            cursor = event.seq
            if (hasTrait(event, "endsStream")) streamedUntil = cursor
            items.push(event, ...deltas.takeDue(cursor, streamedUntil))
          }
          if (items.length > 0) return Option.some([Chunk.unsafeFromArray(items), undefined] as const)
          if (!options.follow) return Option.none()
          if (!mustRead) yield* withoutSlot(news.await)
        }
      })
      return Stream.unfoldChunkEffect(undefined, () => pull)
    })
  )
