// Asks a server for the window of a model that it has just served, in the way of its API.
import { field, type JsonObject, objectOf, objectsOf, parseJson } from "#shared/json"
import { readUpTo } from "#shared/readUpTo"
import type { ModelFacts } from "../options.js"

/** A model request that the server has accepted. */
export interface Accepted {
  readonly url: string
  readonly headers: RequestInit["headers"]
  readonly responseHeaders: Headers
  readonly fetch: typeof fetch
}

export type Limits = Pick<ModelFacts, "contextWindow" | "maxOutputTokens">

const hosted = /^(api\.(anthropic\.com|groq\.com|mistral\.ai)|openrouter\.ai|generativelanguage\.googleapis\.com)$/
const ollamaPort = "11434"

/**
 * A server of the user's `own` runs a model with a window of its own. An `unknown` one may be a test's mock, which would
 * take the question for a model request. vLLM, SGLang and LiteLLM all run on uvicorn.
 */
export const kindOfServer = ({ url, responseHeaders }: Accepted): "own" | "hosted" | "unknown" => {
  if (!URL.canParse(url)) return "unknown"
  const { hostname, port } = new URL(url)
  if (port === ollamaPort || /^(uvicorn|llama\.cpp)/.test(responseHeaders.get("server") ?? "")) return "own"
  return hosted.test(hostname) || responseHeaders.has("anthropic-organization-id") ? "hosted" : "unknown"
}

/** The path that tells of the model, from that of its request. */
const pathOf = ({ hostname, port, pathname }: URL, name: string): string => {
  const base = pathname.replace(/\/(chat\/completions|messages|responses)$/, "")
  // Ollama knows a model's window only once it has loaded the model.
  if (port === ollamaPort) return "/api/ps"
  if (pathname.endsWith(":streamGenerateContent")) return pathname.replace(/:\w+$/, "")
  if (hostname.endsWith(".googleapis.com"))
    return `${base.replace(/\/openai$/, "")}/models/${encodeURIComponent(name.replace(/^models\//, ""))}`
  const isClaude = pathname.endsWith("/messages") && name.startsWith("claude")
  return isClaude ? `${base}/models/${encodeURIComponent(name)}` : `${base}/models`
}

const headersOf = (url: URL, sent: Accepted["headers"]): Headers => {
  const headers = new Headers(sent)
  const bearer = headers.get("authorization")?.replace("Bearer ", "")
  // Only Google's Chat Completions takes a key as a bearer token.
  if (url.pathname.includes("/v1beta/openai/") && bearer !== undefined) {
    headers.set("x-goog-api-key", bearer)
    headers.delete("authorization")
  }
  headers.delete("content-type")
  return headers
}

const entryFor = (name: string, body: unknown): JsonObject => {
  const listed = field(body, "data") ?? field(body, "models")
  if (listed === undefined) return objectOf(body)
  const entries = objectsOf(listed)
  // Ollama adds a tag to a name that has none. llama.cpp serves its one model under any name.
  const named = entries.find((entry) => [name, `${name}:latest`].includes(String(entry.id ?? entry.name)))
  return named ?? (entries.length === 1 && entries[0]?.owned_by === "llamacpp" ? entries[0] : {})
}

const firstCount = (...counts: ReadonlyArray<unknown>): number | undefined =>
  counts.find((count): count is number => typeof count === "number" && Number.isSafeInteger(count) && count > 0)

const limitsIn = (entry: JsonObject): Limits => ({
  contextWindow: firstCount(
    entry.max_input_tokens, // Anthropic
    entry.inputTokenLimit, // Gemini
    entry.context_length, // OpenRouter and Ollama
    entry.context_window, // Groq
    entry.max_context_length, // Mistral
    entry.max_model_len, // vLLM
    field(entry.meta, "n_ctx") // llama.cpp
  ),
  maxOutputTokens: firstCount(entry.type === "model" && entry.max_tokens, entry.outputTokenLimit)
})

const timeoutMillis = 5000
const maxBytes = 16 * 1024 * 1024

/** It never rejects. A server that doesn't answer, or doesn't say, gives no limits. */
export const askWindow = async (accepted: Accepted, name: string): Promise<Limits> => {
  try {
    const url = new URL(accepted.url)
    const headers = Object.fromEntries(headersOf(url, accepted.headers))
    url.pathname = pathOf(url, name)
    url.searchParams.delete("alt")
    const signal = AbortSignal.timeout(timeoutMillis)
    const response = await accepted.fetch(url.href, { headers, signal, redirect: "manual" })
    const text = String(await readUpTo(response.body, maxBytes))
    return response.ok ? limitsIn(entryFor(name, parseJson(text))) : {}
  } catch {
    return {}
  }
}
