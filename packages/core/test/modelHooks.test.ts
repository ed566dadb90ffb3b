// The hooks around a model call, and that nothing leaves or is stored past them.
import { expect, it } from "@effect/vitest"
import { Chunk, Effect, Fiber, Schema, Stream, TestClock } from "effect"
import { Agent, Extension, ModelError } from "rewake"
import { call, eventually, gate, replies, said, start, textOf, tool } from "./harness.js"

const hooks = (contributions, agents) => ({
  extensions: [Extension.make({ name: "guard", agents, setup: Effect.succeed(contributions) })]
})
const user = (text) => ({ role: "user", content: [{ type: "text", text }] })
const card = "4111-1111"
const masked = (text) => text.replaceAll(card, "[card]")
const exported = ({ sessions }) => Effect.map(Stream.runCollect(sessions.export({ all: true })), Chunk.join(""))

const screening = (agents) =>
  hooks(
    {
      events: [Extension.event({ type: "a/b", schema: Schema.Number })],
      beforeInput: (input) =>
        Effect.sync(() => {
          if (textOf(input) === "throw") throw new Error("The filter is down.")
          return textOf(input).includes("secret") ? { reject: "No secrets." } : { content: masked(textOf(input)) }
        })
    },
    agents
  )

it.scopedLive("a rejected input is never stored, by whichever door it comes", () =>
  Effect.gen(function* () {
    const app = yield* start(screening())
    const { sessions } = app
    yield* app.ask("Hi", { id: "first" })
    const content = "the secret"
    for (const sending of [
      sessions.prompt("s", { content }),
      sessions.ingest("s", { type: "a/b", data: 1, input: { content } }),
      sessions.schedule("s", { id: "x", cron: "* * * * *", timeZone: "UTC", content }),
      sessions.restore("s", [user(content)]),
      sessions.compact("s", { instructions: content }),
      sessions.create({ id: "other", messages: [user(content)] })
    ])
      expect(yield* Effect.flip(sending)).toMatchObject({ _tag: "InputRejected", reason: "No secrets." })
    expect(yield* Effect.flip(app.send("throw"))).toMatchObject({ _tag: "InputRejected", failed: true })
    expect(yield* exported(app)).not.toMatch(/secret|throw|other/)
    expect(app.requests.length).toBe(1)
  })
)

it.scopedLive("a changed input is stored as changed, and sending it again is a repeat", () =>
  Effect.gen(function* () {
    const app = yield* start(screening())
    const receipt = yield* app.send(`Pay with ${card}`, { id: "i" })
    expect(yield* app.send(`Pay with ${card}`, { id: "i" })).toEqual(receipt)
    yield* app.wait(receipt)
    expect(app.requests.map((request) => said(request))).toEqual([["Pay with [card]"]])
    expect(yield* exported(app)).not.toContain(card)
  })
)

it.scopedLive("a worker screens the inputs of a process that lacks the hook", () =>
  Effect.gen(function* () {
    const front = yield* start({ worker: false })
    const rejected = yield* front.send("the secret", { delivery: "queue" })
    const changed = yield* front.send(card, { delivery: "queue" })
    const worker = yield* start({ ...screening(), location: front.location })
    expect((yield* worker.wait(changed)).finishReason).toBe("completed")
    expect(yield* worker.wait(rejected)).toMatchObject({ finishReason: "cancelled", reason: /No secrets/ })
    expect(worker.requests.map((request) => said(request))).toEqual([["[card]"]])
  })
)

it.scopedLive("a hook for other agents leaves an input alone", () =>
  Effect.gen(function* () {
    const agents = ["main", "strict"].map((name) => Agent.make({ name, model: "test:one" }))
    const { ask } = yield* start({ agents, ...screening(["strict"]) })
    expect((yield* ask("the secret")).text).toBe("Done.")
  })
)

it.scopedLive("beforeModel sees every attempt: retries, fallbacks and summaries", () =>
  Effect.gen(function* () {
    const seen = []
    const beforeModel = ({ purpose, model, attempt }, { labels }) =>
      Effect.sync(() => void seen.push(`${purpose} ${model} ${attempt} ${labels.tenant}`))
    const down = new ModelError({ kind: "transient", detail: "Down.", retryAfterMs: 0 })
    const { sessions } = yield* start({
      ...hooks({ beforeModel }),
      agent: { maxRetries: 1, fallbackModels: ["test:two"] },
      script: ({ model }, { purpose }) => (model === "test:one" && purpose === "step" ? down : { text: "Done." })
    })
    yield* sessions.create({ id: "s", labels: { tenant: "a" } })
    yield* sessions.wait("s", (yield* sessions.prompt("s", { content: "Go" })).id)
    yield* sessions.compact("s")
    expect(seen).toEqual(["step test:one 1 a", "step test:one 2 a", "step test:two 3 a", "compaction test:one 1 a"])
  })
)

