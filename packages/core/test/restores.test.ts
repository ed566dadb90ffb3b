// A restored copy of a database does nothing by itself.
import { execFileSync } from "node:child_process"
import { copyFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Database, SessionRecovery, Tool } from "rewake"
import { freshLocation, onPostgres, openSqlite, sqliteBackup } from "./databases.mjs"
import { call, eventually, gate, replies, start, textOf, tool } from "./harness.js"

const dumped = async (location) => {
  const [from, to] = [new URL(location), new URL(location)]
  const [schema] = /test_\w+/.exec(from.search)
  to.pathname = `/restored_${crypto.randomUUID().slice(0, 8)}`
  const [source, target] = [from, to].map((url) => url.href.split("?")[0])
  execFileSync("psql", [source, "-qc", `CREATE DATABASE ${to.pathname.slice(1)}`])
  execFileSync("psql", [target, "-q1"], { input: execFileSync("pg_dump", [source, "-n", schema]) })
  return to.href
}

const backUp = (runtime) =>
  onPostgres
    ? Effect.promise(() => dumped(runtime.location))
    : Effect.tap(Effect.promise(freshLocation), (path) => runtime.get(Database).backup(path))

const idle = (runtime) => runtime.get(SessionRecovery).untilIdle
const held = ({ sessions }) =>
  Effect.map(sessions.list({ state: "stopped" }), (page) =>
    page.sessions.map(({ id, reason }) => `${id} ${reason}`).sort()
  )
const isTold = ({ messages }) => messages.some((message) => textOf(message).includes("restored from a backup"))

it.scopedLive("prompts, timers, schedules and cut-off calls are held until an operator lets them go on", () =>
  Effect.gen(function* () {
    const [running, ran] = [gate(), []]
    const nap = Tool.durable({ name: "nap", description: "", execute: (_input, { sleep }) => sleep("nap", 300) })
    const tools = [tool("refund", (_input, { sessionId }) => Effect.map(running.pass, () => ran.push(sessionId))), nap]
    const script = (request) =>
      request.messages.length === 1 && ["nap", "refund"].includes(textOf(request.messages[0]))
        ? call(textOf(request.messages[0]))
        : { text: "Done." }
    const original = yield* start({ tools, script })
    yield* Effect.all([
      original.ask("Hello", {}, "finished"),
      original.send("refund", { id: "1" }, "cut off"),
      running.reached
    ])
    yield* Effect.zip(original.send("nap", { id: "1" }, "asleep"), original.until("durable/parked", 1, "asleep"))
    yield* Effect.zip(
      original.sessions.pause("asleep"),
      original.send("Later", { id: "1", deliverAt: Date.now() + 1500 }, "timed")
    )
    yield* original.sessions.create({ id: "scheduled" })
    yield* original.sessions.schedule("scheduled", {
      id: "tick",
      cron: "* * * * * *",
      timeZone: "UTC",
      content: "Tick"
    })
    const location = yield* backUp(original)
    yield* Effect.all([running.open, original.sessions.wait("timed", "1"), original.close])

    const copy = yield* start({ tools, script, location })
    yield* Effect.zip(copy.send("Are you there?", { id: "2" }, "cut off"), idle(copy))
    expect(yield* held(copy)).toEqual(["asleep", "cut off", "scheduled", "timed"].map((id) => `${id} restored`))
    expect(copy.requests).toEqual([])
    yield* copy.ask("Hello", {}, "finished")

    yield* Effect.zip(copy.sessions.resume("cut off"), copy.sessions.wait("cut off", "2"))
    expect(yield* held(copy)).toHaveLength(3)
    expect(yield* copy.sessions.proceed({ all: true })).toEqual({ sessions: 3 })
    yield* Effect.zip(
      copy.sessions.wait("timed", "1"),
      eventually(copy.sessions.get("scheduled"), ({ finishReason }) => finishReason === "completed")
    )
    expect([yield* copy.state("asleep"), ran]).toEqual(["paused", ["cut off"]])
    expect(copy.requests.map(isTold)).toEqual([false, ...copy.requests.slice(1).map(() => true)])
    yield* copy.close
    expect(yield* held(yield* start({ tools, script, location }))).toEqual([])
  })
)

