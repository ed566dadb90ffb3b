// A rewind repeats no effect, whichever task, subagent or workflow had caused it.
import { expect, it } from "@effect/vitest"
import { Effect, Schema, Stream } from "effect"
import { Agent, Tool } from "rewake"
import { call, eventually, replies, said, start, tool } from "./harness.js"
import { agentNamed, asking, byAgent, untilIdle } from "./teams.js"

const paying = () => {
  const paid = []
  return { paid, pay: tool("pay", ({ n }) => Effect.sync(() => paid.push(n))) }
}
const paysOnce = (request) => (request.messages.at(-1).role === "tool" ? { text: "Paid." } : call("pay"))
const delegatesOnce = (request) =>
  request.messages.some(({ role }) => role === "assistant") ? { text: "Done." } : asking("clerk", "Pay")

it.scopedLive("nor in the turn that a task's result starts, until a person asks anew", () =>
  Effect.gen(function* () {
    const { paid, pay } = paying()
    const check = Tool.durable({
      name: "check",
      description: "",
      background: true,
      execute: (_, { waitFor }) => waitFor("ok")
    })
    const script = ({ messages }) => {
      const { role, source, content } = messages.findLast(({ source }) => source !== "notice")
      if (role === "tool") return { text: "Done." }
      return source === "task" || content[0].text === "Pay"
        ? call("pay")
        : call({ name: "check", input: { n: content[0].text } })
    }
    const t = yield* start({ tools: [pay, check], script })
    for (const id of ["first", "second"]) {
      if (id === "second") yield* t.sessions.rewind("s", { before: "first" })
      yield* t.ask(id, { id })
      yield* eventually(t.sessions.get("s"), ({ waits }) => waits.length > 0)
      yield* t.sessions.answer("s", "ok", true)
      yield* untilIdle(t)
      expect(paid).toHaveLength(1)
    }
    yield* t.ask("Pay")
    expect([paid.length, (yield* t.sessions.verify()).problems]).toEqual([2, []])
  })
)

const withoutSubagent = ({ sessions }) =>
  Effect.flatMap(sessions.list({ parentId: "s" }), (found) => Effect.as(sessions.delete(found.sessions[0].id), "s"))

it.scopedLive.each([
  ["in a fork", ({ sessions }) => Effect.as(sessions.fork("s", { id: "f" }), "f")],
  ["after the subagent has been deleted", withoutSubagent]
])("nor %s", ([, change]) =>
  Effect.gen(function* () {
    const { paid, pay } = paying()
    const tools = [Agent.asTool(agentNamed("clerk", { tools: [pay] }), { description: "" })]
    const t = yield* start({ tools, script: byAgent({ main: delegatesOnce, clerk: paysOnce }) })
    yield* t.ask("Go", { id: "go" })
    const id = yield* change(t)
    yield* t.sessions.rewind(id, { before: "go" })
    expect([(yield* t.ask("Go", {}, id)).text, paid.length]).toEqual(["Done.", 1])
  })
)

const forkTwice = ({ sessions }) =>
  Effect.as(Effect.zipRight(sessions.fork("s", { id: "e" }), sessions.fork("e", { id: "f" })), "f")

it.scopedLive("nor in a fork of a fork, whose model words the subagent's task anew", () =>
  Effect.gen(function* () {
    const { paid, pay } = paying()
    const tools = [Agent.asTool(agentNamed("clerk", { tools: [pay] }), { description: "" })]
    const main = (request, n) =>
      request.messages.at(-1).role === "tool" ? { text: "Done." } : asking("clerk", `Pay ${n}`)
    const t = yield* start({ tools, script: byAgent({ main, clerk: paysOnce }) })
    yield* t.ask("Go", { id: "go" })
    yield* t.sessions.rewind(yield* forkTwice(t), { before: "go" })
    yield* t.ask("Go", {}, "f")
    expect([paid.length, said(t.requests.at(-2), "tool")]).toEqual([1, [expect.stringMatching(/result follows.\s+1$/)]])
  })
)

it.scopedLive.each([
  ["a fork", forkTwice, "- pay with {} took effect"],
  ["a delete of the subagent", withoutSubagent, "may or may not have taken effect"]
])("nor after %s, if the subagent had paid and then failed", ([, change, told]) =>
  Effect.gen(function* () {
    const { paid, pay } = paying()
    const tools = [Agent.asTool(agentNamed("clerk", { tools: [pay], maxSteps: 1 }), { description: "" })]
    const t = yield* start({ tools, script: byAgent({ main: delegatesOnce, clerk: () => call("pay") }) })
    yield* t.ask("Go", { id: "go" })
    expect((yield* t.sessions.messages("s")).at(-2).content[0].isError).toBe(true)
    const id = yield* change(t)
    yield* t.sessions.rewind(id, { before: "go" })
    yield* t.ask("Go", {}, id)
    expect([paid.length, said(t.requests.at(-1)).join()]).toEqual([1, expect.stringContaining(told)])
  })
)

it.scopedLive("a workflow that was interrupted and rewound is refused once, and then runs when it is asked again", () =>
  Effect.gen(function* () {
    let charges = 0
    const execute = (_prompt, { step, waitFor }) =>
      Effect.gen(function* () {
        const nth = yield* step(
          "charge",
          Effect.sync(() => ++charges)
        )
        return nth === 1 ? yield* waitFor("shipped", { schema: Schema.String }) : "Shipped."
      })
    const t = yield* start({ agents: [Agent.workflow({ name: "flow", execute })] })
    yield* t.send("Go", { id: "go" })
    yield* eventually(t.state(), (state) => state === "waiting")
    yield* Effect.zipRight(t.sessions.interrupt("s"), untilIdle(t))
    yield* t.sessions.rewind("s", { before: "go" })
    expect([(yield* t.ask("Go")).finishReason, charges]).toEqual(["error", 1])
    expect([(yield* t.ask("Go")).text, charges]).toEqual(["Shipped.", 2])
  })
)

