// The person whom a sweep stands in for. It settles unknown outcomes from what it saw, and approves the hard model's calls.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { SessionsService, Settling, Wait } from "rewake"
import { realSleep } from "#shared/realTime"
import { kindOf } from "#shared/waitKinds"
import { allSessions } from "./guarantees.js"
import type { ToolRun } from "./toolRuns.js"
import type { Witness } from "./witness.js"

const pollMillis = 4
const by = "the crash sweep"

/** Code that has begun counts as done, since the sweep can't see how far it got. */
const outcomeOf = (runs: ReadonlyArray<ToolRun>, key: string): Settling => {
  const own = runs.findLast((run) => run.key === key)
  const hasBegun = own?.traits.durable ? runs.some((run) => run.callKey === key && run.key !== key) : own !== undefined
  if (typeof own?.ending === "object") return { outcome: "done", result: own.ending.json }
  return { outcome: hasBegun ? "done" : "never-happened" }
}

export interface Operator {
  /** Whether it will end this wait, while it serves. */
  readonly ends: (wait: Wait) => boolean
  /** Serves for as long as `effect` runs. */
  readonly during: <A>(effect: Effect.Effect<A, unknown>) => Effect.Effect<A, unknown>
  /** For the scenario, which is not to be shown the operator's waits. */
  readonly client: SessionsService
}

export const makeOperator = (sessions: SessionsService, witness: Witness, settles: boolean): Operator => {
  const replyTo = (wait: Wait): Effect.Effect<unknown, unknown> | undefined => {
    const { sessionId, key, callId = "", onceKey, idempotencyKey = "" } = wait
    const isRepeat = witness.hardModel?.repeats.has(callId) === true
    const { takes } = kindOf(wait)
    if (takes === "decision") return isRepeat ? sessions.approve(sessionId, key, { by }) : undefined
    return takes === "answer" && onceKey !== undefined && (settles || isRepeat)
      ? sessions.answer(sessionId, key, outcomeOf(witness.runs, idempotencyKey), { by })
      : undefined
  }
  // A reply fails if its wait has ended meanwhile.
  const reply = (waits: ReadonlyArray<Wait>): Effect.Effect<boolean> => {
    const replies = waits.flatMap((wait) => replyTo(wait) ?? [])
    return Effect.as(Effect.forEach(replies, Effect.ignore), replies.length > 0)
  }
  const isNeeded = (): boolean => witness.hasKeys || witness.hardModel !== undefined
  const serve = Effect.suspend(() =>
    isNeeded()
      ? Effect.flatMap(allSessions(sessions), (all) =>
          reply(all.flatMap(({ id, waits }) => waits.filter(({ sessionId }) => sessionId === id)))
        )
      : Effect.succeed(false)
  )
  const keepServing = Effect.forever(Effect.zipRight(realSleep(pollMillis), Effect.ignore(serve)))
  const resultOrWaits: SessionsService["resultOrWaits"] = (...args) =>
    Effect.flatMap(sessions.resultOrWaits(...args), (found) =>
      Effect.flatMap(reply(found.waits ?? []), (hasReplied) =>
        hasReplied ? resultOrWaits(...args) : Effect.succeed(found)
      )
    )
  return {
    ends: (wait) => isNeeded() && replyTo(wait) !== undefined,
    // The effect stays in its own fiber, so that what a scenario has forked goes on after it.
    during: (effect) =>
      Effect.acquireUseRelease(Effect.fork(Effect.interruptible(keepServing)), () => effect, Fiber.interrupt),
    client: { ...sessions, resultOrWaits }
  }
}
