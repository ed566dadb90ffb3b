import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Agent, ModelError } from "rewake"
import { call, eventually, gate, replies, said, start } from "./harness.js"

const acme = { tenant: "acme" }

it.scopedLive("lists by label, ending and text in any script, and adopts no other tenant's session", () =>
  Effect.gen(function* () {
    const script = (request) =>
      said(request)[0] === "Fail" ? new ModelError({ kind: "auth", detail: "No." }) : { text: "Hi" }
    const { sessions, wait } = yield* start({ script })
    for (const [id, tenant, content] of [
      ["a", "acme", "ПРИВЕТ Straße"],
      ["b", "acme", "Fail"],
      ["c", "zeta", "Fail"]
    ]) {
      yield* sessions.create({ id, labels: { tenant } })
      yield* wait(yield* sessions.prompt(id, { content }))
    }
    const ids = (options) => Effect.map(sessions.list(options), (page) => page.sessions.map(({ id }) => id))
    expect(yield* ids({ labels: acme })).toEqual(["b", "a"])
    expect(yield* ids({ labels: acme, finishReason: "error" })).toEqual(["b"])
    expect(yield* ids({ search: "привет STRASSE" })).toEqual(["a"])
    expect(yield* ids({ updatedBefore: 1 })).toEqual([])
    expect(yield* Effect.flip(ids({ metadata: acme }))).toMatchObject({ path: "metadata" })
    for (const labels of [acme, undefined])
      expect((yield* Effect.flip(sessions.create({ id: "c", labels })))._tag).toBe("SessionExists")
  })
)

it.scopedLive("counts each token once, through subagents, forks and deletes", () =>
  Effect.gen(function* () {
    const helper = Agent.asTool(Agent.make({ name: "helper", model: "test:helper" }), { description: "help" })
    const main = replies(call({ name: "helper", input: { prompt: "Help" } }))
    const script = (request) => ({
      ...(request.model === "test:helper" ? { text: "Ok" } : main(request)),
      usage: { inputTokens: 1, cost: 1 }
    })
    const { sessions, wait } = yield* start({ tools: [helper], script })
    yield* sessions.create({ id: "s", labels: acme })
    yield* wait(yield* sessions.prompt("s", { content: "Go" }))
    expect((yield* sessions.fork("s")).labels).toEqual(acme)
    yield* sessions.verify({ rebuild: true })
    yield* sessions.delete("s")
    expect(yield* sessions.usage({ labels: acme })).toMatchObject([{ usage: { inputTokens: 3, cost: 3 } }])
    expect(yield* sessions.usage({ groupBy: ["agent", "tenant"] })).toMatchObject([
      { agent: "helper", tenant: "acme", usage: { cost: 1 } },
      { agent: "main", tenant: "acme", usage: { cost: 2 } }
    ])
  })
)

it.scopedLive("one tenant cannot take all the slots", () =>
  Effect.gen(function* () {
    const slow = gate()
    const script = (request) => Effect.as(said(request)[0] === "acme" ? slow.pass : Effect.void, { text: "Hi" })
    const { sessions, wait } = yield* start({ script, concurrency: 3, concurrencyBy: { label: "tenant", limit: 2 } })
    const send = (tenant) =>
      Effect.flatMap(sessions.create({ labels: { tenant } }), ({ id }) => sessions.prompt(id, { content: tenant }))
    const receipts = yield* Effect.forEach(Array(6).fill("acme"), send)
    expect((yield* wait(yield* send("zeta"))).text).toBe("Hi")
    yield* eventually(sessions.active, (ids) => ids.length === 2)
    expect((yield* sessions.list({ state: "running" })).sessions).toHaveLength(2)
    yield* slow.open
    yield* Effect.forEach(receipts, wait)
  })
)

it.scopedLive("a typed answer is corrected twice at most", () =>
  Effect.gen(function* () {
    const output = Schema.Struct({ due: Schema.Date })
    const { sessions, requests } = yield* start({ script: replies({ text: "Soon" }, { text: '{"due":"2027-01-01"}' }) })
    yield* sessions.create({ id: "s" })
    expect(yield* sessions.ask("s", { content: "When?", output })).toEqual({ due: new Date("2027-01-01") })
    const error = yield* Effect.flip(sessions.ask("s", { content: "And then?", output }))
    expect([error._tag, error.result.finishReason, requests.length]).toEqual(["TurnFailed", "error", 5])
  })
)
