import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Tool } from "rewake"
import { compile } from "../src/schema/jsonSchema.js"
import { start } from "./harness.js"

const object = (properties, more = {}) => ({ type: "object", properties, ...more })
const name = { $id: "Name", type: "string" }

it.each([
  ["a repeated $id", object({ a: name, b: name, c: { $ref: "Name" } }), { b: "x", c: "x" }, [{ b: 1 }, { c: 1 }]],
  [
    "an id above references that start at the root",
    object({ a: { id: "A", items: { $ref: "#/$defs/b" } } }, { $defs: { b: { type: "string" } } }),
    { a: ["x"] },
    [{ a: [1] }]
  ],
  [
    "an id in examples",
    object({ a: { type: "object", example: { id: "1" } }, b: { example: { id: "1" } } }),
    { a: {} },
    [{ a: 1 }]
  ],
  [
    "properties named like keywords",
    object({ id: name, default: name, type: name }),
    { id: "x" },
    [{ id: 1 }, { default: 1 }, { type: 1 }]
  ],
  [
    "OpenAPI's nullable and components",
    object(
      { a: { $ref: "#/components/schemas/A" } },
      { components: { schemas: { A: { type: "string", nullable: true } } } }
    ),
    { a: null },
    [{ a: 1 }]
  ],
  ["types in capitals", object({ a: { type: "STRING" } }), { a: "x" }, [{ a: 1 }]],
  ["draft 4's bounds", object({ a: { minimum: 0, exclusiveMinimum: true } }), { a: 0.5 }, [{ a: 0 }]],
  ["draft 3's required", object({ a: { type: "object", required: true } }), { a: {} }, [{}]],
  [
    "a pattern from another language",
    object({ a: { pattern: "^[\\w-.]+\\@\\_$" } }),
    { a: "a-b.c@_" },
    [{ a: "a b@_" }]
  ],
  ["a count of properties", object({}, { minProperties: 1 }), { a: 1 }, [{}]]
])("a schema with %s tells what fits from what doesn't", (_, schema, fitting, others) => {
  const { check, mistake } = compile(schema)
  expect([mistake, check(fitting)]).toEqual([undefined, undefined])
  for (const other of others) expect(check(other)).toMatch(/Instance|is less than|does not match pattern/)
})

it.each([
  [{ type: "int" }, "properties.a.type must be one of"],
  ["string", "properties.a must be a schema"],
  [{ items: { enum: "x" } }, "properties.a.items.enum must be a list"],
  [{ anyOf: [{ required: "x" }] }, "properties.a.anyOf.0.required must be a list of names"],
  [{ minLength: "1" }, "properties.a.minLength must be a number"],
  [{ pattern: "(" }, "properties.a.pattern must be a regular expression"],
  [{ $ref: "#/$defs/gone" }, "properties.a.$ref refers to #/$defs/gone"]
])("the mistake in %j is named with its path", (a, mistake) => {
  expect(compile(object({ a })).mistake).toContain(mistake)
})

it("a value's problems are named by their paths, once each", () => {
  const { check } = compile(object({ "a b": { items: name } }, { additionalProperties: false }))
  expect(check({ "a b": [1], c: 1 })).toBe(
    'a b.0: Instance type "number" is invalid. Expected "string". c: It is not allowed.'
  )
})

it.scopedLive("a mistake refuses an output or a tool of any kind", () =>
  Effect.gen(function* () {
    const parameters = object({ a: { type: "int" } })
    const basics = { name: "t", description: "T.", parameters }
    const app = yield* start()
    const refusals = yield* Effect.forEach(
      [
        app.send("Go.", { output: parameters }),
        start({ agent: { output: parameters } }),
        start({ tools: [Tool.external(basics)] }),
        start({ tools: [Tool.make({ ...basics, execute: () => Effect.void })] })
      ],
      (refused) => Effect.flip(refused)
    )
    expect(refusals.map(({ _tag }) => _tag)).toEqual([
      "InvalidArgument",
      "InvalidConfig",
      "InvalidConfig",
      "InvalidConfig"
    ])
    for (const { message } of refusals) expect(message).toContain("properties.a.type")
  })
)

it("a Standard Schema whose library writes only draft 7 is described", () => {
  const input = ({ target }) => {
    if (target !== "draft-07") throw new Error(`${target} is not supported`)
    return object({ a: name })
  }
  const parameters = {
    "~standard": { version: 1, vendor: "old", validate: (value) => ({ value }), jsonSchema: { input } }
  }
  expect(Tool.make({ name: "t", description: "T.", parameters, execute: () => Effect.void }).parameters).toEqual(
    object({ a: name })
  )
})

it.scopedLive("an output is refused by its cause if its type is misspelt, or its library gives no JSON Schema", () =>
  Effect.gen(function* () {
    const opaque = { "~standard": { version: 1, vendor: "bare", validate: (value) => ({ value }) } }
    const refusal = (output) => Effect.map(Effect.flip(start({ agent: { output } })), ({ message }) => message)
    expect(yield* refusal({ type: "objekt" })).toContain("type must be one of object, array")
    expect(yield* refusal(opaque)).toContain("gives no JSON Schema")
  })
)
