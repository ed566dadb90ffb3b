import { describe, expect, it } from "@effect/vitest"
import { Effect, Schema, TestClock } from "effect"
import { Agent, Extension, OutcomeUnknown, Tool } from "rewake"
import { Code } from "rewake/tools/code"
import { gate, replies, said, start, tool } from "../../core/test/harness.js"

const scripted = (...scripts) =>
  replies(...scripts.map((script) => ({ toolCalls: [{ name: "code", input: { script } }] })))
const double = tool("double", ({ n }) => Effect.succeed({ n: n * 2 }))
const counted = (name, options) => {
  const runs = []
  return { runs, tool: tool(name, ({ n }) => Effect.sync(() => `${name} ${runs.push(n)}`), options) }
}
const told = (t) => said(t.requests.at(-1), "tool")
const run = (script, options = { tools: [double] }, more = {}) =>
  Effect.gen(function* () {
    const t = yield* start({ tools: [Code.tool(options)], script: scripted(script), ...more })
    yield* t.ask("Go")
    expect((yield* t.sessions.verify()).problems).toEqual([])
    return { ...t, told: told(t)[0] }
  })
const waitsOf = (t) => Effect.map(t.sessions.get("s"), ({ waits }) => waits)

it.scopedLive("a script's calls are logged, and only its result enters the context", () =>
  Effect.gen(function* () {
    const t = yield* run(
      "const all = await Promise.all([1, 2, 3].map((n) => tools.double({ n })))\nreturn all.map(({ n }) => n)"
    )
    expect(told(t)).toEqual(["[2,4,6]"])
    expect((yield* t.events("tool/call")).map(({ data }) => data.name)).toEqual(["code", "double", "double", "double"])
    expect(t.requests[0].tools.map(({ name }) => name)).toEqual(["code"])
    expect(t.requests[0].tools[0].description).toContain("double(input: { n?: number }): Promise<any>")
  })
)

it.scopedLive("with no list of its own, it calls what its session has, deferred tools too, but not itself", () =>
  Effect.gen(function* () {
    const script = `return [await tools.rare(), await tools.code({ script: "1" }).catch((error) => error.code)]`
    const tools = [Code.tool(), tool("rare", undefined, { deferred: true })]
    expect((yield* run(script, {}, { tools })).told).toBe(
      '["rare ran","TOOL_UNKNOWN"]\n\nThese calls failed or were refused: code'
    )
  })
)

it.scopedLive.each([
  ["return [typeof process, typeof require, typeof fetch, typeof std, typeof setTimeout].join()", /^(undefined,?){5}$/],
  ["await import('node:fs')", /^The script failed/],
  ["let a = 1\nmissing(a)", /ReferenceError.*line 2/],
  ["return (", /SyntaxError/],
  ["await tools.nothing()", /There is no tool nothing/],
  ["await tools.double({ n: 'x' })", /The script failed.*n/s],
  ["await tools.double({ n: 1 }); throw 'no'", /no.*had succeeded, and are not undone: double/s],
  ["tools.double({ n: 1 })", /not awaited, and did not run: double/],
  ["await new Promise(() => {})", /nothing will settle/],
  ["console.log('a', { b: 1n })", /It printed:\na {"b":"1"}/],
  ["for (;;) {}", /computed for more than its 0.3 s/],
  ["for (;;) try { for (;;) {} } catch {}", /computed for more than/],
  ["Array(2 ** 32 - 1).join('')", /computed for more than/],
  ["for (;;) await null", /computed for more than/],
  ["/(a+)+$/.test('a'.repeat(60) + '!')", /computed for more than/],
  ["const f = () => f(); f()", /stack/],
  ["for (;;) await tools.double({ n: 1 })", /more than its 5 calls/],
  ["Array.prototype.toJSON = () => 1; return 1", /changed the built-in objects/]
])("%s ends with a clear result", ([script, result]) =>
  Effect.map(run(script, { tools: [double], cpuTime: 300, maxCalls: 5 }), ({ told }) => expect(told).toMatch(result))
)

