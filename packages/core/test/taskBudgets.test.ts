// A session and its tasks spend one `tokenBudget` together.
import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Agent, Tool } from "rewake"
import { call, eventually, gate, start, textOf, tool } from "./harness.js"
import { agentNamed, asking, byAgent, untilIdle } from "./teams.js"

const usage = { outputTokens: 100 }
const info = { maxOutputTokens: 100 }
const helper = agentNamed("helper", { tools: [tool("t")] })
const tools = [
  tool("t"),
  Agent.asTool(helper, { name: "behind", description: "", background: true }),
  Agent.asTool(helper, { description: "" }),
  Tool.durable({ name: "watch", description: "", background: true, execute: (_, { waitFor }) => waitFor("never") })
]
const goesOn = ({ messages }) => ({ ...call({ name: "t", input: { n: messages.length } }), usage })

/** A prompt names the tool to call. */
const obeys = ({ messages }) => {
  const last = messages.at(-1)
  return last.role === "tool" ? { text: "Ok.", usage } : { ...asking(textOf(last), "Go"), usage }
}
const answers = () => ({ text: "Done.", usage })

it.scopedLive.each(["turn", "session"])("a %s and a task that work side by side pass it by one call at most", (scope) =>
  Effect.gen(function* () {
    const main = (request) => (request.messages.length === 1 ? obeys(request) : goesOn(request))
    const script = byAgent({ main, helper: goesOn })
    const t = yield* start({ tools, info, script, agent: { tokenBudget: { [scope]: 950 } } })
    expect((yield* t.ask("behind")).finishReason).toBe("guard")
    yield* untilIdle(t)
    expect(t.requests).toHaveLength(10)
    expect((yield* t.sessions.verify()).problems).toEqual([])
  })
)

it.scopedLive("a task that is left open takes nothing from the budgets of later turns", () =>
  Effect.gen(function* () {
    const held = gate()
    const helping = ({ messages }) => (messages.length === 1 && t.requests.length < 4 ? held.pass : Effect.void)
    const script = byAgent({ main: obeys, helper: (request) => Effect.as(helping(request), answers()) })
    const t = yield* start({ tools, info, script, agent: { tokenBudget: { turn: 350 } } })
    yield* Effect.zip(t.ask("behind"), held.reached)
    for (let turn = 0; turn < 4; turn++) expect((yield* t.ask("helper")).finishReason).toBe("completed")
    const results = (yield* t.sessions.messages("s")).filter(({ role }) => role === "tool").slice(1)
    expect(results.map(({ content }) => textOf(content[0]))).toEqual(Array(4).fill("Done."))
    yield* held.open
  })
)

it.scopedLive("a deploy that raises it, and a fork, go on although a task is still open", () =>
  Effect.gen(function* () {
    const script = byAgent({ main: obeys })
    const first = yield* start({ tools, info, script, agent: { tokenBudget: { session: 350 } } })
    const reasons = (t, prompts, id) =>
      Effect.forEach(prompts, (prompt) => Effect.map(t.ask(prompt, {}, id), (r) => r.finishReason))
    expect(yield* reasons(first, ["watch", "t", "t"])).toEqual(["completed", "completed", "guard"])
    yield* first.sessions.fork("s", { id: "f" })
    expect(yield* reasons(first, ["t"], "f")).toEqual(["completed"])
    yield* first.close
    const second = yield* start({
      tools,
      info,
      script,
      location: first.location,
      agent: { tokenBudget: { session: 900 } }
    })
    expect(yield* reasons(second, ["t"])).toEqual(["completed"])
  })
)

/** The helper makes six calls, and is then held in its seventh. After that, both agents go on until they are stopped. */
const spendsFirst = Effect.fnUntraced(function* (tokenBudget, prompt = "behind", hold = (pass) => pass) {
  const [ready, held] = [gate(), gate()]
  const helping = (request) => Effect.as(request.messages.length === 13 ? hold(held.pass) : ready.pass, goesOn(request))
  const main = (request) => (request.messages.length === 1 ? obeys(request) : busy ? goesOn(request) : answers())
  let busy = false
  const options = { tools, info, script: byAgent({ main, helper: helping }), agent: { tokenBudget } }
  const t = yield* start(options)
  const receipt = yield* t.send(prompt, { id: "first" })
  yield* Effect.all([prompt === "behind" ? t.wait(receipt) : Effect.void, ready.open, held.reached])
  busy = true
  return { ...t, held, options, receipt, child: (yield* t.sessions.list({ parentId: "s" })).sessions[0].id }
})

