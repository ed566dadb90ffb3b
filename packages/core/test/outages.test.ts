// What happens with no `outage` option when a provider is down, or refuses the key.
import { expect, it } from "@effect/vitest"
import { Clock, Effect, TestClock } from "effect"
import { ModelError } from "rewake"
import { eventually, said, start } from "./harness.js"

const hour = 3_600_000

const downUntil = (time) => () =>
  Effect.flatMap(Clock.currentTimeMillis, (now) =>
    now < time
      ? new ModelError({ kind: "transient", detail: "Overloaded.", status: 529 })
      : Effect.succeed({ text: "Back." })
  )

it.scoped.each([
  [hour / 2, { finishReason: "completed", text: "Back." }],
  [2 * hour, { finishReason: "error", reason: "Overloaded." }]
])("an outage of %d ms is waited out for an hour, with its reason in the log", ([lasting, result]) =>
  Effect.gen(function* () {
    const { send, wait, until, sessions } = yield* start({ script: downUntil(lasting), agent: { maxRetries: 0 } })
    const receipt = yield* send("Go")
    expect((yield* until("wait/started")).data).toMatchObject({ kind: "provider", reason: "Overloaded." })
    // A try that began while the clock moved may fail after it, and then waits once more.
    for (const time of [Math.min(lasting, hour), hour]) {
      yield* eventually(sessions.active, ({ length }) => length === 0)
      yield* TestClock.setTime(time)
    }
    expect(yield* wait(receipt)).toMatchObject(result)
  })
)

it.scopedLive("a refused key ends its turn, and holds the queue across a restart until a resume", () =>
  Effect.gen(function* () {
    const first = yield* start({ script: () => new ModelError({ kind: "auth", detail: "Bad key." }) })
    const queue = (content, resume) => first.send(content, { delivery: "queue", resume })
    const [one, ...later] = [yield* queue("one", false), yield* queue("two", false), yield* queue("three", true)]
    expect(yield* first.wait(one)).toMatchObject({ finishReason: "error", reason: "Bad key." })
    yield* eventually(first.sessions.active, ({ length }) => length === 0)
    expect([(yield* first.sessions.get("s")).pendingInputs, first.requests.length]).toEqual([2, 1])

    // While the key is still refused, a resume costs no further prompt its turn.
    yield* first.sessions.resume("s")
    expect((yield* first.until("wait/started")).data).toMatchObject({
      kind: "provider",
      reason: "Bad key.",
      keyRefused: true
    })
    yield* first.close

    const second = yield* start({ location: first.location, script: (request) => ({ text: said(request).at(-1) }) })
    yield* second.sessions.resume("s")
    expect(yield* Effect.forEach(later, second.wait)).toMatchObject([{ text: "two" }, { text: "three" }])
  })
)

it.scopedLive("with outage: false, each turn ends at a refused key", () =>
  Effect.gen(function* () {
    const { ask } = yield* start({ outage: false, script: () => new ModelError({ kind: "auth", detail: "Bad key." }) })
    expect([(yield* ask("one")).reason, (yield* ask("two")).reason]).toEqual(["Bad key.", "Bad key."])
  })
)
