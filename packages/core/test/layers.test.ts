// Each service is wrapped as an application would, through a turn, a crash and its recovery.
import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { EventV2, Registry, SessionExecution, SessionProjector, SessionStore, Sessions, StorageError } from "rewake"
import { call, eventually, gate, replies, start, tool } from "./harness.js"

const down = () => Effect.fail(new StorageError({ reason: "unavailable", detail: "down" }))

/** Every other call fails, up to the sixth. */
const flaky = (method, failure = down) => {
  let calls = 0
  return (...args) => Effect.suspend(() => (++calls % 2 === 0 && calls <= 6 ? failure() : method(...args)))
}

const throughACrash = Effect.fnUntraced(function* (wrap) {
  const [inside, runs] = [gate(), []]
  const charge = tool("charge", () =>
    Effect.zipRight(
      Effect.sync(() => runs.push(1)),
      inside.pass
    )
  )
  const options = { wrap, tools: [charge], script: replies(call("charge")) }
  const first = yield* start(options)
  const receipt = yield* Effect.retry(first.send("Go", { id: "go" }), { times: 3 })
  yield* inside.reached
  yield* first.crash
  const second = yield* start({ ...options, location: first.location })
  expect(yield* second.wait(receipt)).toMatchObject({ finishReason: "completed", text: "Done." })
  expect([runs.length, (yield* second.sessions.verify()).problems]).toEqual([1, []])
  return yield* second.log()
})

/** Keeps the last event that it saw at each seq, since a write may be refused or rolled back. */
const recording = (seen, method) => (change, more) =>
  Effect.tap(method(change, more), (stored) => {
    for (const event of stored === false ? [] : change.events) seen[event.seq] = event.type
  })

it.scopedLive.each([
  ["EventV2", "append"],
  ["SessionProjector", "project"]
])("a wrapper sees every event, and its failures lose nothing: %j", ([service, method]) =>
  Effect.gen(function* () {
    const seen = []
    const log = yield* throughACrash({
      [service]: (real) => ({ ...real, [method]: flaky(recording(seen, real[method])) })
    })
    expect(seen).toEqual(log.map(({ type }) => type))
    expect(seen).toContain("recovery/scheduled")
  })
)

it.scopedLive("execution and recovery read through SessionStore, and outlast its failures", () =>
  Effect.gen(function* () {
    const methods = ["head", "events", "runnable", "claimed"]
    const used = new Set()
    const watched = (real, name) => flaky((...args) => Effect.tap(real[name](...args), () => used.add(name)))
    const SessionStore = (real) => ({
      ...real,
      ...Object.fromEntries(methods.map((name) => [name, watched(real, name)]))
    })
    yield* throughACrash({ SessionStore })
    expect(used).toEqual(new Set(methods))
  })
)

it.scopedLive("every run begins with a wake of SessionExecution, and a defect in one ends nothing", () =>
  Effect.gen(function* () {
    const woken = []
    const SessionExecution = (real) => {
      const mine = woken[woken.push([]) - 1]
      return { ...real, wake: (id, options) => (mine.push(id) === 1 ? Effect.die("defect") : real.wake(id, options)) }
    }
    yield* throughACrash({ SessionExecution })
    expect(woken.map((ids) => ids.slice(0, 2))).toEqual([
      ["s", "s"],
      ["s", "s"]
    ])
  })
)

it.scopedLive("an application's projection commits with its events, and goes with its session", () =>
  Effect.gen(function* () {
    const { sql, get, ask, sessions } = yield* start()
    yield* sql`CREATE TABLE turns (id TEXT)`
    yield* get(SessionProjector).register({
      name: "turns",
      types: ["turn/end"],
      project: ({ sessionId }) => sql`INSERT INTO turns VALUES (${sessionId})`,
      reset: (sessionId) => sql`DELETE FROM turns WHERE id = ${sessionId}`
    })
    for (const id of ["a", "b"]) yield* ask("Hi", {}, id)
    yield* sessions.delete("a")
    yield* sessions.verify({ rebuild: true })
    expect(yield* sql`SELECT id FROM turns`).toEqual([{ id: "b" }])
  })
)

