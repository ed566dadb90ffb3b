import { expect, it } from "@effect/vitest"
import { Chunk, Deferred, Effect, Fiber, Stream, TestClock } from "effect"
import { EventV2 } from "rewake"
import { call, eventually, gate, replies, start, tool } from "./harness.js"

const note = (data, sessionId = "s") => ({ sessionId, type: "test/note", data, ignorable: true })
const quiet = Effect.fnUntraced(function* (options) {
  const runtime = yield* start({ worker: false, ...options })
  yield* runtime.sessions.create({ id: "s" })
  return { ...runtime, publish: runtime.get(EventV2).publish }
})
const withTable = Effect.tap(quiet(), ({ sql }) => sql`CREATE TABLE things (name TEXT PRIMARY KEY)`)
const things = (sql) => Effect.map(sql`SELECT name FROM things ORDER BY name`, (rows) => rows.map((row) => row.name))

it.scopedLive("a publish spans sessions and its hook, and stores nothing if any part fails", () =>
  Effect.gen(function* () {
    const { sessions, publish, sql, log } = yield* withTable
    yield* sessions.create({ id: "t" })
    const heard = yield* Effect.fork(Stream.runHead(sessions.events("s", { after: 0, follow: true })))
    const insert = sql`INSERT INTO things VALUES ('a')`
    expect(
      yield* Effect.flip(publish([note(1), note(1, "t")], { commit: Effect.zipRight(insert, Effect.fail("no")) }))
    ).toBe("no")
    expect(yield* Effect.flip(publish([note(1), note(1, "missing")]))).toMatchObject({ _tag: "SessionNotFound" })
    expect([(yield* log()).length, (yield* log("t")).length, yield* things(sql)]).toEqual([1, 1, []])

    expect(yield* publish([note(2), note(2, "t")], { commit: insert })).toMatchObject([{ seq: 1 }, { seq: 1 }])
    expect(yield* things(sql)).toEqual(["a"])
    expect((yield* Fiber.join(heard)).value.data).toBe(2)
  })
)

it.scopedLive("whatever JSON would alter is refused with its path", () =>
  Effect.gen(function* () {
    const { publish } = yield* quiet()
    const cycle = { self: null }
    cycle.self = cycle
    for (const value of [
      Number.NaN,
      -0,
      1n,
      new Date(),
      new Map(),
      Array(2),
      cycle,
      () => 1,
      Number.POSITIVE_INFINITY
    ]) {
      const error = yield* Effect.flip(publish([note({ list: [0, value] })]))
      expect(error).toMatchObject({ _tag: "InvalidArgument", path: expect.stringContaining("events[0].data.list[1]") })
    }
  })
)

it.scopedLive("what is stored is what was checked, and any string reads back as written", () =>
  Effect.gen(function* () {
    const { publish, log } = yield* quiet()
    let reads = 0
    const odd = JSON.parse(
      '{"__proto__": {"x": 1}, "text": "nul\\u0000 lone\\ud800 \'; DROP TABLE x; -- \\ud83d\\ude00 ?"}'
    )
    const shifty = Object.defineProperty({}, "value", { enumerable: true, get: () => (reads++ === 0 ? 1 : Number.NaN) })
    yield* publish([note(shifty), note(odd)])
    expect(JSON.stringify((yield* log()).slice(1).map((event) => event.data))).toBe(JSON.stringify([{ value: 1 }, odd]))
  })
)

it.scopedLive("an append that would break the log's order is refused", () =>
  Effect.gen(function* () {
    const { publish, log } = yield* quiet()
    const event = (type, data) => ({ sessionId: "s", type, data })
    const refused = (...events) => Effect.map(Effect.flip(publish(events)), (error) => error.detail)
    const twins = [0, 1].map(() => ({ type: "tool-call", id: "same", name: "t", input: {} }))
    const result = (index) => event("tool/result", { step: 1, index, content: [] })
    expect(yield* refused(event("step/start", { step: 1 }))).toMatch("no turn is open")
    expect(yield* refused(event("turn/start", {}), event("turn/start", {}))).toMatch("open already")
    expect(yield* refused(event("made/up", {}))).toMatch("unknown")
    yield* publish([
      event("turn/start", {}),
      event("step/start", { step: 1 }),
      event("assistant/message", { step: 1, model: "m", content: twins, stopReason: "tool-calls" }),
      result(1)
    ])
    expect(yield* refused(event("step/start", { step: 2 }))).toMatch("still open")
    expect(yield* refused(result(1))).toMatch("already has its result")
    expect(yield* refused(result(2))).toMatch("has no call 2")
    expect(yield* refused(event("step/end", { step: 1 }))).toMatch("before call 0 has its result")
    yield* publish([result(0), event("step/end", { step: 1 })])
    const parting = { cause: "clear", shadows: { from: 0, to: 4 }, messages: [], tokens: 0 }
    expect(yield* refused(event("history/replaced", parting))).toMatch("parts a tool call from its result")
    expect((yield* log()).map(({ seq }) => seq)).toEqual([0, 1, 2, 3, 4, 5, 6])
  })
)

