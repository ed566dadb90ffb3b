// Caps on what model calls use: budgets, rate limits, and a `tokenBudget` that subagents share.
import { expect, it } from "@effect/vitest"
import { Chunk, Effect, Stream, TestClock } from "effect"
import { Agent, ModelError } from "rewake"
import { call, eventually, gate, replies, said, start } from "./harness.js"

const range = (length) => Array.from({ length }, (_, index) => index)
const acme = { tenant: "acme" }
const day = 86_400_000
const info = { maxOutputTokens: 100, prices: { input: 0, output: 10_000 } }
/** It costs its worst case, which is a dollar. */
const dear = { text: "Done.", usage: { outputTokens: 100, cost: 1 } }

const tenants = Effect.fnUntraced(function* (options) {
  const app = yield* start({ info, script: () => dear, ...options })
  const { sessions } = app
  const send = (id, labels = acme) =>
    Effect.zipRight(sessions.create({ id, labels }), sessions.prompt(id, { content: id }))
  const budget = Effect.map(sessions.budgets(), ([first]) => first)
  return {
    ...app,
    send,
    budget,
    ask: (...args) => Effect.flatMap(send(...args), app.wait),
    untilBudget: (holds) => eventually(budget, holds)
  }
})

it.scopedLive(
  "sessions on two workers that start at once pass a cap by one call at most, and go on when it is raised",
  () =>
    Effect.gen(function* () {
      const model = gate()
      const script = () => Effect.as(model.pass, dear)
      const one = yield* tenants({ script })
      const two = yield* tenants({ script, location: one.location })
      yield* one.sessions.setBudget({ labels: acme, usd: 2.5, per: "month" })
      const receipts = yield* Effect.forEach(range(8), (n) => [one, two][n % 2].send(`s${n}`), { concurrency: 8 })
      expect(yield* one.untilBudget(({ waiting }) => waiting === 5)).toMatchObject({ spent: 0, reserved: 3 })
      yield* model.open
      yield* one.untilBudget(({ spent, waiting }) => spent === 3 && waiting === 5)
      expect((yield* two.ask("other", { tenant: "other" })).text).toBe("Done.")
      expect(one.requests.length + two.requests.length).toBe(4)

      yield* two.sessions.setBudget({ labels: acme, usd: 100, per: "month" })
      yield* Effect.forEach(receipts, one.wait)
      expect(yield* one.budget).toMatchObject({ usd: 100, spent: 8, reserved: 0, waiting: 0 })
    })
)

it.scopedLive("a caller hears of a spent budget, and a start-up's default doesn't undo its raise", () =>
  Effect.gen(function* () {
    const { sessions, ask, send, wait, budget } = yield* tenants()
    const atStartUp = sessions.setBudget({ labels: acme, usd: 1, ifExists: "keep" })
    yield* Effect.zipRight(atStartUp, ask("first"))
    const receipt = yield* send("second")
    expect((yield* sessions.resultOrWaits("second", receipt.id)).waits).toMatchObject([{ isSpent: true }])
    yield* Effect.all([sessions.setBudget({ labels: acme, usd: 5 }), atStartUp, wait(receipt)])
    expect(yield* budget).toMatchObject({ usd: 5, spent: 2 })
  })
)

it.scopedLive("calls that cost less than their worst case make room for those that wait", () =>
  Effect.gen(function* () {
    const app = yield* tenants({ script: () => ({ text: "Done.", usage: { outputTokens: 1, cost: 0.01 } }) })
    yield* app.sessions.setBudget({ labels: acme, usd: 1 })
    yield* Effect.forEach(range(12), (n) => app.ask(`s${n}`), { concurrency: 12 })
    expect((yield* app.budget).spent).toBeCloseTo(0.12)
  })
)

it.scoped("what was spent before a budget was set counts, and a session waits with no claim for the next day", () =>
  Effect.gen(function* () {
    const first = yield* tenants()
    yield* first.ask("early", { ...acme, user: "u" })
    yield* first.sessions.setBudget({ labels: acme, tokens: 100, per: "day" })
    const receipt = yield* first.send("s")
    const { data } = yield* first.until("wait/started")
    expect(data).toMatchObject({
      kind: "budget",
      deadline: day,
      reason: expect.stringMatching(/^The daily budget in tokens for \D* is spent/)
    })
    yield* eventually(first.sessions.active, ({ length }) => length === 0)
    yield* first.crash
    const second = yield* tenants({ location: first.location })
    yield* TestClock.setTime(day)
    expect((yield* second.wait(receipt)).text).toBe("Done.")
    expect(yield* second.budget).toMatchObject({ spent: 100, resetsAt: 2 * day })
  })
)

