import { expect, it } from "vitest"
import { simulate } from "./simulation/simulate.mjs"
import { World } from "./simulation/World.mjs"

it("keeps the promise through seeded schedules of prompts, controls, answers, crashes and stale owners", () => {
  const waits = ["approval/decided", "answer", "time", "provider", "code", "answer/received"]
  const others = ["recovery/scheduled", "interrupt/requested", "model/fallback", "durable/cancelled", "session/stopped"]
  expect([...simulate(3000)]).toEqual(expect.arrayContaining([...waits, ...others]))
})

/** With no chance in it: one steer, and a model that answers in words. */
const claimed = () => {
  const world = new World(() => 0)
  world.isSettling = true
  world.prompt()
  world.claim()
  const decision = () => {
    const from = world.log.length
    world.decide(world.workers[0])
    return world.log.slice(from).map(({ type }) => type)
  }
  return { world, decision }
}

it("takes a plain turn in two decisions, and the second releases the claim", () => {
  const { world, decision } = claimed()
  expect(decision()).toEqual(["turn/start", "input/promoted", "step/start", "request/header"])
  for (const _ of [1, 2]) world.work(world.workers[0])
  expect(decision()).toEqual(["assistant/message", "step/end", "turn/end"])
  expect(world.head.claim.owner).toBeNull()
})

it("repairs a crash and goes on in one decision, with a continuation that the model doesn't see", () => {
  const { world, decision } = claimed()
  decision()
  world.crash()
  world.claim()
  expect(decision().slice(-6)).toEqual([
    "turn/end",
    "input/admitted",
    "recovery/scheduled",
    "turn/start",
    "input/promoted",
    "step/start"
  ])
  expect(world.log.at(-2).data.silent).toBe(true)
})
