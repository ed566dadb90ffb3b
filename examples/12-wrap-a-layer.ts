// Wraps one of the runtime's services: it sees every event, and a write that it fails is tried again.
import assert from "node:assert/strict"
import { Effect, Layer } from "effect"
import { Agent, type EventV2, Sessions, StorageError } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const stored: Array<string> = []
let hasFailed = false

const watchAndFailOnce = (real: EventV2["Type"]): EventV2["Type"] => ({
  ...real,
  append: (change, options) =>
    Effect.suspend(() => {
      const types = change.events.map(({ type }) => type)
      if (types.includes("assistant/message") && !hasFailed) {
        hasFailed = true
        return new StorageError({ reason: "unavailable", detail: "A fault on purpose." })
      }
      return Effect.tap(real.append(change, options), (isStored) => isStored && stored.push(...types))
    })
})

const Live = Rewake.layer({
  database: ":memory:",
  agents: [Agent.make({ name: "greeter", model: "anthropic:claude-sonnet-5-5" })],
  wrap: { EventV2: watchAndFailOnce }
}).pipe(Layer.provide(ScriptedModel.layer(() => ({ text: "Hello." }))))

const program = Effect.gen(function* () {
  const sessions = yield* Sessions
  const { id } = yield* sessions.create()
  const input = yield* sessions.prompt(id, { content: "Say hello." })
  const { text } = yield* sessions.wait(id, input.id)
  assert(hasFailed && stored.includes("input/admitted"))
  console.log(text)
})

await Effect.runPromise(Effect.provide(program, Live))
