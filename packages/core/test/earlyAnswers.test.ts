import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Tool } from "rewake"
import { call, eventually, gate, said, start } from "./harness.js"

/** Bills, and waits under a key that is the same in every call. Each call stops in its step until its gate opens. */
const ordering = (gates) =>
  Tool.durable({
    name: "order",
    description: "order",
    execute: (_, { step, waitFor }) =>
      Effect.zipRight(
        step("bill", () => gates.shift()?.pass ?? Effect.void),
        waitFor("paid")
      )
  })
const answerWithResult = (request) =>
  request.messages.at(-1).role === "tool" ? { text: said(request, "tool").at(-1) } : undefined
const script = (request) => answerWithResult(request) ?? call(said(request).at(-1))
const untilWaiting = ({ sessions }) =>
  eventually(sessions.get("s"), ({ waits }) => waits.some(({ kind }) => kind === "answer"))

it.scopedLive.each([10, 20])(
  "an answer of %i reaches a later call's wait, although its key was used before",
  (amount) =>
    Effect.gen(function* () {
      const gates = [gate(), gate()]
      const runtime = yield* start({ tools: [ordering([...gates])], script })
      const paid = []
      for (const [index, value] of [10, amount].entries()) {
        const receipt = yield* runtime.send("order")
        yield* gates[index].reached
        paid.push(yield* runtime.sessions.answer("s", "paid", value))
        yield* gates[index].open
        paid.push((yield* runtime.wait(receipt)).text)
      }
      expect(paid).toEqual(["kept", "10", "kept", String(amount)])
    })
)

it.scopedLive("a repeat of an old answer never pays for the call of a later step", () =>
  Effect.gen(function* () {
    const busy = gate()
    const other = Tool.durable({
      name: "other",
      description: "other",
      execute: (_, { step }) => step("work", busy.pass)
    })
    const runtime = yield* start({ tools: [ordering([]), other], script })
    const answer = (value) => runtime.sessions.answer("s", "paid", value)
    const first = yield* runtime.send("order")
    yield* untilWaiting(runtime)
    yield* answer(10)
    yield* runtime.wait(first)
    expect([yield* answer(10), (yield* Effect.flip(answer(11)))._tag]).toEqual(["delivered", "AnswerConflict"])
    const unrelated = yield* runtime.send("other")
    yield* Effect.all([busy.reached, answer(10), busy.open, runtime.wait(unrelated)])
    const last = yield* runtime.send("order")
    expect(yield* runtime.sessions.resultOrWaits("s", last.id)).toMatchObject({ waits: [{ key: "paid" }] })
  })
)

it.scopedLive("an answer that is sent to the root reaches a subagent that waits later, each time", () =>
  Effect.gen(function* () {
    const gates = [gate(), gate()]
    const clerk = Agent.make({ name: "clerk", model: "test:clerk", tools: [ordering([...gates])] })
    const runtime = yield* start({
      tools: [Agent.asTool(clerk, { description: "clerk" })],
      script: (request) =>
        answerWithResult(request) ??
        call(request.model === "test:clerk" ? "order" : { name: "clerk", input: { prompt: "Buy." } })
    })
    for (const [index, inside] of gates.entries()) {
      const receipt = yield* runtime.send("Go")
      yield* inside.reached
      expect(yield* runtime.sessions.answer("s", "paid", index)).toBe("kept")
      yield* inside.open
      expect((yield* runtime.wait(receipt)).text).toBe(String(index))
    }
    expect((yield* runtime.sessions.verify()).problems).toEqual([])
  })
)

it.scopedLive("an answer is kept for a call that still waits for approval, although its key was used before", () =>
  Effect.gen(function* () {
    const { sessions, send, wait } = yield* start({ tools: [{ ...ordering([]), approval: true }], script })
    for (const _ of [1, 2]) {
      const receipt = yield* send("order")
      const { waits } = yield* sessions.resultOrWaits("s", receipt.id)
      expect(yield* sessions.answer("s", "paid", 10)).toBe("kept")
      yield* sessions.approve("s", waits[0].key)
      expect((yield* wait(receipt)).text).toBe("10")
    }
  })
)

it.scopedLive("a rival answer is refused, although another call of the same step is still running", () =>
  Effect.gen(function* () {
    const stuck = gate()
    const other = Tool.durable({
      name: "other",
      description: "other",
      execute: (_, { step }) => step("work", stuck.pass)
    })
    const runtime = yield* start({
      tools: [ordering([]), other],
      script: (request) => answerWithResult(request) ?? call("order", "other")
    })
    yield* Effect.all([runtime.send("Go"), stuck.reached, untilWaiting(runtime)])
    expect(yield* runtime.sessions.answer("s", "paid", 10)).toBe("delivered")
    expect((yield* Effect.flip(runtime.sessions.answer("s", "paid", 11)))._tag).toBe("AnswerConflict")
  })
)
