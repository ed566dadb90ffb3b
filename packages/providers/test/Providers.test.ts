import { createOpenAI } from "@ai-sdk/openai"
import { describe, expect, it, vi } from "@effect/vitest"
import { ConfigProvider, Context, Effect, Layer, Redacted } from "effect"
import { Providers } from "rewake/providers"
import { StrictServer } from "rewake/testing"
import { assistant, caller, claude, deepseek, gpt, image, serve, user } from "./fixtures.js"

const environment = (variables) => Effect.withConfigProvider(ConfigProvider.fromMap(new Map(Object.entries(variables))))

describe("the check before a run", () => {
  it.effect.each([
    ["gpt-5", {}, '"gpt-5" is not a model\'s name. Use one of anthropic:NAME, openai:NAME, compat:NAME.'],
    ["openai: ", {}, "is not a model's name"],
    ["constructor:x", {}, "is not a model's name"],
    [claude, { OPENAI_API_KEY: "k" }, `${claude} needs a key. Set ANTHROPIC_API_KEY.`],
    [gpt, { OPENAI_API_KEY: " " }, "Set OPENAI_API_KEY."],
    [gpt, { OPENAI_API_KEY: "sec\nret" }, `The key for ${gpt} has a character that no key has.`],
    [deepseek, {}, "Set REWAKE_BASE_URL."],
    [deepseek, { REWAKE_BASE_URL: "localhost:8000/v1" }, "not an http:// or https:// address"]
  ])("says what is wrong with %j and %j", ([model, variables, line]) =>
    Effect.gen(function* () {
      expect((yield* Providers.check(model).pipe(environment(variables), Effect.flip)).message).toContain(line)
    })
  )

  it.scoped("passes without a request, and a server of one's own needs no key", () =>
    Effect.gen(function* () {
      const { baseUrl, requests, refusals } = yield* StrictServer.make(() => ({}))
      yield* Providers.check(deepseek, { baseUrl }).pipe(environment({}))
      yield* Providers.check(claude).pipe(environment({ REWAKE_BASE_URL: baseUrl, ANTHROPIC_API_KEY: "k" }))
      expect([...requests, ...refusals]).toEqual([])
    })
  )
})

it.scoped("keys and the address are looked up at each call, and each provider gets only its own key", () =>
  Effect.gen(function* () {
    const server = yield* StrictServer.make(() => ({ text: "Hi" }))
    const variables = { REWAKE_BASE_URL: `${server.baseUrl}/`, ANTHROPIC_API_KEY: "one\r\n", OPENAI_API_KEY: "two" }
    const { ask } = yield* caller(Providers.layer).pipe(Effect.withConfigProvider(ConfigProvider.fromJson(variables)))
    for (const model of [claude, gpt, deepseek]) yield* ask(model)
    expect(server.requests.map(({ model, headers }) => [model, headers["x-api-key"] ?? headers.authorization])).toEqual(
      [
        ["claude-sonnet-4-5", "one"],
        ["gpt-5", "Bearer two"],
        ["org/deepseek:7b", undefined]
      ]
    )
    yield* Effect.addFinalizer(() => Effect.sync(vi.unstubAllEnvs))
    const fromProcess = yield* caller(Providers.layerWith({ baseUrl: server.baseUrl }))
    for (const value of ["old", "new"]) {
      vi.stubEnv("COMPAT_API_KEY", value)
      yield* fromProcess.ask(deepseek)
      expect(server.requests.at(-1).headers.authorization).toBe(`Bearer ${value}`)
    }
  })
)

