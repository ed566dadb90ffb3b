// A transactional tool's SQL commits together with its result, so it takes effect exactly once, whatever crashes.
import { SqlClient } from "@effect/sql/SqlClient"
import { Effect, Layer, Schema } from "effect"
import { Agent, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

class Credits extends Effect.Service<Credits>()("Credits", {
  effect: Effect.gen(function* () {
    const sql = yield* SqlClient
    yield* sql`CREATE TABLE IF NOT EXISTS credits (session TEXT NOT NULL, amount INTEGER NOT NULL)`
    return {
      grant: (session: string, amount: number) => sql`INSERT INTO credits VALUES (${session}, ${amount})`,
      of: (session: string) => sql<{ amount: number }>`SELECT amount FROM credits WHERE session = ${session}`
    }
  })
}) {}

const grant = Tool.make({
  name: "grant",
  description: "Grant store credit.",
  parameters: Schema.Struct({ amount: Schema.Int }),
  transactional: true,
  execute: ({ amount }, call) =>
    Effect.flatMap(Credits, (credits) => Effect.as(credits.grant(call.sessionId, amount), "Granted."))
})

const model = ScriptedModel.layer(({ messages }) => {
  const result = messages.findLast((message) => message.role === "tool")?.content[0]
  if (result === undefined) return { toolCalls: [{ name: "grant", input: { amount: 20 } }] }
  return { text: result.isError ? "No credit was granted." : "Done." }
})

// The database comes first, and both the application's service and the runtime are built on it.
const Live = Rewake.layer({
  agents: [Agent.make({ name: "support", model: "openai:gpt-6.1-sol", tools: [grant] })]
}).pipe(Layer.provideMerge(Credits.Default), Layer.provide([model, Rewake.database(".rewake/credits.db")]))

const program = Effect.gen(function* () {
  const sessions = yield* Sessions
  const { id } = yield* sessions.create()
  const input = yield* sessions.prompt(id, { content: "Make up for the late delivery." })
  yield* sessions.wait(id, input.id)
  console.log(`Credits: ${JSON.stringify(yield* (yield* Credits).of(id))}`)
})

await Effect.runPromise(Effect.provide(program, Live))
