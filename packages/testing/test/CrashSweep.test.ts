import { SqlClient } from "@effect/sql"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Extension, Sessions } from "rewake"
import { CrashSweep, ScriptedModel } from "rewake/testing"
import { act, agentWith, driver, marking, modelPlaying, oneTurn, World } from "./scenes.js"

const base = { driver, world: World.Default, layer: modelPlaying(["charge"]), scenario: oneTurn }
const chargedOnce = () => Effect.map(World, (world) => expect(world.count("charge")).toBeLessThan(2))

it.live("a failure names its crash, shows the log around it, and can be run alone", () =>
  Effect.gen(function* () {
    const options = { ...base, agents: [agentWith([marking("charge", { replay: "safe" })])], check: chargedOnce }
    const failure = yield* Effect.flip(CrashSweep.run(options))
    expect(failure.points).toEqual([expect.stringMatching(/^before \d+$/)])
    expect(failure.problems).toEqual(["The check failed: expected 2 to be less than 2"])
    expect(failure.log).toMatch(/tool\/call .*\n +---- crash ----\n.*tool\/result .*replayed/)
    expect(failure.message).toContain(`only: ["${failure.points[0]}"]`)

    expect(yield* Effect.flip(CrashSweep.run({ ...options, only: failure.points }))).toMatchObject({
      problems: failure.problems
    })
    expect(yield* CrashSweep.run({ ...options, only: ["after 1"] })).toMatchObject({ runs: 1, crashes: 1 })
    const beyond = yield* Effect.flip(CrashSweep.run({ ...options, only: ["after 99"] }))
    expect(beyond.problems).toEqual(['The run never came to the point "after 99".'])
  })
)

it.live("every commit gets a crash on each side, in a new world, with a new layer for each process", () =>
  Effect.gen(function* () {
    const built = { worlds: 0, layers: 0, open: 0 }
    const counting = (name) =>
      Layer.scopedDiscard(
        Effect.acquireRelease(
          Effect.sync(() => [built[name]++, built.open++]),
          () => Effect.sync(() => built.open--)
        )
      )
    const report = yield* CrashSweep.run({
      ...base,
      agents: [agentWith([])],
      world: counting("worlds"),
      layer: Layer.merge(modelPlaying(), counting("layers"))
    })
    expect(report.commits).toBeGreaterThan(2)
    expect(report).toMatchObject({ runs: 2 * report.commits + 1, crashes: 2 * report.commits })
    expect(built).toEqual({ worlds: report.runs, layers: report.runs + report.crashes, open: 0 })
  })
)

it.live("no finalizer of a crashed process runs before the check", () =>
  Effect.gen(function* () {
    const tidy = Extension.make({
      name: "tidy",
      setup: Effect.as(
        Effect.addFinalizer(() => act("closed", "")),
        {}
      )
    })
    const stuck = marking("stuck", { execute: () => Effect.ensuring(Effect.never, act("closed", "")) })
    const report = yield* CrashSweep.run({
      ...base,
      agents: [agentWith([stuck, marking("charge")])],
      extensions: [tidy],
      layer: modelPlaying(["stuck", "charge"]),
      // The second call's result is commit 4, and the first call is running by then.
      only: ["before 4"],
      check: () => Effect.map(World, (world) => expect([world.count("charge"), world.count("closed")]).toEqual([1, 0]))
    })
    expect(report.crashes).toBe(1)
  })
)

it.live(
  "a second crash finds what one cannot",
  () =>
    Effect.gen(function* () {
      // It undoes half-done work before it says so, and forgets that it may be asked again.
      const reconcile = () => Effect.as(act("refund", ""), { outcome: "unknown" })
      const options = {
        ...base,
        agents: [agentWith([marking("charge", { reconcile })])],
        check: () => Effect.map(World, (world) => expect(world.count("refund")).toBeLessThan(2))
      }
      yield* CrashSweep.run(options)
      const failure = yield* Effect.flip(CrashSweep.run({ ...options, twice: true }))
      expect(failure.points).toHaveLength(2)
      expect(failure.log.match(/-- crash --/g)).toHaveLength(2)
    }),
  1_200_000
)

it.live("application code that writes outside the prompt's transaction is caught", () =>
  Effect.gen(function* () {
    const withSql = (use) => Effect.flatMap(SqlClient.SqlClient, use)
    const order = Effect.gen(function* () {
      const sessions = yield* Sessions
      yield* withSql((sql) => sql`INSERT INTO orders (id) VALUES (1)`)
      yield* sessions.create({ id: "s" })
    })
    const table = Layer.effectDiscard(withSql((sql) => sql`CREATE TABLE IF NOT EXISTS orders (id INTEGER)`))
    const failure = yield* CrashSweep.run({
      driver,
      layer: Layer.merge(modelPlaying(), table),
      scenario: CrashSweep.inProcess(order),
      check: () => withSql((sql) => Effect.map(sql`SELECT id FROM orders`, (rows) => expect(rows).toHaveLength(1)))
    }).pipe(Effect.flip)
    expect(failure.points).toEqual(["before 1"])
  })
)

const halfCall = { role: "assistant", content: [{ type: "tool-call", id: "1", name: "x", input: {} }] }
const careless = Extension.make({
  name: "careless",
  setup: Effect.succeed({ messageBuilders: { add: (messages) => Effect.succeed([...messages, halfCall]) } })
})

it.live.each([
  ["a scenario that fails", { scenario: Effect.fail(new Error("No.")) }, "The scenario failed: No."],
  ["a check that throws", { check: () => expect(1).toBe(2) }, "The check failed: expected 1 to be 2"],
  ["a check that rejects", { check: () => Promise.reject(new Error("No.")) }, "The check failed: No."],
  ["a layer that fails", { layer: Layer.fail(new Error("No.")) }, "Starting the runtime failed: No."],
  ["a world that fails", { world: Layer.fail(new Error("No.")) }, "the world failed: No."],
  ["a run that hangs", { layer: ScriptedModel.layer(() => Effect.never), timeout: 200 }, "did not end within 200ms"],
  ["a request with a call and no result", { extensions: [careless] }, "parted a tool call from its result"]
])("%s is reported, with no crash to blame", ([, options, problem]) =>
  Effect.gen(function* () {
    const failure = yield* Effect.flip(CrashSweep.run({ ...base, agents: [agentWith([])], ...options }))
    expect(failure).toMatchObject({ points: [], problems: [expect.stringContaining(problem)] })
  })
)