it.scopedLive("an approval doesn't release a held session, and a family goes on as one", () =>
  Effect.gen(function* () {
    const clerk = Agent.make({
      name: "clerk",
      model: "test:one",
      system: "Clerk",
      tools: [tool("refund", undefined, { approval: true })]
    })
    const script = (request) =>
      replies(request.system ? call("refund") : call({ name: "clerk", input: { prompt: "Go" } }))(request)
    const setup = { tools: [Agent.asTool(clerk, { description: "" })], script }
    const original = yield* start(setup)
    const receipt = yield* original.send("Go")
    const {
      waits: [{ key, sessionId }]
    } = yield* original.sessions.resultOrWaits("s", receipt.id)
    const copy = yield* start({ ...setup, location: yield* backUp(original) })
    yield* Effect.zip(copy.sessions.approve("s", key), idle(copy))
    expect(yield* copy.events("tool/call", sessionId)).toEqual([])
    expect(yield* copy.sessions.proceed("s")).toEqual({ sessions: 2 })
    yield* copy.wait(receipt)
    expect([copy.requests.map(isTold), (yield* copy.sessions.verify()).problems]).toEqual([[true, true], []])
  })
)

it.scopedLive("hold does the same on request, and a request that was under way is not sent as it was", () =>
  Effect.gen(function* () {
    const asked = gate()
    const runtime = yield* start({ script: (request) => (isTold(request) ? { text: "Checked." } : asked.pass) })
    const receipt = yield* Effect.zipLeft(runtime.send("Go"), asked.reached)
    expect([yield* runtime.sessions.hold(), yield* runtime.sessions.hold()]).toEqual([{ sessions: 1 }, { sessions: 0 }])
    yield* runtime.sessions.proceed("s")
    expect((yield* runtime.wait(receipt)).text).toBe("Checked.")
  })
)

it.scopedLive("a fork is held while its original is, and is told of the restore at whatever seq it is made", () =>
  Effect.gen(function* () {
    const runtime = yield* start()
    const { sessions } = runtime
    yield* runtime.ask("Hello")
    const at = (yield* runtime.log()).at(-1).seq
    yield* runtime.send("Later", { deliverAt: Date.now() + 3_600_000 })
    yield* sessions.hold()
    yield* Effect.all([sessions.fork("s", { id: "now" }), sessions.fork("s", { id: "before", at })])
    expect(yield* held(runtime)).toEqual(["before restored", "now restored", "s restored"])
    yield* Effect.zip(sessions.proceed({ all: true }), sessions.fork("s", { id: "afterwards", at }))
    for (const id of ["now", "before", "afterwards"]) yield* runtime.ask("Go on", {}, id)
    expect([runtime.requests.map(isTold), (yield* sessions.verify()).problems]).toEqual([[false, true, true, true], []])
  })
)

const bySqlite = (copy) => async (from, to) => {
  const database = openSqlite(from)
  await copy(database, to)
  database.close()
}

const waysToCopy = [
  ["SQLite's own backup", bySqlite(sqliteBackup), 1],
  ["VACUUM INTO", bySqlite((database, to) => database.prepare("VACUUM INTO ?").run(to)), 1],
  ["moving the file", async (from, to) => copyFileSync(from, to), 0]
]

it.scopedLive.each(onPostgres ? [] : waysToCopy)(
  "a copy is told from its original after %s, again and again",
  ([, copy, count]) =>
    Effect.gen(function* () {
      let runtime = yield* start({ worker: false })
      yield* runtime.send("Go")
      for (const _ of [1, 2]) {
        const location = yield* Effect.promise(freshLocation)
        yield* Effect.all([
          runtime.sessions.proceed("s"),
          runtime.close,
          Effect.promise(() => copy(runtime.location, location))
        ])
        runtime = yield* start({ worker: false, location })
        expect(yield* held(runtime)).toHaveLength(count)
      }
    })
)
