// Reads how long a provider asks us to wait before the next try.

const unitMillis: Readonly<Record<string, number>> = {
  ms: 1,
  s: 1000,
  second: 1000,
  m: 60_000,
  minute: 60_000,
  h: 3_600_000
}

/** A wait in words: `try again in 1m2.5s`, `retry after 20 seconds`. */
export const waitIn = (words: string): number | undefined => {
  const span = /(?:try again|retry) (?:in|after) ((?:\d+(?:\.\d+)? ?(?:ms|seconds?|minutes?|[smh])){1,3})\b/i.exec(
    words
  )?.[1]
  if (span === undefined) return undefined
  const amounts = Array.from(span.toLowerCase().matchAll(/([\d.]+) ?(ms|second|minute|[smh])/g))
  return Math.ceil(amounts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (unitMillis[unit] ?? 0), 0))
}

export const waitInHeaders = (headers: Readonly<Record<string, unknown>>, now: number): number | undefined => {
  const [milliseconds, after] = [String(headers["retry-after-ms"]), String(headers["retry-after"])]
  const isNumber = (text: string): boolean => /^\d{1,12}(\.\d+)?$/.test(text.trim())
  if (isNumber(milliseconds)) return Math.ceil(Number(milliseconds))
  if (isNumber(after)) return Math.ceil(Number(after) * 1000)
  const date = /[a-z]|:/i.test(after) ? Date.parse(after) : Number.NaN
  return Number.isNaN(date) ? undefined : Math.max(0, date - now)
}
