import type { LanguageModelV3 } from "@ai-sdk/provider"
import type * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type { ModelError } from "rewake"

/** A model's limits, abilities and prices. What is left out keeps its built-in value. */
export interface ModelFacts {
  /** In tokens. */
  readonly contextWindow?: number | undefined
  readonly maxOutputTokens?: number | undefined
  readonly images?: boolean | undefined
  /** Whether it reads PDF files. */
  readonly files?: boolean | undefined
  /** Older media become placeholders to keep a request under this. 32 MB by default. */
  readonly maxRequestBytes?: number | undefined
  /** In US dollars for a million tokens. A cache price that is left out is that of `input`. */
  readonly prices?:
    | {
        readonly input: number
        readonly output: number
        readonly cacheRead?: number | undefined
        readonly cacheWrite?: number | undefined
      }
    | undefined
}

/** How one call reaches its provider. What is left out comes from the options, and then from the environment. */
export interface Connection {
  readonly apiKey?: string | Redacted.Redacted | undefined
  /** Up to and including `/v1`. */
  readonly baseUrl?: string | undefined
  readonly headers?: Readonly<Record<string, string>> | undefined
}

/** Options of `Providers.layerWith`. `R` is the services that `connection` needs. */
export interface ProviderOptions<R = never> extends Connection {
  /** Asked before each call of an `anthropic:`, `openai:` or `compat:` model. Nothing that it gives is stored. */
  readonly connection?:
    | ((call: {
        /** Absent in `Providers.check`. */
        readonly sessionId: string | undefined
        readonly model: string
      }) => Effect.Effect<Connection, ModelError, R>)
    | undefined
  /** By whole name, as in `compat:llama3.3:70b`, or for all of a prefix, as in `compat`. */
  readonly models?: Readonly<Record<string, ModelFacts>> | undefined
  /** AI SDK models by whole name, and AI SDK providers by prefix: `{ google }` serves `google:gemini-3.8-flash`. */
  readonly languageModels?: Readonly<Record<string, LanguageModelV3 | ((name: string) => LanguageModelV3)>> | undefined
}
