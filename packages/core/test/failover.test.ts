import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { call, gate, replies, said, start, tool } from "./harness.js"

const tables = ["events", "logs", "facts", "claims", "sessions", "inputs", "waits"]

/** Notes the tables as they are, and gives an effect that loses every later commit, as a lagging replica would. */
const replicate = Effect.fnUntraced(function* ({ sql }) {
  for (const table of tables) yield* sql.unsafe(`CREATE TABLE replica_${table} AS SELECT * FROM rewake_${table}`)
  const overriding = sql.onDialectOrElse({ pg: () => "OVERRIDING SYSTEM VALUE", orElse: () => "" })
  const statements = tables.flatMap((table) => [
    `DELETE FROM rewake_${table}`,
    `INSERT INTO rewake_${table} ${overriding} SELECT * FROM replica_${table}`
  ])
  return sql.withTransaction(Effect.forEach(statements, (statement) => sql.unsafe(statement)))
})

const echo = (request) => ({ text: said(request).join() })

it.scopedLive("a worker goes by the database once that has lost a turn", () =>
  Effect.gen(function* () {
    const worker = yield* start({ script: echo })
    yield* worker.ask("one")
    const failOver = yield* replicate(worker)
    yield* worker.ask("lost")
    yield* failOver
    expect((yield* worker.ask("two")).text).toBe("one,two")
  })
)

it.scopedLive("and also once the log has grown back to the same seq and epoch, with other events", () =>
  Effect.gen(function* () {
    const worker = yield* start({ script: echo, sessions: "own" })
    yield* worker.ask("one")
    const failOver = yield* replicate(worker)
    yield* worker.ask("lost")
    yield* failOver
    const other = yield* start({ script: echo, sessions: "own", location: worker.location })
    yield* other.ask("two")
    expect((yield* worker.ask("three")).text).toBe("one,two,three")
  })
)

it.scopedLive("a running tool's result is never stored for another step's call", () =>
  Effect.gen(function* () {
    const [first, second] = [gate(), gate()]
    const tools = [
      tool("first", () => Effect.as(first.pass, "first's")),
      tool("second", () => Effect.as(second.pass, "second's"))
    ]
    const worker = yield* start({ tools, script: replies(call("first"), call("second")) })
    const receipt = yield* worker.send("Go")
    yield* first.reached
    const failOver = yield* replicate(worker)
    yield* Effect.all([first.open, second.reached, failOver, second.open, worker.wait(receipt)])
    expect(said(worker.requests.at(-1), "tool")).toEqual([expect.stringContaining("TOOL_OUTCOME_UNKNOWN"), "second's"])
  })
)

it.scopedLive("a follower is told that events which it has been given are gone", () =>
  Effect.gen(function* () {
    const worker = yield* start()
    yield* worker.ask("one")
    const failOver = yield* replicate(worker)
    yield* worker.ask("lost")
    const pull = yield* Stream.toPull(worker.sessions.events("s", { follow: true }))
    yield* Effect.all([pull, failOver, worker.ask("two"), worker.ask("three")])
    expect((yield* Effect.flip(pull)).value.message).toContain("has lost events")
  })
)
