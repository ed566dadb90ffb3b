// The example in examples/use-chat, as a user runs it, in Chromium. REWAKE_TEST_AI_SDK names a folder with a copy of it.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { launch } from "../../inspector/test/chromium.js"

const example = join(process.env.REWAKE_TEST_AI_SDK ?? resolve("examples"), "use-chat/server.ts")

const start = async (env) => {
  const child = spawn(process.execPath, [resolve("node_modules/jiti/lib/jiti-cli.mjs"), example], {
    env: { ...process.env, MODEL: undefined, ...env },
    stdio: ["ignore", "pipe", "inherit"]
  })
  const exited = once(child, "exit")
  const kill = async () => void (await Promise.all([child.kill("SIGKILL"), exited]))
  onTestFinished(kill)
  const [printed] = await Promise.race([once(child.stdout, "data"), exited])
  return { url: new URL(String(printed).replace("Open ", "")), kill }
}

it("a page with useChat runs a tool, approves with an edit, stops, and outlives a reload and a kill -9", async () => {
  const folder = mkdtempSync(join(tmpdir(), "rewake-use-chat-"))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  const DATABASE = join(folder, "chat.db")
  // At this pace the story takes longer than the test will wait for it.
  const first = await start({ DATABASE, PORT: "0", WORD_MILLIS: "1000" })
  const browser = await launch()
  onTestFinished(() => browser.close())
  const page = await browser.newPage({ timezoneId: "Europe/Oslo" })
  const errors = []
  page.on("pageerror", (error) => errors.push(error.message))
  page.on("dialog", (dialog) => dialog.accept("Good day"))

  const click = (name) => page.getByRole("button", { name, exact: true }).last().click()
  const lines = () => page.locator("article > :is(p, code)").allTextContents()
  const lastLine = async () => (await lines()).at(-1)
  const send = async (text) => {
    await page.getByLabel("Message").fill(text)
    await click("Send")
  }
  const chat = []
  const settles = async (...more) => {
    chat.push(...more)
    const state = async () => [await page.locator("main").getAttribute("data-status"), await lines()]
    await expect.poll(state).toEqual(["ready", chat])
  }

  await page.goto(first.url.href)
  await send("What time is it?")
  const zone = '{"timeZone":"Europe/Oslo"}'
  await settles("What time is it?", `time_zone({}) → ${zone}`, `The tool said: ${zone}`)

  await send("A refund, please.")
  await page.getByLabel("Amount").waitFor()
  await page.reload()
  await settles("A refund, please.")
  await page.getByLabel("Amount").fill("99")
  await click("Approve")
  await settles('refund({"order":"42","amount":99}) → {"refunded":99}', 'The tool said: {"refunded":99}')

  await send("A story.")
  await expect.poll(lastLine).toMatch(/^A lighthouse/)
  await click("Stop")
  await page.locator('main[data-status="ready"]').waitFor()
  await settles("A story.", await lastLine())

  await send("The story again.")
  const story = async () => (await lines())[chat.length + 1] ?? ""
  await expect.poll(story).toMatch(/^A lighthouse/)
  const beforeReload = await story()
  await page.reload()
  await expect.poll(story).toMatch(new RegExp(`^${beforeReload} \\w`))
  expect(await lastLine()).not.toContain("The end.")
  await first.kill()
  await page.getByText("Reconnecting…").waitFor()
  const second = await start({ DATABASE, PORT: first.url.port, WORD_MILLIS: "10" })
  await settles("The story again.", expect.stringMatching(/^A lighthouse keeper(?!.*lighthouse).* at all\. The end\.$/))

  await send("Hello")
  await settles("Hello", expect.stringContaining('You said "Hello"'))
  await click("Edit")
  chat.splice(-2)
  await settles("Good day", expect.stringContaining('You said "Good day"'))
  await page.reload()
  await settles()

  await second.kill()
  await send("Are you there?")
  await page.getByText("Reconnecting…").waitFor()
  await start({ DATABASE, PORT: first.url.port })
  await settles("Are you there?", expect.stringContaining('You said "Are you there?"'))
  expect(errors).toEqual([])
})
