// Finds the key, the address and the headers for a call of a built-in prefix.
import { unescape as percentDecode } from "node:querystring"
import * as Config from "effect/Config"
import type * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { ModelError } from "rewake"
import type { BuiltIn, Settings } from "./builtIn.js"
import type { Connection } from "./options.js"
import type { Secrets } from "./redact.js"

const parseUrl = (text: string): URL | undefined =>
  URL.canParse(text) && /^https?:\/\//i.test(text) ? new URL(text) : undefined

const isHeader = ([name, value]: readonly [string, string]): boolean =>
  /^[\w!#$%&'*+.^`|~-]+$/.test(name) && /^[\t\x20-\x7e]*$/.test(value)

const refuse = (kind: ModelError["kind"], detail: string): Effect.Effect<never, ModelError> =>
  Effect.fail(new ModelError({ kind, detail }))

/** Settles one call's key, address and headers, from the first of `choices` that has each, or else from `config`. */
export const connect = (
  model: string,
  provider: BuiltIn,
  choices: ReadonlyArray<Connection>,
  config: ConfigProvider.ConfigProvider
): Effect.Effect<{ readonly settings: Settings; readonly secrets: Secrets }, ModelError> =>
  Effect.gen(function* () {
    const lookUp = (key: "apiKey" | "baseUrl", variable: string): Effect.Effect<string> => {
      const chosen = choices.find((choice) => choice[key] !== undefined)?.[key]
      if (chosen === undefined) return Effect.orElseSucceed(config.load(Config.string(variable)), () => "")
      return Effect.succeed(typeof chosen === "string" ? chosen : Redacted.value(chosen))
    }
    const apiKey = (yield* lookUp("apiKey", provider.keyVariable)).trim()
    const address = (yield* lookUp("baseUrl", "REWAKE_BASE_URL")).trim() || provider.defaultUrl
    if (address === undefined) {
      return yield* refuse(
        "invalid-request",
        `${model} needs its server's address, up to and including /v1. Set REWAKE_BASE_URL.`
      )
    }
    const url = parseUrl(address)
    if (url === undefined)
      return yield* refuse("invalid-request", "The base URL is not an http:// or https:// address.")

    const headers: Record<string, string> = {}
    // `fetch` refuses a URL with credentials in it.
    const login = [url.username, url.password].map((part) => percentDecode(part))
    const basic = login.some(Boolean) ? Buffer.from(login.join(":")).toString("base64") : ""
    if (basic !== "") headers.authorization = `Basic ${basic}`
    for (const [name, value] of choices.toReversed().flatMap((choice) => Object.entries(choice.headers ?? {}))) {
      headers[name.toLowerCase()] = value.trim()
    }
    const hasOwnLogin = ["authorization", "x-api-key", "api-key"].some((name) => name in headers)
    if (apiKey === "" && provider.defaultUrl !== undefined && !hasOwnLogin) {
      return yield* refuse("auth", `${model} needs a key. Set ${provider.keyVariable}.`)
    }
    if (!isHeader(["key", apiKey]))
      return yield* refuse("auth", `The key for ${model} has a character that no key has.`)
    if (!Object.entries(headers).every(isHeader)) {
      return yield* refuse("invalid-request", `A header for ${model} has a character that HTTP does not allow.`)
    }

    const values = [
      ...Object.values(headers).flatMap((value) => [value, ...value.split(" ")]),
      ...url.searchParams.values()
    ]
    const baseURL = url.origin + url.pathname
    const location = address === provider.defaultUrl ? [] : [baseURL, url.host, url.hostname]
    return {
      settings: { baseURL, apiKey, headers, query: url.search },
      secrets: [apiKey, basic, ...login, ...location, ...values.filter((value) => value.length >= 8)]
    }
  })
