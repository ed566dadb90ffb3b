// When a schedule fires.
import * as Cron from "effect/Cron"
import * as DateTime from "effect/DateTime"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import type { InvalidArgument } from "../schema/errors.js"
import { refuse } from "../store/filters.js"

const firstAfter = (cron: Cron.Cron, now: number): number => {
  // In the second pass of an hour that the clocks repeat, the library may answer with a time in the first.
  let next = Cron.next(cron, now)
  while (next.getTime() <= now) next = Cron.next(cron, next)
  return next.getTime()
}

/** A time of day that the clocks skip comes late, and one that they repeat comes once. An hourly schedule keeps its pace. */
export const nextFiring = (
  expression: string,
  timeZone: string,
  now: number
): Either.Either<number, InvalidArgument> => {
  const zone = typeof timeZone === "string" ? Option.getOrUndefined(DateTime.zoneMakeNamed(timeZone)) : undefined
  if (zone === undefined) return refuse("timeZone", "it must be the name of a time zone, such as Europe/Oslo or UTC.")
  const parsed = Cron.parse(String(expression), zone)
  if (Either.isLeft(parsed)) return refuse("cron", `${parsed.left.message}.`)
  const cron = parsed.right
  const next = Either.try(() => firstAfter(cron, now))
  if (Either.isLeft(next)) return refuse("cron", "it names no time that will ever come.")
  if (cron.hours.size % 24 !== 0) return Either.right(next.right)
  const offset = DateTime.zoneMakeOffset(DateTime.zonedOffset(DateTime.unsafeMakeZoned(now, { timeZone: zone })))
  const atPace = firstAfter(Either.getOrThrow(Cron.parse(expression, offset)), now)
  return Either.right(Cron.match(cron, atPace) ? Math.min(atPace, next.right) : next.right)
}