it.scoped("an application's service chooses the key, the address and headers by session", () =>
  Effect.gen(function* () {
    const Tenants = Context.GenericTag("Tenants")
    const [main, other] = yield* Effect.replicateEffect(
      StrictServer.make(() => ({ text: "Hi" })),
      2
    )
    const layer = Providers.layerWith({
      baseUrl: main.baseUrl,
      apiKey: "shared",
      headers: { "X-Tier": "free" },
      connection: ({ sessionId }) => Effect.map(Tenants, (tenants) => tenants[sessionId] ?? {})
    })
    const tenants = { b: { baseUrl: other.baseUrl, apiKey: Redacted.make("own"), headers: { "x-tier": "paid" } } }
    const { ask } = yield* caller(Layer.provide(layer, Layer.succeed(Tenants, tenants)))
    for (const sessionId of ["a", "b"]) yield* ask(claude, undefined, { sessionId })
    expect(main.requests).toMatchObject([{ headers: { "x-api-key": "shared", "x-tier": "free" } }])
    expect(other.requests).toMatchObject([{ headers: { "x-api-key": "own", "x-tier": "paid" } }])
  })
)

it.scoped("a session's own server gets neither the application's key nor its headers", () =>
  Effect.gen(function* () {
    const [main, other] = yield* Effect.replicateEffect(
      StrictServer.make(() => ({ text: "Hi" })),
      2
    )
    const connection = () => Effect.succeed({ baseUrl: other.baseUrl })
    for (const options of [{ apiKey: "shared", headers: { "x-gateway": "shared" } }, {}]) {
      const layer = Providers.layerWith({ baseUrl: main.baseUrl, connection, ...options })
      const { ask } = yield* caller(layer).pipe(environment({ ANTHROPIC_API_KEY: "shared", REWAKE_API_KEY: "shared" }))
      expect(yield* Effect.flip(ask(claude))).toMatchObject({
        kind: "auth",
        detail: expect.stringContaining("another server")
      })
      yield* ask(deepseek)
    }
    expect([other.requests.length, JSON.stringify(other.requests).includes("shared")]).toEqual([2, false])
  })
)

it.scoped("a login in the address takes the place of a bearer key, and needs none", () =>
  Effect.gen(function* () {
    const server = yield* StrictServer.make(() => ({ text: "Hi" }))
    const baseUrl = server.baseUrl.replace("//", "//me:secret@")
    for (const apiKey of ["", "key"]) {
      const { ask } = yield* caller(Providers.layerWith({ baseUrl, apiKey }))
      for (const model of [claude, gpt, deepseek]) yield* ask(model)
    }
    expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(
      Array(6).fill(`Basic ${btoa("me:secret")}`)
    )
  })
)

it.scoped("a model's facts are built in, stated, or unknown", () =>
  Effect.gen(function* () {
    const models = {
      compat: { images: false },
      "compat:big": { contextWindow: 9000 },
      [claude]: { maxOutputTokens: 500 }
    }
    const { info, ask, body, sent } = yield* serve({ text: "Hi" }, { models })
    expect(info(`${claude}-20250929`)).toEqual({
      contextWindow: 200_000,
      maxOutputTokens: 500,
      images: true,
      files: true,
      prices: { input: 6, output: 22.5, cacheRead: 0.6, cacheWrite: 12 }
    })
    expect(info("compat:big")).toEqual({ contextWindow: 9000, images: false, files: false })
    expect(info("openai:future")).toEqual({ images: true, files: true })
    expect((yield* ask("openai:future")).usage).not.toHaveProperty("cost")
    expect(
      (yield* ask(claude, undefined, { settings: { maxOutputTokens: 900, temperature: 0.5 } })).usage.cost
    ).toBeGreaterThan(0)
    expect(body()).toMatchObject({ max_tokens: 500, temperature: 0.5 })
    yield* ask("compat:big", [user(image())])
    expect(sent().messages).toMatchObject([{ media: 0, text: expect.stringContaining("can't see images") }])
  })
)

