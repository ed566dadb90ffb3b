import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { EventV2, Registry, SessionInput, SessionProjector, SessionStore, Sessions } from "rewake"
import { RecordingExecution } from "rewake/testing"
import { databaseAt, freshLocation } from "./databases.mjs"

const composed = Sessions.layer.pipe(
  Layer.provideMerge(RecordingExecution.layer),
  Layer.provide([SessionInput.layer, Registry.layer({})]),
  Layer.provide([EventV2.layer, SessionStore.layer]),
  Layer.provide(SessionProjector.layer),
  Layer.provide(Layer.unwrapEffect(Effect.map(Effect.promise(freshLocation), databaseAt)))
)

const scenario = (name, body) =>
  it.effect(name, () =>
    Effect.gen(function* () {
      const sessions = yield* Sessions
      yield* sessions.create({ id: "s" })
      yield* body(sessions, yield* RecordingExecution)
    }).pipe(Effect.provide(composed))
  )

scenario("prompt admits, and wakes unless told not to", function* (sessions, recorded) {
  yield* sessions.prompt("s", { id: "quiet", content: "One", resume: false })
  expect(recorded.wakes).toEqual([])
  yield* sessions.prompt("s", { id: "loud", content: "Two" })
  expect([recorded.wakes, recorded.resumes]).toEqual([["s"], []])
  expect((yield* sessions.inputs("s")).map(({ id }) => id)).toEqual(["quiet", "loud"])
  expect(yield* sessions.messages("s")).toEqual([])
})

scenario("resume resumes without waking", function* (sessions, recorded) {
  yield* sessions.resume("s")
  expect([recorded.wakes, recorded.resumes]).toEqual([[], ["s"]])
})

scenario("interrupt and active delegate", function* (sessions, recorded) {
  recorded.active.add("s")
  yield* sessions.interrupt("s")
  expect([recorded.interrupts, yield* sessions.active]).toEqual([["s"], ["s"]])
})