it.scopedLive.each([
  "const a = []; for (;;) a.push('x'.repeat(1e5) + a.length)",
  "const a = []; for (;;) a.push({})",
  "new ArrayBuffer(1e9)"
])("%s ends at the limit on memory", (script) =>
  Effect.map(run(script, { memoryBytes: 2 ** 23, cpuTime: "1 minute" }), ({ told }) =>
    expect(told).toContain("its 8 MiB of memory")
  )
)

it.scopedLive("a script that loops stalls no other session, and ends at an interrupt", () =>
  Effect.gen(function* () {
    const script = (request) => scripted(said(request)[0])(request)
    const t = yield* start({ tools: [Code.tool({ tools: [double], cpuTime: "1 hour" })], script })
    const looping = yield* t.send("await tools.double({ n: 1 }); for (;;) {}")
    yield* t.until("tool/result")
    yield* t.ask("return 7", {}, "other")
    expect(told(t)).toEqual(["7"])
    yield* t.sessions.interrupt("s")
    expect((yield* t.wait(looping)).finishReason).toBe("aborted")
  })
)

it.scopedLive("scripts that share a thread with one that has to be ended go on as they were", () =>
  Effect.gen(function* () {
    const [held, looked] = [gate(), counted("look")]
    const tools = [Code.tool({ tools: [tool("hold", () => held.pass), looked.tool], cpuTime: "1 hour" })]
    const t = yield* start({ tools, script: (request) => scripted(said(request)[0])(request) })
    const script = "const lot = Math.random(); await tools.look({ n: lot }); await tools.hold(); return lot"
    const receipts = yield* Effect.forEach("abcdefghijklmnop", (id) =>
      Effect.zipLeft(t.send(script, {}, id), t.until("tool/call", 3, id))
    )
    const spinning = yield* t.send("await tools.look({ n: 2 }); Array(2 ** 32 - 1).join('')")
    yield* Effect.all([t.until("tool/result"), held.open, t.sessions.interrupt("s"), t.wait(spinning)])
    yield* Effect.forEach(receipts, t.wait)
    const results = t.requests.flatMap((request) => said(request, "tool")).map(Number)
    expect([...results, 2].sort()).toEqual(looked.runs.sort())
  })
)

