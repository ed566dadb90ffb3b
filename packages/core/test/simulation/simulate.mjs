// Drives the kernel through seeded schedules, and checks the promise after each.
// Usage: node simulate.mjs [schedules] [first seed]
import assert from "node:assert/strict"
import { Edit } from "../../dist/kernel/Edit.js"
import { emptyState, isBusy, noFacts } from "../../dist/kernel/state.js"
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

const onWorker = (act) => (world) => (world.workers.length > 0 ? act(world, world.pick(world.workers)) : world.claim())
const moves = [
  [32, onWorker((world, worker) => world.work(worker))],
  [28, onWorker((world, worker) => world.decide(worker))],
  [6, (world) => world.answer()],
  [4, (world) => world.hasLiveOwner || world.claim()],
  [3, (world) => world.prompt()],
  [3, (world) => world.crash()],
  [3, (world) => Object.assign(world, { now: world.now + world.pick([1000, 40_000, 100_000]) })],
  [2, (world) => world.control("session/resumed")],
  [1, (world) => world.control("session/paused")],
  [1, (world) => world.interrupt()],
  [1, (world) => world.claim()],
  [1, onWorker((_, worker) => Object.assign(worker, { closing: true }))]
].flatMap(([weight, move]) => Array(weight).fill(move))

/** With no more faults, and somebody to resume and to answer, all work must come to an end. */
const settle = (world) => {
  world.isSettling = true
  for (let round = 0; ; round++) {
    assert(round < 1000, "the session never came to rest")
    const { state, claim } = world.head
    const [worker] = world.workers
    if (worker !== undefined) {
      world.work(worker)
      world.decide(worker)
      if (worker.tasks.length === 0) world.now += 1000
    } else if (!world.claim()) {
      if (!isBusy(state) && state.pending === 0 && !state.cancellations && claim.owner === null) return
      world.control("session/resumed")
      world.answer()
      world.now += 40_000
    }
  }
}

const check = ({ log, effects, head }) => {
  const refolded = new Edit({ ...head, state: emptyState, facts: noFacts }, 0)
  const calls = new Map()
  const approvals = new Map()
  let isInterrupted = false
  for (const event of log) {
    const { type, data } = event
    const key = `${data.step}/${data.index}`
    refolded.copy(event, "")
    if (type === "interrupt/requested" || type === "turn/end") isInterrupted = type !== "turn/end"
    if (type === "assistant/message")
      for (const [index, part] of data.content.entries())
        if (part.name) calls.set(`${data.step}/${index}`, { name: part.name, results: 0 })
    if (type === "approval/requested") approvals.set(data.id, calls.get(key))
    if (type === "approval/decided") approvals.get(data.id).isApproved = data.approved
    if (type === "tool/call" || type === "durable/step") assert(!isInterrupted, `${key} began after an interrupt`)
    if (type === "tool/call") calls.get(key).isRecorded = true
    if (type === "tool/result") Object.assign(calls.get(key), { results: calls.get(key).results + 1, code: data.code })
    if (type === "input/cancelled") assert(data.id.startsWith("continuation"), `the input ${data.id} was lost`)
  }
  for (const [key, { name, results, code, isRecorded, isApproved }] of calls) {
    assert.equal(results, 1, `${key} has ${results} results`)
    const ran = effects.has(key) || effects.has(`${key}/book`)
    assert(!ran || isRecorded, `${key} ran unrecorded`)
    assert(!ran || code !== "TOOL_NOT_STARTED", `${key} ran, and the model is told that it did not`)
    assert(!ran || name !== "approved" || isApproved, `${key} ran without approval`)
    assert(ran || code !== undefined || name === "subagent" || name === "durable", `${key} is done, and never ran`)
  }
  assert.equal(JSON.stringify(refolded.state), JSON.stringify(head.state))
}

/** Gives the types of event, and the kinds of wait, that the schedules came upon. */
export const simulate = (schedules, firstSeed = 0) => {
  const seen = new Set()
  for (let seed = firstSeed; seed < firstSeed + schedules; seed++) {
    const world = new World(seeded(seed))
    try {
      world.prompt()
      for (let left = world.pick([15, 30, 45, 90]); left > 0; left--) world.pick(moves)(world)
      settle(world)
      check(world)
    } catch (cause) {
      const log = world.log.map(({ seq, type, data }) => `${seq} ${type} ${JSON.stringify(data)}`).join("\n")
      throw new Error(`Seed ${seed}: ${cause.message}\n${log}`, { cause })
    }
    for (const { type, data } of world.log) seen.add(type === "wait/started" ? data.kind : type)
  }
  return seen
}

if (process.argv[1] === import.meta.filename) {
  const [schedules = 1_000_000, firstSeed = 0] = process.argv.slice(2).map(Number)
  simulate(schedules, firstSeed)
  const { user, system } = process.cpuUsage()
  console.log(`${schedules} schedules kept the promise, in ${Math.round((user + system) / 1e6)} s of CPU time.`)
}
