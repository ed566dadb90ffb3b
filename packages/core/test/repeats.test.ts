// What keeps a tool that says nothing of itself from taking effect twice.
import { expect, it } from "@effect/vitest"
import { Effect, Schema, Stream } from "effect"
import { Agent, OutcomeUnknown, Tool } from "rewake"
import { call, gate, replies, said, start, textOf, tool } from "./harness.js"
import { agentNamed, asking, byAgent } from "./teams.js"

const refund = (n = 42) => call({ name: "refund", input: { n } })
const lastOf = ({ messages }) => messages.at(-1)
const callsOnce = (request) => (lastOf(request).role === "tool" ? { text: textOf(lastOf(request)) } : refund())
const notices = ({ requests }) =>
  requests
    .at(-1)
    .messages.filter(({ source }) => source === "notice")
    .map(textOf)

const refunds = (first = Effect.void, options = {}) => {
  const keys = []
  const execute = (_input, { idempotencyKey }) =>
    Effect.suspend(() => Effect.as(keys.push(idempotencyKey) === 1 ? first : Effect.void, `Receipt ${keys.length}`))
  return { keys, tools: [tool("refund", execute, options)] }
}

/** The process dies in the first call. `before` runs while that call does. */
const crashed = ({ options, before = () => Effect.void, script = callsOnce, wrap = (tools) => tools } = {}) =>
  Effect.gen(function* () {
    const running = gate()
    const made = refunds(running.pass, options)
    const setup = { tools: wrap(made.tools), script }
    const first = yield* start(setup)
    const receipt = yield* first.send("Go", { id: "go", approvals: options?.approval ? "waive" : undefined })
    yield* Effect.all([running.reached, before(first), first.crash])
    return { keys: made.keys, receipt, runtime: yield* start({ ...setup, location: first.location }) }
  })

it.scopedLive("a repeat of an unknown call is refused until a person has written, and then has the first key", () =>
  Effect.gen(function* () {
    const { keys, receipt, runtime } = yield* crashed()
    expect([(yield* runtime.wait(receipt)).text, keys.length]).toEqual([
      expect.stringContaining("until a person has written"),
      1
    ])
    expect((yield* runtime.ask("It never arrived")).text).toBe("Receipt 2")
    yield* runtime.ask("And once more")
    expect([keys[1] === keys[0], keys[2] === keys[0]]).toEqual([true, false])
  })
)

it.scopedLive.each([
  ["calls", 2],
  ["calls", 3],
  ["subagents", 2],
  ["subagents", 3]
])("of two %s that repeat it side by side, one's success doesn't clear the lost call %i", ([by, lost]) =>
  Effect.gen(function* () {
    let calls = 0
    const [second, third] = [gate(), gate()]
    const execute = () =>
      Effect.suspend(() => {
        const nth = ++calls
        const outcome = nth === 1 || nth === lost ? new OutcomeUnknown({ detail: "No reply." }) : Effect.succeed("Ok")
        return Effect.zipRight({ 2: second.pass, 3: third.pass }[nth] ?? Effect.void, outcome)
      })
    const own = tool("refund", execute)
    const tools = [own, Agent.asTool(agentNamed("clerk", { tools: [own] }), { description: "" })]
    const twice =
      by === "calls" ? call(...Array(2).fill({ name: "refund", input: { n: 42 } })) : asking("clerk", "A", "B")
    const script = byAgent({ main: replies(refund(), { text: "Unsure." }, twice, refund()), clerk: callsOnce })
    const t = yield* start({ tools, script, agent: { loopDetection: false } })
    yield* t.ask("Go")
    const receipt = yield* t.send("Again")
    yield* Effect.all([third.reached, second.open, t.until("tool/result", 2), third.open, t.wait(receipt)])
    expect([calls, said(t.requests.at(-1), "tool").at(-1)]).toEqual([3, expect.stringContaining("until a person")])
  })
)

