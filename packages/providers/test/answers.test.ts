import { describe, expect, it } from "@effect/vitest"
import { Effect, FastCheck as fc } from "effect"
import { claude, deepseek, gpt, models, read, serve, step, user } from "./fixtures.js"
import { rootSchemas } from "./randomSchemas.mjs"

const output = {
  type: "object",
  properties: { total: { type: "number" } },
  required: ["total"],
  additionalProperties: false
}

describe("a typed answer is asked for", () => {
  it.scoped.each([claude, gpt, "compat:gpt-6.1-sol"])("in the own format of %s, beside tools", (model) =>
    Effect.gen(function* () {
      const { ask, sent } = yield* serve({ text: "{}" })
      yield* ask(model, undefined, { output })
      expect(sent()).toMatchObject({
        output,
        tools: ["read"],
        toolChoice: undefined,
        system: expect.stringContaining("total")
      })
    })
  )

  it.scoped("in words where a format would rule out the tools, and in both ways without tools", () =>
    Effect.gen(function* () {
      const { ask, server } = yield* serve({ text: "{}" })
      for (const tools of [[read], []]) yield* ask(deepseek, undefined, { output, tools })
      const system = expect.stringMatching(/^Be brief\.\n\n.*JSON.*"total"/s)
      expect(server.requests).toMatchObject([
        { output: undefined, system },
        { output, system }
      ])
    })
  )

  it.scoped("in OpenAI's strict mode only if the schema keeps to it", () =>
    Effect.gen(function* () {
      const { ask, body } = yield* serve({ text: "{}" })
      for (const required of [["total"], []]) yield* ask(gpt, undefined, { output: { ...output, required } })
      expect([0, 1].map((index) => body(index).text.format.strict)).toEqual([true, false])
    })
  )

  it.scoped.each(models)("of %s with any schema, and no request is refused", (model) =>
    Effect.gen(function* () {
      const { ask, server } = yield* serve({ text: "{}" })
      for (const { schema } of fc.sample(rootSchemas, { seed: 1, numRuns: 40 }))
        yield* ask(model, undefined, { output: schema, tools: [] })
      expect(server.refusals.map(({ message }) => message)).toEqual([])
      expect(server.requests.filter(({ system }) => !system.includes("JSON Schema"))).toEqual([])
    })
  )
})

describe.each(models)("toolChoice for %s", (model) => {
  it.scoped("is sent in the protocol's form, and only with tools", () =>
    Effect.gen(function* () {
      const { ask, server } = yield* serve({ text: "Hi" })
      for (const toolChoice of ["auto", "required", "none", { tool: "read" }])
        yield* ask(model, undefined, { settings: { toolChoice } })
      yield* ask(model, undefined, { settings: { toolChoice: "required" }, tools: [] })
      expect(server.requests.map(({ toolChoice }) => toolChoice)).toEqual([
        undefined,
        "required",
        "none",
        "read",
        undefined
      ])
    })
  )

  it.scoped("must name a tool that is on offer", () =>
    Effect.gen(function* () {
      const { ask } = yield* serve({ text: "Hi" })
      expect(
        (yield* Effect.flip(ask(model, undefined, { settings: { toolChoice: { tool: "write" } } }))).detail
      ).toContain('"write", which is not on offer')
    })
  )
})

it.scoped.each([
  ["anthropic:claude-sonnet-5-5", {}],
  [claude, { anthropic: { thinking: { type: "enabled", budgetTokens: 2000 } } }]
])("a Claude that takes no forced call is asked in words: %j", ([model, providerOptions]) =>
  Effect.gen(function* () {
    const { ask, sent, server } = yield* serve({ reasoning: "Hm.", toolCalls: [{ name: "read" }] })
    const history = yield* step(ask, model, [user("Hi")], {
      settings: { providerOptions, toolChoice: { tool: "read" } }
    })
    expect(sent().messages.at(-1).text).toContain("the tool read")
    yield* ask(model, history, { settings: { providerOptions } })
    expect(server.refusals).toEqual([])
  })
)
