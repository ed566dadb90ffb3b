import { describe, expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Stream } from "effect"
import { Database } from "rewake"
import { RewakeCluster } from "rewake/cluster"
import { freshUrl, nodeAt, until } from "./harness.js"
import { proxyTo } from "./proxy.js"

const listening = (url) =>
  Effect.map(Effect.map(Layer.build(RewakeCluster.database(url)), Context.get(Database)), ({ signals }) => {
    const heard = []
    signals.listen(({ sessionId }) => heard.push(sessionId))
    return { heard, tell: (sessionId) => signals.send({ type: "changed", sessionId, runnable: false }) }
  })

describe("signals", () => {
  it.scopedLive("reach the other nodes of a schema, and neither their sender nor another schema", () =>
    Effect.gen(function* () {
      const [here, there] = yield* Effect.all([freshUrl, freshUrl])
      const [a, b, c, d] = yield* Effect.forEach([here, here, there, there], listening)
      // Each begins to listen a moment after it is asked to.
      yield* until(() => {
        for (const [name, node] of Object.entries({ a, b, c })) node.tell(`from ${name}`)
        return a.heard.length && b.heard.length && d.heard.length
      })
      expect([a, b, c, d].map(({ heard }) => [...new Set(heard)])).toEqual([["from b"], ["from a"], [], ["from c"]])
    })
  )

  it.scopedLive("flow again, both ways, after a dropped connection", () =>
    Effect.gen(function* () {
      const url = yield* freshUrl
      const proxy = yield* proxyTo(url)
      const [dropped, other] = yield* Effect.forEach([proxy.url, url], listening)
      yield* until(() => other.tell("in") ?? dropped.heard.length)
      proxy.dropAll()
      dropped.heard.length = 0
      yield* until(() => {
        dropped.tell("out")
        other.tell("in")
        return dropped.heard.length && other.heard.length
      })
      expect([dropped.heard[0], other.heard[0]]).toEqual(["in", "out"])
    })
  )
})

describe("a node that runs nothing", () => {
  it.scopedLive("follows the live text of another, however long, and interrupts it", () =>
    Effect.gen(function* () {
      const url = yield* freshUrl
      const pieces = ["Hello, ", "😀\0".repeat(9000), "same", "same"]
      const script = (_, { onDelta }) => {
        for (const text of pieces) onDelta({ kind: "text", text })
        return Effect.never
      }
      yield* nodeAt(url, { script })
      const { sessions, ask } = yield* nodeAt(url, { worker: false })
      yield* sessions.create({ id: "s" })
      let text = null
      const follow = Stream.runForEach(sessions.events("s", { follow: true, deltas: true }), (item) =>
        Effect.sync(() => {
          text = (text ?? "") + (item.type === "delta" ? item.text : "")
        })
      )
      yield* Effect.fork(follow)
      yield* until(() => text !== null)
      const turn = yield* Effect.fork(ask("s"))
      yield* until(() => text.length >= pieces.join("").length)
      expect(text).toBe(pieces.join(""))
      yield* sessions.interrupt("s")
      expect(yield* Fiber.join(turn)).toMatchObject({ finishReason: "aborted" })
    })
  )

  it.scopedLive("still prompts, waits and interrupts by polling while no signal gets through", () =>
    Effect.gen(function* () {
      const url = yield* freshUrl
      const proxy = yield* proxyTo(url)
      const called = yield* Deferred.make()
      yield* nodeAt(url, { script: () => Effect.zipRight(Deferred.succeed(called, true), Effect.never) })
      const { sessions, ask } = yield* nodeAt(proxy.url, { worker: false })
      const deafened = proxy.intercept("pg_notify", () => {})
      yield* sessions.create({ id: "s" })
      yield* Effect.promise(() => deafened)
      const turn = yield* Effect.fork(ask("s"))
      yield* called
      yield* sessions.interrupt("s")
      expect(yield* Fiber.join(turn)).toMatchObject({ finishReason: "aborted" })
    })
  )
})
