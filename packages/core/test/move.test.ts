import { expect, it } from "@effect/vitest"
import { Chunk, Effect, Fiber, Stream } from "effect"
import { eventually, start } from "./harness.js"

const script = () => ({ text: "Hi.", usage: { inputTokens: 100, outputTokens: 7, cost: 0.5 } })
const all = { all: true }
const digest = { id: "digest", cron: "0 9 * * *", timeZone: "Europe/Oslo", content: "Write the digest." }

it.scopedLive("an export of all sessions carries their schedules and the bills, and counts no token twice", () =>
  Effect.gen(function* () {
    const old = yield* start({ script })
    for (const id of ["kept", "deleted"]) {
      yield* old.sessions.create({ id, labels: { tenant: "acme" } })
      yield* old.wait(yield* old.sessions.prompt(id, { content: "Hi." }))
    }
    yield* old.sessions.delete("deleted")
    const schedule = yield* old.sessions.schedule("kept", digest)
    const bill = ({ sessions }) => sessions.usage({ labels: { tenant: "acme" }, groupBy: ["day", "agent", "model"] })
    const before = yield* bill(old)
    expect(before).toMatchObject([{ usage: { inputTokens: 200, cost: 1 } }])

    const moved = yield* start({ script })
    for (const _time of [1, 2]) {
      yield* moved.sessions.import(old.sessions.export(all), { resume: true })
      expect([yield* moved.sessions.schedules(), yield* bill(moved)]).toEqual([[schedule], before])
      yield* moved.sessions.delete("kept")
    }
    yield* old.sessions.import(moved.sessions.export(all))
    expect(yield* bill(old)).toEqual(before)
  })
)

it.scopedLive.each([false, true])("subscriptions go on from where they were (made in advance: %s)", (isMade) =>
  Effect.gen(function* () {
    const handler = { name: "crm", types: ["turn/end"] }
    const feed = { name: "billing", types: ["turn/end"], follow: false }
    const subscribeUntil = Effect.fnUntraced(function* ({ sessions }, during) {
      const seen = []
      const fiber = yield* Effect.fork(sessions.subscribe(handler, ({ sessionId }) => void seen.push(sessionId)))
      const lag = Effect.map(sessions.subscriptions(), (list) => list.find(({ name }) => name === "crm")?.lag)
      yield* Effect.all([
        eventually(lag, (found) => found !== undefined),
        during,
        eventually(lag, (found) => found === 0)
      ])
      return yield* Effect.as(Fiber.interrupt(fiber), seen)
    })
    const old = yield* start()
    yield* Stream.runDrain(old.sessions.feed(feed))
    yield* subscribeUntil(old, Effect.all([old.ask("Hi", {}, "a"), old.ask("Hi", {}, "b")]))
    const numbered = Chunk.toArray(yield* Stream.runCollect(old.sessions.feed(feed)))
    yield* old.ask("Hi", {}, "c")

    const moved = yield* start()
    if (isMade) yield* Effect.all([subscribeUntil(moved, Effect.void), Stream.runDrain(moved.sessions.feed(feed))])
    yield* moved.sessions.import(old.sessions.export(all), { resume: true })
    expect(yield* subscribeUntil(moved, Effect.void)).toEqual(["c"])
    expect(Chunk.toArray(yield* Stream.runCollect(moved.sessions.feed({ ...feed, after: 1 })))).toMatchObject([
      numbered[1],
      { position: 3, event: { sessionId: "c" } }
    ])
  })
)

it.scopedLive("an imported session's schedule is held with it", () =>
  Effect.gen(function* () {
    const old = yield* start({ worker: false })
    for (const id of ["held", "resumed"]) {
      yield* old.sessions.create({ id })
      yield* old.sessions.schedule(id, { ...digest, cron: "* * * * * *" })
    }
    const moved = yield* start()
    yield* moved.sessions.import(old.sessions.export("held"))
    yield* moved.sessions.import(old.sessions.export("resumed"), { resume: true })
    yield* moved.until("turn/end", 1, "resumed")
    expect(yield* moved.events("input/admitted", "held")).toEqual([])
    yield* Effect.zipRight(moved.sessions.resume("held"), moved.until("turn/end", 1, "held"))
  })
)

it.scopedLive.each([
  [(lines) => lines.toSpliced(-2, 1), /had 1 rows/],
  [(lines) => lines.with(-2, lines.at(-2).replace("0 9 * * *", "never")), /cron/],
  [(lines) => lines.with(-2, lines.at(-2).replace('"s"', '"other"')), /not in the file/]
])("an export whose rows are damaged is refused whole: %#", ([damage, message]) =>
  Effect.gen(function* () {
    const { sessions } = yield* start()
    yield* Effect.all([sessions.create({ id: "other" }), sessions.create({ id: "s" }), sessions.schedule("s", digest)])
    const lines = Chunk.toArray(yield* Stream.runCollect(sessions.export("s")))
    yield* sessions.delete("s")
    expect((yield* Effect.flip(sessions.import(Stream.fromIterable(damage(lines))))).message).toMatch(message)
    expect([(yield* sessions.list()).sessions.length, yield* sessions.schedules()]).toEqual([1, []])
  })
)

it.scopedLive("a restored backup gets the bills that its original has run up since, and counts none twice", () =>
  Effect.gen(function* () {
    const script = () => ({ text: "Done.", usage: { inputTokens: 100 } })
    const [live, restored] = [yield* start({ script }), yield* start({ script })]
    const [{ id }] = yield* live.sql`SELECT id FROM rewake_format`
    yield* restored.sql`UPDATE rewake_format SET id = ${id}`
    yield* Effect.all([live.ask("Hi"), restored.ask("Hi"), live.ask("More")])
    for (const _ of [1, 2]) {
      yield* restored.sessions.delete("s")
      yield* restored.sessions.import(live.sessions.export({ all: true }))
      expect((yield* restored.sessions.usage())[0].usage.inputTokens).toBe(200)
    }
  })
)