it.scopedLive.each(["behind", "helper"])("a turn is not charged for the %s that an interrupt has stopped", (prompt) =>
  Effect.gen(function* () {
    const t = yield* spendsFirst({ turn: 1050 }, prompt, Effect.uninterruptible)
    const before = t.requests.length
    yield* t.sessions.interrupt("s")
    const next = yield* t.send("Next")
    yield* Effect.zip(t.until("turn/start", 2), t.held.open)
    expect((yield* t.wait(next)).finishReason).toBe("guard")
    expect(t.requests.length - before).toBe(11)
  })
)

it.scopedLive("nor for an earlier turn's task that ends in it", () =>
  Effect.gen(function* () {
    const [helping, leading] = [gate(), gate()]
    const main = (request) => {
      const { length } = request.messages
      if (length < 4) return obeys(request)
      return Effect.as(length === 5 ? leading.pass : Effect.void, goesOn(request))
    }
    const script = byAgent({
      main,
      helper: () => Effect.as(helping.pass, { text: "Done.", usage: { outputTokens: 300 } })
    })
    const t = yield* start({ tools, info, script, agent: { tokenBudget: { turn: 550 } } })
    yield* t.ask("behind")
    const next = yield* t.send("Next")
    yield* Effect.all([leading.reached, helping.open, t.until("task/ended"), leading.open])
    expect((yield* t.wait(next)).reason).toContain("used 600 tokens")
    expect(t.requests).toHaveLength(3 + 6)
  })
)

it.scopedLive("a subagent that is deleted at work gives nothing back", () =>
  Effect.gen(function* () {
    const t = yield* spendsFirst({ session: 1050 }, "helper")
    const before = t.requests.length
    yield* t.sessions.delete(t.child)
    expect(yield* t.wait(t.receipt)).toMatchObject({ finishReason: "guard", usage: { outputTokens: 1100 } })
    expect([t.requests.length - before, (yield* t.sessions.verify()).problems]).toEqual([4, []])
  })
)

it.scopedLive.each(["turn", "session"])("an imported task has only what was left for its %s", (scope) =>
  Effect.gen(function* () {
    const t = yield* spendsFirst({ [scope]: 1050 })
    yield* t.sessions.fork("s", { id: "f" })
    const lines = yield* Stream.runCollect(t.sessions.export({ all: true }))
    yield* Effect.zip(t.crash, t.held.open)
    const other = yield* start(t.options)
    for (const isAgain of [false, true]) {
      if (isAgain) yield* Effect.forEach(["s", "f"], (id) => other.sessions.delete(id))
      yield* other.sessions.import(Stream.fromIterable(lines))
    }
    yield* other.sessions.resume("s")
    yield* eventually(other.sessions.get("s"), ({ openTasks }) => openTasks === 0)
    yield* untilIdle(other)
    expect(other.requests).toHaveLength(3)
  })
)

it.scopedLive("a crash in the turn of a task's result doesn't begin the count anew", () =>
  Effect.gen(function* () {
    const [helping, working] = [gate(), gate()]
    const main = (request) => (request.messages.length < 4 ? obeys(request) : goesOn(request))
    const script = byAgent({ main, helper: () => Effect.as(helping.pass, answers()) })
    const options = { info, script, agent: { tokenBudget: { turn: 550 } } }
    const first = yield* start({
      ...options,
      tools: tools.with(
        0,
        tool("t", () => working.pass)
      )
    })
    yield* Effect.all([first.ask("behind"), helping.open, working.reached, first.crash])
    const second = yield* start({ ...options, tools, location: first.location })
    yield* second.until("guard/tripped")
    expect([first.requests.length, second.requests.length]).toEqual([4, 2])
  })
)