describe("a model that is handed over", () => {
  it.scoped("serves a name or a prefix, shaped for the protocol that it speaks", () =>
    Effect.gen(function* () {
      const server = yield* StrictServer.make(() => ({ reasoning: "Hm", text: "Hi" }))
      const openai = createOpenAI({ baseURL: server.baseUrl, apiKey: "k" })
      const { ask } = yield* caller(
        Providers.layerWith({ baseUrl: server.baseUrl, languageModels: { fast: openai.chat("small"), mine: openai } })
      )
      yield* ask("fast")
      yield* ask("mine:gpt-5", [user("Hi"), assistant(...(yield* ask("mine:gpt-5")).content), user("And?")])
      expect(server.requests.map(({ protocol, model }) => `${protocol} ${model}`)).toEqual([
        "compat small",
        "openai gpt-5",
        "openai gpt-5"
      ])
      expect(server.requests[2].messages[1].reasoning).toEqual(["Hm"])
      expect((yield* Effect.flip(ask("slow"))).detail).toContain("compat:NAME, fast, mine:NAME.")
    })
  )

  it.scoped("may be of the specification v4, whose files are tagged and whose custom parts go back", () =>
    Effect.gen(function* () {
      const [prompts, providerMetadata] = [[], { mine: { sealed: "x" } }]
      const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } }
      const parts = [
        { type: "ping" },
        { type: "text-delta", id: "0", delta: "Hi" },
        { type: "custom", kind: "mine.note", providerMetadata },
        { type: "finish", finishReason: { unified: "stop" }, usage }
      ]
      const doStream = async ({ prompt }) => {
        prompts.push(prompt)
        return { stream: ReadableStream.from(parts) }
      }
      const next = { specificationVersion: "v4", provider: "mine", modelId: "next", doStream }
      const { ask, signs } = yield* caller(Providers.layerWith({ languageModels: { next } }))
      yield* ask("next", [user(image(4)), assistant(...(yield* ask("next")).content), user("And?")])
      expect(prompts[1].slice(1, 3)).toMatchObject([
        { content: [{ type: "file", data: { type: "data", data: "AAAA" } }] },
        { content: [{ text: "Hi" }, { type: "custom", kind: "mine.note", providerOptions: providerMetadata }] }
      ])
      expect(signs.ofThinking).toBe(2)
    })
  )

  it.scoped("has the files that it makes kept in any form, and only notes one that comes as an address", () =>
    Effect.gen(function* () {
      const forms = [
        "AAAA",
        new Uint8Array(3),
        { type: "data", data: "AAAA" },
        { type: "url", url: "https://a.example" }
      ]
      const parts = [
        ...forms.map((data) => ({ type: "file", mediaType: "image/png", data })),
        { type: "finish", finishReason: { unified: "stop" }, usage: { inputTokens: {}, outputTokens: {} } }
      ]
      const doStream = async () => ({ stream: ReadableStream.from(parts) })
      const painter = { specificationVersion: "v3", provider: "mine", modelId: "painter", doStream }
      const { ask } = yield* caller(Providers.layerWith({ languageModels: { painter } }))
      expect((yield* ask("painter")).content).toMatchObject([
        ...Array(3).fill({ type: "file", mediaType: "image/png", data: "AAAA" }),
        { type: "provider-tool", name: "file", input: { mediaType: "image/png" }, isError: true }
      ])
    })
  )

  it.scoped("has what looks like a key taken out of its errors, and must be of the right version", () =>
    Effect.gen(function* () {
      const doStream = () => Promise.reject(new Error("https://me:pw@host/?key=abc refused sk-0123456789abcdef"))
      const leaky = { specificationVersion: "v3", provider: "mine", doStream }
      const { ask } = yield* caller(
        Providers.layerWith({ languageModels: { leaky, old: { ...leaky, specificationVersion: "v2" } } })
      )
      expect((yield* Effect.flip(ask("leaky"))).detail).toContain(
        "https://[redacted]@host/?key=[redacted] refused [redacted]"
      )
      expect((yield* Effect.flip(ask("old"))).detail).toContain("specification v3")
    })
  )
})
