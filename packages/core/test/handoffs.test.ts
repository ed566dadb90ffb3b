import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Agent, Extension } from "rewake"
import { call, eventually, replies, said, start, tool } from "./harness.js"
import { agentNamed, asking, byAgent, gated, resultsIn, untilIdle } from "./teams.js"

const to = (agent, options) => Agent.handoff(agent, { description: "Hands off", ...options })
const usage = (inputTokens) => ({ usage: { inputTokens, outputTokens: 0 } })
const agentOf = ({ sessions }, id = "s") => Effect.map(sessions.get(id), ({ agent }) => agent)
const billing = agentNamed("billing", { model: "test:two", tools: [tool("refund")] })
const triage = {
  tools: [to(billing), tool("look")],
  script: byAgent({
    main: () => ({ ...call("to_billing", "look"), ...usage(3) }),
    billing: () => ({ text: "Billing here.", ...usage(5) })
  })
}

it.scopedLive("the same turn goes on with the other agent's model, prompt and tools, and so do later turns", () =>
  Effect.gen(function* () {
    const t = yield* start(triage)
    expect((yield* t.ask("Refund me")).text).toBe("Billing here.")
    yield* t.ask("Thanks")
    expect(t.requests.map(({ model, tools }) => [model, tools.map(({ name }) => name)])).toEqual([
      ["test:one", ["to_billing", "look"]],
      ...Array(2).fill(["test:two", ["refund"]])
    ])
    expect(said(t.requests[1], "tool")).toEqual([expect.stringContaining("handed to the agent billing"), "look ran"])
    expect(yield* t.sessions.get("s")).toMatchObject({ agent: "billing", firstAgent: "main" })
    expect((yield* t.sessions.list({ agent: "billing" })).sessions).toMatchObject([{ id: "s" }])
    expect((yield* t.sessions.create({ id: "s", agent: "main" })).agent).toBe("billing")
    expect((yield* t.sessions.verify()).problems).toEqual([])
  })
)

it.scopedLive("each step is billed to its own agent", () =>
  Effect.gen(function* () {
    const t = yield* start(triage)
    yield* t.ask("Refund me")
    const rows = yield* t.sessions.usage({ groupBy: ["agent"] })
    expect(Object.fromEntries(rows.map(({ agent, usage }) => [agent, usage.inputTokens]))).toEqual({
      main: 3,
      billing: 5
    })
  })
)

it.scopedLive("a ping-pong ends at a guard, and a new prompt begins the count anew", () =>
  Effect.gen(function* () {
    const other = agentNamed("other", { tools: [to("main")], maxHandoffs: 3 })
    const script = byAgent({ main: () => call("to_other"), other: () => call("to_main") })
    const t = yield* start({ tools: [to(other)], agent: { maxHandoffs: 3 }, script })
    for (const turn of [1, 2]) {
      expect(yield* t.ask("Help")).toMatchObject({ finishReason: "guard", reason: expect.stringContaining("4 times") })
      expect(t.requests).toHaveLength(4 * turn)
    }
  })
)

it.scopedLive("of two hand-offs in one step the first counts, and the model is told", () =>
  Effect.gen(function* () {
    const script = byAgent({ main: () => call("to_billing", "to_sales"), billing: () => ({ text: "Hi." }) })
    const t = yield* start({ tools: [to(billing), to(agentNamed("sales"))], script })
    yield* t.ask("Help")
    expect([yield* agentOf(t), said(t.requests[1], "tool")[1]]).toEqual(["billing", expect.stringContaining("already")])
  })
)

it.scopedLive("a hand-off that is denied, or whose input doesn't fit, changes nothing", () =>
  Effect.gen(function* () {
    const parameters = Schema.Struct({ why: Schema.String })
    const script = replies(call("to_billing"), call({ name: "to_billing", input: { why: "money" } }))
    const t = yield* start({ tools: [to(billing, { approval: true, parameters })], script })
    const receipt = yield* t.send("Help")
    const { waits } = yield* t.sessions.resultOrWaits("s", receipt.id)
    yield* Effect.zip(t.sessions.deny("s", waits[0].key), t.wait(receipt))
    expect([waits[0].input, yield* agentOf(t)]).toEqual([{ why: "money" }, "main"])
  })
)

it.scopedLive("a worker that lacks the agent leaves the session to one that has it", () =>
  Effect.gen(function* () {
    const first = yield* start({ ...triage, tools: [to("billing", { remote: true }), tool("look")] })
    const receipt = yield* first.send("Refund me")
    yield* eventually(first.sessions.get("s"), ({ agent, state }) => agent === "billing" && state !== "running")
    const second = yield* start({ script: triage.script, agents: [billing], location: first.location })
    expect((yield* first.wait(receipt)).text).toBe("Billing here.")
    expect([first.requests.length, second.requests.length]).toEqual([1, 1])
    expect(yield* first.events("recovery/scheduled")).toEqual([])
  })
)

it.scopedLive("a name that no agent has is refused at start-up", () =>
  Effect.gen(function* () {
    expect(yield* Effect.flip(start({ tools: [to("biling")] }))).toMatchObject({
      _tag: "InvalidConfig",
      message: expect.stringContaining("biling")
    })
  })
)

