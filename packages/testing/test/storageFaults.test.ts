import { execFile, fork } from "node:child_process"
import { once } from "node:events"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"
import { SqlClient } from "@effect/sql"
import { describe, expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Layer, Logger, LogLevel, Stream } from "effect"
import { Agent, Database, Driver, Sessions, StorageError } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"
import { freshLocation, onPostgres } from "../../core/test/databases.mjs"
import { call, eventually, gate, replies, start, tool } from "../../core/test/harness.js"
import { agentWith, driver, marking, modelPlaying, promptsIn, resultsIn, textOf, World } from "./scenes.js"

const child = (name) => fileURLToPath(new URL(`children/${name}.mjs`, import.meta.url))

/** A logger whose first warning, that storage failed, can be waited for. */
const listening = Effect.map(Deferred.make(), (warned) => ({
  warned,
  layer: Logger.replace(
    Logger.defaultLogger,
    Logger.make(({ logLevel }) => logLevel === LogLevel.Warning && Deferred.unsafeDone(warned, Effect.void))
  )
}))

describe.skipIf(onPostgres)("on SQLite", () => {
  it.scopedLive("a full disk fails a prompt, and a tool's result waits in memory until there is room", () =>
    Effect.gen(function* () {
      const [running, { warned, layer }] = [gate(), yield* listening]
      let runs = 0
      const output = "x".repeat(60_000)
      const big = tool("big", () => Effect.map(running.pass, () => `${++runs}${output}`))
      const runtime = yield* Effect.provide(start({ tools: [big], script: replies(call("big")) }), layer)
      const { sessions, sql } = runtime
      const receipt = yield* runtime.send("Go.")
      yield* running.reached
      yield* sql.unsafe("PRAGMA max_page_count = 1")

      const refused = yield* Effect.flip(sessions.prompt("s", { id: "late", content: output }))
      expect(refused).toMatchObject({ _tag: "StorageError", reason: "full" })
      yield* Effect.zipRight(running.open, warned)
      expect([yield* runtime.events("tool/result"), yield* sessions.inputs("s")]).toEqual([[], []])

      yield* sql.unsafe("PRAGMA max_page_count = 1000000")
      expect(yield* runtime.wait(receipt)).toMatchObject({ finishReason: "completed" })
      expect(resultsIn(yield* sessions.messages("s")).map(textOf)).toEqual([`1${output}`])
      expect((yield* sessions.verify()).problems).toEqual([])
    })
  )

  it.scopedLive("a file that may not grow keeps every prompt that was acknowledged, and no other", () =>
    Effect.gen(function* () {
      const location = yield* Effect.promise(freshLocation)
      const limited = ["-c", 'ulimit -f 2000 && exec "$@"', "sh", process.execPath, child("fill"), location]
      const { stdout } = yield* Effect.promise(() => promisify(execFile)("/bin/sh", limited))
      const { acknowledged, failure } = JSON.parse(stdout)
      expect([acknowledged.length > 0, failure]).toEqual([true, "StorageError"])
      const { sessions } = yield* start({ location, worker: false })
      expect((yield* sessions.inputs("s")).map(({ id }) => id)).toEqual(acknowledged)
      expect((yield* sessions.verify()).problems).toEqual([])
    })
  )

  it.scopedLive("a lock held from outside fails writes, lets reads through, and costs the owner nothing", () =>
    Effect.gen(function* () {
      const [running, { warned, layer }] = [gate(), yield* listening]
      const database = yield* Effect.promise(freshLocation)
      const agents = [agentWith([tool("slow", () => Effect.as(running.pass, "slow ran"))])]
      const open = Rewake.layer({ database, agents, lockTimeout: 50, lease: 2000 }).pipe(
        Layer.provide([ScriptedModel.layer(replies(call("slow"))), layer]),
        Layer.fresh,
        Layer.build,
        Effect.map((context) => Context.get(context, Sessions))
      )
      const owner = yield* open
      yield* owner.create({ id: "s" })
      yield* owner.prompt("s", { id: "first", content: "Go." })
      yield* running.reached
      const other = yield* open

      const outsider = yield* Context.get(yield* Layer.build(Rewake.driver(database)), Driver).begin
      expect(yield* Effect.flip(other.prompt("s", { content: "Refused." }))).toMatchObject({ reason: "busy" })
      yield* Effect.zipRight(running.open, warned)
      // Longer than the lease, which must not run out while nobody can renew it.
      yield* Effect.sleep(2500)
      expect(yield* other.get("s")).toMatchObject({ state: "running", pendingInputs: 0 })
      yield* outsider.rollback

      expect(yield* other.wait("s", "first")).toMatchObject({ finishReason: "completed" })
      expect((yield* other.messages("s")).map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant"])
      expect(resultsIn(yield* other.messages("s")).map(textOf)).toEqual(["slow ran"])
    })
  )
})

it("several processes that create one database at once all get to use it", async ({ onTestFinished }) => {
  const processes = [1, 2, 3].map(() => fork(child("open"), { execArgv: [] }))
  onTestFinished(() => processes.forEach((process) => void process.kill()))
  const answers = () => Promise.all(processes.map(async (process) => (await once(process, "message"))[0]))
  await answers()
  for (let round = 0; round < 8; round++) {
    const location = await freshLocation()
    for (const process of processes) process.send(onPostgres ? location : location.replace(/test.db$/, "new/test.db"))
    expect((await answers()).sort()).toEqual([1, 2, 3])
  }
})

const failure = (reason) => new StorageError({ reason, detail: "Injected." })

/** Each gives a driver whose operations of one kind ask `strikes()` whether to fail. */
const faults = {
  "a COMMIT that fails": (real, strikes) =>
    withTransactions(real, (tx) => ({
      commit: Effect.suspend(() => (strikes() ? Effect.zipRight(tx.rollback, failure("failed")) : tx.commit))
    })),
  "a COMMIT whose answer is lost": (real, strikes) =>
    withTransactions(real, (tx) => ({ commit: Effect.tap(tx.commit, () => strikes() && failure("unsettled")) })),
  "a statement that fails": (real, strikes) =>
    withTransactions(real, (tx) => ({
      write: (...args) => Effect.suspend(() => (strikes() ? failure("unavailable") : tx.write(...args)))
    })),
  "a read that fails": (real, strikes) => ({
    ...real,
    query: (...args) => Effect.suspend(() => (strikes() ? failure("unavailable") : real.query(...args)))
  })
}

const withTransactions = (real, change) => ({
  ...real,
  begin: Effect.map(real.begin, (tx) => Object.assign(Object.create(tx), change(tx)))
})

const book = marking("book", {
  transactional: true,
  execute: () => Effect.flatMap(SqlClient.SqlClient, (sql) => sql`INSERT INTO bookings (note) VALUES ('one')`)
})
const helper = Agent.asTool(agentWith([], { name: "helper" }), { description: "Helps." })

/** Runs one turn with the nth operation failing. Says whether there were that many. */
const withFault = (inject, nth) => {
  let seen = Number.NEGATIVE_INFINITY
  const faulty = Layer.map(driver ?? Rewake.driver(":memory:"), (context) =>
    Context.make(
      Driver,
      inject(Context.get(context, Driver), () => ++seen === nth)
    )
  )
  const runtime = Rewake.layer({ agents: [agentWith([marking("charge"), book, helper])] }).pipe(
    Layer.provide(Layer.provide(Layer.fresh(Database.layer), faulty)),
    Layer.provideMerge(Layer.merge(World.Default, modelPlaying(["charge", "book"], ["helper"])))
  )
  const again = Effect.retry({ while: (error) => error._tag === "StorageError", times: 1 })
  return Effect.gen(function* () {
    const [sessions, sql] = [yield* Sessions, yield* SqlClient.SqlClient]
    yield* sql`CREATE TABLE bookings (note TEXT)`
    seen = 0
    yield* again(sessions.create({ id: "s" }))
    yield* again(sessions.prompt("s", { id: "first", content: "first" }))
    const result = yield* again(sessions.wait("s", "first"))
    const struck = seen >= nth
    seen = Number.NEGATIVE_INFINITY

    const messages = yield* sessions.messages("s")
    const charge = resultsIn(messages).findLast(({ name }) => name === "charge")
    return {
      nth,
      struck,
      result: result.text,
      prompts: promptsIn(messages),
      charge: `${(yield* World).count("charge")} ${textOf(charge).split(":")[0]}`,
      bookings: (yield* sql`SELECT note FROM bookings`).length,
      subagents: (yield* sessions.list({ parentId: "s" })).sessions.length,
      problems: (yield* sessions.verify()).problems
    }
  }).pipe(Effect.provide(runtime), Logger.withMinimumLogLevel(LogLevel.Error))
}

it.live.each(Object.keys(faults))(
  "%s, wherever in a turn, loses nothing and repeats nothing",
  (name) =>
    Effect.gen(function* () {
      // Only a commit in doubt is treated as a crash. Through any other fault, the result in hand is stored.
      const charge = name.includes("lost") ? /^(1 charge done|[01] TOOL_OUTCOME_UNKNOWN)$/ : /^1 charge done$/
      const expected = { result: "Done.", prompts: ["first"], bookings: 1, subagents: 1, problems: [] }
      let nth = 0
      for (let struck = true; struck; ) {
        const outcome = yield* withFault(faults[name], ++nth)
        expect(outcome).toMatchObject({ ...expected, nth, charge: expect.stringMatching(charge) })
        struck = outcome.struck
      }
      expect(nth).toBeGreaterThan(5)
    }),
  1_200_000
)

const bad = "(SELECT log FROM rewake_logs WHERE id = 'bad')"
const inEvent = (change) => `UPDATE rewake_events SET ${change} WHERE log = ${bad} AND type = 'assistant/message'`
const inState = (change) => `UPDATE rewake_logs SET state = ${change} WHERE id = 'bad'`

it.scopedLive.each([
  ["an event that is not JSON", inEvent("data = '{\"ste'"), false],
  ["an event of the wrong shape", inEvent("data = '{\"content\":7}'"), false],
  ["an event of no known type", inEvent("type = 'assistant/massage'"), false],
  ["a missing event", `DELETE FROM rewake_events WHERE log = ${bad} AND seq = 3`, false],
  ["a state that is not JSON", inState("'{'"), true],
  ["a state that lacks its parts", inState("'{\"seq\":' || seq || '}'"), true],
  ["a state that contradicts the log", inState('replace(state, \'"pending":1\', \'"pending":1,"step":7\')'), true],
  ["an inbox row that points at the wrong event", `UPDATE rewake_inputs SET seq = 2 WHERE log = ${bad}`, true]
])("%s stops its own session with a clear error, and no other", ([, damage, mendable]) =>
  Effect.gen(function* () {
    const first = yield* start()
    const ids = ["before", "bad", "after"]
    yield* Effect.forEach(ids, (id) => first.ask("One.", {}, id))
    yield* first.close
    const { location } = first
    const client = yield* start({ location, worker: false })
    const receipts = yield* Effect.forEach(ids, (id) => client.send("Two.", {}, id))
    yield* client.sql.unsafe(damage)

    const { sessions, wait } = yield* start({ location })
    const outcomes = yield* Effect.forEach(receipts, (receipt) => Effect.merge(wait(receipt)))
    expect(outcomes).toMatchObject([{ text: "Done." }, { _tag: "SessionDamaged", sessionId: "bad" }, { text: "Done." }])
    yield* eventually(sessions.list({ state: "stopped" }), (page) => page.sessions.length > 0)
    expect((yield* sessions.list()).sessions.map(({ state }) => state)).toEqual(["idle", "stopped", "idle"])
    expect(yield* Stream.runCount(sessions.export("after"))).toBeGreaterThan(10)

    const { problems } = yield* sessions.verify({ rebuild: true })
    expect(new Set(problems.map(({ sessionId, mended }) => `${sessionId} ${mended}`))).toEqual(
      new Set([`bad ${mendable}`])
    )
    if (mendable) expect(yield* wait(receipts[1])).toMatchObject({ text: "Done." })
    yield* sessions.delete("bad")
    expect((yield* sessions.verify()).problems).toEqual([])
  }).pipe(Logger.withMinimumLogLevel(LogLevel.None))
)
