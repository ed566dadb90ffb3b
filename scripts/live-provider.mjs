// Tries a live provider with a few short requests: a tool call, its result, and a second turn after a restart.
// Usage: npm run test:live -- anthropic:claude-sonnet-5-5 ['{"providerOptions":{…}}']
import { randomUUID } from "node:crypto"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Effect, Layer, Logger, Schema } from "effect"
import { Agent, ModelSettings, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import { Providers } from "rewake/providers"

const [model, settingsJson = "{}"] = process.argv.slice(2)
if (model === undefined) {
  console.error("Usage: node scripts/live-provider.mjs MODEL [SETTINGS_AS_JSON]")
  process.exit(2)
}

const folder = mkdtempSync(join(tmpdir(), "rewake-live-"))
const code = randomUUID().slice(0, 8)
const lookUp = Tool.make({
  name: "look_up",
  description: "Gives the code of a locker.",
  parameters: Schema.Struct({ locker: Schema.Number }),
  execute: () => Effect.succeed(code)
})

/** One turn in a runtime of its own, so that the next one has only the database to go by. */
const turn = (label, content, agent) =>
  Effect.gen(function* () {
    const sessions = yield* Sessions
    const { id } = yield* sessions.create({ id: "live" })
    const input = yield* sessions.prompt(id, { content })
    const { finishReason, reason, text, steps, usage } = yield* sessions.wait(id, input.id)
    if (finishReason !== "completed") return yield* Effect.fail(new Error(`${label}: ${finishReason}. ${reason ?? ""}`))
    if (!text.includes(code)) return yield* Effect.fail(new Error(`${label}: ${JSON.stringify(text)} lacks ${code}.`))
    console.log(`ok    ${label}: ${JSON.stringify({ steps, ...usage })}`)
  }).pipe(
    Effect.provide(Layer.provide(Rewake.layer({ database: join(folder, "live.db"), agents: [agent] }), Providers.layer))
  )

await Effect.gen(function* () {
  yield* Providers.check(model)
  const settings = yield* Schema.decode(Schema.parseJson(ModelSettings))(settingsJson)
  const agent = (system) => Agent.make({ name: "live", model, settings, system, tools: [lookUp], maxSteps: 5 })
  yield* turn("a tool call and its result", "Look up the code of locker 7, and tell me.", agent("Be brief."))
  yield* turn("the history after a restart", "Say that code again.", agent("Be brief."))
  yield* turn("a changed system prompt", "Say that code once more.", agent("Be brief and polite."))
}).pipe(
  Effect.catchAll((error) =>
    Effect.sync(() => {
      console.error(`FAIL  ${error.message}`)
      process.exitCode = 1
    })
  ),
  Effect.ensuring(Effect.sync(() => rmSync(folder, { recursive: true, force: true }))),
  Effect.provide(
    Logger.replace(
      Logger.defaultLogger,
      Logger.make(({ message }) => console.error(`      ${message}`))
    )
  ),
  Effect.runPromise
)
