// Replaces each of four services with a test Layer that is written from the public types alone.
import assert from "node:assert/strict"
import { Effect, Layer } from "effect"
import {
  Agent,
  type Change,
  EventV2,
  type Head,
  SessionExecution,
  SessionProjector,
  SessionRuntime,
  SessionStore,
  Sessions,
  StorageError,
  type Transaction,
  type Wrappers
} from "rewake"
import { Rewake } from "rewake/node"

const agents = [Agent.make({ name: "clerk", model: "anthropic:claude-sonnet-5-5" })]

const runWith = <A, E>(wrap: Wrappers, test: (sessions: Sessions["Type"]) => Effect.Effect<A, E>): Promise<A> =>
  Effect.flatMap(Sessions, test).pipe(
    Effect.provide(SessionRuntime.layer({ worker: false, agents, wrap })),
    Effect.provide(Rewake.database(":memory:")),
    Effect.runPromise
  )

// An execution that runs nothing, and notes what it was asked to run.
const woken: Array<string> = []
const execution = Layer.mock(SessionExecution, {
  wake: (sessionId) => Effect.sync(() => void woken.push(sessionId)),
  reserve: undefined,
  begin: undefined
})
await runWith({ SessionExecution: execution }, (sessions) =>
  Effect.zipRight(sessions.create({ id: "a" }), sessions.prompt("a", { content: "Hello." }))
)
assert.deepEqual(woken, ["a"])

// A projector that keeps no table, and notes each event.
const projected: Array<string> = []
const projector = Layer.mock(SessionProjector, {
  project: ({ events }: Change, _tx: Transaction) =>
    Effect.sync(() => void projected.push(...events.map(({ type }) => type))),
  projections: () => []
})
await runWith({ SessionProjector: projector }, (sessions) =>
  Effect.zipRight(sessions.create({ id: "a" }), sessions.pause("a"))
)
assert.deepEqual(projected, ["session/created", "session/paused"])

// A store that is always down.
const store = Layer.mock(SessionStore, { get: () => new StorageError({ reason: "unavailable", detail: "Down." }) })
const failure = await runWith({ SessionStore: store }, (sessions) => Effect.flip(sessions.get("a")))
assert.equal(failure.message, "Down.")

// A log in memory, with one session in it.
let head: Head = EventV2.emptyHead({ sessionId: "a", key: 1 })
head = { ...head, state: { ...head.state, seq: 0 } }
const log = Layer.mock(EventV2, {
  lock: () => Effect.sync(() => head),
  append: ({ after }) =>
    Effect.sync(() => {
      head = after
      return true
    }),
  limits: EventV2.defaultLimits,
  isClosed: () => false,
  notify: () => undefined,
  watch: () => () => undefined
})
await runWith({ EventV2: log }, (sessions) => sessions.pause("a"))
assert.equal(head.state.paused, true)

console.log("Each layer was used.")
