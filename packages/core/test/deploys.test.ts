import { describe, expect, it } from "@effect/vitest"
import { Cause, Effect, FiberId, Schema } from "effect"
import { Tool } from "rewake"
import * as Promises from "rewake/promises"
import { call, eventually, gate, replies, said, start, tool } from "./harness.js"

// A mismatch is declared after half of the timeout.
const durable = (execute, options = {}) =>
  Tool.durable({
    name: "job",
    description: "job",
    timeout: "2 seconds",
    execute: (_, call) => execute(call),
    ...options
  })
const using = (...tools) => ({ tools, script: replies(call("job")) })
const told = ({ requests }) => said(requests.at(-1), "tool")[0]
const waitOf = ({ sessions }, kind) =>
  Effect.map(
    eventually(
      sessions.get("s"),
      ({ state, waits }) => state === "waiting" && waits.some((wait) => wait.kind === kind)
    ),
    ({ waits }) => waits.find((wait) => wait.kind === kind)
  )

describe.concurrent("a call whose code no longer matches its journal", () => {
  const paying = (charges, name, options) =>
    durable(({ step, waitFor }) =>
      Effect.zipRight(
        step(name, async () => charges.push(name), options),
        waitFor("paid")
      )
    )

  /** A call has charged and been answered, and the runtime that began it is gone. */
  const deploy = Effect.fnUntraced(function* (next) {
    const charges = []
    const first = yield* start(using(paying(charges, "charge")))
    const receipt = yield* first.send("Go")
    yield* waitOf(first, "answer")
    yield* first.close
    const { location } = first
    const second = yield* start({ ...using(next(charges)), location })
    yield* second.sessions.answer("s", "paid", "by card")
    return { charges, receipt, second, location }
  })

  it.scopedLive.each([
    [
      "a renamed step",
      (charges) => paying(charges, "charge-card"),
      /no longer asks for the step "charge".*"charge-card"/
    ],
    ["a removed step", () => durable(({ waitFor }) => waitFor("paid")), /no longer asks for the step "charge"/],
    ["an early return", () => durable(() => Effect.succeed("Nothing to pay.")), /returns first/],
    ["a new fault", () => durable(() => Effect.dieMessage("Oops.")), /fails first: Oops/],
    [
      "another schema",
      (charges) => paying(charges, "charge", { schema: Schema.String }),
      /schema of the step "charge"/
    ],
    [
      "other parameters",
      () => durable(() => Effect.void, { parameters: Schema.Struct({ to: Schema.String }) }),
      /no longer takes/
    ],
    ["no such tool", () => tool("other"), /no tool "job"/],
    [
      "a step renamed in a branch",
      (charges) =>
        durable(({ step, waitFor }) =>
          Effect.all([step("new", async () => charges.push("new")), waitFor("paid")], { concurrency: 2 })
        ),
      /"charge"/
    ]
  ])("starts nothing after %s, says why, and goes on once the code is mended", ([_, next, reason]) =>
    Effect.gen(function* () {
      const { charges, receipt, second, location } = yield* deploy(next)
      expect(yield* waitOf(second, "code")).toMatchObject({ tool: "job", reason: expect.stringMatching(reason) })
      const third = yield* start({ ...using(paying(charges, "charge")), location })
      yield* second.wait(receipt)
      expect([charges, told(third)]).toEqual([["charge"], "by card"])
      expect((yield* third.sessions.verify()).problems).toEqual([])
    })
  )

  it.scopedLive("goes on under a step's former name", () =>
    Effect.gen(function* () {
      const { charges, receipt, second } = yield* deploy((list) =>
        paying(list, "charge-card", { formerNames: ["charge"] })
      )
      yield* second.wait(receipt)
      expect([charges, told(second)]).toEqual([["charge"], "by card"])
    })
  )

  it.scopedLive("is tried once by a worker and again at resume, and an interrupt ends it", () =>
    Effect.gen(function* () {
      const { receipt, second } = yield* deploy(() => durable(() => Effect.void))
      yield* waitOf(second, "code")
      yield* second.ask("Other work", {}, "other")
      const tries = Effect.map(second.events("wait/started"), (all) => all.filter(({ data }) => data.kind === "code"))
      expect(yield* tries).toHaveLength(1)
      yield* second.sessions.resume("s")
      yield* eventually(tries, ({ length }) => length === 2)
      yield* second.sessions.interrupt("s")
      expect((yield* second.wait(receipt)).finishReason).toBe("aborted")
    })
  )
})

describe.concurrent("a worker that lacks a call's tool leaves it to one that has it", () => {
  it.scopedLive("after an approval", () =>
    Effect.gen(function* () {
      const job = tool("job", undefined, { approval: true })
      const first = yield* start(using(job))
      const receipt = yield* first.send("Go")
      const { key } = yield* waitOf(first, "approval")
      yield* first.close
      const old = yield* start({ ...using(), location: first.location })
      yield* old.sessions.approve("s", key)
      yield* waitOf(old, "code")
      const fresh = yield* start({ ...using(job), location: first.location })
      yield* old.wait(receipt)
      expect(told(fresh)).toBe("job ran")
    })
  )

  it.scopedLive.each([
    [{ replay: "safe" }, "job ran"],
    [{ reconcile: async () => ({ outcome: "done", result: "found" }) }, "found"]
  ])("after a crash, with %j", ([options, result]) =>
    Effect.gen(function* () {
      const inside = gate()
      const first = yield* start(using(tool("job", () => inside.pass, options)))
      const receipt = yield* first.send("Go")
      yield* inside.reached
      yield* first.crash
      const old = yield* start({ ...using(), location: first.location })
      yield* waitOf(old, "code")
      const fresh = yield* start({ ...using(tool("job", undefined, options)), location: first.location })
      yield* old.wait(receipt)
      expect(told(fresh)).toBe(result)
    })
  )
})

