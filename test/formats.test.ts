import { copyFileSync, existsSync, mkdtempSync, readdirSync, readFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Layer, Queue, Stream } from "effect"
import { Sessions } from "rewake"
import { Loop } from "rewake/loop"
import { Workspace } from "rewake/tools"
import { freshDatabase, query } from "../scripts/postgres.mjs"
import { finishGatedWork } from "./fixtures/gatedWork.mjs"
import { repository, runtime } from "./fixtures/world.mjs"

const fixtures = fileURLToPath(new URL("fixtures", import.meta.url))
const postgres = process.env.REWAKE_TEST_POSTGRES
const eventsIn = (text) => text.split("\n").filter((line) => line.startsWith('{"sessionId"'))

const finishAll = Effect.fnUntraced(function* (ran) {
  const sessions = yield* Sessions
  const reasonOf = (id, input) => Effect.map(sessions.wait(id, input), ({ finishReason }) => finishReason)
  const ask = (id) => Effect.flatMap(sessions.prompt(id, { content: "More." }), (input) => reasonOf(id, input.id))
  expect(yield* sessions.wait("finished", "plain")).toMatchObject({
    text: "Done.",
    steps: 2,
    usage: { inputTokens: 20 }
  })
  expect((yield* sessions.messages("compacted", { view: "context" }))[0].source).toBe("summary")
  expect((yield* sessions.request("finished", 7)).system).toBe("Be brief.")
  expect((yield* sessions.get("paused")).state).toBe("paused")

  for (const id of ["waiting", "delegating"]) yield* sessions.approve(id, (yield* sessions.get(id)).approvals[0].id)
  yield* Effect.forEach(["paused", "crashed"], (id) => sessions.resume(id))
  const unfinished = { waiting: "gated", delegating: "child", paused: "plain", crashed: "slow" }
  const reasons = yield* Effect.all([
    ...Object.entries(unfinished).map((pair) => reasonOf(...pair)),
    ...["finished", "forked", "compacted"].map(ask)
  ])
  expect([reasons, ran.sort()]).toEqual([Array(7).fill("completed"), ["gated", "gated", "plain"]])
  expect((yield* sessions.verify()).problems).toEqual([])
})

/** An approval and a subagent are left to `finishAll`. */
const finishWaits = Effect.fnUntraced(function* (ran) {
  const sessions = yield* Sessions
  yield* sessions.answer("ask", (yield* sessions.get("ask")).waits[0].key, { text: "Yes." })
  yield* sessions.answer("job", "job/1", { text: "Rendered." })
  for (const id of ["nap", "outage"]) yield* sessions.resume(id)
  const results = {}
  for (const id of ["ask", "nap", "job", "outage"]) {
    expect((yield* sessions.wait(id, id)).finishReason).toBe("completed")
    const log = yield* Stream.runCollect(sessions.events(id))
    results[id] = [...log].flatMap(({ type, data }) => (type === "tool/result" ? JSON.parse(data.content[0].text) : []))
  }
  expect(results).toEqual({
    ask: [{ text: "Yes." }],
    nap: ["nap began ran", "woke", "nap ended ran"],
    job: ["job began ran", { text: "Rendered." }, "job ended ran"],
    outage: []
  })
  expect(ran.splice(0).sort()).toEqual(["job ended", "nap ended"])
})

const expectWaits = Effect.gen(function* () {
  const sessions = yield* Sessions
  const kinds = {
    waiting: "approval",
    delegating: "subagent",
    ask: "answer",
    job: "answer",
    nap: "time",
    outage: "provider"
  }
  for (const [id, kind] of Object.entries(kinds)) expect((yield* sessions.get(id)).waits[0].kind).toBe(kind)
  const labels = { tenant: "acme" }
  expect((yield* sessions.list({ labels })).sessions.map(({ id }) => id)).toEqual(["outage", "job", "nap", "ask"])
})

/** What only a database holds: the usage, the positions of the subscription and of the feed, and the schedule. */
const finishStandingWork = Effect.gen(function* () {
  const sessions = yield* Sessions
  const keyOf = ({ sessionId, seq }) => `${sessionId}/${seq}`
  const firing = Stream.filter(sessions.events("scheduled", { follow: true }), ({ type }) => type === "input/admitted")
  expect((yield* Effect.flatten(Stream.runHead(firing))).data.id).toMatch(/^digest@/)
  const [{ usage }] = yield* sessions.usage({ labels: { tenant: "acme" } })
  expect(usage.inputTokens).toBe(70)

  const types = ["turn/end"]
  const ends = eventsIn(yield* Stream.mkString(sessions.export({ all: true })))
    .map((line) => JSON.parse(line))
    .filter(({ type }) => type === "turn/end")
    .map(keyOf)
  const fed = [...(yield* Stream.runCollect(sessions.feed({ name: "hooks", types, after: 1, follow: false })))]
  expect(fed.map(({ event }) => keyOf(event)).sort()).toEqual(ends.slice(1).sort())
  const delivered = yield* Queue.unbounded()
  yield* Effect.forkScoped(sessions.subscribe({ name: "crm", types }, (event) => delivered.offer(keyOf(event))))
  expect([...(yield* Queue.takeN(delivered, ends.length - 2))].sort()).toEqual(ends.slice(2).sort())
}).pipe(Effect.scoped)

