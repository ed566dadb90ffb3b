// Format 2 stores a provider's tool inside a reasoning part. The fixture has exports that the release of that format
// wrote, each with the request that it sent next.
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Agent, Sessions } from "rewake"
import { Rewake } from "rewake/node"
import { gateway, refuses } from "./fixtures.js"
import recorded from "./searchesOfFormat2.json"

const dataIn = (lines, type) => lines.map((line) => JSON.parse(line)).find((event) => event.type === type).data

it.scopedLive.each(recorded)("a search by $model in format 2 goes back as it did", ({ model, exported, nextRequest }) =>
  Effect.gen(function* () {
    const { layer, bodies } = yield* gateway(() => refuses("Enough."))
    const agents = [Agent.make({ name: "a", model, settings: dataIn(exported, "request/header").settings })]
    const runtime = yield* Layer.build(Layer.provide(Rewake.layer({ database: ":memory:", agents }), layer))
    const sessions = yield* Effect.provide(Sessions, runtime)
    yield* sessions.import(Stream.make(exported.join("\n")))
    expect((yield* Stream.mkString(sessions.export("s"))).split("\n")).toEqual(
      expect.arrayContaining(exported.slice(1, -1))
    )
    yield* sessions.wait("s", (yield* sessions.prompt("s", { content: "And?" })).id)
    expect(bodies.at(-1).messages ?? bodies.at(-1).input).toEqual(
      JSON.parse(nextRequest).messages ?? JSON.parse(nextRequest).input
    )
  })
)
