// Turns what a user's code gave, or failed with, into text for a model or a person.
import * as Cause from "effect/Cause"
import * as Predicate from "effect/Predicate"

/** Any value as JSON, or nothing for one such as `undefined`. It throws on a cycle. */
export const toJson = (value: unknown): string | undefined =>
  JSON.stringify(value, (_key, item: unknown) =>
    typeof item === "bigint" ? String(item) : item instanceof Map || item instanceof Set ? [...item] : item
  )

/** Any value as text for a model or a person: a string as it is, and the rest as JSON. */
export const describeValue = (value: unknown): string => (typeof value === "string" ? value : (toJson(value) ?? ""))

/** The plain data in an error. An instance of a class may be a whole request, keys and all, and so may headers. */
const factsOf = (value: unknown): unknown => {
  if (typeof value !== "object" || value === null || value instanceof Date) return value
  if (value instanceof Error) return value.message
  if (Array.isArray(value)) return value.map(factsOf)
  if (Object.getPrototypeOf(value) !== Object.prototype) return undefined
  return Object.fromEntries(
    Object.entries(value).map(([key, fact]) => [key, /headers$/i.test(key) ? undefined : factsOf(fact)])
  )
}

const describeError = (error: unknown): string => {
  if (Cause.isUnknownException(error)) return describeError(error.error)
  if (!(error instanceof Error)) return describeValue(factsOf(error) ?? factsOf({ ...Object(error) }))
  if (!Predicate.hasProperty(error, "_tag") || Cause.isRuntimeException(error)) return error.message || error.name
  const facts = factsOf({ ...error, cause: undefined, stack: undefined, name: undefined })
  const restates = error.message === "" || error.message.startsWith("{") || error.message === "An error has occurred"
  return describeValue({ _tag: error._tag, ...(!restates && { message: error.message }), ...Object(facts) })
}

/** What a user's code failed or died with, as text. */
export const describeCause = (cause: Cause.Cause<unknown>): string => {
  if (Cause.isInterruptedOnly(cause)) return "It was interrupted."
  try {
    return describeError(Cause.squash(cause)) || "It failed, and gave no reason."
  } catch {
    return "It failed with a value that cannot be shown."
  }
}
