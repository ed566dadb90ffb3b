// What the turns that tasks' results start keep of the turn that began those tasks.
import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Agent, Extension, Tool } from "rewake"
import { call, gate, replies, said, start, textOf, tool } from "./harness.js"
import { agentNamed, asking, byAgent, gated, resultsIn, untilIdle } from "./teams.js"

/** "start A B" starts a task for each word. `onResult` answers a result, and anything else is repeated. */
const team = Effect.fnUntraced(function* ({ onResult, tools = [], ...options } = {}) {
  const helper = gated()
  const main = (request) => {
    const last = request.messages.at(-1)
    const [word, ...prompts] = textOf(last).split(" ")
    if (last.source === "task") return onResult?.(request) ?? { text: `Told ${resultsIn(request).at(-1)}` }
    return word === "start" ? asking("helper", ...prompts) : { text: last.role === "tool" ? "Ok." : word }
  }
  const background = Agent.asTool(agentNamed("helper"), { description: "Looks", background: true })
  const t = yield* start({
    tools: [background, ...tools],
    script: byAgent({ main, helper: helper.script }),
    ...options
  })
  return { ...t, ...helper, final: (id) => t.sessions.wait("s", id, { tasks: true }) }
})

it.scopedLive("an input's final result is its own, whatever later prompts and their tasks do", () =>
  Effect.gen(function* () {
    const t = yield* team()
    yield* Effect.all([t.ask("start a", { id: "one" }), t.ask("start b", { id: "two" }), t.at("a").open])
    const result = yield* t.final("one")
    yield* t.ask("unrelated", { id: "three" })
    expect([result.text, yield* t.final("one"), (yield* t.final("three")).text]).toEqual([
      "Told found a",
      result,
      "unrelated"
    ])
  })
)

it.scopedLive("the final result of an input whose tasks were interrupted is aborted, and stays so", () =>
  Effect.gen(function* () {
    const t = yield* team()
    yield* Effect.all([t.ask("start a", { id: "one" }), t.sessions.interrupt("s"), t.ask("later")])
    expect(yield* t.final("one")).toMatchObject({ finishReason: "aborted", text: "Ok." })
  })
)

it.scopedLive("the turn of a result owes the typed answer that its prompt asked for", () =>
  Effect.gen(function* () {
    const helper = gated()
    const main = ({ messages }) =>
      messages.length === 1 ? asking("helper", "a") : { text: `{"n":${messages.length}}` }
    const t = yield* team({ script: byAgent({ main, helper: helper.script }) })
    yield* Effect.zip(t.ask("Go", { id: "one", output: Schema.Struct({ n: Schema.Number }) }), helper.at("a").open)
    expect((yield* t.final("one")).output).toEqual({ n: 5 })
  })
)

it.scopedLive("results that began under different metadata each get a turn with their own", () =>
  Effect.gen(function* () {
    const seen = []
    const look = tool("look", (_, { metadata }) => Effect.sync(() => void seen.push(metadata)))
    const t = yield* team({ tools: [look], onResult: () => call("look") })
    const prompts = ["a", "b"].map((word) => [`start ${word}`, { metadata: { role: "guest", word } }])
    yield* Effect.forEach(prompts, (prompt) => t.ask(...prompt))
    yield* Effect.all([t.at("b").reached, t.sessions.pause("s"), t.at("a").open, t.until("task/ended")])
    yield* Effect.all([t.at("b").open, t.until("task/ended", 2), t.sessions.resume("s"), untilIdle(t)])
    expect(seen).toEqual(prompts.map(([, { metadata }]) => metadata))
  })
)

it.scopedLive("answering each of many results uses up no steps", () =>
  Effect.gen(function* () {
    const t = yield* team({ agent: { maxSteps: 2 } })
    yield* t.ask("start a b c d", { id: "one" })
    for (const [n, word] of [..."abcd"].entries()) yield* Effect.zip(t.at(word).open, t.until("turn/end", n + 2))
    expect(yield* t.final("one")).toMatchObject({ finishReason: "completed", text: "Told found d" })
  })
)

it.scopedLive.each([
  ["tokenBudget.turn", { tokenBudget: { turn: 100 } }, []],
  ["maxHandoffs", { maxHandoffs: 2 }, ["pass"]]
])("a result doesn't begin %s anew", ([, limits, more]) =>
  Effect.gen(function* () {
    let n = 0
    const lead = ({ messages }) => ({
      usage: { inputTokens: 20 },
      ...(messages.at(-1).role === "tool"
        ? { text: "Ok." }
        : call({ name: "helper", input: { prompt: `p${n++}` } }, ...more))
    })
    const background = Agent.asTool(agentNamed("helper"), { description: "Looks", background: true })
    const agents = [
      ["one", "two"],
      ["two", "one"]
    ].map(([name, other]) =>
      agentNamed(name, { ...limits, tools: [background, Agent.handoff(other, { name: "pass", description: "" })] })
    )
    const t = yield* team({ agents, script: byAgent({ one: lead, two: lead, helper: () => ({ text: "More." }) }) })
    yield* t.send("Go", { id: "one" })
    expect([(yield* t.final("one")).finishReason, n < 7]).toEqual(["guard", true])
  })
)

it.scopedLive("a background call whose key is in use is told so, and holds up no turn", () =>
  Effect.gen(function* () {
    const execute = (_, { waitFor }) => waitFor("done")
    const job = Tool.durable({ name: "job", description: "", background: true, once: { key: () => 1 }, execute })
    const script = ({ messages }) => (messages.at(-1).role === "tool" ? { text: "Ok." } : call("job"))
    const t = yield* start({ tools: [job], script })
    yield* Effect.zip(t.ask("Go"), t.ask("Again"))
    expect(said(t.requests.at(-1), "tool")[1]).toContain("still running")
  })
)

it.scopedLive("a pause leaves alone a subagent that has ended, while a hook looks at its answer", () =>
  Effect.gen(function* () {
    const hook = gate()
    const t = yield* start({
      tools: [Agent.asTool(agentNamed("helper"), { description: "" })],
      script: byAgent({ main: replies(asking("helper", "Look")), helper: () => ({ text: "Found." }) }),
      extensions: [Extension.make({ name: "slow", setup: Effect.succeed({ afterTool: () => hook.pass }) })]
    })
    const receipt = yield* t.send("Go")
    yield* Effect.all([hook.reached, t.sessions.pause("s"), hook.open, t.until("tool/result")])
    yield* Effect.zipRight(t.sessions.resume("s"), t.wait(receipt))
    expect((yield* t.sessions.list({ parentId: "s" })).sessions).toMatchObject([{ state: "idle" }])
  })
)
