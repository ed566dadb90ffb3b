// No wrong effect, and nothing lost, in ordinary use.
import { expect, it } from "@effect/vitest"
import { Chunk, Effect, Schema, Stream } from "effect"
import { Agent, EventV2, Extension, ModelError, Tool } from "rewake"
import { z } from "zod"
import { call, gate, replies, said, start, tool } from "./harness.js"

const told = ({ requests }) => said(requests.at(-1), "tool")

it.scopedLive("a crash in the model call after a tool is invisible to the model", () =>
  Effect.gen(function* () {
    const [tools, second] = [[tool("refund")], gate()]
    const first = yield* start({ tools, script: replies(call("refund"), () => Effect.as(second.pass, {})) })
    const receipt = yield* first.send("Refund")
    yield* second.reached
    yield* first.crash
    const next = yield* start({ tools, location: first.location })
    yield* next.wait(receipt)
    expect(next.requests).toEqual([first.requests[1]])
    expect(yield* next.events("input/promoted")).toHaveLength(2)
    expect(yield* next.sql`SELECT wake_pending FROM rewake_recoveries`).toEqual([{ wake_pending: 0 }])
  })
)

it.scopedLive("nobody is asked to approve a field that would be dropped", () =>
  Effect.gen(function* () {
    const script = replies(call({ name: "pay", input: { n: 1, dryRun: true } }))
    const runtime = yield* start({ tools: [tool("pay", undefined, { approval: true })], script })
    yield* runtime.ask("Go")
    expect([told(runtime), yield* runtime.events("approval/requested")]).toEqual([
      [expect.stringContaining("dryRun")],
      []
    ])
  })
)

it.scopedLive("an async tool with a zod schema gets checked input and a signal", () =>
  Effect.gen(function* () {
    const execute = async ({ n }, { signal }) => `${n + 1} ${signal.aborted}`
    const add = Tool.make({ name: "add", description: "add", parameters: z.object({ n: z.number() }), execute })
    const script = replies(call({ name: "add", input: { n: 1 } }, { name: "add", input: { n: "1" } }))
    const runtime = yield* start({ tools: [add], script })
    yield* runtime.ask("Go")
    expect(told(runtime)).toEqual(["2 false", expect.stringContaining("are wrong")])
  })
)

it.scopedLive.each([{ n: Schema.Number }, "object", 3])(
  "parameters that are no schema are refused at start-up: %#",
  (parameters) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(start({ tools: [tool("odd", undefined, { parameters })] }))
      expect(error).toMatchObject({ _tag: "InvalidConfig", message: expect.stringContaining("odd") })
    })
)

it.scopedLive("a tool cannot change what is stored through its call's metadata", () =>
  Effect.gen(function* () {
    const meddle = tool("meddle", async (_, { metadata }) => metadata.roles.push("admin"))
    const runtime = yield* start({ tools: [meddle], script: replies(call("meddle"), call("meddle")) })
    yield* runtime.sessions.create({ id: "s", metadata: { roles: [] } })
    yield* runtime.ask("Go")
    expect([told(runtime), (yield* runtime.sessions.get("s")).metadata]).toEqual([["1", "1"], { roles: [] }])
  })
)

it.scopedLive("a summary has the session's settings, and one that is cut off replaces nothing", () =>
  Effect.gen(function* () {
    const [settings, seen] = [{ providerOptions: { test: { region: "eu" } } }, []]
    const script = (request, { purpose }) => {
      if (purpose === "step") return { text: "Words. ".repeat(300) }
      seen.push(request.settings)
      return { text: "The user asked", stopReason: "max-tokens" }
    }
    const { ask, sessions, events } = yield* start({ script, agent: { settings } })
    for (const content of ["One", "Two", "Three"]) yield* ask(content)
    expect(yield* Effect.flip(sessions.compact("s"))).toMatchObject({ _tag: "CompactionFailed" })
    expect([seen[0], yield* events("history/replaced")]).toMatchObject([settings, []])
  })
)

