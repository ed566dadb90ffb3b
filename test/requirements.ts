// Compiled, never run: what tools and hooks need must show in the runtime's type, and nothing else may.

import { SqlClient } from "@effect/sql/SqlClient"
import { Context, Effect, Layer, Schema } from "effect"
import { Agent, type Database, Extension, type Model, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import * as Promises from "rewake/promises"

class Payments extends Context.Tag("Payments")<Payments, { readonly payments: true }>() {}
class Mailer extends Context.Tag("Mailer")<Mailer, { readonly mailer: true }>() {}
class Audit extends Context.Tag("Audit")<Audit, { readonly audit: true }>() {}

type Needs<L> = L extends Layer.Layer<never, unknown, infer R> ? R : never
type Same<A, B> = [A, B] extends [B, A] ? true : false

const using = <R>(effect: Effect.Effect<unknown, never, R>) =>
  Tool.make({ name: "t", description: "", parameters: Schema.Struct({}), execute: () => effect })

const child = Agent.make({ name: "child", model: "m", tools: [using(Mailer)] })
const parent = Agent.make({
  name: "parent",
  model: "m",
  tools: [using(Payments), using(Effect.zip(Sessions, SqlClient)), Agent.asTool(child, { description: "" })]
})
const plain = Agent.make({ name: "plain", model: "m" })
const audit = Extension.make({
  name: "audit",
  setup: Effect.as(Effect.zip(SqlClient, Effect.scope), {
    tools: [using(Mailer)],
    commands: { count: () => Sessions },
    events: [Extension.event({ type: "a/b", schema: Schema.String, project: () => Payments })],
    onEvent: () => Audit
  })
})

const layers = {
  tools: Rewake.layer({ database: "", agents: [parent, plain] }),
  hooks: Rewake.layer({ database: "", agents: [plain], extensions: [audit] }),
  inline: Rewake.layer({
    database: "",
    agents: [
      Agent.make({ name: "a", model: "m", tools: [Tool.make({ name: "t", description: "", execute: () => Payments })] })
    ],
    extensions: [Extension.make({ name: "x", setup: Effect.succeed({}) })]
  }),
  oneProvided: Rewake.layer({
    database: "",
    agents: [Agent.make({ name: "a", model: "m", tools: [using(Effect.zip(Payments, Mailer))] })]
  }).pipe(Layer.provide(Layer.succeed(Mailer, { mailer: true }))),
  shared: Rewake.layer({ agents: [plain] }),
  client: Rewake.layer({ database: "", worker: false })
}

export const checks: ReadonlyArray<true> = [
  true satisfies Same<Needs<typeof layers.tools>, Model | Payments | Mailer>,
  true satisfies Same<Needs<typeof layers.hooks>, Model | Payments | Mailer | Audit>,
  true satisfies Same<Needs<typeof layers.inline>, Model | Payments>,
  true satisfies Same<Needs<typeof layers.oneProvided>, Model | Payments>,
  true satisfies Same<Needs<typeof layers.shared>, Model | Database>,
  true satisfies Same<Needs<typeof layers.client>, never>
]

export const misspelt = [
  // @ts-expect-error: there is no such hook
  Extension.make({ name: "x", setup: Effect.succeed({ rules: {}, beforeToolCall: () => Effect.void }) }),
  // @ts-expect-error: nor is there with promises
  Promises.Extension.make({ name: "x", setup: async () => ({ rules: {}, beforeToolCall: async () => {} }) }),
  Promises.Extension.make({
    name: "x",
    setup: async ({ signal }) => ({ beforeTool: async ({ name }) => (signal.aborted ? { block: name } : undefined) })
  })
]