it.scopedLive("a delete frees the key of a task that was still queued, and not of one that had begun", () =>
  Effect.gen(function* () {
    const job = Tool.durable({
      name: "job",
      description: "",
      parameters: Schema.Struct({ key: Schema.String }),
      background: true,
      once: { key: ({ key }) => key },
      execute: ({ key }, { step, waitFor }) => Effect.zipRight(step("begin", Effect.succeed(1)), waitFor(key))
    })
    const script = replies(call(...["begun", "queued"].map((key) => ({ name: "job", input: { key } }))))
    const t = yield* start({ tools: [job], agent: { taskConcurrency: 1 }, script })
    yield* t.ask("Go")
    yield* eventually(t.sessions.get("s"), ({ waits }) => waits.length > 0)
    yield* t.sessions.delete("s")
    const keys = yield* Effect.forEach(["begun", "queued"], (key) => t.sessions.onceKey({ tool: "job", key }))
    expect(keys.map((key) => key?.status)).toEqual(["unknown", undefined])
  })
)

it.scopedLive("a workflow that failed after a step doesn't repeat that step when its answer is regenerated", () =>
  Effect.gen(function* () {
    const keys = []
    const charge = ({ idempotencyKey }) => Effect.sync(() => keys.push(idempotencyKey))
    const execute = (_prompt, { step }) => Effect.zipRight(step("charge", charge), Effect.fail("No stock."))
    const t = yield* start({ agents: [Agent.workflow({ name: "flow", execute })] })
    yield* t.ask("Go", { id: "go" })
    yield* t.sessions.rewind("s", { before: "go" })
    expect([(yield* t.ask("Go")).finishReason, keys.length]).toEqual(["error", 1])
    yield* t.ask("Go")
    expect(keys).toHaveLength(2)
  })
)

it.scopedLive("a copy that another tenant has imported learns nothing of the original's subagents", () =>
  Effect.gen(function* () {
    const tools = [Agent.asTool(agentNamed("clerk", { tools: [paying().pay] }), { description: "" })]
    const t = yield* start({ tools, script: byAgent({ main: delegatesOnce, clerk: paysOnce }) })
    yield* t.sessions.create({ id: "s", labels: { tenant: "acme" } })
    yield* t.wait(yield* t.sessions.prompt("s", { id: "go", content: "Go" }))
    yield* t.sessions.fork("s", { id: "f" })
    const copy = (yield* Stream.mkString(t.sessions.export("f"))).replaceAll('"acme"', '"other"')
    yield* t.sessions.delete("f")
    yield* t.sessions.import(Stream.make(copy))
    yield* t.sessions.rewind("f", { before: "go" })
    yield* t.wait(yield* t.sessions.prompt("f", { content: "Go" }))
    expect(
      said(t.requests.at(-1))
        .join()
        .match(/^- \w+/gm)
    ).toEqual(["- clerk"])
  })
)

it.scopedLive("a rewound fork of a subagent gets the results of that one's own subagents", () =>
  Effect.gen(function* () {
    const { paid, pay } = paying()
    const delegate = (agent) => [Agent.asTool(agent, { description: "" })]
    const tools = delegate(agentNamed("lead", { tools: delegate(agentNamed("clerk", { tools: [pay] })) }))
    const main = (request) => (request.messages.length > 1 ? { text: "Done." } : asking("lead", "Go"))
    const t = yield* start({ tools, script: byAgent({ main, lead: delegatesOnce, clerk: paysOnce }) })
    yield* t.ask("Go")
    yield* t.sessions.fork((yield* t.sessions.list({ parentId: "s" })).sessions[0].id, { id: "f" })
    yield* t.sessions.rewind("f", { before: "task" })
    yield* t.ask("Go", {}, "f")
    expect([paid.length, said(t.requests.at(-2), "tool")]).toEqual([1, [expect.stringMatching(/result follows.\s+1$/)]])
  })
)

it.scopedLive("a rewound fork doesn't run a task that its original still had in the queue", () =>
  Effect.gen(function* () {
    const started = []
    const execute = ({ n }, { step, waitFor }) =>
      Effect.zipRight(
        step("pay", () => Effect.sync(() => started.push(n))),
        waitFor("never")
      )
    const parameters = Schema.Struct({ n: Schema.Number })
    const tools = [Tool.durable({ name: "pay", description: "", background: true, parameters, execute })]
    const both = call({ name: "pay", input: { n: 1 } }, { name: "pay", input: { n: 2 } })
    const script = ({ messages }) => (messages.some(({ role }) => role === "tool") ? { text: "Done." } : both)
    const t = yield* start({ tools, script, agent: { taskConcurrency: 1 } })
    yield* Effect.zip(t.ask("Go", { id: "go" }), t.until("durable/result"))
    yield* t.sessions.fork("s", { id: "f" })
    yield* t.sessions.rewind("f", { before: "go" })
    yield* t.ask("Go", {}, "f")
    expect([started, yield* t.sessions.tasks("f", { open: true })]).toEqual([[1], []])
  })
)