it.scopedLive("a worker keeps state that it doesn't know, and leaves a newer format's session alone", () =>
  Effect.gen(function* () {
    const first = yield* start({ worker: false })
    const [receipt] = yield* Effect.forEach(["s", "newer"], (id) => first.send("Hi", {}, id))
    const rewrite = (id, to) =>
      first.sql`UPDATE rewake_logs SET state = replace(state, '"format":3', ${to}) WHERE id = ${id}`
    yield* rewrite("s", '"format":3,"later":1')
    yield* rewrite("newer", '"format":4')
    const old = yield* start({ location: first.location })
    yield* old.wait(receipt)
    yield* eventually(old.sql`SELECT 1 FROM rewake_claims WHERE halt = 'too-new'`, (rows) => rows.length === 1)
    yield* old.close
    expect((yield* first.sql`SELECT state FROM rewake_logs WHERE id = 's'`)[0].state).toContain('"later":1')

    // A worker that can read it takes it up, with nobody to resume it.
    yield* first.sql`UPDATE rewake_logs SET state = replace(state, '"format":4', '"format":3')`
    yield* (yield* start({ location: first.location })).until("turn/end", 1, "newer")
  })
)

it.scopedLive("publish stores its events through the append that the application has provided", () =>
  Effect.gen(function* () {
    const seen = []
    const runtime = yield* start({
      worker: false,
      wrap: { EventV2: (real) => ({ ...real, append: recording(seen, real.append) }) }
    })
    yield* runtime.sessions.create({ id: "s" })
    const { publish } = runtime.get(EventV2)
    yield* publish([{ sessionId: "s", type: "note/made", data: {}, ignorable: true }])
    expect(seen).toEqual(["session/created", "note/made"])
  })
)

it.scopedLive.each([EventV2, SessionProjector, SessionStore, SessionExecution, Registry].map((tag) => [tag.key, tag]))(
  "a runtime refuses a %s that it would pass over, but not that of another runtime",
  ([, tag]) =>
    Effect.gen(function* () {
      const other = yield* start()
      const provided = Effect.provideService(start(), tag, other.get(tag))
      expect((yield* Effect.flip(provided)).message).toMatch("give yours in the option wrap")
      expect((yield* (yield* Effect.provideService(provided, Sessions, other.sessions)).ask("Hi")).text).toBe("Done.")
    })
)

it.scopedLive("a turn that began in its prompt's commit is handed over by a worker that closes before running it", () =>
  Effect.gen(function* () {
    const SessionExecution = (real) => ({ ...real, wake: () => Effect.void, begin: (...args) => real.begin(...args) })
    const first = yield* start({ wrap: { SessionExecution } })
    const receipt = yield* first.send("Hi")
    expect(yield* first.events("step/start")).toHaveLength(1)
    yield* first.close
    const second = yield* start({ location: first.location })
    expect((yield* second.wait(receipt)).text).toBe("Done.")
    expect([first.requests, yield* second.events("recovery/scheduled")]).toEqual([[], []])
  })
)

it.scopedLive("a prompt is stored even if its turn can't begin in the same commit", () =>
  Effect.gen(function* () {
    let failures = 1
    const project = (real) => (change, tx) =>
      change.events.some(({ type }) => type === "turn/start") && failures-- > 0 ? down() : real.project(change, tx)
    const runtime = yield* start({ wrap: { SessionProjector: (real) => ({ ...real, project: project(real) }) } })
    expect([(yield* runtime.ask("Hi")).text, failures]).toEqual(["Done.", -1])
    expect(yield* runtime.events("recovery/scheduled")).toEqual([])
  })
)

it.scopedLive("no turn begins around a wrapper's own wake", () =>
  Effect.gen(function* () {
    const runtime = yield* start({ wrap: { SessionExecution: (real) => ({ ...real, wake: () => Effect.void }) } })
    yield* runtime.send("Hi")
    expect(yield* runtime.state()).toBe("idle")
  })
)

it.scopedLive("a feed reads its events through SessionStore, and a schedule fires through SessionInput", () =>
  Effect.gen(function* () {
    const admitted = []
    const hide = (row) => ({ ...row, data: row.data.replace("Secret", "Hidden") })
    const wrap = {
      SessionStore: (real) => ({
        ...real,
        storedEvents: (...args) => Effect.map(real.storedEvents(...args), (rows) => rows.map(hide))
      }),
      SessionInput: (real) => ({
        ...real,
        admit: (...args) => Effect.tap(real.admit(...args), () => admitted.push(args[1].id))
      })
    }
    const { sessions } = yield* start({ wrap })
    yield* sessions.create({ id: "s" })
    yield* sessions.schedule("s", { id: "tick", cron: "* * * * * *", timeZone: "UTC", content: "Secret" })
    const { event } = yield* yield* Stream.runHead(
      sessions.feed({ name: "all", types: ["input/admitted"], from: "start" })
    )
    expect([event.data.content[0].text, admitted[0]]).toEqual(["Hidden", event.data.id])
  })
)