it.scopedLive("an export of all sessions stays whole when one is deleted meanwhile", () =>
  Effect.gen(function* () {
    const { ask, sessions } = yield* start()
    for (const id of ["a", "b", "c"]) yield* ask("Hi", {}, id)
    const deleting = (line) => (line.includes('"sessionId":"a"') ? Effect.ignore(sessions.delete("b")) : Effect.void)
    const lines = yield* Stream.runCollect(Stream.tap(sessions.export({ all: true }), deleting))
    expect(yield* (yield* start()).sessions.import(Stream.fromIterable(Chunk.toArray(lines)))).toEqual(["a", "c"])
  })
)

it.scopedLive("a delete that races the start of a subagent leaves none alive", () =>
  Effect.gen(function* () {
    const helper = Agent.asTool(Agent.make({ name: "helper", model: "test:helper" }), { description: "help" })
    const asked = new Map()
    const script = ({ model, messages }) =>
      model === "test:helper"
        ? Effect.never
        : Effect.as(asked.get(messages[0].content[0].text).pass, call({ name: "helper", input: { prompt: "Help" } }))
    const { send, sessions } = yield* start({ tools: [helper], script })
    for (let turns = 0; turns < 12; turns++) {
      const id = `s${turns}`
      asked.set(id, gate())
      yield* send(id, {}, id)
      yield* Effect.zipRight(asked.get(id).reached, asked.get(id).open)
      yield* Effect.repeatN(
        Effect.promise(() => new Promise(setImmediate)),
        turns
      )
      yield* sessions.delete(id)
    }
    expect((yield* sessions.list()).sessions).toEqual([])
  })
)

it.scopedLive("publish holds an extension's event to its schema, and projects it", () =>
  Effect.gen(function* () {
    const projected = []
    const paid = {
      type: "shop/paid",
      schema: Schema.Struct({ n: Schema.Number }),
      project: (data) => Effect.sync(() => projected.push(data))
    }
    const runtime = yield* start({
      extensions: [Extension.make({ name: "shop", setup: Effect.succeed({ events: [paid] }) })]
    })
    yield* runtime.sessions.create({ id: "s" })
    const publish = (data) =>
      runtime.get(EventV2).publish([{ sessionId: "s", type: "shop/paid", data, ignorable: true }])
    expect(yield* Effect.flip(publish({ n: "one" }))).toMatchObject({ _tag: "InvalidArgument" })
    yield* publish({ n: 1 })
    expect([projected, (yield* runtime.log()).length]).toEqual([[{ n: 1 }], 2])
  })
)

it.scopedLive(
  "a hook that masks old messages has each stored about once, and its requests can be rebuilt and retried",
  () =>
    Effect.gen(function* () {
      const mask = (messages) => Effect.succeed(JSON.parse(JSON.stringify(messages).replaceAll("secret", "hidden")))
      const extensions = [Extension.make({ name: "mask", setup: Effect.succeed({ messageBuilders: { mask } }) })]
      let hasFailed = false
      const script = ({ messages: { length } }) => {
        if (length < 41 || hasFailed)
          return length < 41 ? call({ name: "look", input: { n: length } }) : { text: "Done." }
        hasFailed = true
        return new ModelError({ kind: "transient", detail: "Again.", retryAfterMs: 0 })
      }
      const runtime = yield* start({
        extensions,
        script,
        tools: [tool("look", ({ n }) => Effect.succeed(`secret ${n} ${"x".repeat(3000)}`))]
      })
      yield* runtime.ask("Go")
      expect(JSON.stringify(yield* runtime.events("request/changed")).match(/hidden/g)).toHaveLength(20)
      expect(told(runtime).map((text) => text.slice(0, 6))).toEqual(Array(20).fill("hidden"))
      const rebuilt = yield* Effect.forEach(yield* runtime.events("step/start"), ({ seq }) =>
        runtime.sessions.request("s", seq)
      )
      expect([...rebuilt, rebuilt.at(-1)]).toEqual(runtime.requests)
    })
)