it.scopedLive("a follower gets every event once and in order, from any runtime, however far behind it is", () =>
  Effect.gen(function* () {
    const here = yield* quiet()
    const there = yield* quiet({ location: here.location })
    const stall = gate()
    const follow = (each) =>
      here.sessions
        .events("s", { after: 2, follow: true })
        .pipe(Stream.tap(each), Stream.take(598), Stream.runCollect, Effect.fork)
    const followers = [yield* follow(() => Effect.void), yield* follow(() => stall.pass)]
    yield* follow(() => Effect.die("a broken subscriber"))
    for (let round = 0; round < 20; round++) yield* (round % 3 ? here : there).publish(Array(30).fill(note(round)))
    yield* stall.open
    for (const follower of followers) {
      const seqs = Chunk.toArray(yield* Fiber.join(follower)).map(({ seq }) => seq)
      expect(seqs).toEqual(Array.from({ length: 598 }, (_, index) => index + 3))
    }
  })
)

it.scopedLive("deltas come only on request, in their place, and are never replayed", () =>
  Effect.gen(function* () {
    const tools = [tool("t", (_, { progress }) => progress("half"))]
    const { sessions, send } = yield* start({ tools, script: replies({ text: "Hello", ...call("t") }) })
    yield* sessions.create({ id: "s" })
    const read = (deltas, attached) =>
      sessions.events("s", { follow: true, deltas }).pipe(
        Stream.tap(() => Deferred.succeed(attached, undefined)),
        Stream.takeUntil(({ type }) => type === "turn/end"),
        Stream.runCollect,
        Effect.map((items) => Chunk.toArray(items).map((item) => (item.type === "delta" ? item.text : item.type)))
      )
    const attached = [yield* Deferred.make(), yield* Deferred.make()]
    const [live, plain] = [yield* Effect.fork(read(true, attached[0])), yield* Effect.fork(read(false, attached[1]))]
    yield* Effect.all(attached)
    yield* send("Go")
    expect((yield* Fiber.join(live)).join()).toContain("Hello,assistant/message,tool/call,half,tool/result")
    expect(yield* read(true, attached[0])).toEqual(yield* Fiber.join(plain))
  })
)

it.scopedLive("unknown fields and enum values are tolerated, and an unknown event stops only its own session", () =>
  Effect.gen(function* () {
    const first = yield* start()
    const receipt = yield* Effect.tap(first.send("Hi"), first.wait)
    yield* first.close
    const { sessions, sql, ask, wait, events } = yield* start({ location: first.location })
    const { seq, data } = (yield* events("turn/end"))[0]
    yield* sql`UPDATE rewake_events SET data = ${JSON.stringify({ ...data, finishReason: "novel", extra: 1 })} WHERE seq = ${seq}`
    expect((yield* wait(receipt)).finishReason).toBe("error")
    expect((yield* events("turn/end"))[0].data.extra).toBe(1)

    yield* sql`UPDATE rewake_events SET type = 'from/future' WHERE type = 'step/end'`
    expect((yield* Effect.flip(ask("Again"))).message).toMatch(/from\/future.*Upgrade/)
    expect(yield* sessions.get("s")).toMatchObject({ state: "stopped", reason: expect.stringContaining("from/future") })
    expect((yield* ask("Hi", {}, "other")).finishReason).toBe("completed")
    expect((yield* sessions.list({ state: "stopped" })).sessions.map(({ id }) => id)).toEqual(["s"])

    yield* sql`UPDATE rewake_events SET ignorable = 1 WHERE type = 'from/future'`
    yield* sessions.resume("s")
    yield* eventually(sessions.get("s"), ({ steps }) => steps === 2)
  })
)

it.scopedLive("a database of a newer format is refused and left as it is", () =>
  Effect.gen(function* () {
    const { sql, location } = yield* quiet()
    yield* sql`UPDATE rewake_format SET version = 99`
    expect(yield* Effect.flip(start({ location }))).toMatchObject({
      reason: "incompatible",
      message: expect.stringMatching(/format 99/)
    })
    expect(yield* sql`SELECT version FROM rewake_format`).toEqual([{ version: 99 }])
  })
)

