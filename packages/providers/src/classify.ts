// Turns whatever a provider or an SDK threw into a `ModelError`, whose kind decides what the session does next.
import * as Predicate from "effect/Predicate"
import { ModelError } from "rewake"
import { field, listOf, objectOf, parseJson, stringOf } from "./json.js"
import { redact, type Secrets } from "./redact.js"
import { waitIn, waitInHeaders } from "./retryAfter.js"

type Headers = Readonly<Record<string, unknown>>

/** What can be learnt from something that was thrown, or from an error inside a stream. */
interface Failure {
  readonly message: string
  /** The provider's names for the error. */
  readonly codes: string
  readonly status: number | undefined
  readonly headers: Headers
  /** Google's `RetryInfo.retryDelay`, such as `34s`. */
  readonly retryDelay: string
}

export const invalidRequest = (detail: string): ModelError => new ModelError({ kind: "invalid-request", detail })

export const tooLarge = (): ModelError => invalidRequest("The model's response is over the limit of 32 MiB.")

const causesOf = (error: unknown, depth = 0): ReadonlyArray<unknown> =>
  error === undefined || depth > 5 ? [] : [error, ...causesOf(field(error, "cause"), depth + 1)]

/** An error inside a stream has no HTTP status, so one is inferred from its name. */
const statusOfName = (name: string): number | undefined => {
  if (/authentication|permission/.test(name)) return 401
  if (/rate_limit/.test(name)) return 429
  if (/request_too_large/.test(name)) return 413
  return /invalid_request|not_found/.test(name) ? 400 : undefined
}

const isErrorStatus = (value: unknown): value is number => typeof value === "number" && value >= 300 && value < 600

/** Google wraps an error in a list. Where a Responses stream opens with a failure, the error lies in that event's response. */
const unwrap = (body: unknown): unknown =>
  Array.isArray(body) ? body[0] : field(body, "type") === "response.failed" ? field(body, "response") : body

/** A gateway's own error, and then those of the providers behind it, which it passes on as text. */
const errorsIn = (body: unknown, depth = 0): ReadonlyArray<unknown> => {
  if (body === undefined || body === null || depth > 3) return []
  const error = field(body, "error") ?? body
  const upstream = field(field(error, "metadata"), "raw")
  const nested = parseJson(field(error, "message"))
  if (Predicate.isObject(nested)) return errorsIn(unwrap(nested), depth + 1)
  return [error, ...errorsIn(unwrap(parseJson(upstream) ?? upstream), depth + 1)]
}

const messageIn = (error: unknown): string =>
  [field(error, "message"), field(error, "detail"), error].map(stringOf).find((words) => words.trim() !== "") ?? ""

const describe = (error: unknown): Failure => {
  const text = field(error, "responseBody")
  const body = unwrap(parseJson(text))
  const errors = errorsIn(body ?? (text === undefined ? error : undefined))
  const strings = (key: string): Array<string> => [...errors, body, error].map((layer) => stringOf(field(layer, key)))
  const message = [errors.map(messageIn).filter(Boolean).join(": "), field(body, "message"), text, messageIn(error)]
    .map(stringOf)
    .find((candidate) => candidate.trim() !== "")
  // The Anthropic SDK gives the status 500 to any error that opens a stream, and the bare error as the body.
  const name = `${field(body ?? error, "type")} ${field(body ?? error, "code")}`
  const stated = [field(error, "statusCode"), Number(field(error, "code"))].find(isErrorStatus)
  const named = (stated ?? 500) === 500 ? statusOfName(name) : undefined
  const details = errors.flatMap((layer) => listOf(field(layer, "details")))
  return {
    message: message ?? "It gave no reason.",
    codes: [...strings("code"), ...strings("type")].join(" "),
    status: named ?? stated,
    headers: objectOf(field(error, "responseHeaders")),
    retryDelay: stringOf(details.map((detail) => field(detail, "retryDelay")).find(Predicate.isString))
  }
}

