// The entry points outside the core refuse an option that they don't know.
import { existsSync, mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import { Cause, Context, Effect, Layer } from "effect"
import { Agent, Model, Sessions } from "rewake"
import { RewakeCluster } from "rewake/cluster"
import { EffectAi } from "rewake/effect-ai"
import { Loop } from "rewake/loop"
import { Rewake } from "rewake/node"
import * as Promises from "rewake/promises"
import { Providers } from "rewake/providers"
import { Client, Server } from "rewake/server"
import { CrashSweep, Replay, ScriptedModel, StrictServer, TestRuntime } from "rewake/testing"
import { bashWith } from "rewake/tools"
import { Mcp } from "rewake/tools/mcp"

const colour = { colour: "red" }
const agents = [Agent.make({ name: "main", model: "test:one" })]
const model = ScriptedModel.layer(() => ({ text: "Done." }))
const runtime = Layer.provide(TestRuntime.layer({ agents }), model)
const withExtension = (extension) => TestRuntime.layer({ worker: false, extensions: [extension] })
const open = (options) => Promises.Rewake.open({ database: ":memory:", agents, ...options })

const entryPoints = {
  "Rewake.layer": () => Rewake.layer({ database: ":memory:", ...colour }),
  "Rewake.database": () => Rewake.database(":memory:", colour),
  "Rewake.driver": () => Rewake.driver(":memory:", colour),
  "RewakeCluster.layer": () => RewakeCluster.layer({ database: "no URL", ...colour }),
  "RewakeCluster.database": () => RewakeCluster.database("no URL", colour),
  "Rewake.open": () => open({ model, ...colour }),
  "Rewake.open on another layer": () => open({ model, layer: RewakeCluster.layer, ...colour }),
  "Rewake.open's providers": () => open({ providers: colour }),
  "an async extension": () => withExtension(Promises.Extension.make({ name: "x", setup: async () => colour })),
  "Providers.layerWith": () => Providers.layerWith({ models: { compat: { prices: colour } } }),
  "Providers.check": () => Providers.check("compat:m", colour),
  "a connection": () => Providers.check("compat:m", { connection: () => Effect.succeed(colour) }),
  "EffectAi.layerWith": () => EffectAi.layerWith(colour),
  "Mcp.stdio": () => withExtension(Mcp.stdio({ name: "x", command: "true", ...colour })),
  "Mcp.http": () => withExtension(Mcp.http({ name: "x", url: "no URL", ...colour })),
  bashWith: () => bashWith(colour),
  "Server.app": () => Server.app(colour),
  "Server.layer": () => Server.layer(colour),
  "Server.listen": () => Server.listen({ port: 0, ...colour }),
  "Server.listenForMetrics": () => Server.listenForMetrics({ port: 0, ...colour }),
  "Server.handler": () => Server.handler({ authorize: () => null, ...colour }),
  "Server.chatHandler": () => Server.chatHandler({ agent: "main", authorize: () => null, ...colour }),
  "Client.make": () => Client.make({ url: "no URL", ...colour }),
  "Loop's start": () =>
    Effect.flatMap(Loop, (loop) => loop.start({ plan: "none.md", ...colour })).pipe(
      Effect.provide(Layer.provide(Loop.layer, runtime))
    ),
  "TestRuntime.layer": () => TestRuntime.layer(colour),
  "Replay.run": () => Replay.run({ recording: "", agents, ...colour }),
  "CrashSweep.run": () => CrashSweep.run({ layer: model, scenario: Effect.void, ...colour }),
  "StrictServer.make": () => StrictServer.make(() => ({}), colour),
  "ScriptedModel.layer": () => ScriptedModel.layer(() => ({}), colour),
  "a scripted reply": () =>
    Effect.flatMap(Model, ({ call }) => call({ messages: [] }, {})).pipe(
      Effect.provide(ScriptedModel.layer(() => colour))
    )
}

it.scopedLive.each(Object.keys(entryPoints))("%s names an option that it lacks", (name) =>
  Effect.gen(function* () {
    const entered = Effect.suspend(() => {
      const given = entryPoints[name]()
      return Layer.isLayer(given) ? Layer.build(given) : given instanceof Promise ? Effect.promise(() => given) : given
    })
    const { _tag, message } = Cause.squash(yield* Effect.flip(Effect.sandbox(entered)))
    expect(_tag).toMatch(/^(InvalidConfig|InvalidArgument|ModelError)$/)
    expect(message).toMatch(/no option [\w.]*colour|colour: there is no such option/)
  })
)

it("a runtime with a wrong option makes no database", async ({ onTestFinished }) => {
  const folder = mkdtempSync(join(tmpdir(), "rewake-options-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const database = join(folder, "a.db")
  await expect(open({ database, model, durabilty: "process" })).rejects.toThrow("Did you mean durability?")
  expect(existsSync(database)).toBe(false)
})

it("an async hook that a class inherits runs, and a signal is no unknown option", async () => {
  class Guard {
    #reason = "Not today."
    async beforeTool() {
      return { block: this.#reason }
    }
  }
  const tools = [Promises.Tool.make({ name: "t", description: "", execute: async () => "ran" })]
  const { sessions, close } = await open({
    extensions: [Promises.Extension.make({ name: "x", setup: () => Object.assign(new Guard(), { tools }) })],
    model: ScriptedModel.layer(({ messages: [, , result] }) =>
      result ? { text: JSON.stringify(result) } : { toolCalls: [{ name: "t" }] }
    )
  })
  const { signal } = new AbortController()
  await sessions.create({ id: "s", signal })
  const { id } = await sessions.prompt("s", { content: "Go.", signal })
  expect((await sessions.wait("s", id, { signal })).text).toContain("Not today.")
  await expect(sessions.wait("s", id, { signal, timeout: 5 })).rejects.toMatchObject({ path: "timeout" })
  await close()
})

it.each([
  [{ parameters: { type: "object" } }, "Name it inputSchema"],
  [{ needsAproval: true }, "Name it needsApproval"],
  [{ approval: true }, "Name it needsApproval"]
])("an AI SDK tool with %j is refused", (keys, said) => {
  expect(() => Promises.Tool.fromAiSdk({ t: { title: "T", execute: () => "ran", ...keys } })).toThrow(said)
})

class Tenant {
  get labels() {
    return { tenant: "b" }
  }
  allows() {
    return true
  }
}

it.scopedLive.each([
  ["a misspelt labels", { allows: () => true, label: { tenant: "b" } }, 500],
  ["labels in a Map", { allows: () => true, labels: new Map([["tenant", "b"]]) }, 500],
  ["labels that a class inherits", new Tenant(), 200]
])("a caller with %s reads no other tenant's chat", ([, permissions, status]) =>
  Effect.gen(function* () {
    const services = yield* Layer.build(runtime)
    const messages = [{ role: "user", content: [{ type: "text", text: "Private." }] }]
    yield* Context.get(services, Sessions).create({ id: "c", labels: { tenant: "a" }, messages })
    const handle = yield* Effect.provide(Server.chatHandler({ agent: "main", authorize: () => permissions }), services)
    const response = yield* Effect.promise(() => handle(new Request("http://app.test/api/chat/c")))
    expect(yield* Effect.promise(() => response.text())).not.toContain("Private.")
    expect(response.status).toBe(status)
  })
)