describe("each call goes through the gates", () => {
  it.scopedLive("hooks see it, and can refuse it or change its result", () =>
    Effect.gen(function* () {
      const beforeTool = ({ input }) => Effect.succeed(input.n === 2 ? { block: "Not two." } : undefined)
      const afterTool = ({ name }) =>
        Effect.succeed(name === "double" ? { content: [{ type: "text", text: "masked" }] } : undefined)
      const extensions = [Extension.make({ name: "x", setup: Effect.succeed({ beforeTool, afterTool }) })]
      const script = "return Promise.all([1, 2].map((n) => tools.double({ n }).catch((error) => error.message)))"
      expect((yield* run(script, undefined, { extensions })).told).toMatch(/"masked".*Not two/)
    })
  )

  it.scopedLive("a key holds across scripts", () =>
    Effect.gen(function* () {
      const pay = counted("pay", { once: { key: ({ n }) => n } })
      const paying = "return tools.pay({ n: 1 })"
      const t = yield* start({ tools: [Code.tool({ tools: [pay.tool] })], script: scripted(paying, paying) })
      yield* t.ask("Go")
      expect(pay.runs).toEqual([1])
      expect(told(t)[1]).toMatch(/^pay 1\n\nThese calls did not run again.*pay$/)
    })
  )

  it.scopedLive("a script can't hide an unknown outcome, or repeat the call", () =>
    Effect.gen(function* () {
      let runs = 0
      const pay = tool("pay", () => Effect.suspend(() => new OutcomeUnknown({ detail: `Lost ${++runs}.` })))
      const script = "for (const _ of 'ab') await tools.pay().catch(() => {}); return 'fine'"
      const { told } = yield* run(script, { tools: [pay] })
      expect([runs, told]).toEqual([1, expect.stringContaining("may or may not have taken effect: pay")])
    })
  )

  it.scopedLive("a regenerated script repeats no effect", () =>
    Effect.gen(function* () {
      const pay = counted("pay")
      const t = yield* run("return tools.pay({ n: 1 })", { tools: [pay.tool] })
      yield* t.sessions.rewind("s", { before: (yield* t.events("input/admitted"))[0].data.id })
      yield* t.ask("Go")
      expect([pay.runs, told(t)[0].split("\n")[0]]).toEqual([[1], "pay 1"])
    })
  )

  it.scopedLive("a tool that the session has lost is lost to its scripts", () =>
    Effect.gen(function* () {
      const t = yield* start({ tools: [Code.tool(), double], script: scripted("return tools.double({ n: 1 })") })
      yield* t.sessions.create({ id: "s" })
      yield* t.sessions.configure("s", { removeTools: ["double"] })
      yield* t.ask("Go")
      expect(told(t)[0]).toContain("There is no tool double")
    })
  )

  it.scopedLive("it can call a subagent, and a tool that waits for an answer", () =>
    Effect.gen(function* () {
      const helper = Agent.asTool(Agent.make({ name: "helper", model: "test:one", system: "helper" }), {
        description: "Helps."
      })
      const asks = Tool.durable({ name: "asks", description: "Asks.", execute: (_, { waitFor }) => waitFor("colour") })
      const main = scripted("return Promise.all([tools.helper({ prompt: 'Hi' }), tools.asks()])")
      const script = (request) => (request.system ? { text: "Helped." } : main(request))
      const t = yield* start({ tools: [Code.tool({ tools: [helper, asks] })], script, concurrency: 1 })
      const receipt = yield* t.send("Go")
      yield* t.until("subagent/ended")
      yield* t.sessions.answer("s", "colour", "red")
      yield* t.wait(receipt)
      expect(told(t)).toEqual(['["Helped.","red"]'])
    })
  )
})

describe("a script that waits", () => {
  const paying =
    "const seen = [Math.random(), Date.now(), await tools.look()]\nawait tools.pay({ n: seen[0] })\nreturn seen"
  const setUp = (script = paying) => {
    const [look, pay] = [counted("look"), counted("pay", { approval: true })]
    return { look, pay, options: { tools: [Code.tool({ tools: [look.tool, pay.tool] })], script: scripted(script) } }
  }

  it.scopedLive("holds no slot, outlives a crash, and then has the same clock and seed", () =>
    Effect.gen(function* () {
      const { look, pay, options } = setUp()
      const first = yield* start(options)
      const receipt = yield* first.send("Go")
      yield* first.until("durable/parked")
      const [wait] = yield* waitsOf(first)
      expect(wait).toMatchObject({ kind: "approval", tool: "pay", invokedBy: "code" })
      yield* first.crash
      const second = yield* start({ ...options, location: first.location })
      yield* second.sessions.approve("s", wait.key)
      yield* second.wait(receipt)
      const [{ time }] = yield* second.events("tool/call")
      expect(JSON.parse(told(second)[0])).toEqual([wait.input.n, time, "look 1"])
      expect([look.runs.length, pay.runs]).toEqual([1, [wait.input.n]])
    })
  )

  it.scopedLive("leaves no wait behind if it is interrupted", () =>
    Effect.gen(function* () {
      const { pay, options } = setUp()
      const t = yield* start(options)
      const receipt = yield* t.send("Go")
      yield* t.until("durable/parked")
      yield* t.sessions.interrupt("s")
      yield* t.wait(receipt)
      yield* t.ask("Well?")
      expect([pay.runs, yield* waitsOf(t)]).toEqual([[], []])
      expect(told(t)).toEqual([expect.stringMatching(/succeeded.*: look\n.*did not run: pay$/s)])
    })
  )

  it.scopedLive("can't keep an approver's edit from the model", () =>
    Effect.gen(function* () {
      const t = yield* start(setUp().options)
      const receipt = yield* t.send("Go")
      yield* t.sessions.approve("s", (yield* t.until("wait/started")).data.key, { input: { n: 5 } })
      yield* t.wait(receipt)
      expect(told(t)[0]).toContain('changed the input of a call of pay to: {"n":5}')
    })
  )

  it.scoped("can sleep for days, and withdraws an approval that has lost the race", () =>
    Effect.gen(function* () {
      const { pay, options } = setUp(
        "const at = Date.now(); await Promise.race([tools.pay(), sleep(3 * 864e5)]); return Date.now() - at"
      )
      const t = yield* start(options)
      const receipt = yield* t.send("Go")
      yield* t.until("durable/parked")
      yield* TestClock.adjust("3 days")
      yield* t.wait(receipt)
      expect([told(t)[0].split("\n")[0], pay.runs, yield* waitsOf(t)]).toEqual([String(3 * 864e5), [], []])
    })
  )

  it.scopedLive("gets an unknown outcome for a call that a crash has cut off", () =>
    Effect.gen(function* () {
      const [{ pass, reached }, runs] = [gate(), []]
      const pay = tool("pay", () =>
        Effect.zipRight(
          Effect.sync(() => runs.push(1)),
          pass
        )
      )
      const options = {
        tools: [Code.tool({ tools: [pay] })],
        script: scripted("return tools.pay().catch(({ code }) => code)")
      }
      const first = yield* start(options)
      const receipt = yield* first.send("Go")
      yield* Effect.zipRight(reached, first.crash)
      const second = yield* start({ ...options, location: first.location })
      yield* second.wait(receipt)
      expect([runs, told(second)[0].split("\n")[0]]).toEqual([[1], "TOOL_OUTCOME_UNKNOWN"])
    })
  )
})