const overflow = new RegExp(
  [
    "context[_ ](length|window)[_ ]exceeded",
    "(prompt|input) (is )?too long",
    "maximum (context|prompt|model) length",
    "exceeds?\\w* .{0,40}context[_ ](window|length|size|limit)",
    "(longer|greater) than .{0,30}context (window|length)",
    "context (window|length|size) .{0,20}exceed",
    "(input|prompt) (token count|tokens|length) .{0,30}exceed",
    "prompt exceeds max",
    "range of input length should be",
    "configured context size",
    "too many (input|prompt) tokens",
    "`inputs` (tokens .{0,40})?must (be <=|have less than)",
    "reduce the length of the (messages|prompt)",
    "exceeded model token limit"
  ].join("|"),
  "i"
)

const quota =
  /insufficient[_ ](quota|balance|credits|funds)|billing_(error|hard_limit|not_active)|credit balance is too low|exceeded_current_quota|arrearage|reached your specified .{0,20}usage limits|budget has been exceeded/i

/** Groq answers 400 when the model's own call or JSON is malformed. The next try may do better. */
const malformedGeneration = /tool_use_failed|json_validate_failed|output_parse_failed/

/** Google and xAI answer a wrong key with 400. */
const wrongKey = /API key (not valid|expired)|incorrect API key/i

const kindOf = ({ message, codes, status, headers }: Failure): ModelError["kind"] => {
  const words = `${codes} ${message}`
  if (status === 413 || (status !== 429 && overflow.test(words))) return "overflow"
  if (status === 402 || quota.test(words)) return "quota"
  if (malformedGeneration.test(codes)) return "transient"
  const byDefault = status === undefined || status >= 500 || [408, 409, 429].includes(status)
  const advice = headers["x-should-retry"]
  if (advice === "true" || (advice !== "false" && byDefault)) return status === 429 ? "rate-limit" : "transient"
  return status === 401 || status === 403 || wrongKey.test(words) ? "auth" : "invalid-request"
}

const headlineOf = (kind: ModelError["kind"], status: number | undefined): string => {
  if (status === undefined) return "The model call failed"
  if (status < 400) return `The provider redirected the request (${status}), so check the base URL`
  if (status === 404) return "The provider answered 404, so check the model's name and the base URL"
  return kind === "auth" ? `The provider answered ${status}, so check the key` : `The provider answered ${status}`
}

/** The AI SDK's errors for a request that it would not send, and that no retry changes. */
const localKinds: Readonly<Record<string, ModelError["kind"]>> = {
  AI_LoadAPIKeyError: "auth",
  AI_LoadSettingError: "invalid-request",
  AI_InvalidArgumentError: "invalid-request",
  AI_InvalidPromptError: "invalid-request",
  AI_NoSuchModelError: "invalid-request",
  AI_UnsupportedFunctionalityError: "invalid-request"
}

/** Keeps only one clean line of a provider's error: the whole of it holds the request and its key. */
export const classify = (error: unknown, secrets: Secrets, now: number): ModelError => {
  const causes = causesOf(error)
  // An SDK wraps what the response's body throws.
  const own = causes.find((cause) => cause instanceof ModelError)
  if (own !== undefined) return own
  if (causes.some((cause) => field(cause, "type") === "max-buffer-size-exceeded")) return tooLarge()
  const failure = describe(error)
  const { status } = failure
  const network = causes
    .slice(1)
    .map((cause) => field(cause, "code"))
    .findLast(Predicate.isString)
  if (status === undefined && network !== undefined) {
    return new ModelError({ kind: "transient", detail: `The connection to the provider failed (${network}).` })
  }
  const kind = localKinds[String(field(error, "name"))] ?? kindOf(failure)
  const line = redact(failure.message, secrets)
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .slice(0, 1000)
    .toWellFormed()
  const retryAfterMs = waitInHeaders(failure.headers, now) ?? waitIn(`retry in ${failure.retryDelay}`) ?? waitIn(line)
  return new ModelError({
    kind,
    detail: `${headlineOf(kind, status)}: ${line}`,
    ...(status !== undefined && { status }),
    ...(retryAfterMs !== undefined && { retryAfterMs })
  })
}
