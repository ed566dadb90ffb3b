// A real process for the tests to kill: `worker.mjs DATABASE LEDGER [send ID]`. A session's first prompt picks its script.
import { appendFileSync, existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Agent, Model, SessionRecovery, Sessions, Tool } from "rewake"
import { Rewake } from "rewake/node"
import { databaseAt } from "./databases.mjs"

const [location, ledger, command, inputId] = process.argv.slice(2)
const note = (line) => Effect.sync(() => appendFileSync(ledger, `${line}\n`))
const signal = (name) => Effect.sync(() => process.kill(process.pid, name))
const tool = (name, after = Effect.void, options = {}) =>
  Tool.make({ name, description: name, execute: () => Effect.zipRight(note(name), after), ...options })

const child = Agent.make({ name: "child", model: "test:one", tools: [tool("die", signal("SIGKILL"))] })
const tools = [
  ...child.tools,
  tool("poison", signal("SIGKILL"), { replay: "safe" }),
  tool("freeze", signal("SIGSTOP"), { exclusive: true }),
  tool("plain"),
  tool("gated", undefined, { approval: true }),
  Agent.asTool(child, { description: "A child." })
]

const calls = (...names) =>
  Effect.succeed({
    content: names.map((name) => ({
      type: "tool-call",
      id: name,
      name,
      input: name === "child" ? { prompt: "die" } : {}
    })),
    stopReason: "tool-calls"
  })

const call = ({ messages }) => {
  const script = messages[0].content[0].text
  const steps = messages.filter(({ role }) => role === "assistant").length
  if (script === "repeat") {
    if (steps !== 4 || existsSync(`${ledger}.killed`)) return calls("plain")
    appendFileSync(`${ledger}.killed`, "")
    return signal("SIGKILL")
  }
  // Slow enough to be in mid-stream when a neighbour kills the process.
  if (script === "neighbour") return Effect.delay(answer(messages), "200 millis")
  return steps === 0 && script !== "hello" ? calls(...script.split(" ")) : answer(messages)
}
const answer = (messages) =>
  Effect.succeed({ content: [{ type: "text", text: JSON.stringify(messages) }], stopReason: "stop" })

const program = Effect.gen(function* () {
  if (command === "send") {
    const sessions = yield* Sessions
    yield* sessions.create({ id: "s" })
    return console.log(JSON.stringify(yield* sessions.prompt("s", { id: inputId, content: "hello" })))
  }
  yield* (yield* SessionRecovery).untilIdle
  if (command === "stay")
    yield* Effect.zipRight(
      Effect.sync(() => console.log("idle")),
      Effect.never
    )
})

const agents = [Agent.make({ name: "main", model: "test:one", tools })]
const runtime = Rewake.layer({ agents, worker: command !== "send", lease: Number(process.env.LEASE ?? 3_600_000) })
await Effect.runPromise(
  Effect.provide(program, Layer.provide(runtime, [databaseAt(location), Layer.succeed(Model, { call })]))
)
