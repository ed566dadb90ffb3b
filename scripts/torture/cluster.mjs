// The torture run's target for a cluster: runners on loopback, and a Postgres of its own that it may restart.
import { setTimeout as sleep } from "node:timers/promises"
import { fileURLToPath } from "node:url"
import { startPostgres } from "../postgres.mjs"
import { signals } from "./chaos.mjs"

/** Waits until some runner calls the model or starts a tool. */
const someWork = async ({ fleet, signal }) => {
  for (let working = false; !working; signal.throwIfAborted()) {
    const serving = fleet.inState("serving")
    working = await Promise.race([...serving.map((worker) => worker.next("working").then(() => true)), sleep(100)])
    for (const worker of serving) worker.removeAllListeners("working")
  }
}

/** One more runner takes its share for a while, and then any one of them leaves. */
const join = async ({ fleet, random }) => {
  await fleet.add()
  await sleep(random.between(2000, 3000))
  await fleet.end(random.pick(fleet.inState("serving")), "SIGTERM")
}

const rollingRestart = async (context) => {
  const { fleet } = context
  for (const worker of fleet.inState("serving")) {
    await someWork(context)
    await fleet.end(worker, "SIGTERM")
    await fleet.add()
  }
}

/** A runner can't start while Postgres is down, so the next fault waits for the one that replaces the victim. */
const untilReplaced = (strike) => async (context) => {
  await strike(context)
  while (context.fleet.inState("starting").length > 0) await sleep(20)
}

/** A cluster takes seconds to get over each of the other faults, so a long run has only about this many of each. */
const maxHands = 12

export const cluster = async ({ kills }) => {
  const postgres = await startPostgres()
  const restart = (mode) => async (context) => {
    await someWork(context)
    await postgres.pause(mode)
    await sleep(context.random.between(0, 2500))
    await postgres.start()
  }
  const strikes = {
    SIGKILL: untilReplaced(signals.SIGKILL.strike),
    SIGSTOP: signals.SIGSTOP.strike,
    SIGTERM: untilReplaced(signals.SIGTERM.strike),
    joins: join,
    "rolling restarts": rollingRestart,
    "Postgres restarts": restart("fast"),
    "Postgres crashes": restart("crash")
  }
  const weightOf = (name) => (name === "SIGKILL" ? Math.ceil(kills / maxHands) : 1)
  return {
    location: postgres.url,
    runtimeModule: fileURLToPath(new URL("clusterRuntime.mjs", import.meta.url)),
    faults: Object.fromEntries(
      Object.entries(strikes).map(([name, strike]) => [name, { weight: weightOf(name), strike }])
    ),
    close: postgres.stop
  }
}