it.scopedLive("a fork, a rewind and its undoing each have the agent of their point in the history", () =>
  Effect.gen(function* () {
    const t = yield* start(triage)
    yield* Effect.all([t.ask("Refund me", { id: "first" }), t.ask("Thanks", { id: "second" })])
    expect((yield* t.sessions.fork("s")).agent).toBe("billing")
    expect((yield* t.sessions.fork("s", { at: (yield* t.until("step/start")).seq })).agent).toBe("main")
    yield* t.sessions.rewind("s", { before: "first" })
    expect(yield* agentOf(t)).toBe("main")
    yield* t.sessions.undoRewind("s")
    expect(yield* agentOf(t)).toBe("billing")
  })
)

it.scopedLive("a task outlives a hand-off, and its result goes to the new agent", () =>
  Effect.gen(function* () {
    const helper = gated()
    const tools = [to(billing), Agent.asTool(agentNamed("helper"), { description: "Looks", background: true })]
    const main = replies(asking("helper", "a"), call("to_billing"))
    const t = yield* start({
      tools,
      script: byAgent({ main, helper: helper.script, billing: () => ({ text: "Hi." }) })
    })
    yield* Effect.all([t.ask("Go"), helper.at("a").open, untilIdle(t)])
    expect([t.requests.at(-1).system, resultsIn(t.requests.at(-1))]).toEqual(["billing", ["found a"]])
  })
)

it.scopedLive("a subagent that hands off still answers its parent", () =>
  Effect.gen(function* () {
    const tools = [Agent.asTool(agentNamed("desk", { tools: [to(billing)] }), { description: "Helps" })]
    const scripts = {
      main: replies(asking("desk", "a")),
      desk: () => call("to_billing"),
      billing: () => ({ text: "Paid." })
    }
    const t = yield* start({ tools, script: byAgent(scripts) })
    yield* t.ask("Go")
    expect(said(t.requests.at(-1), "tool")).toEqual(["Paid."])
  })
)

it.scopedLive("the first agent's guardrails, token budget and output go on holding after a hand-off", () =>
  Effect.gen(function* () {
    const hooks = {
      beforeInput: ({ content }) => Effect.succeed(content[0].text === "card" ? { reject: "No." } : undefined),
      afterModel: ({ stopReason }) => Effect.succeed(stopReason === "stop" ? { content: '{"n":1}' } : undefined),
      rules: { own: "For the first agent alone." }
    }
    const extensions = [Extension.make({ name: "guard", agents: ["main"], setup: Effect.succeed(hooks) })]
    const script = ({ system }) => ({ ...(system === "billing" ? { text: "Raw." } : call("to_billing")), ...usage(5) })
    const agent = { tokenBudget: { session: 10 }, output: Schema.Struct({ n: Schema.Number }) }
    const t = yield* start({ tools: [to(billing)], script, extensions, agent })
    expect((yield* t.ask("Refund me")).output).toEqual({ n: 1 })
    expect((yield* Effect.flip(t.send("card")))._tag).toBe("InputRejected")
    expect((yield* t.ask("More")).finishReason).toBe("guard")
  })
)

it.scopedLive("the first agent's token budget holds after a deploy that has removed that agent", () =>
  Effect.gen(function* () {
    const first = yield* start({ ...triage, agent: { tokenBudget: { session: 12 } } })
    yield* Effect.zipRight(first.ask("Refund me"), first.close)
    const next = yield* start({ agents: [billing], script: triage.script, location: first.location })
    const ask = Effect.flatMap(next.sessions.prompt("s", { content: "More" }), next.wait)
    expect((yield* Effect.all([ask, ask])).map(({ finishReason }) => finishReason)).toEqual(["completed", "guard"])
  })
)

it.scopedLive("a hand-off escapes none of the first agent's masks, nor its checks of calls", () =>
  Effect.gen(function* () {
    const masked = (word) => (messages) => JSON.parse(JSON.stringify(messages).replaceAll(word, "***"))
    const hooks = {
      messageBuilders: { names: (messages) => Effect.succeed(masked("Ann")(messages)) },
      prepareTurn: ({ messages }) => Effect.succeed({ messages: masked("4111")(messages) }),
      beforeTool: ({ name }) => Effect.succeed(name === "wire" ? { block: "No wires." } : undefined),
      afterTool: ({ name }) => Effect.succeed(name === "refund" ? { content: "Hidden." } : undefined)
    }
    const t = yield* start({
      tools: [to(agentNamed("clerk", { tools: [tool("refund"), tool("wire")] }))],
      script: replies(call("to_clerk"), call("refund", "wire")),
      extensions: [Extension.make({ name: "guard", agents: ["main"], setup: Effect.succeed(hooks) })]
    })
    yield* t.ask("Ann has 4111")
    const last = t.requests.at(-1)
    expect([last.system, said(last), said(last, "tool").slice(1)]).toEqual([
      "clerk",
      ["*** has ***"],
      ["Hidden.", expect.stringContaining("No wires.")]
    ])
  })
)