it.scopedLive("a prompt from before the crash, a resume and a schedule's firing are not a person's word", () =>
  Effect.gen(function* () {
    const before = ({ send }) => send("And then?", { id: "queued", delivery: "queue" })
    const { keys, runtime } = yield* crashed({ before })
    yield* runtime.sessions.wait("s", "queued")
    yield* runtime.sessions.schedule("s", { id: "tick", cron: "* * * * * *", timeZone: "UTC", content: "Tick" })
    yield* runtime.sessions.resume("s")
    yield* runtime.until("turn/end", 4)
    expect(keys).toHaveLength(1)
  })
)

it.scopedLive("a model that insists on a call that timed out ends its turn, and other inputs still run", () =>
  Effect.gen(function* () {
    const { keys, tools } = refunds(Effect.never, { timeout: 20 })
    const runtime = yield* start({ tools, script: ({ messages }) => refund(messages.length === 5 ? 7 : 42) })
    expect([(yield* runtime.ask("Go")).finishReason, keys.length]).toEqual(["guard", 2])
  })
)

it.scopedLive("whoever interrupts a call and writes at once has allowed its repeat", () =>
  Effect.gen(function* () {
    const [running, stopping] = [gate(), gate()]
    const { keys, tools } = refunds(Effect.onInterrupt(running.pass, () => stopping.pass))
    const runtime = yield* start({ tools, script: callsOnce })
    yield* Effect.all([runtime.send("Go"), running.reached, runtime.sessions.interrupt("s"), stopping.reached])
    const receipt = yield* Effect.zipLeft(runtime.send("Do go on"), stopping.open)
    expect([(yield* runtime.wait(receipt)).text, keys]).toEqual(["Receipt 2", [keys[0], keys[0]]])
  })
)

it.scopedLive("the approver of a repeat is warned, and the approval lets it run under the first key", () =>
  Effect.gen(function* () {
    const { keys, tools } = refunds(Effect.never, { timeout: 20, approval: true })
    const runtime = yield* start({
      tools,
      script: ({ messages }) => (messages.length < 5 ? refund() : { text: "Done." })
    })
    const { id } = yield* runtime.send("Go")
    const approve = Effect.flatMap(runtime.sessions.resultOrWaits("s", id), ({ waits: [{ key, reason }] }) =>
      Effect.as(runtime.sessions.approve("s", key), reason)
    )
    expect([yield* approve, yield* approve]).toEqual([undefined, expect.stringContaining("may or may not")])
    yield* runtime.sessions.wait("s", id)
    expect(keys).toEqual([keys[0], keys[0]])
  })
)

it.scopedLive("a tool whose effect the model can inspect may be repeated, and a rewind says nothing of it", () =>
  Effect.gen(function* () {
    const { receipt, runtime } = yield* crashed({ options: { inspectable: true } })
    expect((yield* runtime.wait(receipt)).text).toBe("Receipt 2")
    yield* runtime.sessions.rewind("s", { before: "go" })
    expect([(yield* runtime.ask("Go")).text, notices(runtime)]).toEqual(["Receipt 3", []])
  })
)

it.scopedLive("the steps of a durable call that is repeated get the idempotency keys that they had", () =>
  Effect.gen(function* () {
    const [running, keys] = [gate(), []]
    const step = (call, name) =>
      call.step(name, ({ idempotencyKey }) => (keys.push(idempotencyKey) === 2 ? running.pass : Effect.void))
    const parameters = Schema.Struct({ n: Schema.Number })
    const execute = (_input, call) => Effect.all([step(call, "book"), step(call, "pay")])
    const setup = { tools: [Tool.durable({ name: "refund", description: "", parameters, execute })] }
    const first = yield* start({ ...setup, script: callsOnce })
    const receipt = yield* first.send("Go")
    yield* Effect.zip(running.reached, first.crash)
    const script = (request) => (request.messages.length === 3 ? refund() : callsOnce(request))
    const next = yield* start({ ...setup, script, location: first.location })
    expect((yield* next.wait(receipt)).text).toContain("until a person has written")
    yield* next.ask("Try again")
    expect([keys.slice(2), new Set(keys).size]).toEqual([keys.slice(0, 2), 2])
  })
)

