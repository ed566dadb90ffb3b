// The seeded schedule of signals. Each one waits for its victim to be at work.
import { setTimeout as sleep } from "node:timers/promises"
import { randomFor } from "./random.mjs"

/**
 * A worker that has just called the model or started a tool, and has had a moment to get anywhere from there. While
 * it is the only one that serves, the others get time to start, so that one can take its sessions at once.
 */
const victimAtWork = async ({ fleet, random, signal }) => {
  const [patience, moment] = [random.between(1, 6), random.between(0, 60)]
  for (let heard = 0; ; ) {
    signal.throwIfAborted()
    const serving = fleet.inState("serving")
    const working = serving.map((worker) => worker.next("working").then(() => worker))
    const worker = await Promise.race([...working, sleep(100)])
    for (const other of serving) other.removeAllListeners("working")
    if (worker === undefined || ++heard < patience) continue
    await sleep(moment)
    const hasRival = fleet.inState("serving").length > 1 || fleet.inState("starting").length === 0
    if (worker.state === "serving" && hasRival) return worker
  }
}

const replace = (name) => async (context) => {
  const { fleet, meanwhile } = context
  const worker = await victimAtWork(context)
  // The next strike does not wait for this, since the others would meanwhile do work that no signal lands in.
  meanwhile(fleet.add())
  await fleet.end(worker, name)
}

const freeze = async (context) => {
  const { fleet, random, lease, meanwhile } = context
  const millis = random.between(1.5 * lease, 3 * lease)
  while (fleet.inState("frozen").length > 0) await sleep(20)
  const worker = await victimAtWork(context)
  fleet.freeze(worker)
  meanwhile(sleep(millis).then(() => fleet.thaw(worker)))
}

/** What can befall a run, and how often. A target may add its own. */
export const signals = {
  SIGKILL: { weight: 8, strike: replace("SIGKILL") },
  SIGTERM: { weight: 1, strike: replace("SIGTERM") },
  SIGSTOP: { weight: 1, strike: freeze }
}

/** Strikes until there have been `kills` SIGKILLs, and counts each kind of fault in `counts`. */
export const unleash = async ({ fleet, faults, counts, kills, seed, lease, signal }) => {
  const lasting = []
  const deck = Object.entries(faults).flatMap(([name, { weight }]) => Array(weight).fill(name))
  const order = randomFor(seed, "chaos")
  // Dealt like cards, so that a short run has every kind.
  for (let hand = [], round = 0; (counts.SIGKILL ?? 0) < kills; round++) {
    if (hand.length === 0) hand = [...deck]
    const [name] = hand.splice(order.between(0, hand.length - 1), 1)
    const random = randomFor(seed, "chaos", round)
    await faults[name].strike({ fleet, random, lease, signal, meanwhile: (promise) => lasting.push(promise) })
    counts[name] = (counts[name] ?? 0) + 1
  }
  await Promise.all(lasting)
}