it.scopedLive("a wait for a budget ends with an interrupt, or when the budget is removed", () =>
  Effect.gen(function* () {
    const app = yield* tenants()
    yield* app.sessions.setBudget({ labels: {}, usd: 0 })
    const [stopped, freed] = [yield* app.send("a"), yield* app.send("b", {})]
    yield* app.untilBudget(({ waiting }) => waiting === 2)
    yield* app.sessions.interrupt("a")
    expect([(yield* app.wait(stopped)).finishReason, app.requests]).toEqual(["aborted", []])
    expect(yield* app.sessions.removeBudget({ labels: {} })).toEqual({ budgets: 1 })
    expect([(yield* app.wait(freed)).text, yield* app.sessions.budgets()]).toEqual(["Done.", []])
  })
)

it.scopedLive("under a cap in dollars, a model with no price is refused", () =>
  Effect.gen(function* () {
    const app = yield* tenants({ info: {} })
    yield* app.sessions.setBudget({ labels: acme, usd: 10 })
    expect([(yield* app.ask("s")).reason, app.requests]).toEqual([
      expect.stringMatching(/test:one has no known price/),
      []
    ])
  })
)

it.scopedLive("a summary waits for a spent budget too", () =>
  Effect.gen(function* () {
    const purposes = []
    const app = yield* tenants({ script: (_, { purpose }) => purposes.push(purpose) && dear })
    yield* app.ask("s")
    yield* app.sessions.setBudget({ labels: acme, usd: 1 })
    yield* Effect.fork(app.sessions.compact("s"))
    yield* app.untilBudget(({ waiting }) => waiting === 1)
    expect(purposes).toEqual(["step"])
    yield* app.sessions.setBudget({ labels: acme, usd: 2 })
    yield* app.until("history/replaced")
    expect((yield* app.budget).spent).toBe(2)
  })
)

it.scopedLive("a dead worker's reservations are given back", () =>
  Effect.gen(function* () {
    const model = gate()
    const first = yield* tenants({ script: () => model.pass })
    yield* first.sessions.setBudget({ labels: acme, usd: 1 })
    yield* Effect.zipRight(first.send("dies"), model.reached)
    // So that nobody takes the session over, which would also give its reservation back.
    yield* Effect.zipRight(first.sessions.pause("dies"), first.crash)
    const second = yield* tenants({ location: first.location })
    expect((yield* second.ask("s")).text).toBe("Done.")
    expect(yield* second.budget).toMatchObject({ spent: 1, reserved: 0 })
  })
)

it.scopedLive("the request of each call that a crash loses is counted once, so a crash loop runs into the cap", () =>
  Effect.gen(function* () {
    // The request costs about a dollar.
    const options = { info: { maxOutputTokens: 1, prices: { input: 1000, output: 0 } }, script: () => Effect.never }
    let app = yield* tenants(options)
    for (const labels of [acme, {}]) yield* app.sessions.setBudget({ labels, usd: 1.5 })
    yield* app.sessions.create({ id: "s", labels: acme })
    yield* app.sessions.prompt("s", { content: "word ".repeat(700) })
    for (const _ of range(2)) {
      yield* Effect.zipRight(
        eventually(Effect.succeed(app.requests), ({ length }) => length === 1),
        app.crash
      )
      app = yield* tenants({ ...options, location: app.location })
    }
    expect([(yield* app.until("wait/started")).data.isSpent, app.requests]).toEqual([true, []])
    const [{ usage }] = yield* app.sessions.usage()
    expect(usage).toMatchObject({ cost: expect.closeTo(2, 0), outputTokens: 0, estimated: true })
    expect(yield* app.sessions.budgets()).toMatchObject(range(2).map(() => ({ spent: usage.cost, reserved: 0 })))
  })
)

it.scopedLive("a call whose session another process deletes keeps its reservation until it is counted", () =>
  Effect.gen(function* () {
    const model = gate()
    const script = (_, { onUsage }) =>
      onUsage({ inputTokens: 1, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, cost: 1 }) ?? model.pass
    const slow = yield* tenants({ script })
    yield* slow.sessions.setBudget({ labels: acme, usd: 1 })
    yield* Effect.all([slow.send("deleted"), model.reached, slow.freeze])
    const other = yield* tenants({ location: slow.location })
    yield* Effect.all([other.sessions.delete("deleted"), other.send("s"), other.until("wait/started")])
    const looks = () => other.counts.queries.filter(({ sql }) => sql.includes("if_lost")).length
    yield* eventually(Effect.sync(looks), (count) => count >= 2 || other.requests.length > 0)
    yield* slow.thaw
    expect([(yield* other.until("wait/started", 2)).data.isSpent, other.requests]).toEqual([true, []])
  })
)