it.scopedLive("a workflow invokes tools in the same way", () =>
  Effect.gen(function* () {
    const execute = ({ n }, { invoke }) => Effect.map(invoke("twice", double, { n }), ({ value }) => value)
    const flow = Agent.workflow({ name: "flow", input: Schema.Struct({ n: Schema.Number }), tools: [double], execute })
    expect((yield* (yield* start({ agents: [flow] })).ask('{"n":4}')).text).toBe('{"n":8}')
  })
)

describe("after a rewind", () => {
  const rewound = (tools, before, after) =>
    Effect.gen(function* () {
      const script = (request) => scripted(said(request).at(-1) === "Again" ? after : before)(request)
      const t = yield* start({ tools: [Code.tool({ tools })], script })
      yield* t.ask("Go", { id: "go" })
      yield* t.sessions.rewind("s", { before: "go" })
      yield* t.ask("Again")
      return told(t)[0]
    })

  it.scopedLive("a loop gets each earlier result once, and then an error", () =>
    Effect.gen(function* () {
      const { runs, tool: pop } = counted("pop")
      const loop =
        "const all = []; try { for (;;) all.push(await tools.pop()) } catch ({ code }) { return [all, code] }"
      expect(yield* rewound([pop], "await tools.pop(); await tools.pop()", loop)).toContain(
        '[["pop 1","pop 2"],"TOOL_BLOCKED"]'
      )
      expect(runs).toHaveLength(2)
    })
  )

  it.scopedLive("a result that is not stored whole is an error, and no value", () =>
    Effect.gen(function* () {
      const big = tool("big", () => Effect.succeed({ text: "x".repeat(100_000) }), { once: { key: () => "big" } })
      const script = "return tools.big().then((value) => value.text?.length, ({ message }) => message)"
      const t = yield* start({
        tools: [big, Code.tool()],
        script: replies({ toolCalls: [{ name: "big" }] }, { toolCalls: [{ name: "code", input: { script } }] })
      })
      yield* t.ask("Go")
      expect(told(t)[1]).toContain("not stored whole")
    })
  )
})
