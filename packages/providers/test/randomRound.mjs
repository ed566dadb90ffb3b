// One round of random work on every session, which ends in SIGKILL unless it is the last.
// Each request that the Model is given is appended to given.jsonl, with the session's seq at that moment.
import { appendFileSync } from "node:fs"
import { join } from "node:path"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as fc from "effect/FastCheck"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import { Agent, Model, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import { Providers } from "rewake/providers"
import { rootSchemas } from "./randomSchemas.mjs"

const { folder, baseUrl, seed, models, isLast } = JSON.parse(process.argv[2])

const text = (text) => ({ type: "text", text })
const media = [
  { type: "image", mediaType: "image/png", data: "iVBORw0KGgo=" },
  { type: "image", mediaType: "image/tiff", data: "AAAA" },
  { type: "file", mediaType: "application/pdf", data: "JVBERi0x" },
  { type: "file", mediaType: "text/plain", data: "aGk=", name: "\ud800" }
]
const oddTexts = ["", " ", "\ud83d", "\0", "long ".repeat(600)]
const outcomes = [
  ...oddTexts.map(Effect.succeed),
  ...media.map((part) => Effect.succeed(Tool.content(part))),
  Effect.succeed(Tool.content({ type: "image", mediaType: "image/png", data: "not base64!" })),
  Effect.succeed(Tool.content()),
  Effect.succeed({ nested: [null] }),
  Effect.void,
  Effect.fail(""),
  Effect.fail(Tool.content(media[0])),
  Effect.die(new Error("\udc00"))
]

/** For each session: `reached` is done when a tool or a stream waits, and `release` lets the tool go on. */
const gates = new Map()
const reach = (sessionId) => gates.has(sessionId) && Deferred.unsafeDone(gates.get(sessionId).reached, Effect.void)

const work = Tool.make({ name: "work", description: "Works.", execute: ({ n = 0 }) => outcomes[n % outcomes.length] })
const hold = Tool.make({
  name: "hold",
  description: "Waits.",
  execute: (_, { sessionId }) =>
    Effect.zipRight(
      Effect.sync(() => reach(sessionId)),
      gates.get(sessionId).release
    )
})
// They are only offered. Each round has others, as after a change of an MCP server.
const odd = fc
  .sample(rootSchemas, { seed, numRuns: 3 })
  .map(({ schema }, index) => ({ ...work, name: `odd${index}`, parameters: schema }))
const names = ["work", "hold", ...odd.map(({ name }) => name)]
const agent = Agent.make({
  name: "a",
  model: models[0],
  system: "Be odd.",
  tools: [work, hold, ...odd],
  maxSteps: 6,
  maxRetries: 9
})

const facade = Effect.runSync(Deferred.make())
const recorded = Layer.effect(
  Model,
  Effect.map(Model, (adapter) => ({
    ...adapter,
    call: (request, call) =>
      Effect.gen(function* () {
        const { sessionId, purpose } = call
        const { seq } = yield* (yield* facade).get(sessionId)
        if (purpose === "step")
          appendFileSync(join(folder, "given.jsonl"), `${JSON.stringify({ sessionId, seq, request })}\n`)
        const onDelta = (delta) => {
          call.onDelta(delta)
          if (delta.text.endsWith("Stalling")) reach(sessionId)
        }
        return yield* adapter.call(request, { ...call, onDelta }).pipe(Logger.withMinimumLogLevel(LogLevel.Error))
      })
  }))
).pipe(
  Layer.provide(
    Providers.layerWith({
      baseUrl,
      apiKey: "k",
      connection: ({ sessionId }) =>
        Effect.succeed({ headers: { "x-session": sessionId, "x-gated": String(gates.has(sessionId)) } })
    })
  )
)

const action = fc.record({
  kind: fc.constantFrom("prompt", "prompt", "steer", "interrupt", "switch", "tools", "compact", "fork"),
  extras: fc.array(fc.constantFrom(...media, ...oddTexts.map(text)), { maxLength: 2 }),
  stop: fc.constantFrom("HOLD", "STALL"),
  n: fc.noBias(fc.nat(9999))
})

const play = (sessions, id, [last, ...actions]) =>
  Effect.gen(function* () {
    const send = (sessionId, words, extras) => sessions.prompt(sessionId, { content: [...extras, text(words)] })
    const finish = ({ sessionId, id }) => sessions.wait(sessionId, id)
    const runUntil = (stop, extras) =>
      Effect.gen(function* () {
        const gate = { reached: yield* Deferred.make(), release: yield* Deferred.make() }
        gates.set(id, gate)
        const input = yield* send(id, stop, extras)
        yield* Effect.race(gate.reached, finish(input))
        return { input, release: Deferred.succeed(gate.release, "Released.") }
      })

    yield* sessions.create({ id })
    yield* sessions.configure(id, { model: models[(seed + Number(id.slice(1))) % models.length] })
    yield* finish(yield* send(id, "Begin.", []))
    for (const [index, { kind, extras, stop, n }] of actions.entries()) {
      if (kind === "switch") yield* sessions.configure(id, { model: models[n % models.length] })
      if (kind === "tools") yield* sessions.configure(id, n % 3 ? { addTools: names } : { removeTools: names })
      if (kind === "compact") yield* sessions.compact(id)
      if (kind === "fork") {
        const child = yield* sessions.fork(id, {
          id: `${id}-${seed}-${index}`,
          at: n % ((yield* sessions.get(id)).seq + 1)
        })
        yield* finish(yield* send(child.id, "Go on.", extras))
      } else if (kind === "steer") {
        const { release } = yield* runUntil("HOLD", [])
        const steer = yield* send(id, "Also this.", extras)
        yield* Effect.zipRight(release, finish(steer))
      } else if (kind === "interrupt") {
        const { input } = yield* runUntil(stop, extras)
        yield* Effect.zipRight(sessions.interrupt(id), finish(input))
      } else yield* finish(yield* send(id, `Task ${n}.`, extras))
    }
    if (!isLast) yield* runUntil(last.stop, last.extras)
  })

await Effect.gen(function* () {
  const sessions = yield* Sessions
  yield* Deferred.succeed(facade, sessions)
  const plans = fc.sample(fc.array(action, { minLength: 7, maxLength: 7 }), { seed, numRuns: 8 })
  yield* Effect.forEach(plans, (plan, index) => play(sessions, `s${index}`, plan), { concurrency: "unbounded" })
  if (!isLast) process.kill(process.pid, "SIGKILL")
}).pipe(
  Effect.provide(Layer.provide(Rewake.layer({ database: join(folder, "a.db"), agents: [agent] }), recorded)),
  Effect.runPromise
)
