import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Sessions, textOf } from "rewake"
import { CrashSweep, ScriptedModel, TestRuntime } from "rewake/testing"
import { onTestFinished, vi } from "vitest"

const root = fileURLToPath(new URL("..", import.meta.url))
const read = (file) => readFileSync(join(root, file), "utf8")

const load = (code) => {
  // Inside the repository, so that its imports resolve.
  mkdirSync(join(root, ".rewake"), { recursive: true })
  const folder = mkdtempSync(join(root, ".rewake/readme-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  writeFileSync(join(folder, "agent.ts"), code)
  return import(join(folder, "agent.ts"))
}

/** The README's program without its last line, which would run it. */
const loadQuickStart = () => {
  const [, code] = /^```ts\n(\/\/ agent\.mts.*?)^await /ms.exec(read("README.md"))
  return load(`${code}\nexport { model, program, refund, support }\n`)
}

it("the quick start never refunds twice, and says that it refunded only when it knows, wherever it crashes", async () => {
  const { model, program, refund, support } = await loadQuickStart()
  const log = vi.spyOn(console, "log").mockImplementation(() => {})
  onTestFinished(() => log.mockRestore())
  let refunds = 0
  const counted = { ...refund, execute: (...args) => Effect.tap(refund.execute(...args), () => refunds++) }
  const endings = new Set()
  await CrashSweep.run({
    agents: [{ ...support, tools: [counted] }],
    layer: model,
    scenario: Effect.suspend(() => {
      refunds = 0
      return Effect.zipRight(program, program)
    }),
    check: () =>
      Effect.gen(function* () {
        const messages = yield* (yield* Sessions).messages("ticket-17")
        const [result] = messages.find(({ role }) => role === "tool").content
        const [said] = log.mock.lastCall
        expect([said === "Refunded.", said]).toEqual([!result.isError, textOf(messages.at(-1).content)])
        endings.add(`${refunds} ${result.isError ? "unknown" : "known"}`)
      })
  }).pipe(Effect.runPromise)
  expect([...endings].sort()).toEqual(["0 unknown", "1 known", "1 unknown"])
})

it("the manual's rewind replaces a message and its answer, in the transcript and for the model", async () => {
  const { regenerate } = await load(/^```ts\n(.*?)^```/ms.exec(read("docs/history.md"))[1])
  const textsOf = (messages) => messages.map(({ content }) => textOf(content))
  const transcript = await Effect.gen(function* () {
    const sessions = yield* Sessions
    yield* sessions.create({ id: "chat" })
    yield* sessions.prompt("chat", { id: "first", content: "Tea?" })
    yield* sessions.wait("chat", "first")
    yield* regenerate("chat", "first", "Coffee?")
    return yield* sessions.messages("chat")
  }).pipe(
    Effect.provide(TestRuntime.layer({ agents: [Agent.make({ name: "echo", model: "scripted:model" })] })),
    Effect.provide(ScriptedModel.layer(({ messages }) => ({ text: `I saw: ${textsOf(messages)}` }))),
    Effect.runPromise
  )
  expect(textsOf(transcript)).toEqual(["Coffee?", "I saw: Coffee?"])
})

const examples = readdirSync(join(root, "examples")).map((file) => `examples/${file}`)
const scripts = ["README.md", "docs/loop.md", ...examples]
  .filter((file) => /^(README|docs|examples\/(0\d|1[01])-)/.test(file) && read(file).includes("toolCalls"))
  .map((file) => [file, /^const model = ScriptedModel\.layer\((.*?^\})\)$/ms.exec(read(file))?.[1]])

it.each(scripts)("the script in %s neither repeats a call that a crash cut off nor claims its success", (_, source) => {
  const script = new Function("textOf", "researcher", `return ${source}`)(textOf, { system: "another agent's" })
  const user = (text) => ({ role: "user", content: [{ type: "text", text }] })
  const result = (isError) => ({ role: "tool", content: [{ type: "tool-result", content: [], isError }] })
  const before = [user("Go."), { role: "assistant", content: [] }]
  const success = script({ messages: [...before, result(false)] })
  const crash = script({ messages: [...before, result(true), user("Go on.")] })
  expect([success.toolCalls, crash.toolCalls, crash.text === success.text]).toEqual([undefined, undefined, false])
})
