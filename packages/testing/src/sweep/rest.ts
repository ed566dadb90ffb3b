// When a run is over: nothing is at work or due. What waits for a later time, or for somebody, is at rest.

import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { isEvent, type Session, type SessionsService } from "rewake"
import { realSleep } from "#shared/realTime"
import { kindOf } from "#shared/waitKinds"
import type { Places } from "./crashableWorkspace.js"
import { allSessions, logOf } from "./guarantees.js"
import type { Operator } from "./operator.js"

const pollMillis = 2

/** Longer than a worker takes between two looks for what is left to erase. */
const erasureMillis = 10_000

/** A pause between two tries at a model call is part of the turn's work. An outage is not: it may last for hours. */
const isAtWork = (
  sessions: SessionsService,
  { id, state, runnable, waits }: Session
): Effect.Effect<boolean, unknown> => {
  // A session's waits are read after its state, and may have ended in between.
  const goesOnSoon = state === "waiting" && (waits.length === 0 || waits.some((wait) => kindOf(wait).isBrief))
  if (state === "running" || runnable || goesOnSoon) return Effect.succeed(true)
  const awaitsProvider = state === "waiting" && waits.some((wait) => kindOf(wait).isRetry && wait.sessionId === id)
  if (!awaitsProvider) return Effect.succeed(false)
  return Effect.map(logOf(sessions, id), (log) => {
    const begun = log.filter((event) => isEvent(event, "wait/started"))
    return !begun.findLast(({ data }) => kindOf(data).isRetry)?.data.outage
  })
}

const isAtRest = (
  sessions: SessionsService,
  subscribed: ReadonlySet<string>,
  operator: Operator
): Effect.Effect<boolean, unknown> =>
  Effect.gen(function* () {
    const now = yield* Clock.currentTimeMillis
    if ((yield* sessions.schedules()).some(({ nextAt }) => nextAt <= now)) return false
    const all = yield* allSessions(sessions)
    if (all.some(({ waits }) => waits.some(operator.ends))) return false
    if (yield* Effect.exists(all, (session) => isAtWork(sessions, session))) return false
    if (subscribed.size === 0) return true
    const lags = new Map((yield* sessions.subscriptions()).map(({ name, lag }) => [name, lag]))
    if ([...subscribed].some((name) => lags.get(name) !== 0)) return false
    // A handler may have given a session new work in between.
    const again = yield* allSessions(sessions)
    return again.length === all.length && again.every(({ seq }, index) => seq === all[index]?.seq)
  })

/** `subscribed` names the subscriptions that have a handler, and so can catch up. The operator must be serving. */
export const awaitRest = (
  sessions: SessionsService,
  subscribed: ReadonlySet<string>,
  operator: Operator
): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    while (!(yield* isAtRest(sessions, subscribed, operator))) yield* realSleep(pollMillis)
  })

/** A worker finishes a delete that a crash has cut off, and no session shows that. Gives a problem for each that it leaves. */
export const awaitErasures = (
  sessions: SessionsService,
  places: Places
): Effect.Effect<ReadonlyArray<string>, unknown> =>
  Effect.gen(function* () {
    for (let waited = 0; ; waited += pollMillis) {
      const left = places.leftBehind(yield* allSessions(sessions))
      if (left.length === 0 || waited >= erasureMillis)
        return left.map((id) => `Session ${id}: It was deleted, and its workspace was not erased.`)
      yield* realSleep(pollMillis)
    }
  })
