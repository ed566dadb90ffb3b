import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Logger, LogLevel, Schema } from "effect"
import { Agent, Driver, Sessions, Tool } from "rewake"
import { CrashSweep, ScriptedModel } from "rewake/testing"
import { driverAt, freshLocation } from "../../core/test/databases.mjs"
import { act, agentWith, begin, driver, marking, modelPlaying, oneTurn, resultsIn, textOf, World } from "./scenes.js"

const parameters = Schema.Struct({ order: Schema.String, reason: Schema.String })
const input = { order: "42", reason: "It came broken." }
const byOrder = { key: ({ order }) => order }
const refund = (behaviour = {}) => marking("refund", { parameters, ...behaviour })
const durable = (execute, more = {}) =>
  Tool.durable({
    ...{ name: "refund", description: "", parameters, ...more },
    execute: (given, call) => Effect.gen(() => execute(given, call))
  })

/** Calls each tool that it is offered, in one step. If it `insists`, it tries again in other words after an error. */
const model = (insists = false) =>
  ScriptedModel.layer(({ messages, tools }) => {
    const last = resultsIn(messages).at(-1)
    if (last !== undefined && !(insists && last.isError)) return { text: textOf(last) }
    const worded = last === undefined ? input : { ...input, reason: "Once more." }
    return { toolCalls: tools.map(({ name }) => ({ name, input: name === "clerk" ? { prompt: "Go." } : worded })) }
  })

const sweep = (tools, options = {}) =>
  CrashSweep.run({
    ...{ driver, world: World.Default, agents: [agentWith(tools)], layer: model(), scenario: oneTurn, ...options }
  }).pipe(Logger.withMinimumLogLevel(LogLevel.Error))
const named = ({ needsOnce }) => needsOnce.map(({ tool, step }) => (step ? `${tool}/${step}` : tool)).sort()
const refundedOnce = () => Effect.map(World, (world) => expect(world.count("refund")).toBe(1))

it.live("a sweep passes, and names the tools whose effect a regenerate could repeat", () =>
  Effect.gen(function* () {
    const tools = [
      marking("plain", { parameters }),
      marking("unwordy", { parameters: Schema.Struct({ order: Schema.String }) }),
      marking("deduplicated", { parameters, replay: "safe" }),
      marking("wordyKey", { parameters, once: { key: ({ reason }) => reason } }),
      marking("keyed", { parameters, once: byOrder }),
      marking("read", { parameters, replay: "safe", execute: () => Effect.succeed("Read.") }),
      marking("file", { parameters, inspectable: true }),
      marking("declined", { parameters, execute: () => Effect.fail("No.") }),
      Agent.asTool(agentWith([refund()], { name: "clerk" }), { description: "" })
    ]
    const report = yield* sweep(tools, { only: [] })
    expect(named(report)).toEqual(["deduplicated", "plain", "refund", "unwordy", "wordyKey"])
    expect(report.needsOnce.find(({ tool }) => tool === "plain").advice).toMatch(/rewords.*regenerated.*Give it once/)
    expect(yield* sweep(tools, { only: [], hardModel: false })).toMatchObject({ hardRuns: 0, needsOnce: [] })
  })
)

it.live(
  "the hard model repeats a call that a crash cut off, in a few runs, and the tool's code doesn't run for it",
  () =>
    Effect.gen(function* () {
      const inputs = []
      const noting = refund({ execute: (given) => Effect.sync(() => void inputs.push(given)) })
      // A session that is paused is not regenerated.
      const scenario = Effect.tap(oneTurn, () => Effect.flatMap(Sessions, (sessions) => sessions.pause("s")))
      const { needsOnce, hardRuns } = yield* sweep([noting], { scenario })
      expect(needsOnce).toEqual([
        { tool: "refund", advice: expect.stringContaining("rewords its call after an error") }
      ])
      expect(hardRuns).toBeLessThan(5)
      expect(inputs).toEqual(inputs.map(() => input))
    })
)

it.live("a key that differs for the same input fails the sweep, unless it differs with the prompt's metadata", () =>
  Effect.gen(function* () {
    const failure = yield* Effect.flip(sweep([refund({ once: { key: () => crypto.randomUUID() } })], { only: [] }))
    expect(failure.problems).toEqual([expect.stringMatching(/^The tool refund runs again.*same for the same input/)])

    const scenario = Effect.gen(function* () {
      const sessions = yield* Sessions
      yield* sessions.create({ id: "s" })
      yield* sessions.prompt("s", { content: "Go.", metadata: { ticket: 7 } })
    })
    const byTicket = refund({ once: { key: (_, { metadata }) => `ticket ${metadata.ticket}` } })
    expect(yield* sweep([byTicket], { only: [], scenario })).toMatchObject({ hardRuns: 1, needsOnce: [] })
  })
)

