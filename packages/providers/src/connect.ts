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

/** Settles one call's key, address and headers. The key and the headers of `defaults` and of `config` go only to their own server. */
export const connect = (
  model: string,
  provider: BuiltIn,
  chosen: Connection,
  defaults: Connection,
  config: ConfigProvider.ConfigProvider
): Effect.Effect<{ readonly settings: Settings; readonly secrets: Secrets }, ModelError> =>
  Effect.gen(function* () {
    const lookUp = (given: Connection["apiKey"], variable: string): Effect.Effect<string> =>
      Effect.map(
        given === undefined
          ? Effect.orElseSucceed(config.load(Config.string(variable)), () => "")
          : Effect.succeed(typeof given === "string" ? given : Redacted.value(given)),
        (text) => text.trim()
      )
    const usual = (yield* lookUp(defaults.baseUrl, "REWAKE_BASE_URL")) || provider.defaultUrl
    const address = chosen.baseUrl === undefined ? usual : chosen.baseUrl.trim() || provider.defaultUrl
    const isElsewhere = address !== usual && parseUrl(address ?? "")?.origin !== parseUrl(usual ?? "")?.origin
    const apiKey = yield* lookUp(chosen.apiKey ?? (isElsewhere ? "" : defaults.apiKey), provider.keyVariable)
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
    for (const [name, value] of [isElsewhere ? {} : defaults, chosen].flatMap((choice) =>
      Object.entries(choice.headers ?? {})
    )) {
      headers[name.toLowerCase()] = value.trim()
    }
    const hasOwnLogin = ["authorization", "x-api-key", "api-key"].some((name) => name in headers)
    if (apiKey === "" && provider.defaultUrl !== undefined && !hasOwnLogin) {
      const advice = isElsewhere
        ? "A connection that names another server must give one."
        : `Set ${provider.keyVariable}.`
      return yield* refuse("auth", `${model} needs a key. ${advice}`)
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
