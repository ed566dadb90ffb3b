import { expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { SessionExecution, SessionRecovery } from "rewake"
import { call, eventually, gate, replies, said, start, tool } from "./harness.js"

/** Runs a session into its tool `t`, and crashes there. */
const crashed = Effect.fnUntraced(function* (options = {}, before = () => Effect.void) {
  const work = gate()
  const tools = [tool("t", () => work.pass, { exclusive: true, ...options })]
  const first = yield* start({
    tools,
    script: replies({ ...call("t", { name: "t", input: { n: 1 } }), usage: { inputTokens: 7 } })
  })
  const receipt = yield* first.send("Go")
  yield* work.reached
  yield* before(first)
  const log = yield* first.log()
  yield* first.crash
  return {
    receipt,
    location: first.location,
    log,
    key: log.findLast(({ type }) => type === "tool/call").data.idempotencyKey
  }
})

it.scopedLive("a crashed step is repaired in call order, and one continuation finishes the input's turn", () =>
  Effect.gen(function* () {
    const { receipt, location, log } = yield* crashed()
    const { wait, requests, ...next } = yield* start({ location })
    expect(yield* wait(receipt)).toMatchObject({
      finishReason: "completed",
      steps: 2,
      usage: { inputTokens: 7 },
      startedAt: log[2].time
    })
    const { seq, time } = log.at(-1)
    expect((yield* next.log()).slice(log.length, log.length + 8)).toMatchObject([
      { type: "tool/result", time, data: { index: 0, code: "TOOL_OUTCOME_UNKNOWN", cites: seq } },
      { type: "tool/result", time, data: { index: 1, code: "TOOL_NOT_STARTED" } },
      { type: "step/end", time },
      { type: "turn/end", time, data: { finishReason: "interrupted" } },
      { type: "input/admitted", data: { continues: 2 } },
      { type: "recovery/scheduled", data: { attempt: 1 } },
      { type: "turn/start" },
      { type: "input/promoted" }
    ])
    expect(said(requests[0], "tool")).toEqual([
      expect.stringMatching(/unknown.*only if that is harmless/),
      expect.stringContaining("may retry")
    ])
    expect(requests[0].messages.at(-1)).toMatchObject({ role: "user", source: "continuation" })
  })
)

it.scopedLive("a reader sees a dead owner's session as stopped, and can interrupt it with no worker", () =>
  Effect.gen(function* () {
    const { receipt, location } = yield* crashed({ replay: "safe" })
    const { sessions, wait, state } = yield* start({ location, worker: false })
    const counts = yield* Effect.forEach(["running", "stopped"], (state) => sessions.list({ state }))
    expect([yield* sessions.get("s"), counts]).toMatchObject([
      { state: "stopped", reason: "owner-dead" },
      [{ sessions: [] }, { sessions: [{}] }]
    ])
    yield* sessions.interrupt("s")
    expect([(yield* wait(receipt)).finishReason, yield* state()]).toEqual(["aborted", "idle"])
  })
)

it.scopedLive.each([
  ["safe", "safe", true],
  ["safe", "never", false],
  ["never", "safe", false]
])("a call recorded as %s whose tool is now %s is replayed: %s", ([recorded, now, replayed]) =>
  Effect.gen(function* () {
    const { receipt, location, key } = yield* crashed({ replay: recorded })
    const keys = []
    const tools = [
      tool("t", (_, { idempotencyKey }) => Effect.sync(() => void keys.push(idempotencyKey)), { replay: now })
    ]
    const { wait, events } = yield* start({ location, tools })
    yield* wait(receipt)
    expect([keys, (yield* events("tool/result"))[0].data.code]).toEqual(
      replayed ? [[key], undefined] : [[], "TOOL_OUTCOME_UNKNOWN"]
    )
  })
)

it.scopedLive.each([
  ["a result", Effect.succeed({ outcome: "done", result: "found it" }), /^found it$/],
  ["unknown", Effect.succeed({ outcome: "unknown" }), /TOOL_OUTCOME_UNKNOWN/],
  ["never happened", Effect.succeed({ outcome: "never-happened" }), /^t ran$/],
  ["with a misspelt result", Effect.succeed({ outcome: "done", reslt: "found it" }), /TOOL_OUTCOME_UNKNOWN/],
  ["a failure", Effect.die("broken"), /TOOL_OUTCOME_UNKNOWN/]
])("a reconcile that answers %s decides the call's result", ([, answer, expected]) =>
  Effect.gen(function* () {
    const { receipt, location, key } = yield* crashed()
    const asked = []
    const reconcile = (_, { idempotencyKey }) => Effect.suspend(() => asked.push(idempotencyKey) && answer)
    const { wait, requests } = yield* start({ location, tools: [tool("t", undefined, { reconcile })] })
    yield* wait(receipt)
    expect([asked, said(requests[0], "tool")[0]]).toEqual([[key], expect.stringMatching(expected)])
  })
)

it.scopedLive("recovery honours an interrupt that the dead owner never heard", () =>
  Effect.gen(function* () {
    const interrupt = (owner) =>
      Effect.gen(function* () {
        const other = yield* start({ location: owner.location, worker: false })
        yield* owner.freeze
        yield* other.sessions.interrupt("s", "Stop.")
      })
    const work = gate()
    const first = yield* start({ tools: [tool("t", () => work.pass, { replay: "safe" })], script: replies(call("t")) })
    const receipt = yield* first.send("Go")
    yield* Effect.zipRight(work.reached, interrupt(first))
    yield* Effect.all([first.crash, first.thaw], { concurrency: 2 })
    const { wait, requests, events } = yield* start({
      location: first.location,
      tools: [tool("t", undefined, { replay: "safe" })]
    })
    expect(yield* wait(receipt)).toMatchObject({ finishReason: "aborted", reason: "Stop." })
    expect([requests, yield* events("tool/result")]).toMatchObject([[], [{ data: { code: "TOOL_OUTCOME_UNKNOWN" } }]])
  })
)

it.scopedLive("a paused session's recovery waits for resume", () =>
  Effect.gen(function* () {
    const { receipt, location, log } = yield* crashed({}, ({ sessions }) =>
      Effect.zipRight(sessions.pause("s"), Effect.void)
    )
    const next = yield* start({ location })
    yield* next.get(SessionRecovery).untilIdle
    expect(yield* next.log()).toEqual(log)
    yield* next.sessions.resume("s")
    expect((yield* next.wait(receipt)).finishReason).toBe("completed")
  })
)

/** A session whose continuation is stored and not promoted: a pause that comes during recovery holds it there. */
const withContinuation = Effect.gen(function* () {
  const { receipt, location } = yield* crashed()
  const reconcile = () => Effect.as(second.sessions.pause("s"), { outcome: "unknown" })
  const ready = gate()
  const second = yield* start({
    location,
    tools: [tool("t", undefined, { reconcile: () => Effect.flatMap(ready.pass, reconcile) })]
  })
  yield* ready.open
  const { inputId } = (yield* second.until("recovery/scheduled")).data
  yield* second.crash
  return { receipt, location, inputId }
})

it.scopedLive("a crash between storing a continuation and promoting it gives that same one, and only once", () =>
  Effect.gen(function* () {
    const { receipt, location, inputId } = yield* withContinuation
    const { sessions, sql, wait, events, log, get } = yield* start({ location })
    expect(yield* sql`SELECT wake_pending FROM rewake_recoveries`).toEqual([{ wake_pending: 1 }])
    expect(yield* Effect.flip(sessions.cancel("s", inputId))).toMatchObject({ _tag: "InputDelivered" })
    yield* sessions.resume("s")
    yield* wait(receipt)
    expect((yield* events("input/promoted")).map(({ data }) => data.id)).toEqual([receipt.id, inputId])

    const before = yield* log()
    yield* sql`UPDATE rewake_recoveries SET wake_pending = 1`
    yield* Effect.zipRight(
      get(SessionExecution).wake("s"),
      eventually(sessions.active, (active) => active.length === 0)
    )
    expect(yield* log()).toEqual(before)
  })
)

it.scopedLive("an interrupt before the continuation is promoted ends the input's turn", () =>
  Effect.gen(function* () {
    const { receipt, location } = yield* withContinuation
    const { sessions, wait } = yield* start({ location })
    yield* sessions.interrupt("s")
    expect([yield* wait(receipt), yield* sessions.inputs("s")]).toMatchObject([
      { finishReason: "aborted", steps: 1 },
      []
    ])
  })
)

it.scopedLive.each([
  ["five with no step between them", false, {}, 5],
  ["the limit for one input", true, { perInput: 7 }, 7]
])("recoveries stop at %s, until resume", ([, progress, maxRecoveries, expected]) =>
  Effect.gen(function* () {
    let location = null
    let receipt = null
    for (let run = 0; run <= expected; run++) {
      const hang = gate()
      const script = (request) =>
        progress && said(request, "tool").length === run ? call({ name: "t", input: { n: run } }) : hang.pass
      const runtime = yield* start({ location, script, tools: [tool("t")], maxRecoveries })
      location = runtime.location
      receipt ??= yield* runtime.send("Go")
      yield* Effect.zipRight(hang.reached, runtime.crash)
    }
    const { sessions, send, wait, events, requests, get } = yield* start({ location, maxRecoveries })
    expect(yield* wait(receipt)).toMatchObject({ finishReason: "error", reason: "crash-loop" })
    const later = yield* send("Hello?")
    yield* get(SessionRecovery).untilIdle
    expect([yield* sessions.get("s"), requests]).toMatchObject([{ state: "stopped", reason: "crash-loop" }, []])
    expect(yield* events("recovery/scheduled")).toHaveLength(expected)
    yield* sessions.resume("s")
    expect([(yield* wait(later)).finishReason, (yield* wait(receipt)).finishReason]).toEqual(["completed", "error"])
  })
)

it.scopedLive("from their third attempt, sessions recover one at a time", () =>
  Effect.gen(function* () {
    let location = null
    for (let run = 0; run < 3; run++) {
      const runtime = yield* start({ location, script: () => Effect.never })
      location = runtime.location
      if (run === 0) for (const id of ["a", "b"]) yield* runtime.send("Go", { id: "go" }, id)
      yield* eventually(Effect.void, () => runtime.requests.length === 2)
      yield* runtime.crash
    }
    const model = gate()
    const { sessions, sql, counts } = yield* start({ location, script: () => Effect.as(model.pass, { text: "Done." }) })
    yield* model.reached
    const polled = counts.queries.length
    yield* eventually(Effect.void, () => counts.queries.length > polled + 6)
    expect(yield* sql`SELECT attempts FROM rewake_claims ORDER BY attempts`).toEqual([{ attempts: 2 }, { attempts: 3 }])
    yield* model.open
    for (const id of ["a", "b"]) expect((yield* sessions.wait(id, "go")).finishReason).toBe("completed")
  })
)

it.scopedLive("a shutdown during a replay still leaves the crash in the log, and starts no further call", () =>
  Effect.gen(function* () {
    const { receipt, location } = yield* crashed({ replay: "safe" })
    const replay = gate()
    const tools = [tool("t", () => replay.pass, { replay: "safe" })]
    const second = yield* start({ location, tools, shutdownGrace: "1 minute" })
    yield* replay.reached
    const closing = yield* second.beginToClose
    yield* Effect.zipRight(replay.open, Fiber.join(closing))

    const { wait, events } = yield* start({ location, tools, lease: "1 hour" })
    yield* wait(receipt)
    expect((yield* events("turn/end")).map(({ data }) => data.finishReason)).toEqual(["interrupted", "completed"])
    expect((yield* events("tool/result")).map(({ data }) => data.recovered ?? data.code)).toEqual([
      "replayed",
      "TOOL_NOT_STARTED"
    ])
  })
)
