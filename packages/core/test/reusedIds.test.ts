import { expect, it } from "@effect/vitest"
import { Chunk, Effect, Fiber, Stream } from "effect"
import { Agent, EventV2, Sessions } from "rewake"
import { call, eventually, gate, replies, start, tool } from "./harness.js"

/** Another tenant takes the id, and has a turn under the same input id. */
const takeOver = ({ sessions, wait }) =>
  Effect.gen(function* () {
    yield* sessions.delete("s")
    yield* sessions.create({ id: "s", labels: { tenant: "other" } })
    yield* wait(yield* sessions.prompt("s", { id: "first", content: "SECRET" }))
  })

it.scopedLive(
  "a follower that has fallen behind ends at the delete, and gets nothing of the next session with its id",
  () =>
    Effect.gen(function* () {
      const runtime = yield* start()
      yield* runtime.sessions.create({ id: "s" })
      const pull = yield* Stream.toPull(runtime.sessions.events("s", { follow: true, deltas: true }))
      yield* pull
      yield* takeOver(runtime)
      expect(yield* Effect.flip(pull)).toMatchObject({ value: { _tag: "SessionNotFound" } })
    })
)

it.scopedLive("a follower gets no delta that was streamed for an earlier session with its id", () =>
  Effect.gen(function* () {
    const runtime = yield* start({ worker: false })
    yield* Effect.all([
      runtime.sessions.create({ id: "s" }),
      runtime.sessions.delete("s"),
      runtime.sessions.create({ id: "s" })
    ])
    const pull = yield* Stream.toPull(runtime.sessions.events("s", { follow: true, deltas: true }))
    yield* pull
    const delta = { type: "delta", sessionId: "s", after: 0, step: 1, kind: "progress" }
    runtime.get(EventV2).notify({ ...delta, log: 1, text: "SECRET" })
    runtime.get(EventV2).notify({ ...delta, log: 2, text: "Ours" })
    expect(Chunk.toArray(yield* pull)).toEqual([{ ...delta, text: "Ours" }])
  })
)

it.scopedLive("a wait never gives the result of the next session's input with the same id", () =>
  Effect.gen(function* () {
    const [looking, thawed] = [gate(), gate()]
    const SessionStore = (real) => ({
      ...real,
      result: (...args) => Effect.zipRight(Effect.zipRight(looking.open, thawed.pass), real.result(...args))
    })
    const worker = yield* start()
    yield* worker.send("Mine", { id: "first", resume: false })
    const client = yield* start({ worker: false, wrap: { SessionStore }, location: worker.location })
    const waiting = yield* Effect.fork(client.sessions.wait("s", "first"))
    yield* Effect.all([thawed.reached, takeOver(worker), thawed.open])
    expect((yield* Effect.flip(Fiber.join(waiting)))._tag).toBe("SessionNotFound")
  })
)

it.scopedLive.each(
  Object.entries({
    get: (sessions) => sessions.get("s"),
    messages: (sessions) => sessions.messages("s"),
    inputs: (sessions) => sessions.inputs("s"),
    request: (sessions) => sessions.request("s", 6),
    wait: (sessions) => sessions.wait("s", "first"),
    events: (sessions) => Stream.runDrain(sessions.events("s")),
    export: (sessions) => Stream.runDrain(sessions.export("s")),
    fork: (sessions) => sessions.fork("s"),
    prompt: (sessions) => sessions.prompt("s", { content: "Hi" }),
    answer: (sessions) => sessions.answer("s", "key", 1),
    clear: (sessions) => sessions.clear("s"),
    schedules: (sessions) => sessions.schedules({ sessionId: "s" }),
    verify: (sessions) => sessions.verify({ sessionId: "s" }),
    delete: (sessions) => sessions.delete("s")
  })
)("once pinned, an id that has passed to another session is not found by %s", ([_, act]) =>
  Effect.gen(function* () {
    const runtime = yield* start()
    const { sessions } = runtime
    const checked = gate()
    yield* sessions.create({ id: "s" })
    const acting = yield* Effect.fork(Sessions.pinned(Effect.all([sessions.get("s"), checked.pass, act(sessions)])))
    yield* Effect.all([checked.reached, takeOver(runtime), checked.open])
    expect((yield* Effect.flip(Fiber.join(acting)))._tag).toBe("SessionNotFound")
  })
)

it.scopedLive("a subagent that is imported alone belongs to no stranger that has its parent's id", () =>
  Effect.gen(function* () {
    const helper = Agent.make({
      name: "helper",
      model: "test:helper",
      tools: [tool("pay", undefined, { approval: true })]
    })
    const options = {
      tools: [Agent.asTool(helper, { description: "helper" })],
      script: (request) =>
        replies(call(request.model === "test:helper" ? "pay" : { name: "helper", input: { prompt: "SECRET" } }))(
          request
        )
    }
    const origin = yield* start(options)
    yield* origin.send("Go")
    const { approvals } = yield* eventually(origin.sessions.get("s"), ({ approvals }) => approvals.length > 0)
    const [{ sessionId: child, id }] = approvals

    const { sessions } = yield* start(options)
    yield* sessions.import(origin.sessions.export(child))
    yield* sessions.create({ id: "s", labels: { tenant: "other" } })
    expect(yield* Stream.mkString(sessions.export("s"))).not.toContain("SECRET")
    expect((yield* Effect.flip(sessions.approve("s", id)))._tag).toBe("ApprovalNotFound")
    yield* sessions.delete("s")
    expect(yield* sessions.get(child)).toMatchObject({ parentId: undefined, approvals: [{ id }] })
    expect((yield* sessions.verify()).problems).toEqual([])
  })
)
