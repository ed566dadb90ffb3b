// Drives the kernel through seeded schedules, and checks the promise after each.
// Usage: node simulate.mjs [schedules] [first seed]
import assert from "node:assert/strict"
import { ownWorkAt } from "../../dist/kernel/inbox.js"
import { isBusy } from "../../dist/kernel/state.js"
import * as callers from "./callers.mjs"
import { checkEnd } from "./invariants.mjs"
import { World } from "./World.mjs"

/** Park and Miller's generator, begun a few turns in so that neighbouring seeds part ways. */
const seeded = (seed) => {
  let state = ((seed * 7919) % 2147483646) + 1
  const random = () => {
    state = (state * 48271) % 2147483647
    return state / 2147483647
  }
  for (let turn = 0; turn < 3; turn++) random()
  return random
}

const someHead = (world) => world.pick(world.store.live)?.head
const isRunning = (world, { sessionId, claim }) =>
  world.executions.some(({ worker, known }) => worker.id === claim.owner && known.sessionId === sessionId)
const claimIfFree = (world) => {
  const head = world.pick(
    world.store.live.filter(
      ({ head }) => !isRunning(world, head) && (head.state.pending > 0 || ownWorkAt(head.state) !== null)
    )
  )?.head
  if (head !== undefined) world.execute(head.sessionId)
}
const onExecution = (act) => (world) =>
  world.executions.length > 0 ? act(world.pick(world.executions)) : claimIfFree(world)
const moves = [
  [120, onExecution((execution) => execution.work())],
  [130, onExecution((execution) => execution.decide())],
  [20, callers.answer],
  [20, claimIfFree],
  [12, callers.prompt],
  [10, (world) => world.crash()],
  [8, (world) => Object.assign(world, { now: world.now + world.pick([1000, 40_000, 100_000]) })],
  [6, (world) => callers.control(world, "resume")],
  [2, (world) => callers.control(world, "pause")],
  [4, callers.interrupt],
  [3, (world) => world.execute(someHead(world)?.sessionId ?? "s")],
  [3, onExecution((execution) => Object.assign(execution, { closing: true }))],
  [3, callers.cancel],
  [6, callers.rewind],
  [4, callers.undoRewind],
  [4, callers.schedule],
  [3, callers.cancelTask],
  [6, callers.reviewKeyWaits],
  [5, callers.reviewMeters],
  [5, callers.settle],
  [2, callers.fork],
  [1, (world) => callers.control(world, "hold")],
  [2, (world) => callers.control(world, "proceed")],
  [1, callers.clear],
  [1, callers.remove],
  [1, callers.prune]
].flatMap(([weight, move]) => Array(weight).fill(move))

const hasWork = ({ head: { state, claim } }) =>
  isBusy(state) || state.pending > 0 || state.cancellations || state.tasks || state.files || claim.owner !== null

/** With no more faults, and somebody to resume and to answer, all work must come to an end. */
const settle = (world) => {
  world.isSettling = true
  for (let round = 0; ; round++) {
    assert(round < 1000, "the sessions never came to rest")
    const [execution] = world.executions
    if (execution !== undefined) {
      // A worker's sweep sees to this.
      execution.known.isStale = true
      execution.work()
      execution.decide()
      if (execution.running.length === 0) world.now += 1000
      continue
    }
    const unfinished = world.store.live.filter(hasWork)
    if (unfinished.length === 0) return
    for (const move of [callers.answer, callers.settle, callers.reviewKeyWaits, callers.reviewMeters]) move(world)
    world.now += 40_000
    for (const { head } of unfinished) {
      callers.control(world, "resume", head.sessionId)
      world.execute(head.sessionId)
    }
  }
}

const kindOf = (type, data) => {
  if (type === "wait/started") return data.kind
  if (type === "input/promoted" && data.task) return "a task's result"
  if (type === "task/ended" && data.owner && !data.code) return "a delegation's result"
  if (type === "guard/tripped") return `the guard ${data.guard}`
  if (type === "files/requested" && data.fills) return "files for a fork"
  return type === "files/changed" && data.child ? "files of a subagent" : type
}

/** Gives the types of event, and the kinds of wait, that the schedules came upon. */
export const simulate = (schedules, firstSeed = 0) => {
  const seen = new Set()
  for (let seed = firstSeed; seed < firstSeed + schedules; seed++) {
    const world = new World(seeded(seed))
    try {
      for (const id of world.pick([["s"], ["s", "t"]])) callers.prompt(world, id)
      for (let left = world.pick([15, 30, 60, 120]); left > 0; left--) world.pick(moves)(world)
      settle(world)
      checkEnd(world)
    } catch (cause) {
      const events = world.store.logs.flatMap((log) => log.events)
      const log = events
        .map(({ sessionId, seq, type, data }) => `${sessionId} ${seq} ${type} ${JSON.stringify(data)}`)
        .join("\n")
      throw new Error(`Seed ${seed}: ${cause.message}\n${log}`, { cause })
    }
    for (const { events, isDeleted } of world.store.logs) {
      if (isDeleted) seen.add("deleted")
      for (const { type, data } of events) seen.add(kindOf(type, data))
    }
  }
  return seen
}

if (process.argv[1] === import.meta.filename) {
  const [schedules = 1_000_000, firstSeed = 0] = process.argv.slice(2).map(Number)
  assert(schedules > 0 && Number.isInteger(firstSeed), "Usage: npm run simulate -- [schedules] [first seed]")
  simulate(schedules, firstSeed)
  const { user, system } = process.cpuUsage()
  console.log(`${schedules} schedules kept the promise, in ${Math.round((user + system) / 1e6)} s of CPU time.`)
}
