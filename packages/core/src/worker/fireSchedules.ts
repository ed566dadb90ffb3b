// Fires the schedules that are due. Each has a fiber of its own, so that a session which is locked delays no other.

import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import { endsWithin, realSleep } from "#shared/realTime"
import { keepRunning, loggingDefects } from "../database/background.js"
import { Database } from "../database/Database.js"
import type { Transaction } from "../database/Transaction.js"
import { nowBy } from "../log/answering.js"
import { EventV2 } from "../log/EventV2.js"
import type { Schedule } from "../schema/views.js"
import { SessionInput } from "../store/SessionInput.js"
import { SessionStore } from "../store/SessionStore.js"
import { makeWriteGate } from "../store/WriteGate.js"

const batchSize = 64

/** A cron fires only on whole seconds. The workers look a little after each, and not all at once. */
const untilNextLook = (): number => 1000 - (Date.now() % 1000) + 5 + 100 * Math.random()

export const fireSchedules: Effect.Effect<void, never, Database | EventV2 | SessionStore | SessionInput | Scope.Scope> =
  Effect.gen(function* () {
    const [store, gate, clock] = [yield* SessionStore, yield* makeWriteGate, yield* Effect.clock]
    const firing = yield* FiberMap.make<string, void, never>()
    const [database, events, inbox] = [yield* Database, yield* EventV2, yield* SessionInput]

    const fireIn = Effect.fnUntraced(function* (tx: Transaction, { sessionId, id }: Schedule) {
      const { value } = yield* gate.carryOut(tx, sessionId, { type: "fire", id })
      if (value === undefined) return
      const { head, input } = value
      yield* Effect.catchTag(
        inbox.admit(head, input, tx),
        "LimitExceeded",
        "InputConflict",
        "SessionDamaged",
        ({ message }) =>
          Effect.sync(() => tx.afterCommit(Effect.logWarning(`The firing ${input.id} is skipped. ${message}`)))
      )
      tx.onCommit(() => events.notify({ type: "runnable", sessionId }))
    })
    const fire = (schedule: Schedule): Effect.Effect<void> =>
      loggingDefects(
        "Firing a schedule",
        database.write(schedule.sessionId, (tx) => fireIn(tx, schedule))
      )

    const round = Effect.gen(function* () {
      const held = yield* FiberMap.size(firing)
      const due = yield* store.dueSchedules(nowBy(clock), batchSize + held)
      for (const schedule of due)
        yield* FiberMap.run(firing, JSON.stringify([schedule.sessionId, schedule.id]), fire(schedule), {
          onlyIfMissing: true
        })
      if (due.length < batchSize + held) yield* realSleep(untilNextLook())
      else yield* endsWithin(FiberMap.awaitEmpty(firing), 250)
    })
    yield* keepRunning("Firing schedules", round)
  })
