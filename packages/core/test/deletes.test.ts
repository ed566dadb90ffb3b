import { SqlClient } from "@effect/sql/SqlClient"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Schema, Stream } from "effect"
import { Extension, Tool } from "rewake"
import { call, eventually, replies, start } from "./harness.js"

describe("onCancel", () => {
  const rendering = (cancelled) => ({
    script: replies(call({ name: "render", input: { scene: "sea" } })),
    tools: [
      Tool.durable({
        name: "render",
        description: "render",
        execute: (_, { step, waitFor }) =>
          Effect.zipRight(
            step("start", async () => "job-1"),
            waitFor("done")
          ),
        onCancel: async (input, { sessionId, steps }) => cancelled.push({ input, sessionId, steps })
      })
    ]
  })
  const expected = { input: { scene: "sea" }, sessionId: "s", steps: { start: "job-1" } }

  /** A call waits, and the only runtime left is one with these options. */
  const waitingUnder = Effect.fnUntraced(function* (options) {
    const first = yield* start(rendering([]))
    yield* first.send("Go")
    yield* eventually(first.state(), (state) => state === "waiting")
    yield* first.close
    return yield* start({ ...options, location: first.location })
  })
  const runsOnNextWorker = Effect.fnUntraced(function* ({ location }) {
    const cancelled = []
    const { sql } = yield* start({ ...rendering(cancelled), location })
    yield* eventually(sql`SELECT id FROM rewake_cancellations`, (rows) => rows.length === 0 && cancelled.length > 0)
    expect(cancelled).toEqual([expected])
  })

  it.scopedLive("is left to the original when an imported copy that has never run is deleted", () =>
    Effect.gen(function* () {
      const [original, copy] = [yield* waitingUnder({ worker: false }), yield* start({ worker: false })]
      yield* copy.sessions.import(original.sessions.export("s"))
      for (const { sessions } of [original, copy]) yield* sessions.delete("s")
      expect(yield* copy.sql`SELECT id FROM rewake_cancellations`).toEqual([])
      yield* runsOnNextWorker(original)
    })
  )

  it.scopedLive.each([true, false])(
    "outlives a delete, in a process with no worker (interrupted: %s)",
    (isInterrupted) =>
      Effect.gen(function* () {
        const client = yield* waitingUnder({ worker: false })
        if (isInterrupted) yield* client.sessions.interrupt("s")
        yield* client.sessions.delete("s")
        yield* runsOnNextWorker(client)
      })
  )

  it.scopedLive("is left by a worker that lacks the tool, and holds up no turn there", () =>
    Effect.gen(function* () {
      const old = yield* waitingUnder({})
      yield* old.sessions.interrupt("s")
      expect((yield* old.ask("Next")).finishReason).toBe("completed")
      yield* runsOnNextWorker(old)
    })
  )

  it.scopedLive("keeps a paused session from being pruned", () =>
    Effect.gen(function* () {
      const client = yield* waitingUnder({ worker: false })
      yield* Effect.all([client.sessions.pause("s"), client.sessions.interrupt("s")])
      expect(yield* client.sessions.prune({ olderThan: 0 })).toEqual({ sessions: 0 })
      yield* client.sessions.resume("s")
      yield* runsOnNextWorker(client)
    })
  )
})

describe("a delete in a process without an extension", () => {
  const notes = Extension.make({
    name: "notes",
    setup: Effect.gen(function* () {
      const sql = yield* SqlClient
      yield* sql`CREATE TABLE IF NOT EXISTS notes (session TEXT, body TEXT)`
      const project = (body, { sessionId }) => sql`INSERT INTO notes VALUES (${sessionId}, ${body})`
      const reset = (sessionId) => sql`DELETE FROM notes WHERE session = ${sessionId}`
      return { events: [Extension.event({ type: "note/added", schema: Schema.String, project, reset })] }
    })
  })
  const note = ({ sessions }, id, data) =>
    Effect.zipRight(sessions.create({ id }), sessions.ingest(id, { type: "note/added", data }))
  const bodies = ({ sql }) =>
    Effect.map(sql`SELECT body FROM notes ORDER BY body`, (rows) => rows.map(({ body }) => body))

  it.scopedLive("has the next process that has it remove its rows, and then forgets the id", () =>
    Effect.gen(function* () {
      const first = yield* start({ extensions: [notes] })
      yield* Effect.all([
        note(first, "gone", "secret"),
        note(first, "kept", "stays"),
        first.send("Hi", {}, "plain"),
        first.close
      ])
      const client = yield* start({ worker: false, location: first.location })
      yield* Effect.forEach(["gone", "plain"], (id) => client.sessions.delete(id))
      expect(yield* client.sql`SELECT session_id FROM rewake_resets`).toEqual([{ session_id: "gone" }])
      yield* start({ extensions: [notes], location: first.location })
      yield* eventually(client.sql`SELECT session_id FROM rewake_resets`, (rows) => rows.length === 0)
      expect(yield* bodies(client)).toEqual(["stays"])
    })
  )

  it.scopedLive("never shows those rows to the next session with that id, nor takes that one's", () =>
    Effect.gen(function* () {
      const worker = yield* start({ extensions: [notes] })
      const client = yield* start({ worker: false, location: worker.location })
      yield* note(worker, "s", "old")
      yield* client.sessions.delete("s")
      yield* note(worker, "s", "new")
      expect(yield* bodies(worker)).toEqual(["new"])
      expect(yield* client.sql`SELECT session_id FROM rewake_resets`).toEqual([])
    })
  )
})

describe("prune", () => {
  const feed = { name: "billing", types: ["turn/end"], follow: false }
  const withTurns = Effect.fnUntraced(function* () {
    const runtime = yield* start()
    yield* Stream.runDrain(runtime.sessions.feed(feed))
    for (const id of ["a", "b", "c"]) yield* runtime.ask("Hi", {}, id)
    return runtime.sessions
  })

  it.scopedLive("keeps the events that a feed has numbered until its reader has handled them", () =>
    Effect.gen(function* () {
      const sessions = yield* withTurns()
      yield* Stream.runHead(sessions.feed(feed))
      expect(yield* sessions.prune({ olderThan: 0 })).toEqual({ sessions: 0 })
      expect((yield* Stream.runCollect(sessions.feed({ ...feed, after: 1 }))).length).toBe(2)
      expect(yield* sessions.prune({ olderThan: 0 })).toEqual({ sessions: 3 })
    })
  )

  it.scopedLive("goes only by `after` for a reader that doesn't acknowledge", () =>
    Effect.gen(function* () {
      const sessions = yield* withTurns()
      yield* Stream.runDrain(sessions.feed({ ...feed, after: 0, acknowledge: false }))
      expect(yield* sessions.prune({ olderThan: 0 })).toEqual({ sessions: 0 })
      yield* Stream.runDrain(sessions.feed({ ...feed, after: 2, acknowledge: false }))
      expect(yield* sessions.prune({ olderThan: 0 })).toEqual({ sessions: 2 })
    })
  )
})
