import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Sessions, textOf } from "rewake"
import { CrashSweep } from "rewake/testing"
import { onTestFinished, vi } from "vitest"

const root = fileURLToPath(new URL("..", import.meta.url))
const read = (file) => readFileSync(join(root, file), "utf8")

/** The README's program without its last line, which would run it. */
const loadQuickStart = () => {
  const [, code] = /^```ts\n(\/\/ agent\.mts.*?)^await /ms.exec(read("README.md"))
  // Inside the repository, so that its imports resolve.
  mkdirSync(join(root, ".rewake"), { recursive: true })
  const folder = mkdtempSync(join(root, ".rewake/readme-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  writeFileSync(join(folder, "agent.ts"), `${code}\nexport { model, program, refund, support }\n`)
  return import(join(folder, "agent.ts"))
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

const scripts = ["README.md", "docs/loop.md", ...readdirSync(join(root, "examples")).map((file) => `examples/${file}`)]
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
