// Keeps maintenance, which runs one transaction after another, from shutting other writers out.
import * as Effect from "effect/Effect"
import { realSleep } from "#shared/realTime"
import { breathe } from "../database/background.js"

const workMillis = 20
/** A writer in another process asks for SQLite's lock at least every 3 ms, and gets it only if it is free just then. */
const pauseMillis = 4

/** Gives an effect to run between transactions. It lets the event loop turn, and now and then pauses for longer. */
export const makePause = (): Effect.Effect<void> => {
  let pausedAt = performance.now()
  const pause = Effect.map(realSleep(pauseMillis), () => {
    pausedAt = performance.now()
  })
  return Effect.suspend(() => (performance.now() - pausedAt < workMillis ? breathe : pause))
}
