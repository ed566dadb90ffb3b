// The tokens that a provider billed, as four counts that don't overlap.
import type { LanguageModelV3Usage } from "@ai-sdk/provider"
import type { Usage } from "rewake"
import { field, type JsonObject } from "#shared/json"

const tokens = (count: unknown): number =>
  typeof count === "number" && Number.isFinite(count) ? Math.max(0, count) : 0

/** Chat Completions servers agree on `prompt_tokens` and `completion_tokens`, and on little else. */
const chatUsage = (raw: JsonObject): Usage => {
  const details = raw.prompt_tokens_details
  const most = (...counts: ReadonlyArray<unknown>): number => Math.max(...counts.map(tokens))
  const cacheReadTokens = most(
    field(details, "cached_tokens"),
    raw.prompt_cache_hit_tokens,
    raw.cached_tokens,
    raw.num_cached_tokens,
    raw.cache_read_input_tokens
  )
  const cacheWriteTokens = most(field(details, "cache_write_tokens"), raw.cache_creation_input_tokens)
  const [prompt, completion, cached] = [
    tokens(raw.prompt_tokens),
    tokens(raw.completion_tokens),
    cacheReadTokens + cacheWriteTokens
  ]
  // Tokens in the total but in neither count are cached tokens, or reasoning tokens as xAI and Gemini report them.
  const besides = tokens(tokens(raw.total_tokens) - prompt - completion)
  const reasoning = tokens(field(raw.completion_tokens_details, "reasoning_tokens"))
  const isCacheApart = cached > prompt || (cached > 0 && besides === cached && besides !== reasoning)
  return {
    inputTokens: isCacheApart ? prompt : prompt - cached,
    outputTokens: completion + (isCacheApart ? tokens(besides - cached) : besides),
    cacheReadTokens,
    cacheWriteTokens
  }
}

/** Gives `undefined` if the provider counted nothing. */
export const usageOf = ({ inputTokens: input, outputTokens: output, raw }: LanguageModelV3Usage): Usage | undefined => {
  if (typeof raw?.prompt_tokens === "number") return chatUsage(raw)
  if ((input.total ?? input.noCache ?? output.total) === undefined) return undefined
  const [cacheReadTokens, cacheWriteTokens] = [tokens(input.cacheRead), tokens(input.cacheWrite)]
  const inputTokens = tokens(input.noCache ?? tokens(input.total) - cacheReadTokens - cacheWriteTokens)
  // xAI counts reasoning beside the output in the Responses protocol too.
  const besides = tokens(raw?.total_tokens) - tokens(input.total) - tokens(output.total)
  const outputTokens = tokens(output.total) + (besides === output.reasoning ? besides : 0)
  return { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens }
}

export const addUsage = (a: Usage | undefined, b: Usage | undefined): Usage | undefined =>
  a === undefined || b === undefined
    ? (a ?? b)
    : {
        inputTokens: a.inputTokens + b.inputTokens,
        outputTokens: a.outputTokens + b.outputTokens,
        cacheReadTokens: a.cacheReadTokens + b.cacheReadTokens,
        cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
        ...(a.cost !== undefined && { cost: a.cost + (b.cost ?? 0) })
      }
