import { Validator } from "@cfworker/json-schema"
import { describe, expect, it } from "@effect/vitest"
import { Effect, FastCheck as fc, Schema } from "effect"
import { Tool } from "rewake"
import { claude, gpt, read, serve, step, user } from "./fixtures.js"
import { rootSchemas } from "./randomSchemas.mjs"

const seed = Number(process.env.REWAKE_TEST_SEED ?? 1)
const gemini = "compat:google/gemini-3.8-flash"
const schemasIn = ({ tools }) => tools.map((tool) => tool.input_schema ?? tool.parameters ?? tool.function.parameters)

const sentFor = (model, parameters, options) =>
  Effect.gen(function* () {
    const { ask, body } = yield* serve({ text: "Hi" }, options)
    yield* ask(model, undefined, { tools: [{ ...read, parameters }] })
    return schemasIn(body())[0]
  })

describe.each([claude, gpt, "compat:llama", gemini])("for %s", (model) => {
  it.scoped("no random schema is refused, and what fitted it fits what is sent", () =>
    Effect.gen(function* () {
      const samples = fc.sample(rootSchemas, { seed, numRuns: 300 })
      const { ask, body, server } = yield* serve({ text: "Hi" })
      const tools = samples.map(({ schema }, index) => ({ ...read, name: `t${index}`, parameters: schema }))
      yield* Effect.ignore(ask(model, undefined, { tools }))
      expect(server.refusals.map(({ message }) => message)).toEqual([])
      const misfits = schemasIn(body()).flatMap((sent, index) => {
        const { schema, value } = samples[index]
        const input = ["string", "array"].includes(schema.type) ? { value } : value
        // With no prototype, so that the validator finds no `constructor` where there is none.
        const plain = JSON.parse(JSON.stringify(input), (_, v) =>
          v && !Array.isArray(v) && typeof v === "object" ? Object.setPrototypeOf(v, null) : v
        )
        return new Validator(sent, "2020-12").validate(plain).valid ? [] : [JSON.stringify({ schema, sent, input })]
      })
      expect(misfits.slice(0, 1)).toEqual([])
    })
  )
})

it.scoped("a plain schema is sent as it is", () =>
  Effect.gen(function* () {
    const parameters = Tool.make({
      ...read,
      parameters: Schema.Struct({ path: Schema.String, lines: Schema.optional(Schema.Array(Schema.Number)) }),
      execute: () => Effect.void
    }).parameters
    expect(yield* sentFor(claude, parameters)).toEqual(parameters)
  })
)

it.scoped("a union at the root becomes one object, and its branches are told in the description", () =>
  Effect.gen(function* () {
    const branch = (kind, more) => ({
      type: "object",
      properties: { kind: { const: kind }, ...more },
      required: ["kind", ...Object.keys(more)]
    })
    const anyOf = [branch("id", { id: { type: "integer" } }), branch("slug", { slug: { type: "string" } })]
    expect(yield* sentFor(claude, { anyOf })).toEqual({
      type: "object",
      properties: {
        kind: { anyOf: [{ const: "id" }, { const: "slug" }] },
        id: { type: "integer" },
        slug: { type: "string" }
      },
      required: ["kind"],
      description: expect.stringContaining(JSON.stringify(anyOf))
    })
  })
)

it.scoped("a tuple of Effect's keeps its places and its length", () =>
  Effect.gen(function* () {
    const parameters = Schema.Struct({ at: Schema.Tuple(Schema.Number, Schema.String) })
    const sent = yield* sentFor(claude, Tool.make({ ...read, parameters, execute: () => Effect.void }).parameters)
    expect(sent.properties.at).toEqual({
      type: "array",
      prefixItems: [{ type: "number" }, { type: "string" }],
      items: {},
      minItems: 2,
      maxItems: 2
    })
  })
)

it.scoped("what Gemini has no keyword for is told in words", () =>
  Effect.gen(function* () {
    const sent = yield* sentFor(gemini, {
      type: "object",
      properties: { n: { type: "integer", enum: [1, 2], description: "A size." } }
    })
    expect(sent.properties.n).toEqual({
      type: "integer",
      description: 'A size. Must also fit the JSON Schema {"enum":[1,2]}'
    })
  })
)

it.scoped("references that double a schema at each of 40 levels are cut short", () =>
  Effect.gen(function* () {
    const level = (n) => ({
      type: "object",
      properties: { a: { $ref: `#/$defs/${n + 1}` }, b: { $ref: `#/$defs/${n + 1}` } }
    })
    const $defs = Object.fromEntries(Array.from({ length: 40 }, (_, n) => [n, level(n)]))
    expect(JSON.stringify(yield* sentFor(gemini, { $ref: "#/$defs/0", $defs })).length).toBeLessThan(50_000)
  })
)

it.scoped("a tool that takes no object gets the bare value, and the model sees its call as it wrote it", () =>
  Effect.gen(function* () {
    const { ask, sent } = yield* serve({ toolCalls: [{ name: "read", input: { value: ["a"] } }] })
    const tools = [{ ...read, parameters: { type: "array", items: { type: "string" } } }]
    const history = yield* step(ask, claude, [user("Hi")], { tools })
    expect(history[1].content[0].input).toEqual(["a"])
    yield* ask(claude, history, { tools })
    expect(sent().messages[1].calls[0].input).toEqual({ value: ["a"] })
  })
)
