import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { Agent, SessionRecovery } from "rewake"
import { call, gate, replies, start, tool } from "./harness.js"

const exported = (sessions, what = "s") => Stream.mkString(sessions.export(what))

const sample = Effect.gen(function* () {
  const helper = Agent.asTool(Agent.make({ name: "helper", model: "test:helper" }), { description: "Helps." })
  const script = (request) =>
    request.model === "test:helper"
      ? { text: "é\u2028😀" }
      : replies(call({ name: "helper", input: { prompt: "Help." } }))(request)
  const runtime = yield* start({ tools: [helper], script })
  yield* runtime.ask("nul\0 lone\ud800")
  return { ...runtime, text: yield* exported(runtime.sessions) }
})

it.scopedLive("an export holds a session and its subagents, comes back the same, and overwrites nothing", () =>
  Effect.gen(function* () {
    const { text, log } = yield* sample
    const there = yield* start()
    expect(yield* there.sessions.import(Stream.make(text))).toEqual(["s", expect.any(String)])
    expect([yield* exported(there.sessions, { all: true }), yield* there.log()]).toEqual([text, yield* log()])
    expect(yield* Effect.flip(there.sessions.import(Stream.make(text)))).toMatchObject({ _tag: "SessionExists" })
    expect([(yield* there.ask("More")).finishReason, (yield* there.sessions.verify()).problems]).toEqual([
      "completed",
      []
    ])
  })
)

it.scopedLive("an export of all sessions holds them as they were when it began", () =>
  Effect.gen(function* () {
    const { sessions, send } = yield* start({ worker: false })
    expect(yield* exported(sessions, { all: true })).toContain('"sessions":0')
    yield* send("Before")
    const before = yield* exported(sessions, { all: true })
    const meanwhile = yield* Effect.once(Effect.all([send("After"), send("New", {}, "new")]))
    expect(yield* Stream.mkString(Stream.tap(sessions.export({ all: true }), () => meanwhile))).toBe(before)
  })
)

it.scopedLive("an export that an editor saved again reads the same, in chunks of any size", () =>
  Effect.gen(function* () {
    const { text } = yield* sample
    const { sessions } = yield* start({ worker: false })
    const edited = `\ufeff\r\n${text.replaceAll("\n", " \r\n\r\n").trimEnd()}`
    for (const bytes of [
      Buffer.from(edited),
      Buffer.from(edited, "utf16le"),
      Buffer.from(edited, "utf16le").swap16()
    ]) {
      const chunks = Array.from({ length: Math.ceil(bytes.length / 37) }, (_, n) => bytes.subarray(n * 37, n * 37 + 37))
      yield* sessions.import(Stream.fromIterable(chunks))
      expect(yield* exported(sessions)).toBe(text)
      yield* sessions.delete("s")
    }
  })
)

it.scopedLive("a truncated or damaged export is refused with its line, and leaves nothing", () =>
  Effect.gen(function* () {
    const lines = (yield* sample).text.trimEnd().split("\n")
    const { sessions, sql } = yield* start({ worker: false })
    const promoted = lines.findIndex((line) => line.includes("input/promoted"))
    for (const [damaged, line, detail] of [
      [[], 1, /empty/],
      [["{}"], 1, /not a Rewake export/],
      [lines.with(0, '{"format":"rewake","version":4}'), 1, /format 4/],
      [lines.slice(0, -1), lines.length - 1, /cut short/],
      [[...lines.slice(0, 4), lines[4].slice(0, 20)], 5, /not a whole JSON value/],
      [lines.toSpliced(3, 1), 4, /seq 3 follows seq 1/],
      [lines.toSpliced(-2, 1), lines.length - 1, /The export had/],
      [lines.with(2, lines[2].replace('"delivery":"steer"', '"delivery":1')), 3, /data\.delivery/],
      [lines.with(promoted, lines[promoted].replace('"admitted":1', '"admitted":0')), promoted + 1, /not pending/],
      [[...lines, "{}"], lines.length + 1, /goes on/]
    ]) {
      const error = yield* Effect.flip(sessions.import(Stream.make(damaged.join("\n"))))
      expect(error).toMatchObject({ _tag: "InvalidExport", line, detail: expect.stringMatching(detail) })
    }
    expect(yield* sql`SELECT 1 FROM rewake_events UNION ALL SELECT 1 FROM rewake_logs`).toEqual([])
  })
)