it.scopedLive.each([
  ["stops", () => Effect.succeed({ stop: "Not today." }), "guard", /Not today/],
  ["fails", () => Effect.fail(new Error("Broken.")), "error", /Broken/],
  ["answers nonsense", () => Effect.succeed({ stp: "Not today." }), "error", /stp/]
])("when beforeModel %s, no request leaves", ([, beforeModel, finishReason, reason]) =>
  Effect.gen(function* () {
    const { ask, requests } = yield* start(hooks({ beforeModel }))
    expect([yield* ask("Go"), requests]).toMatchObject([{ finishReason, reason: expect.stringMatching(reason) }, []])
  })
)

it.scoped("waitUntil puts a call off with no claim, across a restart", () =>
  Effect.gen(function* () {
    const later = hooks({ beforeModel: () => Effect.succeed({ waitUntil: new Date(60_000) }) })
    const first = yield* start(later)
    const receipt = yield* first.send("Go")
    expect((yield* first.until("wait/started")).data.kind).toBe("hook")
    yield* eventually(first.sessions.active, (active) => active.length === 0)
    yield* first.crash
    const second = yield* start({ ...later, location: first.location })
    expect([yield* second.state(), second.requests]).toEqual(["waiting", []])
    yield* TestClock.adjust(61_000)
    expect((yield* second.wait(receipt)).text).toBe("Done.")
  })
)

it.scopedLive("afterModel sees a response before anybody else, and its text is not streamed", () =>
  Effect.gen(function* () {
    const [model, heard] = [gate(), []]
    const afterModel = (response) => Effect.succeed({ content: masked(textOf(response)) })
    const script = () => Effect.as(model.pass, { text: `It is ${card}.`, usage: { outputTokens: 5 } })
    const app = yield* start({ ...hooks({ afterModel }), script })
    const receipt = yield* app.send("Go")
    const following = yield* app.sessions.events("s", { follow: true, deltas: true }).pipe(
      Stream.takeUntil(({ type }) => type === "turn/end"),
      Stream.runForEach((event) => Effect.sync(() => heard.push(event))),
      Effect.fork
    )
    yield* eventually(Effect.succeed(heard), ({ length }) => length > 0)
    yield* Effect.zipRight(model.open, Fiber.join(following))
    expect(yield* app.wait(receipt)).toMatchObject({ text: "It is [card].", usage: { outputTokens: 5 } })
    expect(JSON.stringify(heard) + (yield* exported(app))).not.toContain(card)
  })
)

it.scopedLive("an interrupt stores no text that afterModel has yet to see", () =>
  Effect.gen(function* () {
    const model = gate()
    const script = (_, { onDelta }) =>
      Effect.zipRight(Effect.succeed(onDelta({ kind: "text", text: card })), model.pass)
    const app = yield* start({ ...hooks({ afterModel: () => Effect.void }), script })
    const receipt = yield* app.send("Go")
    yield* Effect.zipRight(model.reached, app.sessions.interrupt("s"))
    expect((yield* app.wait(receipt)).usage).toMatchObject({ estimated: true, outputTokens: 3 })
    expect(yield* exported(app)).not.toContain(card)
  })
)

it.scopedLive("a response that is sent back runs no tool, is billed, and is asked for again three times at most", () =>
  Effect.gen(function* () {
    const afterModel = ({ stopReason }) => Effect.succeed(stopReason === "stop" ? undefined : { retry: "No tools." })
    const script = (request) => ({
      ...(said(request).at(-1).includes("No tools.") && said(request)[0] === "Learn" ? { text: "OK" } : call("t")),
      usage: { inputTokens: 10 }
    })
    const { ask, events } = yield* start({ ...hooks({ afterModel }), script, tools: [tool("t")] })
    expect(yield* ask("Learn")).toMatchObject({ text: "OK", usage: { inputTokens: 20 } })
    expect(yield* ask("Persist", {}, "t")).toMatchObject({ finishReason: "guard", usage: { inputTokens: 40 } })
    expect([yield* events("tool/call"), yield* events("tool/call", "t")]).toEqual([[], []])
  })
)