/** Real time, moved so that it is `time` now. */
const clockFrom = (time) => {
  const [real, offset] = [Clock.make(), time - Date.now()]
  const now = () => Date.now() + offset
  return Object.assign(Object.create(real), { unsafeCurrentTimeMillis: now, currentTimeMillis: Effect.sync(now) })
}

describe.each(readdirSync(fixtures).filter((name) => name.startsWith("format-")))(
  "what a release wrote in %s",
  (format) => {
    const file = (name) => join(fixtures, format, name)
    const exported = readFileSync(file("export.jsonl"), "utf8")
    const hasWaits = format !== "format-1"
    const hasGates = hasWaits && format !== "format-2"
    // By then the sleep and the outage are over and the schedule is due, but no answer is late.
    const twoDaysLater = JSON.parse(eventsIn(exported).at(-1)).time + 2 * 86_400_000
    const freshFile = () => join(mkdtempSync(join(tmpdir(), "rewake-")), "rewake.db")

    const withRuntime = (database, options, body) => {
      const ran = []
      const run = (name) => Effect.sync(() => ran.push(name) && `${name} ran`)
      const layer = Layer.provideMerge(runtime(database, run, options), Layer.setClock(clockFrom(twoDaysLater)))
      return Effect.provide(
        Effect.gen(() => body(ran)),
        layer
      )
    }
    const asWorker = { sessions: "own", lease: 500, workspace: Workspace.host }
    const storedEvents = Effect.flatMap(Sessions, (sessions) =>
      Effect.map(Stream.mkString(sessions.export({ all: true })), eventsIn)
    )

    /** `eventsAre` checks the lines of the database's events. */
    const openAndFinish = Effect.fnUntraced(function* (database, eventsAre) {
      yield* withRuntime(database, { worker: false }, function* () {
        const sessions = yield* Sessions
        // The fixtures are backups, which formats from 3 on know from their originals.
        eventsAre((yield* storedEvents).filter((line) => !line.includes('"type":"session/held"')))

        expect([(yield* sessions.get("crashed")).state, (yield* sessions.verify()).problems]).toEqual(["stopped", []])
        expect((yield* sessions.proceed({ all: true })).sessions > 0).toBe(hasGates)
        if (hasWaits) yield* expectWaits
      })
      yield* withRuntime(database, asWorker, function* (ran) {
        if (hasGates) yield* finishGatedWork(ran)
        if (hasWaits) yield* finishWaits(ran)
        yield* finishAll(ran)
        if (hasWaits) yield* finishStandingWork
        const loop = yield* Loop
        const [stopped] = (yield* loop.list()).runs
        expect(stopped).toMatchObject({ plan: "release", state: "stopped", task: { text: "Second" } })
        expect((yield* loop.steps(stopped.id))[0].kind).toBe("baseline")
        expect((yield* loop.start({ ...(yield* repository("x")), check: "true" })).state).toBe("done")
      })
    })

    it.live("opens whole as a SQLite file, and all its work can be finished", () => {
      const database = freshFile()
      copyFileSync(file("rewake.db"), database)
      return openAndFinish(database, (events) => expect(events).toEqual(eventsIn(exported)))
    })

    it.live.runIf(postgres && existsSync(file("postgres.sql")))(
      "opens whole on Postgres, and all its work can be finished",
      () =>
        Effect.gen(function* () {
          const database = yield* Effect.promise(() => freshDatabase(postgres))
          const dump = readFileSync(file("postgres.sql"), "utf8")
          yield* Effect.promise(() => query(database, dump))
          const rows = dump.match(/^INSERT INTO public\.rewake_(events|media) /gm)
          yield* openAndFinish(database, (events) => expect(events).toHaveLength(rows.length))
        })
    )

    it.live("imports whole as an export, and its sessions can be finished", () =>
      withRuntime(freshFile(), asWorker, function* (ran) {
        yield* (yield* Sessions).import(Stream.make(exported))
        expect(yield* storedEvents).toEqual(eventsIn(exported))
        if (hasGates) yield* finishGatedWork(ran)
        if (hasWaits) yield* Effect.zipRight(expectWaits, finishWaits(ran))
        yield* finishAll(ran)
      })
    )
  }
)