it.scopedLive("deleting, rewinding or forking a session gives no money back, and spends none twice", () =>
  Effect.gen(function* () {
    const model = gate()
    const script = (request, { onUsage }) => {
      if (said(request)[0] !== "cut") return dear
      onUsage({ inputTokens: 7, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, cost: 0.5 })
      return model.pass
    }
    const app = yield* tenants({ script })
    yield* app.sessions.setBudget({ labels: acme, usd: 10 })
    const receipt = yield* app.send("s")
    yield* app.wait(receipt)
    yield* app.sessions.fork("s", { id: "copy" })
    yield* app.sessions.rewind("s", { before: receipt.id })
    yield* Effect.zipRight(app.send("cut"), model.reached)
    yield* Effect.forEach(["s", "cut"], (id) => app.sessions.delete(id))
    expect(yield* app.untilBudget(({ spent }) => spent > 1)).toMatchObject({ spent: 1.5, reserved: 0 })
    expect((yield* app.sessions.usage({ labels: acme }))[0].usage.cost).toBe(1.5)
  })
)

it.scopedLive("an export carries the budgets, and what they have spent", () =>
  Effect.gen(function* () {
    const [from, to] = [yield* tenants(), yield* tenants()]
    yield* from.sessions.setBudget({ labels: acme, usd: 10, per: "month" })
    yield* from.ask("s")
    yield* to.sessions.import(Stream.fromChunk(yield* Stream.runCollect(from.sessions.export({ all: true }))))
    expect(yield* to.budget).toEqual(yield* from.budget)
    expect(Chunk.join(yield* Stream.runCollect(from.sessions.export("s")), "")).not.toContain("month")
  })
)

it.scopedLive.each([
  [{ labels: acme }, /either usd or tokens/],
  [{ labels: acme, usd: 1, tokens: 1 }, /either usd or tokens/],
  [{ labels: acme, usd: Number.NaN }, /usd/],
  [{ labels: acme, tokens: -1 }, /tokens/],
  [{ labels: acme, usd: 1, per: "week" }, /per/],
  [{ usd: 1 }, /labels/]
])("a budget that makes no sense is refused (%#)", ([budget, message]) =>
  Effect.gen(function* () {
    const { sessions } = yield* start({ worker: false })
    expect((yield* Effect.flip(sessions.setBudget(budget))).message).toMatch(message)
    expect(yield* sessions.budgets()).toEqual([])
  })
)

const waitsOf = ({ sessions }, count) =>
  eventually(sessions.list({ state: "waiting" }), (page) => page.sessions.length === count)

it.scoped.each([
  ["requests", { requestsPerMinute: 2 }],
  ["tokens", { tokensPerMinute: 290 }]
])("two workers share a limit of %s a minute", ([, limit]) =>
  Effect.gen(function* () {
    const rateLimits = [{ model: "test:o*", ...limit }]
    const one = yield* tenants({ rateLimits })
    const two = yield* tenants({ rateLimits, location: one.location })
    const sent = Effect.sync(() => one.requests.length + two.requests.length)
    const receipts = yield* Effect.forEach(range(4), (n) => [one, two][n % 2].send(`s${n}`), { concurrency: 4 })
    yield* Effect.zipRight(
      waitsOf(one, 2),
      eventually(sent, (count) => count >= 2)
    )
    yield* TestClock.setTime(59_000)
    yield* two.sessions.create({ id: "free" })
    yield* two.sessions.configure("free", { model: "test:free" })
    yield* two.ask("free", {})
    expect(yield* sent).toBe(3)
    yield* TestClock.setTime(62_000)
    yield* eventually(Effect.zipRight(TestClock.adjust(100), sent), (count) => count === 5)
    yield* Effect.forEach(receipts, one.wait)
  })
)

it.scoped("a retry counts against a rate limit", () =>
  Effect.gen(function* () {
    const script = () => new ModelError({ kind: "rate-limit", detail: "Slow down.", retryAfterMs: 0 })
    const app = yield* tenants({ script, rateLimits: [{ model: "*", requestsPerMinute: 3 }] })
    yield* app.send("s")
    expect([(yield* app.until("wait/started", 4)).data.kind, app.requests.length]).toEqual(["rate", 3])
  })
)

