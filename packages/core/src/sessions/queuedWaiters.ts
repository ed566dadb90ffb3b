// Each turn's end makes every waiter of its session look for its result, which costs the square of a long queue's length.
// So past the first few, waiters rest until their inputs leave the inbox, and one reader of the log watches for that.

import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Runtime from "effect/Runtime"
import { Database } from "../database/Database.js"
import { bracketed } from "../database/fence.js"
import { isEvent } from "../kernel/events.js"
import type { Head } from "../kernel/Head.js"
import { troubleOf } from "../kernel/status.js"
import type { EventV2 } from "../log/EventV2.js"
import { withoutSlot } from "../log/slot.js"
import type { SessionError } from "../schema/errors.js"
import { keepingPins, pinnedMark } from "../store/pins.js"
import { SessionStore } from "../store/SessionStore.js"
import { makeAwaitChange } from "./awaitChange.js"

const waitersThatLook = 8

interface Resting {
  readonly inputId: string
  /** It also has to hear of the session's waits. */
  readonly wantsWaits: boolean
  readonly latch: Effect.Latch
}

interface Queue {
  readonly byInput: Map<string, Set<Resting>>
  readonly reader: Fiber.RuntimeFiber<unknown, unknown>
}

/** Runs `wait`, which waits on an input, but perhaps only once there is something for it to find. */
export type InTurn = <A, E>(
  sessionId: string,
  inputId: string,
  wantsWaits: boolean,
  wait: Effect.Effect<A, E>
) => Effect.Effect<A, E | SessionError>

export const makeInTurn: Effect.Effect<InTurn, never, Database | EventV2 | SessionStore> = Effect.gen(function* () {
  const [database, store, awaitChange] = [yield* Database, yield* SessionStore, yield* makeAwaitChange]
  const fork = Runtime.runFork(yield* Effect.runtime<never>())
  const looking = new Map<string, number>()
  const queues = new Map<number, Queue>()

  /** However the reader ends, all who rest go on to look for themselves. */
  const openQueue = (start: Head): Queue => {
    const byInput: Queue["byInput"] = new Map()
    const release = (which: Iterable<Resting> = []): void => {
      for (const { latch } of [...which]) latch.unsafeOpen()
    }
    const everyone = (): Array<Resting> => [...byInput.values()].flatMap((each) => [...each])
    let seq = start.state.seq
    const look = Effect.fnUntraced(function* () {
      const head = yield* store.head(start.sessionId)
      if (head.key !== start.key || head.state.seq < seq || troubleOf(head) !== undefined) return true
      while (seq < head.state.seq) {
        for (const event of yield* store.events(head, seq + 1, head.state.seq)) {
          if (isEvent(event, "input/promoted") || isEvent(event, "input/cancelled")) release(byInput.get(event.data.id))
          seq = event.seq
        }
      }
      if (head.state.waits.length > 0) release(everyone().filter(({ wantsWaits }) => wantsWaits))
      return undefined
    })
    const queue = { byInput, reader: fork(Effect.exit(awaitChange(start.sessionId, look)), { immediate: false }) }
    queues.set(start.key, queue)
    queue.reader.addObserver(() => {
      if (queues.get(start.key) === queue) queues.delete(start.key)
      release(everyone())
    })
    return queue
  }

  const rest = Effect.fnUntraced(function* (sessionId: string, inputId: string, wantsWaits: boolean) {
    if ((yield* database.transaction) !== undefined) return
    const log = yield* pinnedMark(store, sessionId)
    const head = yield* store.head(sessionId)
    if (head.key !== log.key || (wantsWaits && head.state.waits.length > 0)) return
    const resting = { inputId, wantsWaits, latch: Effect.unsafeMakeLatch(false) }
    yield* Effect.acquireUseRelease(
      Effect.sync(() => {
        const queue = queues.get(log.key) ?? openQueue(head)
        queue.byInput.set(inputId, (queue.byInput.get(inputId) ?? new Set()).add(resting))
        return queue
      }),
      // The reader may have gone past some change since the head was read.
      () =>
        Effect.flatMap(
          Effect.zip(store.input(log, inputId), wantsWaits ? store.head(sessionId) : Effect.succeed(head)),
          ([input, { state }]) =>
            input?.status !== "pending" || (wantsWaits && state.waits.length > 0)
              ? Effect.void
              : withoutSlot(resting.latch.await)
        ),
      ({ byInput, reader }) => {
        if (byInput.get(inputId)?.delete(resting) && byInput.get(inputId)?.size === 0) byInput.delete(inputId)
        return byInput.size > 0 ? Effect.void : Fiber.interruptFork(reader)
      }
    )
  })

  const count = (sessionId: string, change: number): number => {
    const now = (looking.get(sessionId) ?? 0) + change
    if (now === 0) looking.delete(sessionId)
    else looking.set(sessionId, now)
    return now
  }

  return (sessionId, inputId, wantsWaits, wait) =>
    bracketed(() => [
      count(sessionId, 1) > waitersThatLook
        ? keepingPins(Effect.zipRight(rest(sessionId, inputId, wantsWaits), wait))
        : wait,
      () => count(sessionId, -1)
    ])
})
