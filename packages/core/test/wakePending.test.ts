// A recovery is two transactions. These stop a worker between them, by refusing the one that promotes the continuation.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { SessionExecution, SessionRecovery } from "rewake"
import { gate, start } from "./harness.js"

const crashedBetween = Effect.gen(function* () {
  const [calling, promoting] = [gate(), gate()]
  const first = yield* start({ script: () => calling.pass })
  const receipt = yield* first.send("Go")
  yield* Effect.zipRight(calling.reached, first.crash)
  const { location } = first
  const EventV2 = (real) => ({
    ...real,
    append: (change, options) =>
      change.before.state.crashed ? Effect.interruptible(promoting.pass) : real.append(change, options)
  })
  const second = yield* start({ location, wrap: { EventV2 } })
  yield* promoting.reached
  yield* Effect.all([second.crash, Effect.zipRight(Effect.yieldNow(), promoting.open)], { concurrency: 2 })
  const observer = yield* start({ location, worker: false })
  const flags = Effect.map(observer.sql`SELECT wake_pending FROM rewake_recoveries`, (rows) =>
    rows.map((row) => Number(row.wake_pending))
  )
  expect([(yield* observer.log()).at(-1).type, yield* flags]).toEqual(["recovery/scheduled", [1]])
  return { observer, receipt, flags }
})

it.scopedLive("after a crash between repair and promotion, the flag makes the session run, and is then cleared", () =>
  Effect.gen(function* () {
    const { observer, receipt, flags } = yield* crashedBetween
    yield* start({ location: observer.location })
    expect((yield* observer.wait(receipt)).text).toBe("Done.")
    expect([yield* flags, (yield* observer.events("recovery/scheduled")).length]).toEqual([[0], 1])
  })
)

it.scopedLive(
  "without the flag no worker finds the session, and one that is told of it can't promote the continuation",
  () =>
    Effect.gen(function* () {
      const { observer, receipt } = yield* crashedBetween
      yield* observer.sql`UPDATE rewake_recoveries SET wake_pending = 0`
      const worker = yield* start({ location: observer.location })
      yield* worker.get(SessionRecovery).untilIdle
      expect((yield* observer.log()).at(-1).type).toBe("recovery/scheduled")
      expect(yield* observer.sql`SELECT 1 FROM rewake_claims WHERE halt IS NOT NULL`).toEqual([])

      yield* worker.get(SessionExecution).wake("s")
      expect((yield* Effect.flip(worker.wait(receipt))).message).toMatch("has no wake_pending to clear")
      expect(worker.requests).toEqual([])

      yield* worker.sessions.verify({ rebuild: true })
      expect((yield* worker.wait(receipt)).text).toBe("Done.")
    })
)
