import { createAnthropic } from "@ai-sdk/anthropic"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Providers } from "rewake/providers"
import { caller, claude, deepseek, gpt, inTurn, read, serve, step, user } from "./fixtures.js"

const settings = {
  providerOptions: {
    anthropic: { providerTools: { web_search_20250305: { maxUses: 3 } } },
    openai: { providerTools: { web_search: {} } }
  }
}
const searches = { blocks: [{ reasoning: "Hm." }, { search: "news" }, { text: "Found." }] }
const searchesIn = ({ messages }) => messages.flatMap((message) => message.searches ?? [])

describe.each([claude, gpt])("a search by %s", (model) => {
  it.scoped("is offered, is stored, and goes back only to that model", () =>
    Effect.gen(function* () {
      const { ask, sent, server } = yield* serve(searches)
      const history = [...(yield* step(ask, model, [user("Hi")], { settings })), user("And?")]
      expect(sent().tools).toEqual(["read", "web_search"])
      expect(history[1].content.map(({ type, name }) => name ?? type)).toEqual(["reasoning", "web_search", "text"])
      yield* ask(model, history, { settings })
      expect(sent().messages[1]).toMatchObject({ reasoning: ["Hm."], searches: ["news"] })
      yield* ask(deepseek, history, { settings })
      expect([searchesIn(sent()), sent().tools, server.refusals]).toEqual([[], ["read"], []])
    })
  )

  it.scoped("is not offered for a summary", () =>
    Effect.gen(function* () {
      const { ask, sent } = yield* serve({ text: "Hi" })
      yield* ask(model, undefined, { settings, tools: [], purpose: "compaction" })
      expect(sent().tools).toEqual([])
    })
  )
})

it.scoped("a search by a model that was handed over goes back too", () =>
  Effect.gen(function* () {
    const { server, sent } = yield* serve(searches)
    const { ask } = yield* caller(
      Providers.layerWith({ languageModels: { mine: createAnthropic({ baseURL: server.baseUrl, apiKey: "k" }) } })
    )
    yield* ask("mine:m", [...(yield* step(ask, "mine:m", [user("Hi")], { settings })), user("And?")], { settings })
    expect(searchesIn(sent())).toEqual(["news"])
  })
)

it.scoped("an answer that Anthropic pauses is taken up again, and is one response", () =>
  Effect.gen(function* () {
    const usage = { inputTokens: 10, outputTokens: 1 }
    const paused = { blocks: searches.blocks.slice(0, 2), stop: "paused", usage }
    const { ask, server, sent } = yield* serve(inTurn(paused, paused, { reasoning: "So.", text: "Found.", usage }))
    const response = yield* ask(claude, undefined, { settings })
    expect(response).toMatchObject({ stopReason: "stop", usage: { inputTokens: 30, outputTokens: 3 } })
    expect(sent().messages.map(({ role }) => role)).toEqual(["user", "assistant"])
    yield* ask(claude, [user("Hi"), { role: "assistant", content: response.content }, user("And?")], { settings })
    expect([sent().messages[1].reasoning, searchesIn(sent()), server.refusals]).toEqual([
      ["Hm.", "Hm.", "So."],
      ["news", "news"],
      []
    ])
  })
)

it.scoped("an answer that is paused without end stops as cut off", () =>
  Effect.gen(function* () {
    const { ask, server } = yield* serve({ blocks: [{ search: "news" }], stop: "paused" })
    expect([(yield* ask(claude)).stopReason, server.requests.length]).toEqual(["max-tokens", 11])
  })
)

it.scoped.each([
  [claude, { anthropic: { providerTools: { bash_20250124: {} } } }, "doesn't run anthropic.bash_20250124 itself"],
  [claude, { anthropic: { providerTools: { web_serch: {} } } }, "no provider-defined tool anthropic.web_serch"],
  [gpt, { openai: { providerTools: { web_serch: {} } } }, "openai.web_serch"],
  [gpt, { openai: { providerTools: ["web_search"] } }, "must be an object"],
  [gpt, { openai: { providerTools: { file_search: {} } } }, "vectorStoreIds"],
  [gpt, { openai: { providerTools: { code_interpreter: {} } } }, "both have a tool named code_interpreter"],
  [deepseek, { compat: { providerTools: { web_search: {} } } }, "Chat Completions has no"]
])("a tool that can't be offered is an error: %j", ([model, providerOptions, reason]) =>
  Effect.gen(function* () {
    const { ask } = yield* serve({ text: "Hi" })
    const request = { settings: { providerOptions }, tools: [{ ...read, name: "code_interpreter" }] }
    expect(yield* Effect.flip(ask(model, undefined, request))).toMatchObject({
      kind: "invalid-request",
      detail: expect.stringContaining(reason)
    })
  })
)