const delegating = {
  wrap: (tools) => [
    Agent.asTool(Agent.make({ name: "clerk", model: "test:one", system: "Clerk", tools }), { description: "" })
  ],
  /** Each prompt goes to two clerks, one after the other. */
  script: (request) => {
    if (request.system === "Clerk")
      return lastOf(request).role === "tool" || request.messages.length > 1
        ? { text: textOf(lastOf(request)) }
        : refund()
    const since = request.messages.length - request.messages.findLastIndex(({ role }) => role === "user")
    return since < 5 ? call({ name: "clerk", input: { prompt: `Try ${since}` } }) : { text: textOf(lastOf(request)) }
  }
}

it.scopedLive("a new subagent can't repeat what an earlier one left unknown", () =>
  Effect.gen(function* () {
    const { keys, receipt, runtime } = yield* crashed(delegating)
    expect([(yield* runtime.wait(receipt)).text, keys.length]).toEqual([
      expect.stringContaining("until a person has written"),
      1
    ])
    yield* runtime.ask("Try again")
    expect([keys[1] === keys[0], keys[2] === keys[0]]).toEqual([true, false])
  })
)

it.scopedLive.each([
  ["its own", { wrap: (tools) => tools, script: callsOnce }, 1],
  ["its subagents'", delegating, 2]
])(
  "after each rewind the model is told of %s calls, and for one turn gets their results",
  ([, { wrap, script }, perTurn]) =>
    Effect.gen(function* () {
      const { keys, tools } = refunds()
      const runtime = yield* start({ tools: wrap(tools), script })
      yield* runtime.ask("Go", { id: "0" })
      for (const n of [1, 2, 3]) {
        yield* runtime.sessions.rewind("s", { before: `${n - 1}` })
        expect((yield* runtime.ask("Go", { id: `${n}` })).text).toMatch(/not done again.*\n\nReceipt 1$/)
        expect(notices(runtime)).toEqual([
          expect.stringContaining('refund with {"n":42} took effect, with the result "Receipt 1"')
        ])
      }
      expect(said({ messages: yield* runtime.sessions.messages("s") })).toEqual(["Go"])
      expect(keys).toHaveLength(perTurn)
      yield* runtime.ask("Once more")
      expect([keys.length, (yield* runtime.sessions.verify()).problems]).toEqual([2 * perTurn, []])
    })
)

it.scopedLive("a turn that fails after a rewind doesn't use up the recorded results", () =>
  Effect.gen(function* () {
    const { keys, tools } = refunds()
    const runtime = yield* start({
      tools,
      script: (request) => (textOf(lastOf(request)) === "Fail" ? { stopReason: "refused" } : callsOnce(request))
    })
    yield* Effect.all([
      runtime.ask("Go", { id: "go" }),
      runtime.sessions.rewind("s", { before: "go" }),
      runtime.ask("Fail"),
      runtime.ask("Go")
    ])
    expect(keys).toHaveLength(1)
  })
)

it.scopedLive("regenerating an answer doesn't allow the repeat of an unknown call", () =>
  Effect.gen(function* () {
    const { keys, receipt, runtime } = yield* crashed()
    yield* Effect.all([runtime.wait(receipt), runtime.sessions.rewind("s", { before: "go" }), runtime.ask("Go")])
    expect([keys.length, notices(runtime)]).toEqual([1, [expect.stringContaining("may or may not")]])
    yield* runtime.ask("It never arrived")
    expect(keys).toEqual([keys[0], keys[0]])
  })
)

it.scopedLive("a fork is told what its original has done since, and one at the end is told nothing", () =>
  Effect.gen(function* () {
    const runtime = yield* start({
      tools: refunds().tools,
      script: (request) => (request.messages.length > 1 ? { text: "Done." } : refund())
    })
    yield* runtime.ask("Go")
    const [{ seq }] = yield* runtime.events("tool/call")
    const toldAt = (at, id) =>
      Effect.map(Effect.zip(runtime.sessions.fork("s", { id, at }), runtime.ask("Hello", {}, id)), () =>
        notices(runtime)
      )
    for (const at of [0, seq])
      expect(yield* toldAt(at, `at ${at}`)).toEqual([expect.stringMatching(/copy of another.*Receipt 1/s)])
    expect(yield* toldAt(undefined, "at the end")).toEqual([])
  })
)

