// Only a whole response runs a tool, completes a turn or replaces the history. A refusal is final.
import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Model, ModelError } from "rewake"
import { ScriptedModel } from "rewake/testing"
import { call, replies, said, start, tool } from "./harness.js"

const refusal = new ModelError({ kind: "refused", detail: "Blocked on policy.", retryAfterMs: 1 })
const persistent = { fallbackModels: ["test:two"], outage: { waitUpTo: "1 hour" } }
const twoCalls = call({ name: "pay", input: { n: 1 } }, { name: "pay", input: { n: 2 } })

it.scopedLive("a refusal ends the turn at once, whatever retries, fallbacks and waits the agent has", () =>
  Effect.gen(function* () {
    const first = yield* start({ script: () => refusal, agent: persistent })
    expect(yield* first.ask("Go")).toMatchObject({ finishReason: "refused", reason: "Blocked on policy." })
    expect(first.requests.map(({ model }) => model)).toEqual(["test:one"])

    yield* first.crash
    const next = yield* start({ location: first.location, agent: persistent })
    expect(yield* next.ask("Something else")).toMatchObject({ finishReason: "completed" })
    expect(next.requests.map((request) => said(request, "user"))).toEqual([["Go", "Something else"]])
  })
)

it.scopedLive("a recorded refusal is a refusal when it is played again", () =>
  Effect.gen(function* () {
    const { ask, sessions, requests } = yield* start({ script: () => refusal })
    yield* ask("Go")
    const recorded = ScriptedModel.fromExport(yield* Stream.mkString(sessions.export("s")))
    const again = Effect.flatMap(Model, (model) => model.call(requests[0], { sessionId: "s", purpose: "step" }))
    expect((yield* Effect.flip(Effect.provide(again, recorded))).kind).toBe("refused")
  })
)

it.scopedLive.each([
  ["max-tokens", "completed", 2],
  ["refused", "refused", 2],
  ["something-new", "error", 0]
])("no call is checked or run when its response stops as %s", ([stopReason, finishReason, results]) =>
  Effect.gen(function* () {
    const touched = []
    const pay = tool("pay", async () => touched.push("ran"), { approval: () => touched.push("checked") < 0 })
    const script = replies({ ...twoCalls, stopReason })
    const { ask, events } = yield* start({ tools: [pay], script, agent: persistent })
    expect(yield* ask("Go")).toMatchObject({ finishReason })
    expect([touched, yield* events("model/fallback")]).toEqual([[], []])
    expect(yield* events("tool/result")).toHaveLength(results)
  })
)

/** Each answer fills a third of the window, and each summary is `summary`. */
const filling = (summary) =>
  Effect.gen(function* () {
    const askedForSummary = []
    const script = ({ model }, { purpose }) => {
      if (purpose === "step") return { text: "Words. ".repeat(600) }
      askedForSummary.push(model)
      return summary
    }
    const runtime = yield* start({ script, agent: persistent, info: { contextWindow: 3500 } })
    for (const content of ["One", "Two", "Three"]) yield* runtime.ask(content)
    return { ...runtime, askedForSummary }
  })

it.scopedLive.each([
  { how: "an error", summary: refusal },
  { how: "a stop reason", summary: { text: "The user", stopReason: "refused" } }
])("a summary that is refused by $how is asked for once, and ends the turn", ({ summary }) =>
  Effect.gen(function* () {
    const { ask, events, askedForSummary, requests } = yield* filling(summary)
    expect(yield* ask("Four")).toMatchObject({ finishReason: "refused" })
    expect([askedForSummary, requests.length, yield* events("history/replaced")]).toEqual([["test:one"], 3, []])
  })
)

it.scopedLive.each([
  { how: "is refused", summary: refusal },
  { how: "breaks off for a call", summary: { text: "Let me look first.", ...call("pay") } },
  { how: "stops for an unknown reason", summary: { text: "The user", stopReason: "something-new" } }
])("a summary that $how replaces nothing", ({ summary }) =>
  Effect.gen(function* () {
    const { sessions, events, askedForSummary } = yield* filling(summary)
    expect(yield* Effect.flip(sessions.compact("s"))).toMatchObject({ _tag: "CompactionFailed" })
    expect([askedForSummary, yield* events("history/replaced")]).toEqual([["test:one"], []])
  })
)