describe("a step", () => {
  class Order {
    id = 7n
    placed = new Date(0)
    tags = new Set(["gift"])
  }

  it.scopedLive.each([
    [new Order(), '{"id":"7","placed":"1970-01-01T00:00:00.000Z","tags":["gift"]}'],
    [[undefined, Number.NaN, -0], "[null,null,0]"],
    [
      Tool.content({ type: "text", text: "A chart." }, { type: "image", mediaType: "image/png", data: "AA==" }),
      "A chart.[image]"
    ]
  ])("may give whatever a plain tool may: %#", ([value, shown]) =>
    Effect.gen(function* () {
      const runtime = yield* start(
        using(
          durable(({ step, sleep }) =>
            Effect.zipLeft(
              step("make", async () => value),
              sleep("rest", 1)
            )
          )
        )
      )
      yield* runtime.ask("Go")
      expect(told(runtime)).toBe(shown)
    })
  )

  it.scopedLive("fails if its work ends in an interruption of its own", () =>
    Effect.gen(function* () {
      const runtime = yield* start(
        using(durable(({ step }) => step("join", Effect.failCause(Cause.interrupt(FiberId.none)))))
      )
      yield* runtime.ask("Go")
      expect(told(runtime)).toContain("StepFailed")
    })
  )

  it.scopedLive.each([
    durable(({ step, waitFor }) =>
      Effect.zipLeft(
        step(
          "outer",
          step("inner", async () => "inner ran")
        ),
        waitFor("go")
      )
    ),
    Promises.Tool.durable({
      name: "job",
      description: "job",
      execute: async (_, { step, waitFor }) => {
        const value = await step("outer", () => Promise.resolve().then(() => step("inner", () => "inner ran")))
        return waitFor("go").then(() => value)
      }
    })
  ])("inside another step's work is not missed by later runs: %#", (job) =>
    Effect.gen(function* () {
      const runtime = yield* start(using(job))
      const receipt = yield* runtime.send("Go")
      yield* waitOf(runtime, "answer")
      yield* runtime.sessions.answer("s", "go", true)
      yield* runtime.wait(receipt)
      expect(told(runtime)).toBe("inner ran")
    })
  )
})

describe.concurrent("a deploy", () => {
  it.scopedLive.each([
    ["renames", ({ step }, charge) => step("checkout", step("charge-card", charge), { replay: "safe" })],
    [
      "moves out",
      ({ step }, charge) =>
        Effect.zipRight(step("checkout", Effect.void, { replay: "safe" }), step("charge-card", charge))
    ]
  ])("that %s a finished step inside an unfinished one repeats nothing", ([, changed]) =>
    Effect.gen(function* () {
      const [charges, stuck] = [[], gate()]
      const charge = Effect.sync(() => charges.push(1))
      const original = (last) =>
        durable(({ step }) => step("checkout", Effect.zipRight(step("charge", charge), last), { replay: "safe" }))
      const first = yield* start(using(original(stuck.pass)))
      const receipt = yield* first.send("Go")
      yield* Effect.zipRight(stuck.reached, first.crash)
      const second = yield* start({ ...using(durable((call) => changed(call, charge))), location: first.location })
      expect((yield* waitOf(second, "code")).reason).toMatch(/no longer asks for the step "charge"/)
      const third = yield* start({ ...using(original(Effect.succeed("ok"))), location: first.location })
      yield* third.wait(receipt)
      expect([charges, told(third)]).toEqual([[1], "ok"])
    })
  )

  it.scopedLive("that changes the schema of an answer which was accepted doesn't make its wait fail", () =>
    Effect.gen(function* () {
      const order = (schema) =>
        durable(({ waitFor }) => Effect.zipLeft(Effect.isSuccess(waitFor("paid", { schema })), waitFor("packed")))
      const first = yield* start(using(order(Schema.String)))
      const receipt = yield* first.send("Go")
      yield* first.sessions.answer("s", "paid", "by card")
      yield* Effect.zipRight(first.until("wait/started", 2), first.close)
      const second = yield* start({ ...using(order(Schema.Number)), location: first.location })
      yield* second.sessions.answer("s", "packed", true)
      expect((yield* waitOf(second, "code")).reason).toMatch(/schema of the wait "paid" has changed/)
      const third = yield* start({ ...using(order(Schema.String)), location: first.location })
      yield* third.wait(receipt)
      expect(told(third)).toBe("true")
    })
  )

  it.scopedLive("that renames a wait takes an answer which was kept under its former name", () =>
    Effect.gen(function* () {
      const runtime = yield* start(using(durable(({ waitFor }) => waitFor("payment", { formerNames: ["paid"] }))))
      yield* runtime.sessions.create({ id: "s" })
      expect(yield* runtime.sessions.answer("s", "paid", "early")).toBe("kept")
      yield* runtime.ask("Go")
      expect(told(runtime)).toBe("early")
    })
  )
})