const maskAll = (messages) => JSON.parse(masked(JSON.stringify(messages)))

it.scopedLive.each([
  ["a message builder", { messageBuilders: { mask: (messages) => Effect.succeed(maskAll(messages)) } }],
  ["prepareTurn", { prepareTurn: ({ messages }) => Effect.succeed({ messages: maskAll(messages) }) }],
  [
    "a builder that drops a message",
    { messageBuilders: { drop: (messages) => Effect.succeed(messages.filter((each) => !textOf(each).includes(card))) } }
  ]
])("what %s hides from a step is hidden from a summary", ([, contributions]) =>
  Effect.gen(function* () {
    const sent = []
    const script = (request) => sent.push(JSON.stringify(request)) && { text: "Done." }
    const { sessions, ask, events } = yield* start({ ...hooks(contributions), script })
    for (const prompt of ["Hello", `My card is ${card}`, "Thanks", "Bye"]) yield* ask(prompt)
    yield* sessions.compact("s")
    expect([(yield* events("history/replaced")).length, sent.length]).toEqual([1, 5])
    expect(sent.join()).not.toContain(card)
  })
)

it.scopedLive("afterTool sees a subagent's answer, even after a crash in the hook", () =>
  Effect.gen(function* () {
    const hook = gate()
    const family = (before) => ({
      ...hooks({ afterTool: ({ result }) => Effect.as(before, { content: masked(textOf(result)) }) }),
      tools: [Agent.asTool(Agent.make({ name: "helper", model: "test:helper" }), { description: "Helps." })],
      script: (request) =>
        request.model === "test:helper"
          ? { text: `Found ${card}` }
          : replies(call({ name: "helper", input: { prompt: "Find it." } }))(request)
    })
    const first = yield* start(family(hook.pass))
    const receipt = yield* first.send("Go")
    yield* Effect.zipRight(hook.reached, first.crash)
    const second = yield* start({ ...family(Effect.void), location: first.location })
    yield* second.wait(receipt)
    expect(second.requests.map((request) => said(request, "tool"))).toEqual([["Found [card]"]])
    expect(JSON.stringify(yield* second.log())).not.toContain(card)
  })
)

it.scopedLive("a worker runs the hooks that the sender lacked, and the title keeps nothing that they took out", () =>
  Effect.gen(function* () {
    const other = Extension.make({ name: "other", setup: Effect.succeed({ beforeInput: () => Effect.void }) })
    const front = yield* start({ worker: false, extensions: [other] })
    const receipts = [yield* front.send("the secret", {}, "a"), yield* front.send(card, {}, "b")]
    const worker = yield* start({ extensions: [other, ...screening().extensions], location: front.location })
    yield* Effect.forEach(receipts, worker.wait)
    expect((yield* worker.sessions.list()).sessions.map(({ title }) => title)).toEqual(["[card]", undefined])
    expect(worker.requests.map((request) => said(request))).toEqual([["[card]"]])
  })
)

it.scopedLive("an input that was acknowledged gets its receipt again while the hook is down", () =>
  Effect.gen(function* () {
    let answer = Effect.void
    const { send } = yield* start(hooks({ beforeInput: () => answer }))
    const receipt = yield* send("Hi", { id: "i" })
    answer = Effect.fail("Down.")
    expect(yield* send("Hi", { id: "i" })).toEqual(receipt)
    expect((yield* Effect.flip(send("Other", { id: "i" })))._tag).toBe("InputConflict")
  })
)

it.scopedLive.each([
  [`Not ${card}`, "Not [card]"],
  ["It is secret", "left out"]
])("the reason %j for a denial is screened, and the denial stands", ([reason, told]) =>
  Effect.gen(function* () {
    const tools = [tool("pay", undefined, { approval: true })]
    const app = yield* start({ ...screening(), tools, script: replies(call("pay")) })
    const receipt = yield* app.send("Go")
    const { waits } = yield* app.sessions.resultOrWaits("s", receipt.id)
    yield* Effect.zipRight(app.sessions.deny("s", waits[0].key, reason), app.wait(receipt))
    expect(said(app.requests[1], "tool")).toEqual([expect.stringContaining(told)])
    expect(yield* exported(app)).not.toMatch(/4111|secret|pay ran/)
  })
)