it.live.each([
  ["a tool", refund({ once: byOrder })],
  [
    "a step",
    durable(function* ({ order }, { step }) {
      return yield* step("pay", (call) => act("refund", call.idempotencyKey), { once: { key: order } })
    })
  ],
  [
    "a durable tool",
    durable(
      function* (_, { step }) {
        return yield* step("pay", (call) => act("refund", call.idempotencyKey))
      },
      { once: byOrder }
    )
  ]
])("the sweep settles the unknown outcome of %s with once, so a model that insists refunds exactly once", ([, tool]) =>
  Effect.gen(function* () {
    const scenario = Effect.flatMap(begin, (sessions) => sessions.resultOrWaits("s", "first"))
    const check = ({ result }) => Effect.tap(refundedOnce(), () => expect(result.finishReason).toBe("completed"))
    expect(named(yield* sweep([tool], { layer: model(true), scenario, check }))).toEqual([])
  })
)

it.live(
  "a scenario that only waits for its result gets past an unknown outcome, unless it is to settle that itself",
  () =>
    Effect.gen(function* () {
      const slow = refund({
        once: byOrder,
        timeout: 20,
        execute: () => Effect.zipRight(act("refund", ""), Effect.never)
      })
      const options = { layer: model(true), only: [], check: refundedOnce }
      yield* sweep([slow], options)
      const scenario = Effect.flatMap(begin, (sessions) => sessions.resultOrWaits("s", "first"))
      const check = ({ waits }) => void expect(waits).toMatchObject([{ earlierInput: input }])
      yield* sweep([slow], { ...options, scenario, check, settle: false })
    })
)

/** Every nth read is slow, as on a busy machine, so that the sweep's own fibers overtake each other. */
const slowEvery = (nth) =>
  Layer.map(Layer.unwrapEffect(Effect.map(Effect.promise(freshLocation), driverAt)), (context) => {
    const real = Context.get(context, Driver)
    let reads = 0
    const delay = Effect.suspend(() => (++reads % nth === 0 ? Effect.sleep(15) : Effect.void))
    return Context.add(context, Driver, { ...real, query: (...args) => Effect.zipRight(delay, real.query(...args)) })
  })

it.live.each([3, 5, 7])(
  "the steps that need a key are named, also behind an approval, a wait and a sleep (%i)",
  (nth) =>
    Effect.gen(function* () {
      const job = durable(
        function* ({ order }, { step, waitFor, sleep }) {
          const { total } = yield* step("look", async () => ({ total: 5 }), { replay: "safe" })
          yield* step("pay", act("pay", total), { once: { key: order } })
          yield* sleep("nap", 1)
          yield* step(`mail ${yield* waitFor("hook")}`, act("mail", ""))
        },
        { approval: true }
      )
      const scenario = Effect.gen(function* () {
        const sessions = yield* begin
        const { waits } = yield* sessions.resultOrWaits("s", "first")
        yield* sessions.answer("s", "hook", "Ann")
        yield* sessions.approve("s", waits[0].key)
        return yield* sessions.wait("s", "first")
      })
      expect(named(yield* sweep([job], { only: [], scenario, driver: slowEvery(nth) }))).toEqual(["refund/mail Ann"])
    })
)

it.live("a repeat that a person has asked for is not taken for a call that ran twice", () =>
  Effect.gen(function* () {
    const asksAgain = ScriptedModel.layer(({ messages }) =>
      messages.at(-1).role === "tool" ? { text: "Done." } : { toolCalls: [{ name: "refund", input }] }
    )
    const slow = refund({
      timeout: 20,
      execute: (_, call) => Effect.zipRight(act("refund", call.idempotencyKey), Effect.never)
    })
    yield* sweep([slow], {
      ...{ layer: asksAgain, only: [] },
      scenario: Effect.zipRight(
        oneTurn,
        Effect.flatMap(Sessions, (sessions) => sessions.prompt("s", { content: "Again." }))
      ),
      check: () => Effect.map(World, ({ effects }) => expect(effects).toEqual([effects[0], effects[0]]))
    })
  })
)

it.live("a scenario that the hard model leaves waiting for ever doesn't hold up the regenerate", () =>
  Effect.gen(function* () {
    const scenario = Effect.flatMap(oneTurn, ({ steps }) => (steps === 2 ? Effect.void : Effect.never))
    const tools = [marking("pay"), marking("fail", { execute: () => Effect.fail("No.") })]
    expect(named(yield* sweep(tools, { layer: modelPlaying(["pay", "fail"]), only: [], scenario }))).toEqual(["pay"])
  })
)
