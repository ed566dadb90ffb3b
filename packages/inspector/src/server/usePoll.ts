// Reading from the server, once or again and again. A connection can die without a sign, so each try has a time limit.
import { useEffect, useState } from "preact/hooks"
import { Refusal, sleep } from "./api.js"
import { forgetPoll, reportAnswer } from "./connection.js"

const pollMillis = 1000
const hiddenPollMillis = 15_000
const minRestMillis = 200
const minTimeoutMillis = 4000
const maxTimeoutMillis = 60_000

const refreshes = new EventTarget()

/** Makes every poll ask again now. */
export const refresh = (): void => void refreshes.dispatchEvent(new Event("refresh"))

type Load<A> = (signal: AbortSignal) => Promise<A>

interface Polled<A> {
  /** The last answer. It outlasts a failure, and a change of key until the next answer comes. */
  readonly value?: A | undefined
  readonly error?: unknown
  /** Whether `value` answers another key than the present one. */
  readonly stale: boolean
}

type Outcome<A> = { readonly value: A; readonly error?: undefined } | { readonly error: unknown }

const attempt = async <A>(load: Load<A>, stop: AbortSignal, timeoutMillis: number): Promise<Outcome<A>> => {
  const round = new AbortController()
  const timer = setTimeout(() => round.abort(), timeoutMillis)
  try {
    return { value: await load(AbortSignal.any([stop, round.signal])), error: undefined }
  } catch (error) {
    return { error }
  } finally {
    clearTimeout(timer)
    // If one of several requests failed, the others must not keep their connections.
    round.abort()
  }
}

/** The milliseconds between an answer and the next question, if there is one. */
type Pace = number | "once"

const poll = async <A>(load: Load<A>, pace: Pace, stop: AbortSignal, show: (outcome: Outcome<A>) => void) => {
  let wake = (): void => {}
  refreshes.addEventListener("refresh", () => wake(), { signal: stop })
  document.addEventListener("visibilitychange", () => wake(), { signal: stop })
  let timeoutMillis = minTimeoutMillis
  while (!stop.aborted) {
    const woken = new Promise<void>((resolve) => {
      wake = resolve
    })
    const began = performance.now()
    const outcome = await attempt(load, stop, timeoutMillis)
    if (stop.aborted) return
    // Capped, because the browser may have frozen the tab during the request.
    const took = Math.min(timeoutMillis, performance.now() - began)
    const answered = "value" in outcome || outcome.error instanceof Refusal
    show(outcome)
    if (pace !== "once") reportAnswer(stop, answered)
    else if (answered) return
    // A slow server gets more time for the next answer, and a longer rest before the next question.
    timeoutMillis = Math.min(maxTimeoutMillis, Math.max(minTimeoutMillis, took * (answered ? 4 : 1.5)))
    await sleep(answered ? Math.max(minRestMillis, took) : minRestMillis)
    const pause = answered && pace !== "once" ? pace : pollMillis
    await Promise.race([woken, sleep(document.hidden ? hiddenPollMillis : pause)])
  }
}

const useReading = <A>(key: string, load: Load<A>, pace: Pace): Polled<A> => {
  const [read, setRead] = useState<{ readonly key?: string; readonly value?: A; readonly error?: unknown }>({})
  useEffect(() => {
    const stop = new AbortController()
    setRead((before) => (before.error === undefined ? before : { ...before, error: undefined }))
    void poll(load, pace, stop.signal, (outcome) =>
      setRead((before) => ("value" in outcome ? { key, ...outcome } : { ...before, ...outcome }))
    )
    return () => {
      stop.abort()
      forgetPoll(stop.signal)
    }
  }, [key])
  return { value: read.value, error: read.error, stale: read.key !== key }
}

/** Asks again and again. `key` names what `load` asks for. */
export const usePoll = <A>(key: string, load: Load<A>, everyMillis = pollMillis): Polled<A> =>
  useReading(key, load, everyMillis)

/** Asks until the server has answered once for this `key`. */
export const useAnswer = <A>(key: string, load: Load<A>): Polled<A> => useReading(key, load, "once")