it.scopedLive("a tokenBudget counts the calls in flight of a whole tree of subagents", () =>
  Effect.gen(function* () {
    const worker = Agent.make({ name: "worker", model: "test:worker" })
    const lead = Agent.make({ name: "lead", model: "test:lead", tools: [Agent.asTool(worker, { description: "W" })] })
    const delegate = (name) => call(...range(5).map((n) => ({ name, input: { prompt: `Part ${n}` } })))
    const script = (request) =>
      request.model === "test:worker"
        ? dear
        : replies(delegate(request.model === "test:one" ? "lead" : "worker"))(request)
    const tools = [Agent.asTool(lead, { description: "L" })]
    const app = yield* tenants({ script, tools, agent: { tokenBudget: { turn: 450 } } })
    expect(yield* app.ask("s")).toMatchObject({ finishReason: "guard", usage: { outputTokens: 500 } })
  })
)

it.scopedLive("a summary in pieces stops at the turn's tokenBudget", () =>
  Effect.gen(function* () {
    const { sessions, ask } = yield* start({
      agent: { tokenBudget: { turn: 2500 } },
      info: { contextWindow: 2000 },
      script: () => ({ text: "Notes.", usage: { inputTokens: 1000 } })
    })
    const content = [{ type: "text", text: "word ".repeat(500) }]
    yield* sessions.create({
      id: "s",
      messages: range(60).map((n) => ({ role: n % 2 ? "assistant" : "user", content }))
    })
    expect(yield* ask("Go")).toMatchObject({ finishReason: "guard", usage: { inputTokens: 3000 } })
  })
)

const longChat = range(40).map((n) => ({
  role: n % 2 ? "assistant" : "user",
  content: [{ type: "text", text: "word ".repeat(300) }]
}))
const thousand = { text: "Notes.", usage: { inputTokens: 1000 } }

it.scopedLive("failed tries, and a compaction that is asked for, stop at the tokenBudget too", () =>
  Effect.gen(function* () {
    let calls = 0
    const script = (_, { onUsage }) => {
      calls++
      onUsage({ inputTokens: 1000, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 })
      return new ModelError({ kind: "transient", detail: "Cut.", retryAfterMs: 0 })
    }
    const { ask, sessions } = yield* start({ script, agent: { tokenBudget: { session: 1500 } } })
    yield* sessions.create({ id: "s", messages: longChat })
    expect((yield* ask("Go")).finishReason).toBe("guard")
    expect([(yield* Effect.flip(sessions.compact("s"))).message, calls]).toEqual([
      expect.stringMatching(/budget of 1500/),
      2
    ])
  })
)

it.scoped("a summary that takes more than a day's budget goes on where it was", () =>
  Effect.gen(function* () {
    const app = yield* tenants({ script: () => thousand, info: { contextWindow: 3000, maxOutputTokens: 100 } })
    yield* app.sessions.setBudget({ labels: {}, tokens: 5000, per: "day" })
    yield* app.sessions.create({ id: "s", messages: longChat })
    const receipt = yield* app.sessions.prompt("s", { content: "Go" })
    for (const days of [1, 2]) {
      yield* app.untilBudget(({ waiting, spent }) => waiting === 1 && spent === 5000)
      yield* TestClock.setTime(days * day)
    }
    expect((yield* app.wait(receipt)).finishReason).toBe("completed")
    expect(said(app.requests[0]).at(-1)).toBe("Go")
  })
)

it.scopedLive("an interrupt ends a compaction that waits for a budget", () =>
  Effect.gen(function* () {
    const app = yield* tenants()
    yield* app.sessions.setBudget({ labels: {}, usd: 0 })
    yield* app.sessions.create({ id: "s", messages: longChat })
    const interrupting = Effect.zipRight(app.until("wait/started"), app.sessions.interrupt("s"))
    const [error] = yield* Effect.all([Effect.flip(app.sessions.compact("s")), interrupting], { concurrency: 2 })
    expect([error.detail, yield* app.state()]).toEqual(["It was interrupted.", "idle"])
  })
)

it.scopedLive("a cap holds for text that has a token for each byte, with a model that reports no cost", () =>
  Effect.gen(function* () {
    const script = () => Effect.as(Effect.sleep(1), { text: "Done.", usage: { inputTokens: 10_000 } })
    const app = yield* tenants({ script, info: { maxOutputTokens: 1, prices: { input: 100, output: 0 } } })
    yield* app.sessions.setBudget({ labels: {}, usd: 2.5 })
    const send = (id) =>
      Effect.zipRight(app.sessions.create({ id }), app.sessions.prompt(id, { content: "7 1,".repeat(2500) }))
    yield* Effect.forEach(range(10), (n) => send(`s${n}`), { concurrency: 10 })
    expect(yield* app.untilBudget(({ reserved, spent }) => reserved === 0 && spent > 2.5)).toMatchObject({ spent: 3 })
  })
)
