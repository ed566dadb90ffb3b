// A session and its tasks spend one `tokenBudget` together.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Tool } from "rewake"
import { call, gate, start, textOf, tool } from "./harness.js"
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
const goesOn = (_request, n) => ({ ...call({ name: "t", input: { n } }), usage })

/** A prompt names the tool to call. */
const obeys = ({ messages }) => {
  const last = messages.at(-1)
  return last.role === "tool" ? { text: "Ok.", usage } : { ...asking(textOf(last), "Go"), usage }
}
const answers = () => ({ text: "Done.", usage })

it.scopedLive.each(["turn", "session"])("a %s and a task that work side by side pass it by one call at most", (scope) =>
  Effect.gen(function* () {
    const main = (request, n) => (request.messages.length === 1 ? obeys(request) : goesOn(request, n))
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
    yield* t.ask("behind")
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
