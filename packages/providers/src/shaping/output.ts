// Asks for a typed answer: in words, and in the protocol's own format too where the schema and the model allow it.
import type { LanguageModelV3CallOptions, SharedV3ProviderOptions } from "@ai-sdk/provider"
import { type JsonObject, listOf, objectOf } from "#shared/json"
import type { Facts } from "../facts/catalog.js"
import { normalize } from "../schemas/normalize.js"
import { simplify } from "../schemas/simplify.js"
import { hasCycle, nodesOf } from "../schemas/walk.js"
import { wellFormed } from "./tools.js"

interface OutputFormat {
  readonly responseFormat?: LanguageModelV3CallOptions["responseFormat"]
  /** For the end of the system prompt. */
  readonly instruction?: string
  readonly providerOptions?: SharedV3ProviderOptions
}

/** What OpenAI's strict mode takes. */
const strictKeyword =
  /^(type|title|description|properties|required|additionalProperties|items|enum|const|anyOf|\$ref|\$defs|pattern|multipleOf|(min|max)(imum|Items|Length)|exclusiveM(in|ax)imum)$/

const isObject = ({ type }: JsonObject): boolean => type === "object" || listOf(type).includes("object")

const isTyped = (node: JsonObject): boolean => ["type", "anyOf", "$ref", "enum", "const"].some((key) => key in node)

const isStrict = (node: JsonObject): boolean =>
  isTyped(node) &&
  Object.keys(node).every((key) => strictKeyword.test(key)) &&
  (!("$ref" in node) || Object.keys(node).length === 1) &&
  (!isObject(node) ||
    (node.additionalProperties === false &&
      Object.keys(objectOf(node.properties)).length === listOf(node.required).length))

/** Anthropic closes every object, and takes neither recursion nor tuples. */
const suitsAnthropic = (schema: JsonObject): boolean =>
  !hasCycle(schema) &&
  nodesOf(schema).every(
    (node) =>
      isTyped(node) &&
      !("prefixItems" in node || "patternProperties" in node) &&
      (!isObject(node) ||
        node.additionalProperties === false ||
        (node.additionalProperties === undefined && "properties" in node))
  )

export const outputFormat = (
  output: JsonObject | undefined,
  hasTools: boolean,
  { dialect, quirks }: Facts
): OutputFormat => {
  if (output === undefined) return {}
  const instruction = `When your work is done, give your final answer as one JSON value and nothing else: no code fence, and no words before or after it. It must fit this JSON Schema:\n${JSON.stringify(output, wellFormed)}`
  const full = normalize(output)
  const isAllowed = quirks.structuredOutput === "always" || (quirks.structuredOutput === "without-tools" && !hasTools)
  const hasPlainRoot = full.type === "object" && !["anyOf", "oneOf", "allOf"].some((key) => key in full)
  if (!isAllowed || !hasPlainRoot || (dialect === "anthropic" && !suitsAnthropic(full))) return { instruction }
  const schema = quirks.toolSchemas === "full" ? full : simplify(full)
  const strict = { strictJsonSchema: nodesOf(schema).every(isStrict) }
  return {
    responseFormat: { type: "json", name: "answer", schema: JSON.parse(JSON.stringify(schema, wellFormed)) },
    // Some servers pass over the format without a word, and others enforce it without showing it to the model.
    instruction,
    // Left to itself, Anthropic's SDK may force a call of a tool of its own, which rules out text and thinking.
    providerOptions: { anthropic: { structuredOutputMode: "outputFormat" }, openai: strict, openaiCompatible: strict }
  }
}