it.scopedLive.each([false, true])("a session imported in mid-tool stays still unless told to resume (%s)", (resume) =>
  Effect.gen(function* () {
    const work = gate()
    const here = yield* start({ tools: [tool("t", () => work.pass)], script: replies(call("t")) })
    const receipt = yield* here.send("Go")
    yield* work.reached
    const there = yield* start({ tools: [tool("t")] })
    yield* there.sessions.import(here.sessions.export("s"), { resume })
    yield* there.get(SessionRecovery).untilIdle
    expect(there.requests).toHaveLength(resume ? 1 : 0)
    yield* there.sessions.resume("s")
    yield* there.wait(receipt)
    expect((yield* there.events("tool/result"))[0].data.code).toBe("TOOL_OUTCOME_UNKNOWN")
  })
)

it.scopedLive("verify finds read tables that differ from the log, and a rebuild mends them without running hooks", () =>
  Effect.gen(function* () {
    const { sessions, sql, ask } = yield* sample
    let hooks = 0
    yield* ask("More", { commit: Effect.sync(() => hooks++) })
    const snapshot = Effect.all([sessions.list(), sql`SELECT * FROM rewake_claims ORDER BY log`])
    const before = yield* snapshot
    const found = (options) =>
      Effect.map(sessions.verify(options), ({ problems }) => problems.map(({ detail, mended }) => [detail, mended]))

    yield* sql`UPDATE rewake_inputs SET settled = NULL`
    yield* sql`UPDATE rewake_logs SET state = '{' WHERE id = 's'`
    expect((yield* sessions.list()).sessions.map(({ state }) => state)).toEqual(["idle", "stopped"])
    const problems = (mended) =>
      [/stored state/, /rewake_inputs/].map((detail) => [expect.stringMatching(detail), mended])
    expect([yield* found({ sessionId: "s" }), yield* found({ sessionId: "s", rebuild: true })]).toEqual([
      problems(false),
      problems(true)
    ])

    for (const table of ["rewake_sessions", "rewake_inputs", "rewake_waits"]) yield* sql`DROP TABLE ${sql(table)}`
    expect((yield* found())[0][0]).toMatch("missing")
    yield* sessions.verify({ rebuild: true })
    expect([yield* snapshot, yield* found(), hooks]).toEqual([before, [], 1])

    yield* sql`DELETE FROM rewake_events WHERE seq = 3`
    expect((yield* found({ rebuild: true }))[0]).toEqual([expect.stringMatching(/event 3 .*missing/), false])
  })
)

it.scopedLive("delete removes a session whole, stops its tools, and tells those who wait", () =>
  Effect.gen(function* () {
    const [work, stopped] = [gate(), gate()]
    const helper = Agent.make({
      name: "helper",
      model: "test:helper",
      tools: [tool("t", () => Effect.ensuring(work.pass, stopped.open))]
    })
    const script = ({ model }) => call(model === "test:helper" ? "t" : { name: "helper", input: { prompt: "Help." } })
    const { sessions, sql, send, wait } = yield* start({
      tools: [Agent.asTool(helper, { description: "Helps." })],
      script
    })
    const waiting = yield* Effect.fork(Effect.flip(wait(yield* send("Go"))))
    yield* work.reached
    yield* sessions.delete("s")
    yield* stopped.pass
    expect([yield* Fiber.join(waiting), yield* Effect.flip(sessions.delete("s"))]).toMatchObject(
      Array(2).fill({ _tag: "SessionNotFound" })
    )
    for (const table of ["logs", "events", "claims", "sessions", "inputs"])
      expect(yield* sql`SELECT 1 FROM ${sql(`rewake_${table}`)}`).toEqual([])
  })
)
