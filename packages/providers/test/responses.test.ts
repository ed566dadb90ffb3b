import { describe, expect, it, vi } from "@effect/vitest"
import { Deferred, Effect, Exit, Fiber } from "effect"
import { claude, deepseek, gpt, models, serve } from "./fixtures.js"

describe.each(models)("a response from %s", (model) => {
  it.scoped("arrives as deltas, and then whole", () =>
    Effect.gen(function* () {
      const toolCalls = [{ id: "c1", name: "read", input: { path: "é" } }]
      const { ask, deltas } = yield* serve({ reasoning: "Hm.", text: "a😀b", toolCalls, deltas: 4 })
      expect(yield* ask(model)).toMatchObject({
        stopReason: "tool-calls",
        content: [
          { type: "reasoning", text: "Hm." },
          { type: "text", text: "a😀b" },
          { type: "tool-call", ...toolCalls[0] }
        ]
      })
      const streamed = (kind) => deltas.map((delta) => (delta.kind === kind ? delta.text : "")).join("")
      expect(["reasoning", "text", "tool-input"].map(streamed)).toEqual(["Hm.", "a😀b", '{"path":"é"}'])
    })
  )

  it.scoped("counts tokens once each, and prices them", () =>
    Effect.gen(function* () {
      const usage = {
        inputTokens: 1000,
        outputTokens: 200,
        cacheReadTokens: 30_000,
        cacheWriteTokens: model === deepseek ? 0 : 400
      }
      const prices = { input: 2, output: 10, cacheRead: 0.5 }
      const { ask } = yield* serve({ text: "Hi", usage }, { models: { [model]: { prices } } })
      const cost = (2000 + 2000 + 15_000 + usage.cacheWriteTokens * 2) / 1e6
      expect((yield* ask(model)).usage).toEqual({ ...usage, cost })
    })
  )

  it.scoped.each(["max-tokens", "refused"])("may stop as %s", (stop) =>
    Effect.gen(function* () {
      const { ask } = yield* serve({ text: "So", stop })
      expect((yield* ask(model)).stopReason).toBe(stop)
    })
  )

  it.scoped("keeps arguments that the log could not hold as malformed text", () =>
    Effect.gen(function* () {
      const bad = ['{"a":', '{"a":1e999}', `{"a":${"[".repeat(300)}${"]".repeat(300)}}`]
      const toolCalls = [...bad, "", '{"a":-0}'].map((text) => ({ name: "read", arguments: text }))
      const { ask } = yield* serve({ toolCalls })
      expect((yield* ask(model)).content.map(({ input, malformed }) => ({ input, malformed }))).toEqual([
        ...bad.map((input) => ({ input, malformed: true })),
        { input: {} },
        { input: { a: 0 } }
      ])
    })
  )

  it.scoped("is a passing failure wherever its stream is cut or reset", () =>
    Effect.gen(function* () {
      const reply = { reasoning: "Hm.", text: "So", toolCalls: [{ name: "read" }], deltas: 1 }
      // The events up to the one that says that the response is whole.
      const events = { [claude]: 12, [gpt]: 12, [deepseek]: 5 }[model]
      const faults = Array.from({ length: events + 1 }, (_, faultAt) =>
        ["cut", "reset"].map((fault) => ({ fault, faultAt }))
      ).flat()
      const { ask } = yield* serve(({ index }) => ({
        ...reply,
        ...(faults[index] ?? { fault: "cut", faultAt: events + 1 })
      }))
      for (const _ of faults) expect(yield* Effect.flip(ask(model))).toMatchObject({ kind: "transient" })
      expect((yield* ask(model)).stopReason).toBe("tool-calls")
    })
  )

  it.scoped.each([0, "content"])("is abandoned on interruption, when it stalls at %s", (faultAt) =>
    Effect.gen(function* () {
      const asked = yield* Deferred.make()
      const { ask, deltas } = yield* serve((request) => {
        Deferred.unsafeDone(asked, Effect.succeed(request))
        return { text: "So far", fault: "stall", faultAt }
      })
      const fiber = yield* Effect.fork(ask(model))
      const { closed } = yield* asked
      if (faultAt !== 0) yield* Effect.promise(() => vi.waitUntil(() => deltas.length > 0, 60_000))
      expect(Exit.isInterrupted(yield* Fiber.interrupt(fiber))).toBe(true)
      yield* Effect.promise(() => closed)
    })
  )
})

it.scoped("a response is cut off as soon as it passes 32 MiB", () =>
  Effect.gen(function* () {
    const { ask, sent } = yield* serve({ text: "x".repeat(33 * 2 ** 20), deltas: 66, fault: "stall" })
    expect(yield* Effect.flip(ask(deepseek))).toMatchObject({
      kind: "invalid-request",
      detail: expect.stringContaining("32 MiB")
    })
    yield* Effect.promise(() => sent().closed)
  })
)

it.scoped("hidden reasoning shows as a sign of life", () =>
  Effect.gen(function* () {
    const { ask, deltas } = yield* serve({ reasoning: "", text: "Hi" })
    yield* ask(gpt)
    expect(deltas[0]).toEqual({ kind: "reasoning", text: "" })
  })
)

it.scoped("of the SDK's warnings, only a setting that is left out is reported, and once", () =>
  Effect.gen(function* () {
    const spies = [vi.spyOn(console, "warn"), vi.spyOn(console, "info"), vi.spyOn(process, "emitWarning")]
    const { ask } = yield* serve({ text: "Hi" })
    for (const model of ["anthropic:unknown", gpt, gpt])
      yield* ask(model, undefined, { settings: { temperature: 5, stopSequences: ["x"] } })
    expect(spies.flatMap((spy) => spy.mock.calls)).toEqual(
      ["temperature", "stopSequences"].map((name) => [expect.stringContaining(`setting ${name}`), "RewakeWarning"])
    )
    vi.restoreAllMocks()
  })
)
