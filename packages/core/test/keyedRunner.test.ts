import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { makeKeyedRunner } from "../src/worker/keyedRunner.js"
import { Slots } from "../src/worker/Slots.js"
import { eventually, gate } from "./harness.js"

it.scopedLive("runs a key once at a time, within its group's slots, and merges the wakes that come meanwhile", () =>
  Effect.gen(function* () {
    const [held, started] = [gate(), []]
    const { wake, active, isKnown } = yield* makeKeyedRunner({
      run: (key) =>
        Effect.zipRight(
          Effect.sync(() => started.push(key)),
          held.pass
        ),
      groupOf: (key) => (key === "unreadable" ? Effect.fail("down") : Effect.succeed(key[0])),
      slots: new Slots(4, 1)
    })
    yield* Effect.forEach(["a1", "a2", "b1", "unreadable", "a1", "a1", "a2"], wake)
    expect([yield* active, isKnown("a2"), isKnown("unreadable")]).toEqual([["a1", "b1"], true, false])
    yield* held.open
    yield* eventually(active, (keys) => keys.length === 0)
    expect(started).toEqual(["a1", "b1", "a2", "a1"])
  })
)
