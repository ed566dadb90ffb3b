// A limit on the wait for a promise.
import { setTimeout as delay } from "node:timers/promises"

/** Gives nothing if `work` takes longer. The work goes on. */
export const within = <A>(millis: number, work: Promise<A>): Promise<A | undefined> => {
  const timer = new AbortController()
  const late = delay(Math.max(0, millis), undefined, { signal: timer.signal, ref: false })
  return Promise.race([work, late]).finally(() => timer.abort())
}