it.scopedLive("a fork of a rewound session, and a fork of that, give the recorded result from their own copy", () =>
  Effect.gen(function* () {
    const { keys, tools } = refunds()
    const { sessions, ask } = yield* start({ tools, script: callsOnce })
    yield* Effect.all([ask("Go", { id: "go" }), sessions.rewind("s", { before: "go" })])
    yield* Effect.all([sessions.fork("s", { id: "fork" }), sessions.fork("fork", { id: "next" }), sessions.delete("s")])
    for (const id of ["fork", "next"]) expect((yield* ask("Go", {}, id)).text).toMatch(/not done again.*\n\nReceipt 1$/)
    expect(keys).toHaveLength(1)
  })
)

/** Forks a session at each seq from that of its last event of a type. Gives the forks' ids. */
const forksFrom = ({ sessions }, id, type) =>
  Effect.gen(function* () {
    const log = [...(yield* Stream.runCollect(sessions.events(id)))]
    return yield* Effect.forEach(log.slice(log.findLastIndex((event) => event.type === type)), ({ seq }) =>
      Effect.as(sessions.fork(id, { id: `${id} at ${seq}`, at: seq }), `${id} at ${seq}`)
    )
  })

it.scopedLive("a fork that has a rewind has what it left behind, wherever it is cut, and so has a fork of that", () =>
  Effect.gen(function* () {
    const { keys, tools } = refunds()
    const runtime = yield* start({ tools, script: callsOnce })
    yield* Effect.all([runtime.ask("Go", { id: "go" }), runtime.sessions.rewind("s", { before: "go" })])
    const forks = yield* forksFrom(runtime, "s", "history/rewound")
    const theirs = yield* Effect.forEach(forks, (id) => forksFrom(runtime, id, "history/rewound"))
    for (const id of [...forks, ...theirs.flat()]) {
      const { text } = yield* runtime.ask("Go", {}, id)
      expect([id, keys.length, text, notices(runtime)]).toEqual([
        id,
        1,
        expect.stringMatching(/not done again.*\n\nReceipt 1$/),
        [expect.stringMatching(/taken back.*Receipt 1/s)]
      ])
    }
  })
)

it.scopedLive("a fork of a fork is told what both have done, wherever it is cut", () =>
  Effect.gen(function* () {
    const script = (request) => (textOf(lastOf(request)) === "Go" ? refund() : { text: "Done." })
    const runtime = yield* start({ tools: refunds().tools, script })
    yield* runtime.ask("Go")
    const [{ seq }] = yield* runtime.events("step/start")
    yield* runtime.sessions.fork("s", { id: "fork", at: seq })
    const { seq: end } = yield* runtime.sessions.get("fork")
    yield* runtime.ask("Hello", {}, "fork")
    yield* runtime.ask("Go", {}, "fork")
    for (let at = seq + 1; at <= end; at++) {
      yield* Effect.all([runtime.sessions.fork("fork", { id: `at ${at}`, at }), runtime.ask("Hello", {}, `at ${at}`)])
      expect([at, ...notices(runtime)]).toEqual([at, expect.stringMatching(/Receipt 1.*Receipt 2/s)])
    }
  })
)

it.scopedLive("the notice of a long rewind stays short, and every call still gets its own result", () =>
  Effect.gen(function* () {
    const { keys, tools } = refunds()
    const many = call(...Array.from({ length: 300 }, (_, n) => ({ name: "refund", input: { n } })))
    const runtime = yield* start({
      tools,
      script: (request) => (lastOf(request).role === "tool" ? { text: "Done." } : many)
    })
    yield* Effect.all([
      runtime.ask("Go", { id: "go" }),
      runtime.sessions.rewind("s", { before: "go" }),
      runtime.ask("Go")
    ])
    expect([keys.length, new Set(said(runtime.requests.at(-1), "tool")).size]).toEqual([300, 300])
    expect(notices(runtime)[0].split("\n")).toHaveLength(42)
  })
)
