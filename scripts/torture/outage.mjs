// Sessions ride out a provider's outage, and the death of their only worker in the middle of it.
import { rmSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Stream } from "effect"
import { SessionStore, Sessions } from "rewake"
import { StrictServer } from "rewake/testing"
import { models } from "./agents.mjs"
import { ofType } from "./log.mjs"
import { setUp } from "./setUp.mjs"

/** In a shorter outage the waits have not grown far apart yet, so the return's rate is only reported. */
const spreadAfterSeconds = 60

/** The most of these times, which are in order, that fall within any one second. */
const peakRate = (times) => {
  let [peak, first] = [0, 0]
  for (const [last, time] of times.entries()) {
    while (time - times[first] >= 1000) first++
    peak = Math.max(peak, last - first + 1)
  }
  return peak
}

const startProvider = async () => {
  const state = { isDown: true, refused: [], answered: [] }
  const script = () => {
    state[state.isDown ? "refused" : "answered"].push(performance.now())
    return state.isDown ? { error: { status: 503 } } : { text: "Back." }
  }
  return Object.assign(state, await StrictServer.start(script, { record: false }))
}

const unfinished = (ids) =>
  Effect.gen(function* () {
    const [sessions, store] = [yield* Sessions, yield* SessionStore]
    const found = (yield* sessions.verify()).problems.map(({ sessionId, detail }) => `${sessionId}: ${detail}`)
    for (const id of ids) {
      const result = yield* Effect.orElseSucceed(store.result(id, "input"), () => undefined)
      if (result?.text !== "Back.") found.push(`${id}: It ended as ${result?.finishReason}. ${result?.reason ?? ""}`)
    }
    return found
  })

/** How long after its deadline the median wait ended. At seconds, the rates show the machine's limit and not the waits. */
const medianLateness = (ids) =>
  Effect.gen(function* () {
    const sessions = yield* Sessions
    const late = []
    for (const id of ids) {
      const log = [...(yield* Effect.orElseSucceed(Stream.runCollect(sessions.events(id)), () => []))]
      late.push(...ofType(log, "wait/ended").map(({ time, data }) => time - log[data.wait].data.deadline))
    }
    return late.sort((a, b) => a - b)[late.length >> 1]
  })

export const outage = async (open, { sessions, seconds, lease, patience }) => {
  const provider = await startProvider()
  // The runtime's own number of retries, and no other model to turn to.
  const agent = { maxRetries: 4, fallbackModels: [] }
  const { directory, target, fleet, asReader } = await setUp(open, {
    baseUrl: provider.baseUrl,
    lease,
    agent,
    livesLong: true
  })
  const call = async (method, ...args) => {
    const { value, error } = await fleet.inState("serving")[0].call(method, args)
    if (error !== undefined) throw new Error(`${method} failed: ${error.message ?? error.tag}`)
    return value
  }
  const ids = Array.from({ length: sessions }, (_, index) => `session-${index}`)
  const agents = Object.keys(models)
  const times = {}

  const rideOut = async () => {
    await fleet.add()
    await Promise.all(ids.map((id, index) => call("create", { id, agent: agents[index % agents.length] })))
    const [half, whole] = [sleep(500 * seconds), sleep(1000 * seconds)]
    await Promise.all([half, ...ids.map((id) => call("prompt", id, { id: "input", content: "Hello." }))])
    await fleet.end(fleet.inState("serving")[0], "SIGKILL")
    await Promise.all([whole, fleet.add()])
    provider.isDown = false
    times.back = performance.now()
    await Promise.all(ids.map((id) => call("wait", id, "input")))
    times.done = performance.now()
  }
  // The longest wait between two tries is two minutes.
  const limit = seconds + 120 + patience
  const overdue = sleep(1000 * limit, new Error(`It took over ${limit} s.`), { ref: false })
  const failure = await Promise.race([rideOut(), overdue]).catch((error) => error)
  await fleet.close()
  await provider.close()

  const [found, lateness] = await asReader(Effect.all([unfinished(ids), medianLateness(ids)])).finally(target.close)
  const violations = [...fleet.failures, ...found]
  if (failure !== undefined) violations.unshift(`The run did not finish. ${failure.message}`)
  const { refused, answered } = provider
  const [atStart, atReturn] = [peakRate(refused.filter((time) => time < refused[0] + 10_000)), peakRate(answered)]
  if (answered.length !== sessions) violations.push(`${sessions} sessions got ${answered.length} answers.`)
  if (seconds >= spreadAfterSeconds && atReturn > atStart / 2) violations.push("The return was met by a stampede.")
  if (violations.length === 0) rmSync(directory, { recursive: true })
  const totals = {
    sessions,
    "requests refused": refused.length,
    "peak a second, start": atStart,
    "peak a second, return": atReturn,
    "return ÷ start": (atReturn / atStart).toFixed(2),
    "ms late, median try": lateness,
    "seconds to catch up": Math.round((times.done - times.back) / 1000)
  }
  return { violations, directory, totals }
}
