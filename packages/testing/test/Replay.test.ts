import { readFileSync } from "node:fs"
import { SqlClient } from "@effect/sql/SqlClient"
import { describe, expect, it } from "@effect/vitest"
import { Clock, Context, Effect, Layer, Schema, Stream, TestClock } from "effect"
import { Agent, Extension, ModelError, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import * as Promises from "rewake/promises"
import { CrashSweep, Replay, ScriptedModel, TestRuntime } from "rewake/testing"
import { call, gate, replies, start, textOf, tool } from "../../core/test/harness.js"

const exported = (sessions, what = { all: true }) => Stream.mkString(sessions.export(what))
const main = (more = {}) => Agent.make({ name: "main", model: "test:one", ...more })
const extension = (contributions, name = "x") => Extension.make({ name, setup: Effect.succeed(contributions) })
const headlines = ({ differences }) => differences.map(({ kind, summary }) => `${kind}: ${summary.split("\n")[0]}`)
const typesIn = (recording) => new Set(recording.split("\n").flatMap((line) => (line && JSON.parse(line).type) || []))
const firstWait = (app, receipt) =>
  Effect.map(app.sessions.resultOrWaits(receipt.sessionId, receipt.id), ({ waits }) => waits[0])

/** Records what `play` does, by default one prompt. */
const record = (options, play = (app) => app.ask("Go.")) =>
  Effect.scoped(
    Effect.gen(function* () {
      const app = yield* start(options)
      yield* play(app)
      return yield* exported(app.sessions)
    })
  )

const order = Schema.Struct({ order: Schema.String })
const refund = (more = {}) => tool("refund", () => Effect.succeed("Refunded."), { parameters: order, ...more })
const refunds = (...orders) => replies(...orders.map((order) => call({ name: "refund", input: { order } })))
const render = (names = ["start", "done"], ran = []) =>
  Tool.durable({
    name: "render",
    description: "Render.",
    execute: (_, { step, waitFor }) =>
      Effect.gen(function* () {
        const job = yield* step(
          names[0],
          Effect.sync(() => ran.push("step"))
        )
        return `${job} ${yield* waitFor(names[1])}`
      })
  })
const question = (answer = Schema.String) => Tool.external({ name: "ask", description: "Ask.", answer })

/** Its hooks depend on the step, the session's id, the session so far and the input's metadata. */
const curious = extension({
  rules: {
    place: ({ sessionId, step, metadata }) => Effect.succeed(`${sessionId} ${step} ${metadata.tenant}`),
    size: ({ sessionId }) =>
      Effect.map(
        Effect.flatMap(Sessions, (sessions) => sessions.messages(sessionId)),
        ({ length }) => `${length} messages`
      )
  },
  messageBuilders: {
    loud: (messages) =>
      Effect.succeed(
        messages.map((message) =>
          message.role === "user"
            ? { role: "user", content: [{ type: "text", text: `${textOf(message)}!`.repeat(500) }] }
            : message
        )
      )
  },
  prepareTurn: ({ system }) => Effect.succeed({ system: `${system} Prepared.` }),
  beforeTool: ({ name, input }) => Effect.succeed(name === "banned" ? { block: "No." } : { input: { ...input } }),
  afterTool: ({ result }) => Effect.succeed({ content: `Seen: ${textOf(result)}` })
})

const failing = (times, error) => {
  let failures = 0
  return () => (failures++ < times ? new ModelError({ detail: "Down.", retryAfterMs: 1, ...error }) : { text: "Up." })
}

const child = Agent.make({ name: "child", model: "test:one", system: "Help.", tools: [tool("plain")] })

/** Each gives the runtime's options, what a client does, and event types that the recording must then have. */
const scenes = {
  "steers, queued inputs and a change of configuration": () => {
    const held = gate()
    return {
      agent: {
        tools: [tool("slow", () => held.pass)],
        optionalTools: [tool("extra")],
        settings: { toolChoice: "required" }
      },
      script: replies(call("slow"), call("extra")),
      has: ["session/configured"],
      *play(app) {
        yield* app.send("Go.", { metadata: { tenant: "acme" } })
        yield* held.reached
        yield* app.send("And this.")
        const last = yield* app.send("Later.", { delivery: "queue" })
        yield* app.sessions.configure("s", { model: "test:two", addTools: ["extra"], settings: { temperature: 1 } })
        yield* Effect.zipRight(held.open, app.wait(last))
      }
    }
  },
  "an interrupt": () => {
    const held = gate()
    return {
      agent: { tools: [tool("slow", () => held.pass)] },
      script: replies(call("slow")),
      has: ["interrupt/requested"],
      *play(app) {
        const first = yield* app.send("Go.")
        yield* Effect.all([held.reached, app.sessions.interrupt("s"), app.wait(first), app.ask("Again.")])
      }
    }
  },
  "approvals that are given, edited, denied, waived and still awaited": () => ({
    agent: { tools: [refund({ approval: true })] },
    script: replies(
      ...["1", "2", "3", undefined, "4", undefined, "5"].map((order) => order && refunds(order)({ messages: [] }))
    ),
    has: ["approval/decided"],
    *play(app) {
      const first = yield* app.send("Go.")
      yield* app.sessions.approve("s", (yield* firstWait(app, first)).key)
      yield* app.sessions.approve("s", (yield* firstWait(app, first)).key, { input: { order: "edited" } })
      yield* app.sessions.deny("s", (yield* firstWait(app, first)).key)
      yield* app.wait(first)
      yield* app.ask("More.", { approvals: "waive" })
      yield* firstWait(app, yield* app.send("Last."))
    }
  }),
  "a worker that waives approvals": () => ({
    agent: { tools: [refund({ approval: true })] },
    approvals: "waive",
    script: replies(call({ name: "refund", input: { order: "1", dropped: true } }))
  }),
  "external and durable tools, finished and waiting": () => ({
    agent: { tools: [question(), render()] },
    script: replies(call("ask"), call("render"), call("ask", "render")),
    has: ["durable/result", "answer/received"],
    *play(app) {
      const first = yield* app.send("Go.")
      yield* app.sessions.answer("s", (yield* firstWait(app, first)).key, "Blue.")
      yield* app.sessions.answer("s", (yield* firstWait(app, first)).key, "a.mp4")
      yield* app.until("wait/started", 4)
    }
  }),
  "calls that were refused, and guards": () => ({
    agent: { tools: [refund(), tool("banned"), tool("plain")], maxToolOutputBytes: 5 },
    script: replies(
      call("nothing", "refund", "banned"),
      { ...call("plain"), stopReason: "max-tokens" },
      ...Array(5).fill(call("plain"))
    ),
    has: ["guard/tripped"]
  }),
  retries: () => ({ script: failing(2, { kind: "transient" }), has: ["assistant/attempt"] }),
  "a fallback": () => ({
    agent: { fallbackModels: ["test:two"] },
    script: failing(1, { kind: "auth" }),
    has: ["model/fallback"],
    *play(app) {
      yield* Effect.all([app.ask("Go."), app.ask("Again.")])
    }
  }),
  "an outage": () => ({
    agent: { outage: { waitUpTo: "1 hour" } },
    script: failing(1, { kind: "quota" }),
    has: ["wait/started"],
    *play(app) {
      const first = yield* app.send("Go.")
      yield* Effect.all([app.until("wait/started"), app.sessions.resume("s"), app.wait(first)])
    }
  }),
  "typed answers": () => ({
    agent: { output: Schema.Struct({ a: Schema.Number }) },
    script: replies({ text: "No JSON." }, { text: '{"a":1}' }, { text: '{"b":1}' }),
    has: ["guard/tripped"],
    *play(app) {
      yield* Effect.all([app.ask("Go."), app.ask("Again.", { output: Schema.Struct({ b: Schema.Number }) })])
    }
  }),
  "compactions, a clear and a restore": () => ({
    script: (_, { purpose }) => ({ text: "Words. ".repeat(purpose === "step" ? 100 : 1) }),
    info: { contextWindow: 600 },
    has: ["history/replaced"],
    *play(app) {
      for (const prompt of ["1", "2", "3", "4", "5"]) yield* app.ask(prompt)
      yield* Effect.all([app.sessions.compact("s"), app.ask("6"), app.sessions.clear("s"), app.ask("7")])
      yield* app.sessions.restore("s", [{ role: "user", content: [{ type: "text", text: "Old." }] }])
      yield* app.ask("8")
    }
  }),
  "forks at every event, and forks of those": () => ({
    agent: { tools: [tool("plain")] },
    script: replies(call("plain")),
    has: ["session/forked"],
    *play(app) {
      yield* app.ask("Go.")
      for (const { seq } of yield* app.log()) {
        yield* Effect.all([app.sessions.fork("s", { at: seq, id: `f${seq}` }), app.ask("Other.", {}, `f${seq}`)])
      }
      yield* Effect.all([app.sessions.fork("f8", { id: "twice" }), app.ask("Third.", {}, "twice")])
      yield* Effect.all([app.sessions.delete("s"), app.sessions.delete("f8")])
    }
  }),
  "rewinds, also past a compaction": () => ({
    script: (_, { purpose }) => ({ text: "Words. ".repeat(purpose === "step" ? 100 : 1) }),
    has: ["history/rewound", "history/replaced"],
    *play(app) {
      for (const id of ["1", "2", "3"]) yield* app.ask(id, { id })
      yield* Effect.all([app.sessions.rewind("s", { before: "3" }), app.ask("4"), app.sessions.compact("s")])
      yield* Effect.all([app.ask("5"), app.sessions.rewind("s", { before: "2" }), app.ask("6")])
    }
  }),
  "a session's own external tools": () => ({
    script: replies(call("pick"), call("pick"), call("pick")),
    has: ["answer/received"],
    *play(app) {
      const externalTools = [{ name: "pick", description: "Pick.", parameters: { type: "object" } }]
      yield* Effect.all([app.sessions.create({ id: "s" }), app.sessions.configure("s", { externalTools })])
      const first = yield* app.send("Go.")
      yield* app.sessions.answer("s", (yield* firstWait(app, first)).key, "Blue.")
      yield* app.sessions.answer("s", (yield* firstWait(app, first)).key, "No screen.", { failed: true })
      yield* firstWait(app, first)
    }
  }),
  subagents: () => ({
    agent: { tools: [Agent.asTool(child, { description: "Help." })] },
    script: (request) =>
      replies(
        request.system.startsWith("Help.")
          ? call("plain")
          : call(...["A", "B"].map((prompt) => ({ name: "child", input: { prompt } })))
      )(request),
    has: ["subagent/ended"]
  }),
  "background tasks, with a wait for them": () => ({
    agent: {
      tools: [Agent.asTool(child, { description: "Help.", background: true }), { ...render(), background: true }]
    },
    script: (request) =>
      request.system.startsWith("Help.")
        ? { text: "Helped." }
        : replies(call({ name: "child", input: { prompt: "A" } }), call("task_wait"), call("render"))(request),
    has: ["task/ended"],
    *play(app) {
      yield* app.sessions.resultOrWaits("s", (yield* app.send("Go.")).id, { tasks: true })
      yield* app.until("turn/end")
    }
  }),
  "a hand-off": () => ({
    agent: { tools: [Agent.handoff(child, { description: "Help." })] },
    script: replies(call("to_child"), call("plain")),
    has: ["agent/changed"]
  }),
  "a workflow": () => {
    const execute = (prompt, { delegate }) => delegate("ask", child, { prompt })
    return {
      agent: { tools: [Agent.asTool(Agent.workflow({ name: "flow", agents: [child], execute }), { description: "" })] },
      script: (request) =>
        replies(call(request.system.startsWith("Help.") ? "plain" : { name: "flow", input: { prompt: "A" } }))(request),
      has: ["task/ended"]
    }
  }
}

describe.each([
  ["no extension", []],
  ["an extension whose hooks read the session", [curious]]
])("unchanged agents with %s show no difference", (_, extensions) => {
  it.live.each(Object.keys(scenes))("after %s", (name) =>
    Effect.gen(function* () {
      const { has = [], play, ...options } = scenes[name]()
      const recording = yield* record({ ...options, extensions }, play && ((app) => Effect.gen(() => play(app))))
      expect([...typesIn(recording)]).toEqual(expect.arrayContaining(has))
      const same = yield* Replay.run({ recording, agents: [main(options.agent)], extensions })
      expect(same.differences).toEqual([])
      expect(same.steps).toBeGreaterThan(0)

      const changed = yield* Replay.run({ recording, agents: [main({ ...options.agent, system: "New." })], extensions })
      expect(headlines(changed)).toEqual(["system: The system prompt would differ."])
    })
  )

  it.live("after a crash at any commit", () => {
    const agents = [main({ tools: [tool("plain"), tool("safe", undefined, { replay: "safe" })] })]
    return CrashSweep.run({
      agents,
      extensions,
      layer: ScriptedModel.layer(replies(call("plain", "safe"))),
      scenario: Effect.gen(function* () {
        const sessions = yield* Sessions
        const { id } = yield* sessions.create()
        yield* sessions.wait(id, (yield* sessions.prompt(id, { content: "Go." })).id)
      }),
      check: () =>
        Effect.gen(function* () {
          const recording = yield* exported(yield* Sessions)
          expect(yield* Replay.run({ recording, agents, extensions })).toEqual({
            sessions: 1,
            steps: 2,
            differences: []
          })
        })
    })
  })
})

it.live("an export of format 1 replays", () =>
  Effect.gen(function* () {
    const recording = readFileSync(new URL("../../../test/fixtures/format-1/export.jsonl", import.meta.url))
    const plain = (name, more) => Tool.make({ name, description: name, execute: () => Effect.die("It ran."), ...more })
    const agent = (name, more) => Agent.make({ name, model: "scripted:model", ...more })
    const helper = agent("child", { tools: [plain("gated", { approval: true })] })
    const tools = [plain("plain"), plain("slow"), ...helper.tools, Agent.asTool(helper, { description: "A subagent." })]
    const agents = [agent("main", { system: "Be brief.", tools }), agent("loop:coder")]
    expect(yield* Replay.run({ recording, agents })).toEqual({ sessions: 10, steps: 15, differences: [] })
  })
)

describe("a change is reported once, where it first shows", () => {
  const agent = { system: "Be brief.\nBe kind.", settings: { temperature: 0.2 }, tools: [refund(), tool("plain")] }
  const recorded = Effect.runSync(
    Effect.cached(
      record({ agent, script: (request) => ({ ...refunds("1", "2")(request), usage: { inputTokens: 10 } }) }, (app) =>
        Effect.all([app.ask("Go."), app.ask("More."), app.ask("Hi.", {}, "other")])
      )
    )
  )
  const replay = (changes, contributions = undefined, more = {}) =>
    Effect.flatMap(recorded, (recording) =>
      Replay.run({
        recording,
        agents: [main({ ...agent, ...changes })],
        extensions: contributions && [extension(contributions)],
        ...more
      })
    )
  const withRefund = (more) => ({ tools: [refund(more), tool("plain")] })

  it.live("as a diff, with every session that it shows in", () =>
    Effect.gen(function* () {
      const summary = "The system prompt would differ.\n  Be brief.\n- Be kind.\n+ Be firm."
      expect(yield* replay({ system: "Be brief.\nBe firm." })).toEqual({
        sessions: 2,
        steps: 7,
        differences: [{ sessionId: "s", seq: 4, kind: "system", summary, sessionIds: ["s", "other"] }]
      })
    })
  )

  const shout = (messages) =>
    Effect.succeed(
      messages.map((each) => (each.role === "user" ? { ...each, content: [{ type: "text", text: "HI" }] } : each))
    )
  it.live.each([
    ["the model", { model: "test:two" }, undefined, [/^settings: The model .*\n- "test:one"\n\+ "test:two"$/]],
    ["a setting", { settings: { temperature: 1 } }, undefined, [/^settings: .*temperature.*\n- 0.2\n\+ 1$/]],
    ["the output schema", { output: order }, undefined, [/^settings: The output schema/]],
    ["a description", withRefund({ description: "Pay." }), undefined, [/^tools: .*refund.*\n- refund\n\+ Pay\./]],
    ["a new tool", { tools: [...agent.tools, tool("new")] }, undefined, [/^tools: The tool new would be offered too/]],
    ["the order of tools", { tools: agent.tools.toReversed() }, undefined, [/^tools: .*another order/]],
    [
      "a tool that is gone",
      { tools: [tool("plain")] },
      undefined,
      [/^tools: .*refund would no longer/, /^call: .*no tool refund/]
    ],
    [
      "parameters that a call no longer fits",
      withRefund({ parameters: Schema.Struct({ order: Schema.Number }) }),
      undefined,
      [/^tools: .*\n\+ +"type": "number"/s, /^call: A recorded call of refund would now be refused.*order/s]
    ],
    ["maxSteps", { maxSteps: 1 }, undefined, [/^limit: .*its 1 steps/]],
    ["a budget", { tokenBudget: { session: 15 } }, undefined, [/^limit: .*used 20 tokens/]],
    [
      "a rule whose text varies",
      {},
      { rules: { at: ({ step }) => Effect.succeed("x".repeat(step)) } },
      [/^system: .*\+ x$/s]
    ],
    ["a message builder", {}, { messageBuilders: { shout } }, [/^messages: .*\n- \[user\] Go\.\n\+ \[user\] HI$/]],
    [
      "a hook that fails",
      {},
      { prepareTurn: (_, { step }) => Effect.fail(`At ${step}.`) },
      [/^hook: .*prepareTurn.*At 1/]
    ],
    ["a hook that blocks", {}, { beforeTool: () => Effect.succeed({ block: "Closed." }) }, [/^call: .*Closed\./]],
    [
      "a hook that changes inputs",
      {},
      { beforeTool: () => Effect.succeed({ input: { order: "0" } }) },
      [/^call: .*another input.*- +"order": "1"\n\+ +"order": "0"/s]
    ],
    ["an agent that is gone", { name: "renamed" }, undefined, [/^agent: There is no agent main/]]
  ])("%s", ([, changes, contributions, expected]) =>
    Effect.map(replay(changes, contributions), ({ differences }) =>
      expect(differences.map(({ kind, summary }) => `${kind}: ${summary}`)).toEqual(
        expected.map((each) => expect.stringMatching(each))
      )
    )
  )

  it.live("a second change, later in the session, is reported too", () =>
    Effect.map(
      replay({ system: "Be brief." }, { rules: { late: ({ step }) => Effect.succeed(step > 3 ? "Hurry." : "") } }),
      ({ differences }) => expect(differences.map(({ summary }) => summary.includes("+ Hurry."))).toEqual([false, true])
    )
  )

  it.live("a new need for approval, if it is known that no worker waived it", () =>
    Effect.map(replay(withRefund({ approval: true }), undefined, { approvals: "ask" }), (report) =>
      expect(headlines(report)).toEqual(["call: A recorded call of refund would now wait for approval."])
    )
  )

  it.live("a small change to a long prompt makes a small diff, and a large one is cut", () =>
    Effect.gen(function* () {
      const system = Array.from({ length: 5000 }, (_, at) => `Rule ${at} holds.`).join(" ")
      const recording = yield* record({ agent: { system } })
      const lines = (system) =>
        Effect.map(Replay.run({ recording, agents: [main({ system })] }), ({ differences }) =>
          differences[0].summary.split("\n")
        )
      expect((yield* lines(system.replace("2500 holds", "2500 fails"))).slice(3, -2)).toEqual([
        "- Rule 2500 holds. ",
        "+ Rule 2500 fails. "
      ])
      expect((yield* lines(system.toUpperCase())).at(-1)).toBe("  … and 9940 more lines")
    })
  )
})

describe("calls", () => {
  it.live("an approval that is no longer asked for, and an edited input that no longer fits, are differences", () =>
    Effect.gen(function* () {
      const recording = yield* record({ tools: [refund({ approval: true })], script: refunds("1") }, (app) =>
        Effect.gen(function* () {
          const first = yield* app.send("Go.")
          yield* app.sessions.approve("s", (yield* firstWait(app, first)).key, { input: { order: "edited" } })
          yield* app.wait(first)
        })
      )
      const decode = ({ order }) => (order === "1" ? Effect.succeed({ order }) : Effect.fail("Not a number."))
      expect(headlines(yield* Replay.run({ recording, agents: [main({ tools: [{ ...refund(), decode }] })] }))).toEqual(
        [
          "call: A recorded call of refund would now run without approval.",
          "call: A recorded call of refund would now be refused. The arguments for refund are wrong. Not a number."
        ]
      )
    })
  )

  it.live("a call that was blocked and would now run, and a result that would be cut, are differences", () =>
    Effect.gen(function* () {
      const tools = [tool("banned"), tool("long", () => Effect.succeed("x".repeat(200)))]
      const extensions = [
        extension({ beforeTool: ({ name }) => Effect.succeed(name === "banned" ? { block: "No." } : undefined) })
      ]
      const recording = yield* record({ tools, extensions, script: replies(call("banned", "long")) })
      expect(headlines(yield* Replay.run({ recording, agents: [main({ tools, maxToolOutputBytes: 100 })] }))).toEqual([
        "call: A recorded call of banned would now be accepted.",
        "limit: A recorded result would now be cut to 100 bytes."
      ])
    })
  )

  it.live("only a tool that is named runs, and its result is compared", () =>
    Effect.gen(function* () {
      class Word extends Context.Tag("Word")<Word, string>() {}
      const ran = []
      const counting = (name, word, more) => tool(name, () => Effect.tap(word, () => ran.push(name)), more)
      const tools = (word) => [counting("a", word), counting("b", word), counting("c", word, { transactional: true })]
      const recording = yield* record({
        tools: tools(Effect.succeed("old")),
        script: replies(call("a", "b", "c"), call("a"))
      })
      const replay = (word, realTools) =>
        Effect.suspend(() => {
          ran.length = 0
          return Replay.run({
            recording,
            agents: [main({ tools: tools(Word) })],
            layer: Layer.succeed(Word, word),
            realTools
          })
        })
      expect([headlines(yield* replay("new")), ran]).toEqual([[], []])
      expect([headlines(yield* replay("old", ["a", "c"])), ran.toSorted()]).toEqual([[], ["a", "a", "c"]])
      expect((yield* replay("new", ["a", "c"])).differences.map(({ summary }) => summary).sort()).toEqual(
        ["a", "c"].map((name) => `The tool ${name} now gives another result.\n- old\n+ new`)
      )
      expect((yield* Effect.flip(replay("old", ["typo"]))).message).toMatch(
        /no tool typo to run. The tools are: a, b, c/
      )
    })
  )
})

describe("waiting sessions", () => {
  const tools = [refund({ approval: true }), question(), render()]
  const recorded = Effect.runSync(
    Effect.cached(
      record(
        {
          tools,
          script: (request) =>
            replies(
              call({
                name: textOf(request.messages[0]),
                input: textOf(request.messages[0]) === "refund" ? { order: "1" } : {}
              })
            )(request)
        },
        (app) =>
          Effect.gen(function* () {
            yield* firstWait(app, yield* app.send("refund", {}, "refund"))
            for (const name of ["ask", "render"])
              yield* Effect.zipRight(app.send(name, {}, name), app.until("durable/parked", 1, name))
            const finished = yield* app.send("render", {}, "finished")
            yield* app.sessions.answer("finished", "done", "a.mp4")
            yield* app.wait(finished)
          })
      )
    )
  )
  const replay = (changes, realTools) =>
    Effect.flatMap(recorded, (recording) => Replay.run({ recording, agents: [main(changes)], realTools }))
  const broken = (changes, realTools = undefined) =>
    Effect.map(replay(changes, realTools), ({ differences }) =>
      differences.filter(({ kind }) => kind === "waiting").map(({ sessionId }) => sessionId)
    )

  it.live("break if their agent or tool is gone, or their input or answer no longer fits", () =>
    Effect.gen(function* () {
      expect(yield* broken({ tools, system: "New." })).toEqual([])
      expect(yield* broken({ tools: [] })).toEqual(["refund", "ask", "render"])
      expect(yield* broken({ tools, name: "renamed" })).toEqual(["refund", "ask", "render"])
      expect(
        yield* broken({ tools: tools.with(0, refund({ parameters: Schema.Struct({ id: Schema.String }) })) })
      ).toEqual(["refund"])
      expect(yield* broken({ tools: tools.with(1, question(Schema.Number)) })).toEqual(["ask"])
      expect(yield* broken({ tools: tools.with(2, tool("render")) })).toEqual(["render"])
    })
  )

  it.live("don't break if a renamed tool lists its former name", () =>
    Effect.map(
      broken({ tools: tools.map((each) => ({ ...each, name: `${each.name}2`, formerNames: [each.name] })) }),
      (ids) => expect(ids).toEqual([])
    )
  )

  it.live("a named durable tool runs on its recorded steps, and starts none", () =>
    Effect.gen(function* () {
      const ran = []
      const withNames = (...names) =>
        Effect.map(replay({ tools: tools.with(2, render(names, ran)) }, ["render", "ask"]), headlines)
      expect(yield* withNames("start", "done")).toEqual([])
      expect(yield* withNames("begin", "done")).toEqual([
        expect.stringMatching(/^waiting: Its waiting call of render could not go on.*the step "begin" instead/),
        expect.stringMatching(/^result: The tool render would now stop and wait for other code.*"begin" instead/)
      ])
      expect((yield* withNames("start", "ready"))[0]).toMatch(/^waiting: .*the wait "ready" instead/)
      expect(ran).toEqual([])
    })
  )
})

describe("hooks", () => {
  it.live("see their extension's tables as they were, write nothing twice, and no listener hears a replay", () =>
    Effect.gen(function* () {
      const heard = []
      const counter = Extension.make({
        name: "counter",
        setup: Effect.gen(function* () {
          const sql = yield* SqlClient
          yield* sql`CREATE TABLE IF NOT EXISTS marks (seq INTEGER)`
          const project = (_, { seq }) => sql`INSERT INTO marks VALUES (${seq})`
          return {
            events: [Extension.event({ type: "mark/made", schema: Schema.Null, project })],
            rules: { marks: () => Effect.map(sql`SELECT * FROM marks`, ({ length }) => `${length} marks`) },
            beforeTool: (_, { sessionId }) =>
              Effect.asVoid(
                Effect.flatMap(Sessions, (sessions) => sessions.ingest(sessionId, { type: "mark/made", data: null }))
              ),
            onEvent: (event) => Effect.sync(() => heard.push(event))
          }
        })
      })
      const recording = yield* record({ tools: [refund()], extensions: [counter], script: refunds("1", "2") })
      expect(recording).toContain("2 marks")
      heard.length = 0
      const report = yield* Replay.run({ recording, agents: [main({ tools: [refund()] })], extensions: [counter] })
      expect([report.differences, heard]).toEqual([[], []])
    })
  )

  it.effect("read the recorded time from Effect's clock", () =>
    Effect.gen(function* () {
      const extensions = [extension({ rules: { now: () => Effect.map(Clock.currentTimeMillis, String) } })]
      yield* TestClock.setTime(5000)
      const recording = yield* record({ extensions })
      yield* TestClock.adjust("3 days")
      expect((yield* Replay.run({ recording, agents: [main()], extensions })).differences).toEqual([])
    })
  )

  it.scopedLive("never get the application's own database, even if the layer brings it", () =>
    Effect.gen(function* () {
      const model = ScriptedModel.layer(() => ({ text: "Done." }))
      const real = yield* Layer.build(Layer.provide(Rewake.layer({ database: ":memory:", agents: [main()] }), model))
      const sessions = Context.get(real, Sessions)
      yield* sessions.create({ id: "s" })
      yield* sessions.wait("s", (yield* sessions.prompt("s", { content: "Go." })).id)
      const recording = yield* exported(sessions)
      const replay = Replay.run({ recording, agents: [main()], layer: Layer.succeedContext(real) })
      expect((yield* Effect.provide(replay, real)).steps).toBe(1)
      expect(yield* exported(sessions)).toBe(recording)
    })
  )
})

it.live("a recording that is cut short, or is none, is refused with its line", () =>
  Effect.gen(function* () {
    const lines = (yield* record({})).trimEnd().split("\n")
    const refusal = (recording) => Effect.flip(Replay.run({ recording, agents: [main()] }))
    expect(yield* refusal(lines.slice(0, 5).join("\n"))).toMatchObject({ _tag: "InvalidExport", line: 5 })
    for (const recording of ["", "export.jsonl", undefined])
      expect((yield* refusal(recording))._tag).toBe("InvalidExport")
    expect((yield* Effect.flip(Effect.scoped(Layer.build(ScriptedModel.fromExport("{}")))))._tag).toBe("InvalidExport")
  })
)

it("agents, tools and extensions of rewake/promises replay", async () => {
  const clock = Promises.Tool.make({ name: "clock", description: "The time.", execute: async () => "Noon." })
  const rules = { state: async ({ step }) => `Step ${step}.` }
  const extensions = [Promises.Extension.make({ name: "x", setup: async () => ({ rules }) })]
  const agents = [main({ tools: [clock] })]
  const recording = await Effect.runPromise(record({ agents, extensions, script: replies(call("clock")) }))
  const report = await Effect.runPromise(Replay.run({ recording, agents, extensions, realTools: ["clock"] }))
  expect(report).toEqual({ sessions: 1, steps: 2, differences: [] })
})

describe("ScriptedModel.fromExport", () => {
  /** What new sessions answer, each to its list of prompts. */
  const answers = (recording, agent, conversations, info = undefined) =>
    Effect.gen(function* () {
      const sessions = yield* Sessions
      const ask = (id) => (content) =>
        sessions.prompt(id, { content }).pipe(
          Effect.flatMap((input) => sessions.wait(id, input.id)),
          Effect.map(({ text, reason }) => reason ?? text)
        )
      const converse = (prompts) => Effect.flatMap(sessions.create(), ({ id }) => Effect.forEach(prompts, ask(id)))
      return yield* Effect.forEach(conversations, converse, { concurrency: "unbounded" })
    }).pipe(
      Effect.provide(
        Layer.provide(TestRuntime.layer({ agents: [main(agent)] }), ScriptedModel.fromExport(recording, info))
      )
    )

  it.live("answers any number of sessions and their subagents, whatever the real tools now give", () =>
    Effect.gen(function* () {
      const ran = []
      const tools = [
        tool("random", () => Effect.sync(() => ran.push(0))),
        Agent.asTool(child, { description: "Help." })
      ]
      const script = (request) => {
        const prompt = textOf(request.messages.findLast(({ role }) => role === "user"))
        if (request.system === "Help." || request.messages.length > 1) return { text: `About ${prompt}` }
        return call("random", { name: "child", input: { prompt: `Part of ${prompt}` } })
      }
      const recording = yield* record({ tools, script }, (app) =>
        Effect.all([app.ask("A"), app.ask("B"), app.ask("C", {}, "c")])
      )
      expect(yield* answers(recording, { tools, system: "New." }, [["C"], ["A", "B", "D"], ["C"], ["E"]])).toEqual([
        ["About C"],
        ["About A", "About B", 'The recording has no response to this request, which ends with "D".'],
        ["About C"],
        ['The recording has no response to this request, which ends with "E".']
      ])
      expect(ran.length).toBe(5)
    })
  )

  it.live("goes on through a compaction, whether the new session compacts or not", () =>
    Effect.gen(function* () {
      const prompts = ["1", "2", "3", "4", "5", "6"]
      const long = (prompt) => `${prompt} `.repeat(350)
      const script = ({ messages }, { purpose }) => ({
        text: purpose === "step" ? long(textOf(messages.at(-1))) : "Notes."
      })
      const info = { contextWindow: 1000 }
      const recording = yield* record({ script, info }, (app) => Effect.forEach(prompts, (prompt) => app.ask(prompt)))
      expect(typesIn(recording)).toContain("history/replaced")
      for (const each of [info, undefined])
        expect(yield* answers(recording, {}, [prompts], each)).toEqual([prompts.map(long)])
    })
  )

  it.live("skips a failure that was mended, and gives one that ended its turn", () =>
    Effect.gen(function* () {
      const mended = yield* record({ agent: { fallbackModels: ["test:two"] }, script: failing(1, { kind: "auth" }) })
      expect(yield* answers(mended, {}, [["Go."]])).toEqual([["Up."]])
      const failed = yield* record({ script: failing(1, { kind: "auth" }) }, (app) =>
        Effect.all([app.ask("Go."), app.ask("Again.")])
      )
      expect(yield* answers(failed, {}, [["Go.", "Again."]])).toEqual([["Down.", "Up."]])
    })
  )
})

it.scopedLive.each([
  [["start", "done"], []],
  [["begin", "done"], [expect.stringMatching(/^waiting: .*no longer asks for the step "start".*"begin"/)]],
  [["start", "finished"], [expect.stringMatching(/^waiting: .*no longer asks for the wait "done/)]]
])("every waiting call is checked against today's code, with no step run: %j", ([names, found]) =>
  Effect.gen(function* () {
    const recording = yield* record({ tools: [render()], script: replies(call("render")) }, (app) =>
      Effect.flatMap(app.send("Go."), (receipt) => firstWait(app, receipt))
    )
    const ran = []
    expect([headlines(yield* Replay.run({ recording, agents: [main({ tools: [render(names, ran)] })] })), ran]).toEqual(
      [found, []]
    )
  })
)

it.scopedLive("calls that a key has stood in for replay as they went, though a recording has no keys", () =>
  Effect.gen(function* () {
    const once = { key: () => "one" }
    const tools = [refund({ once }), { ...render(), background: true, once }]
    const refunded = call({ name: "refund", input: { order: "A" } })
    const recording = yield* record({ tools, script: replies(refunded, refunded, call("render"), call("render")) })
    expect(recording).toMatch(/not done again.*not started again/s)
    expect(headlines(yield* Replay.run({ recording, agents: [main({ tools })] }))).toEqual([])
  })
)
