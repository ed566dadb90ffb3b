// Reads times and durations as people type them. Nothing that could mean two things is guessed.
import * as Either from "effect/Either"
import { type Failure, wrongUsage } from "../Failure.js"

const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000]

const units: ReadonlyArray<readonly [RegExp, number]> = [
  [/^(ms|millis(econds?)?)$/i, 1],
  [/^s(ec(ond)?s?)?$/i, second],
  [/^m(in(ute)?s?)?$/i, minute],
  [/^h((ou)?rs?)?$/i, hour],
  [/^d(ays?)?$/i, day],
  [/^w(eeks?)?$/i, 7 * day]
]

const amountAndUnit = /(\d+(?:\.\d+)?) ?([a-z]+) ?/gi
const isoTime = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d)?(?:[.,](\d+))? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?$/i
const isoDate = /^\d{4}-\d\d-\d\d$/
const forms = "Write an ISO time such as 2030-01-31T09:00Z, or a duration such as 10m."

const durationOf = (text: string): number | undefined => {
  const parts = [...text.matchAll(amountAndUnit)]
  const total = parts.reduce(
    (sum, [, amount, unit = ""]) => sum + Number(amount) * (units.find(([name]) => name.test(unit))?.[1] ?? Number.NaN),
    0
  )
  return parts.length > 0 && text.replace(amountAndUnit, "") === "" && !Number.isNaN(total) ? total : undefined
}

/** The instants at which the local clock shows `wall`. Around a change of the clocks, there are two or none. */
const localInstants = (wall: number): ReadonlyArray<number> => {
  const offsetAt = (time: number): number => new Date(time).getTimezoneOffset() * minute
  return [...new Set([wall - day, wall + day].map((near) => wall + offsetAt(near)))].filter(
    (instant) => instant - offsetAt(instant) === wall
  )
}

const isoInstant = (match: RegExpExecArray): number | string => {
  const [, date, time, seconds = ":00", fraction = "", zone] = match
  const stamp = `${date}T${time}${seconds}.${fraction.padEnd(3, "0").slice(0, 3)}`
  // `Date` would read the 30th of February as a day in March.
  if (new Date(`${stamp}Z`).toJSON() !== `${stamp}Z`) return "is not on the calendar."
  if (zone !== undefined) {
    const digits = zone.slice(1).replace(":", "").padEnd(4, "0")
    const instant = Date.parse(
      stamp + (/^[+-]/.test(zone) ? `${zone[0]}${digits.slice(0, 2)}:${digits.slice(2)}` : "Z")
    )
    return Number.isNaN(instant) ? "has an offset that no place has." : instant
  }
  const [only, another] = localInstants(Date.parse(`${stamp}Z`))
  if (only === undefined) return "is skipped when the clocks change here. Add Z or an offset such as +02:00."
  return another === undefined ? only : "is ambiguous: it comes twice when the clocks change here. Add Z or an offset."
}

/** Milliseconds, or what is wrong with the text. `otherwise` is said of text that is no kind of duration. */
const millisOf = (text: string, otherwise: string): number | string => {
  if (/\d ?M(?![a-zA-Z])/.test(text))
    return "is ambiguous: M may be months or minutes. Write m for minutes, or d for days."
  const millis = durationOf(text)
  if (millis === undefined) return otherwise
  return millis < 36_500 * day ? Math.round(millis) : "is over a century away."
}

const whyNoTime = (text: string): string => {
  if (isoDate.test(text)) return `is ambiguous: it has no time of day. Write ${text}T09:00, say.`
  if (/^\d{1,2}[./-]\d{1,2}[./-]\d/.test(text)) return `is ambiguous: day and month come in either order. ${forms}`
  if (/^\d{1,2}:\d\d/.test(text)) return `is ambiguous: it has no date. ${forms}`
  return /^[\d.]+$/.test(text) ? `is ambiguous: it has no unit. ${forms}` : `is not a time. ${forms}`
}

/** An ISO time, or a duration that `fromNow` turns into one. */
const instantOf = (text: string, fromNow: (millis: number) => number): number | string => {
  const iso = isoTime.exec(text)
  if (iso !== null) return isoInstant(iso)
  const millis = millisOf(text, whyNoTime(text))
  return typeof millis === "number" ? fromNow(millis) : millis
}

const read = (flag: string, text: string, parse: (tidy: string) => number | string): Either.Either<number, Failure> => {
  const value = parse(text.trim().replace(/\s+/g, " "))
  return typeof value === "number"
    ? Either.right(value)
    : Either.left(wrongUsage(`${flag} ${JSON.stringify(text)} ${value}`))
}

/** Reads `--at`. A time with no offset is local. */
export const dueTime = (text: string, now: number): Either.Either<number, Failure> =>
  read("--at", text, (tidy) => instantOf(tidy.replace(/^(in |\+)/i, ""), (millis) => now + millis))

/** Reads a bound of a query. A duration counts back from now. A date is the start of that day in UTC, like usage's days. */
export const pastTime = (
  flag: string,
  text: string | undefined,
  now: number
): Either.Either<number | undefined, Failure> =>
  text === undefined
    ? Either.right(undefined)
    : read(flag, text, (tidy) =>
        instantOf(isoDate.test(tidy) ? `${tidy}T00:00Z` : tidy.replace(/ ago$/i, ""), (millis) => now - millis)
      )

/** In milliseconds. */
export const duration = (flag: string, text: string): Either.Either<number, Failure> =>
  read(flag, text, (tidy) => millisOf(tidy, "is not a duration. Write a number and a unit, as in 90s, 6h or 30d."))
