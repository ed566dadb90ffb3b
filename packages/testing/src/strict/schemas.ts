// What providers refuse in the JSON Schema of a tool or of an answer.
import * as Predicate from "effect/Predicate"
import { demand } from "./protocol.js"

type Node = Readonly<Record<string, unknown>>

const record = (value: unknown): Node => (Predicate.isRecord(value) ? value : {})
const list = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [])

const childrenOf = (node: Node): ReadonlyArray<unknown> => [
  ...["properties", "patternProperties", "$defs", "definitions"].flatMap((key) => Object.values(record(node[key]))),
  ...["anyOf", "oneOf", "allOf", "prefixItems"].flatMap((key) => list(node[key])),
  ...["items", "not", "if", "then", "else"].flatMap((key) => (key in node ? [node[key]] : [])),
  ...(Predicate.isRecord(node.additionalProperties) ? [node.additionalProperties] : [])
]

const everyNode = (schema: unknown, check: (node: Node) => void): void => {
  if (Predicate.isRecord(schema)) check(schema)
  for (const child of childrenOf(record(schema))) everyNode(child, check)
}

const isType = (name: unknown): boolean => /^(object|array|string|number|integer|boolean|null)$/.test(String(name))

const checkDraft = (root: Node, label: string): void =>
  everyNode(root, (node) => {
    const valid = (condition: boolean, keyword: string): void =>
      demand(condition, `${label}: JSON schema is invalid at \`${keyword}\`. It must match JSON Schema draft 2020-12.`)
    valid(!Array.isArray(node.items), "items")
    valid(node.type === undefined || [node.type].flat().every(isType), "type")
    valid(node.required === undefined || new Set(list(node.required)).size === list(node.required).length, "required")
    valid(node.required === undefined || Array.isArray(node.required), "required")
    valid(![node.exclusiveMinimum, node.exclusiveMaximum].some(Predicate.isBoolean), "exclusiveMinimum")
    valid(!/\\p\{/.test(String(node.pattern)), "pattern")
    const steps = typeof node.$ref === "string" ? node.$ref.split("/") : ["#"]
    const target = steps.slice(1).reduce<unknown>((parent, step) => record(parent)[step], root)
    valid(steps[0] === "#" && target !== undefined, "$ref")
  })

export const checkAnthropicTool = (schema: unknown): void => {
  const root = record(schema)
  demand(root.type === "object", 'input_schema.type: Input should be "object".')
  demand(
    !(root.oneOf || root.anyOf || root.allOf),
    "input_schema does not support oneOf, allOf, or anyOf at the top level."
  )
  demand(
    Object.keys(record(root.properties)).every((key) => /^[a-zA-Z0-9_.-]{1,64}$/.test(key)),
    "input_schema.properties: Property keys should match the pattern ^[a-zA-Z0-9_.-]{1,64}$."
  )
  checkDraft(root, "input_schema")
}

export const checkOpenAiTool = (schema: unknown): void => {
  const label = "Invalid schema for function"
  const root = record(schema)
  demand(
    root.type === "object" && !["oneOf", "anyOf", "allOf", "enum", "not"].some((key) => key in root),
    `${label}: it must have the type object, and no oneOf, anyOf, allOf, enum or not at the top level.`
  )
  checkDraft(root, label)
  everyNode(root, (node) => {
    demand(
      ![node.type].flat().includes("array") || Predicate.isRecord(node.items),
      `${label}: array schema missing items.`
    )
    demand(!Object.values(record(node.properties)).some(Predicate.isBoolean), `${label}: a property is a boolean.`)
  })
}

const subsetKeyword = /^(type|description|properties|required|items|enum|anyOf|pattern|m(in|ax)(imum|Items|Length))$/

/** The subset of OpenAPI that Gemini takes through Chat Completions. Moonshot's is much the same. */
export const checkSubsetTool = (schema: unknown): void =>
  everyNode(schema, (node) => {
    const valid = (condition: boolean, reason: string): void =>
      demand(condition, `function_declarations.parameters: ${reason}.`)
    for (const key of Object.keys(node)) valid(subsetKeyword.test(key), `Unknown name "${key}"`)
    valid(!("$ref" in record(node.properties)), "a property may not be named $ref")
    valid(!Array.isArray(node.type), "Proto field is not repeating, cannot start list")
    valid(list(node.enum).every(Predicate.isString), "enum is only allowed for the STRING type")
    valid(
      node.anyOf === undefined || Object.keys(node).length === 1,
      "when using any_of, it must be the only field set"
    )
    valid(
      list(node.required).every((name) => String(name) in record(node.properties)),
      "a required property is not defined"
    )
  })

/** `closed` is Anthropic's format, and `strict` OpenAI's strict mode. */
export const checkAnswerSchema = (schema: unknown, mode: "loose" | "closed" | "strict"): void => {
  const label = "Invalid schema for the structured output"
  demand(record(schema).type === "object", `${label}: it must have the type object.`)
  checkDraft(record(schema), label)
  everyNode(schema, (node) => {
    if (node.type !== "object" || mode === "loose") return
    demand(node.additionalProperties === false, `${label}: additionalProperties must be false.`)
    const isRequired = (key: string): boolean => list(node.required).includes(key)
    demand(
      mode === "closed" || Object.keys(record(node.properties)).every(isRequired),
      `${label}: every property must be required.`
    )
  })
}
