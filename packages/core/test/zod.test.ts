import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { vi } from "vitest"
import * as mini from "zod/mini"
import { z as z3 } from "zod/v3"
import { call, replies, said } from "./harness.js"

/** The converter loads once in a process, and each way in must load it. */
const fresh = Effect.promise(async () => {
  vi.resetModules()
  return { Tool: (await import("rewake")).Tool, start: (await import("./harness.js")).start }
})

const basics = { name: "t", description: "T." }
const execute = (input) => Effect.succeed(input)
const described = {
  type: "object",
  properties: { order: { type: "string", description: "Its number." } },
  required: ["order"]
}

describe.each([
  ["zod 3", z3.object({ order: z3.string().describe("Its number.") })],
  ["zod/mini", mini.object({ order: mini.string().register(mini.globalRegistry, { description: "Its number." }) })]
])("a schema of %s", (_, schema) => {
  it.scopedLive("describes and checks a tool's parameters, in a copy of the tool too", () =>
    Effect.gen(function* () {
      const { Tool, start } = yield* fresh
      const tools = [{ ...Tool.make({ ...basics, parameters: schema, execute }) }]
      const script = replies(call({ name: "t", input: { order: 1 } }, { name: "t", input: { order: "1" } }))
      const { ask, requests } = yield* start({ tools, script })
      yield* ask("Go.")
      expect(requests[0].tools[0].parameters).toMatchObject(described)
      expect(said(requests[1], "tool")).toEqual([expect.stringContaining("are wrong. order:"), '{"order":"1"}'])
    })
  )

  it.scopedLive.each(["agent", "prompt"])("describes the output of the %s", (owner) =>
    Effect.gen(function* () {
      const { start } = yield* fresh
      const outputOf = (who) => (who === owner ? { output: schema } : {})
      const { ask, requests } = yield* start({ agent: outputOf("agent"), script: () => ({ text: '{"order":"1"}' }) })
      expect((yield* ask("Go.", outputOf("prompt"))).output).toEqual({ order: "1" })
      expect(requests[0].output).toMatchObject(described)
    })
  )

  it.scopedLive.each([
    (Tool) => Tool.external({ ...basics, answer: schema }),
    (Tool) => Tool.durable({ ...basics, execute: (_, { waitFor }) => waitFor("paid", { schema }) })
  ])("checks an answer, which may have further fields (%#)", (make) =>
    Effect.gen(function* () {
      const { Tool, start } = yield* fresh
      const { sessions, send, wait, requests } = yield* start({ tools: [make(Tool)], script: replies(call("t")) })
      const receipt = yield* send("Go.")
      const [{ key }] = (yield* sessions.resultOrWaits("s", receipt.id)).waits
      expect((yield* Effect.flip(sessions.answer("s", key, { order: 1 })))._tag).toBe("InvalidArgument")
      yield* sessions.answer("s", key, { order: "1", extra: true })
      yield* wait(receipt)
      expect(said(requests[1], "tool")).toEqual(['{"order":"1"}'])
    })
  )
})

it.scopedLive("a zod 3 schema gets references only if it is recursive", () =>
  Effect.gen(function* () {
    const { Tool, start } = yield* fresh
    const point = z3.object({ x: z3.number() })
    const tree = z3.object({ children: z3.array(z3.lazy(() => tree)) })
    const tools = [z3.object({ from: point, to: point }), tree].map((parameters, index) =>
      Tool.make({ ...basics, name: `t${index}`, parameters, execute })
    )
    const { ask, requests } = yield* start({ tools })
    yield* ask("Go.")
    expect(requests[0].tools.map(({ parameters }) => parameters.properties)).toMatchObject([
      { to: { properties: { x: { type: "number" } } } },
      { children: { items: { $ref: "#" } } }
    ])
  })
)

it.scopedLive.each([
  [
    { "~standard": { version: 1, vendor: "bare", validate: (value) => ({ value }) } },
    /bare, gives no JSON Schema.*Wrap/
  ],
  [mini.object({ when: mini.date() }), /tool t cannot be used: Date/]
])("parameters that cannot be described fail at start-up (%#)", ([parameters, detail]) =>
  Effect.gen(function* () {
    const { Tool, start } = yield* fresh
    const error = yield* Effect.flip(start({ tools: [Tool.make({ ...basics, parameters, execute })] }))
    expect(error).toMatchObject({ _tag: "InvalidConfig", detail: expect.stringMatching(detail) })
  })
)
