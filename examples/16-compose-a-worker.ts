// A whole worker, composed by hand from the layers that `Rewake.layer` would put together.
import { Effect, Layer } from "effect"
import {
  Agent,
  EventV2,
  Registry,
  SessionExecution,
  SessionInput,
  SessionProjector,
  SessionRecovery,
  SessionRunner,
  SessionStore,
  Sessions
} from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

const greeter = Agent.make({ name: "greeter", model: "anthropic:claude-sonnet-5-5" })

const Worker = SessionRecovery.layer.pipe(
  Layer.provideMerge(Sessions.layer),
  Layer.provide(SessionExecution.layerWith({ concurrency: 8 })),
  Layer.provide(SessionRunner.layer),
  Layer.provide([SessionInput.layer, Registry.layer({ agents: [greeter] })]),
  Layer.provide([EventV2.layer, SessionStore.layer]),
  Layer.provide(SessionProjector.layer),
  Layer.provide([Rewake.database(":memory:"), ScriptedModel.layer(() => ({ text: "Hello." }))])
)

const program = Effect.gen(function* () {
  const sessions = yield* Sessions
  const { id } = yield* sessions.create()
  const input = yield* sessions.prompt(id, { content: "Say hello." })
  console.log((yield* sessions.wait(id, input.id)).text)
})

await Effect.runPromise(Effect.provide(program, Worker))