it.scopedLive("a write inside the application's transaction joins it, and wakes only after the outermost commit", () =>
  Effect.gen(function* () {
    const { sessions, sql, send, wait, requests } = yield* start()
    expect(yield* Effect.flip(sql.withTransaction(Effect.zipRight(send("Lost"), Effect.fail("undo"))))).toBe("undo")
    expect((yield* sessions.list()).sessions).toEqual([])

    const receipt = yield* sql.withTransaction(
      Effect.gen(function* () {
        const [first] = yield* Effect.all([send("One"), send("Two")], { concurrency: 2 })
        yield* Effect.ignore(sql.withTransaction(Effect.zipRight(send("Undone"), Effect.fail("undo"))))
        expect(yield* Effect.flip(wait(first))).toMatchObject({ _tag: "WaitInTransaction" })
        expect([(yield* sessions.inputs("s")).length, yield* sessions.active]).toEqual([2, []])
        return first
      })
    )
    yield* wait(receipt)
    expect(requests[0].messages).toHaveLength(2)
  })
)

it.scopedLive("a deferred constraint fails only its own transaction, with a typed error", () =>
  Effect.gen(function* () {
    const { sessions, sql } = yield* withTable
    yield* sql`CREATE TABLE parts (thing TEXT REFERENCES things (name) DEFERRABLE INITIALLY DEFERRED)`
    const orphan = sql`INSERT INTO parts VALUES ('nothing')`
    const outcomes = yield* Effect.all(
      [undefined, orphan, undefined].map((commit, n) => sessions.prompt("s", { content: `${n}`, commit })),
      { concurrency: 3, mode: "either" }
    )
    expect(outcomes.map((outcome) => outcome.left?.reason)).toEqual([undefined, "constraint", undefined])
    expect(yield* Effect.flip(sql.withTransaction(orphan))).toMatchObject({ _tag: "SqlError" })
    yield* sql`INSERT INTO things VALUES ('later')`
    expect([yield* things(sql), (yield* sessions.inputs("s")).length]).toEqual([["later"], 2])
  })
)

it.scoped("a hook has five seconds", () =>
  Effect.gen(function* () {
    const { sessions } = yield* quiet()
    const hook = gate()
    const prompt = yield* Effect.fork(Effect.flip(sessions.prompt("s", { content: "Hi", commit: hook.pass })))
    yield* hook.reached
    yield* TestClock.adjust("5 seconds")
    expect(yield* Fiber.join(prompt)).toMatchObject({ reason: "timeout" })
    expect(yield* sessions.inputs("s")).toEqual([])
  })
)

it.scopedLive("a transaction reaches neither another database nor a fiber that outlives it", () =>
  Effect.gen(function* () {
    const [a, b] = [yield* withTable, yield* withTable]
    const late = gate()
    const straggler = yield* Effect.flip(
      a.sql.withTransaction(
        Effect.gen(function* () {
          yield* a.sql`INSERT INTO things VALUES ('undone')`
          yield* b.sql`INSERT INTO things VALUES ('theirs')`
          return yield* Effect.fail({
            fiber: yield* Effect.forkDaemon(Effect.zipRight(late.pass, a.sql`INSERT INTO things VALUES ('late')`))
          })
        })
      )
    )
    yield* late.open
    yield* Fiber.join(straggler.fiber)
    expect([yield* things(a.sql), yield* things(b.sql)]).toEqual([["late"], ["theirs"]])
  })
)

it.scopedLive("waiting writes share commits, and one that fails is rolled back alone", () =>
  Effect.gen(function* () {
    const { sessions, publish, counts, log } = yield* quiet()
    const before = counts.commits
    yield* Effect.forEach(Array(100).keys(), (n) => sessions.prompt("s", { content: `${n}` }), { concurrency: 100 })
    expect(counts.commits - before).toBeLessThan(10)

    // It saves its first event before it finds that the second can't stand.
    const parting = { cause: "clear", shadows: { from: 7, to: 7 }, messages: [], tokens: 0 }
    const doomed = publish([note("doomed"), { sessionId: "s", type: "history/replaced", data: parting }])
    const outcomes = yield* Effect.all([publish([note("a")]), doomed, publish([note("b")])], {
      concurrency: 3,
      mode: "either"
    })
    expect(outcomes.map(({ _tag }) => _tag)).toEqual(["Right", "Left", "Right"])
    expect((yield* log()).slice(101).map(({ data }) => data)).toEqual(["a", "b"])
    expect((yield* sessions.verify()).problems).toEqual([])
  })
)

it.scopedLive("a step with one tool call takes two commits, and reads no history back", () =>
  Effect.gen(function* () {
    const marks = []
    const script = (request) => {
      marks.push({
        commits: runtime.counts.commits,
        reads: runtime.counts.queries.filter(({ sql }) => sql.includes("rewake_events")).length
      })
      return request.messages.length < 20
        ? call({ name: "t", input: { n: request.messages.length } })
        : { text: "Done." }
    }
    const runtime = yield* start({ tools: [tool("t")], script, lease: "1 hour" })
    yield* runtime.ask("Go")
    expect([marks[9].commits - marks[1].commits, marks[9].reads - marks[1].reads]).toEqual([16, 0])
  })
)
