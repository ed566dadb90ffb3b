// The providers that Rewake ships: `anthropic`, `openai` and `compat`.

/** The three prefixes that need no package of the user's. */
import type { LanguageModelV3 } from "@ai-sdk/provider"
import { anthropicAdapter } from "./wire/anthropic.js"
import { chatAdapter } from "./wire/chat.js"
import { fetchWith } from "./wire/fetch.js"
import { responsesAdapter } from "./wire/responses.js"
import type { MakeAdapter } from "./wire/StreamAdapter.js"

export interface Settings {
  readonly baseURL: string
  readonly apiKey: string
  readonly headers: Record<string, string>
  /** The address's query, which the SDKs would put in the middle of the path. */
  readonly query: string
}

export interface BuiltIn {
  /** What the SDK's models give as their `provider`. */
  readonly provider: string
  readonly adapter: MakeAdapter
  readonly keyVariable: string
  /** A provider without one is the user's own server, which may need no key. */
  readonly defaultUrl?: string
  readonly load: (settings: Settings, name: string) => Promise<LanguageModelV3>
}

const maxKept = 32

/** Loads an SDK once, and keeps the latest models that it made: a new one compiles its parsers anew. */
const once = (
  load: () => Promise<(settings: Omit<Settings, "query"> & { fetch: typeof fetch }, name: string) => LanguageModelV3>
): BuiltIn["load"] => {
  const kept = new Map<string, LanguageModelV3>()
  let loading: ReturnType<typeof load> | undefined
  return async ({ query, ...settings }, name) => {
    loading ??= load()
    const make = await loading
    const key = JSON.stringify([settings, query, name])
    const model = kept.get(key) ?? make({ ...settings, fetch: fetchWith(query) }, name)
    if (kept.size >= maxKept) kept.clear()
    kept.set(key, model)
    return model
  }
}

/** Each SDK takes a while to import, and most processes use one or none. */
export const builtIn: Readonly<Record<string, BuiltIn>> = {
  anthropic: {
    provider: "anthropic.messages",
    adapter: anthropicAdapter,
    keyVariable: "ANTHROPIC_API_KEY",
    defaultUrl: "https://api.anthropic.com/v1",
    load: once(async () => {
      const { createAnthropic } = await import("@ai-sdk/anthropic")
      return (settings, name) => createAnthropic(settings).messages(name)
    })
  },
  openai: {
    provider: "openai.responses",
    adapter: responsesAdapter,
    keyVariable: "OPENAI_API_KEY",
    defaultUrl: "https://api.openai.com/v1",
    load: once(async () => {
      const { createOpenAI } = await import("@ai-sdk/openai")
      return (settings, name) => createOpenAI(settings).responses(name)
    })
  },
  compat: {
    provider: "compat.chat",
    adapter: chatAdapter,
    keyVariable: "COMPAT_API_KEY",
    load: once(async () => {
      const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible")
      return (settings, name) =>
        createOpenAICompatible({
          ...settings,
          name: "compat",
          includeUsage: true,
          supportsStructuredOutputs: true
        }).chatModel(name)
    })
  }
}
