import { once } from "node:events"
import { createServer } from "node:http"
import { expect, it } from "vitest"
import {
  address,
  api,
  button,
  importLog,
  newPage,
  open,
  page,
  proxy,
  send,
  server,
  shows,
  transcript
} from "./harness.js"

it("a message is sent and its answer streams, through a killed server", async () => {
  await page.goto(address())
  await page.getByLabel("First message").fill("hello")
  await button("Start").click()
  await shows("Heard: hello")
  expect(page.url()).toMatch(/#session=\w+$/)
  await page.locator("textarea:focus").waitFor()

  await send("slowly")
  await shows("The first half")
  expect(await transcript().locator("strong").allTextContents()).toEqual(["first"])
  await server.kill()
  await shows("Reconnecting", page)
  server.openGate()
  await server.restart()

  await shows("The first half, and the second.")
  expect(await transcript().locator(".notice b").allTextContents()).toEqual(["Crash", "Recovered"])
  expect(await transcript().locator(".prompt pre, .markdown").allTextContents()).toEqual([
    "hello",
    "Heard: hello",
    "slowly",
    "The first half, and the second."
  ])
  await page.getByText("Reconnecting").waitFor({ state: "hidden" })
})

it("a call that waits comes first in the list, and is approved or denied", async () => {
  await open("approvals")
  await send("call deploy to production")
  await api("sessions", { id: "newer" })
  await shows("newer", page.getByRole("navigation", { name: "Sessions" }))
  await shows("to production", page.getByRole("region", { name: "Needs you" }))
  expect(await page.locator(".entry").first().textContent()).toContain("approvals")
  await button("Approve").click()
  await shows("Result: to production")

  await send("call deploy to the moon")
  await shows("to the moon", page.getByRole("form", { name: "Approval of deploy" }))
  await page.getByLabel("Reason for denying").fill("Too far")
  await button("Deny").click()
  await shows(/Result: .*Too far/)
})

it("the inbox steers, queues and cancels, and the session is interrupted, paused and resumed", async () => {
  await open("in/box ..")
  const inbox = page.getByRole("region", { name: "Inbox" })
  await send("slowly")
  await shows("The first half")
  await send("never mind", "Alt+Enter")
  await inbox.getByRole("listitem").filter({ hasText: "queuenever mind" }).getByText("Cancel").click()
  await inbox.getByRole("listitem").waitFor({ state: "detached" })
  await send("go left")
  await button("Interrupt").click()
  await shows("Interrupted")
  await shows("steer · held", inbox)
  await button("Pause").click()
  await button("Resume").click()
  await shows("Heard: go left")
  expect(await transcript().textContent()).not.toContain("never mind")
})

it("scrubbing shows the past and the model's request there, a link returns to it, and one click forks", async () => {
  await open("past")
  await send("call echo alpha")
  await shows("Result: alpha")
  await send("beta")
  await shows("Heard: beta")

  await page.getByRole("slider").fill("10")
  await shows("As it was at seq 10")
  expect(await transcript().textContent()).not.toContain("beta")
  await expect.poll(() => page.url()).toContain("#session=past&seq=10")
  await page.reload()
  await shows("What the model got in step 2", page)
  const [download] = await Promise.all([page.waitForEvent("download"), button("Save as JSON").click()])
  const saved = JSON.parse(Buffer.concat(await (await download.createReadStream()).toArray()).toString())
  expect(saved).toEqual(await api("sessions/past/requests/10"))
  expect(await page.getByRole("region", { name: "Request" }).locator("summary").allTextContents()).toEqual([
    "model test:model",
    "system Be brief.",
    "tools echo, deploy",
    "user call echo alpha",
    "assistant echo()",
    "tool alpha"
  ])

  await button("Fork here").click()
  await shows("Forked")
  await send("gamma")
  await shows("Heard: gamma")
  expect((await api("sessions?forkedFrom=past")).sessions).toMatchObject([{ forkedFrom: { seq: 10 } }])
  await transcript().getByRole("link", { name: "past", exact: true }).click()
  await shows("was forked at seq 10")
})

it("markup from a user, a model or a tool is shown as text, and loads nothing", async () => {
  const fetched = []
  const elsewhere = createServer((request, response) => response.end(String(fetched.push(request.url))))
  await once(elsewhere.listen(0, "127.0.0.1"), "listening")
  const remote = `http://127.0.0.1:${elsewhere.address().port}`
  const markup = [
    "<script>window.ran = 1</script>",
    `<img src="${remote}/tag" onerror="window.ran = 1"> <iframe src="${remote}/frame"></iframe>`,
    `![picture](${remote}/markdown) [trap](javascript:window.ran=1) [other](data:text/html,x) \u202egnp.exe`
  ].join("\n\n")
  try {
    await open("<img src=x>")
    await send(`call echo ${markup}`)
    await shows("Result:")
    await transcript().locator(".call summary").click()
    await shows("Output")
    expect(await transcript().getByText("<script>window.ran = 1</script>").count()).toBeGreaterThanOrEqual(4)
    expect(await transcript().locator(".call").textContent()).toContain("\\u{202e}gnp.exe")
    expect(await page.locator(".markdown a").evaluateAll((links) => links.map(({ href }) => href))).toEqual([
      `${remote}/markdown`
    ])
    for (const key of ["[", "2", "3"]) {
      await page.keyboard.press(key)
      await shows("What the model got", page)
      expect(await page.locator("body").locator("script, img, iframe").count()).toBe(0)
    }
    expect([await page.evaluate("window.ran"), fetched]).toEqual([undefined, []])
  } finally {
    elsewhere.close()
  }
})

it("10,000 events keep the document small in every view, and the keyboard reaches any of them", async () => {
  const usage = { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 }
  const events = [
    ["session/created", { agent: "main" }],
    ["turn/start", {}]
  ]
  for (let step = 1; step <= 3333; step++) {
    const content = [{ type: "text", text: `Answer ${step}.` }]
    events.push(
      ["step/start", { step }],
      ["assistant/message", { step, model: "m", content, stopReason: "stop" }],
      ["step/end", { step }]
    )
  }
  events.push(["turn/end", { turn: 1, finishReason: "completed", steps: 3333, startedAt: 1, usage }])
  await importLog("long", events)
  await open("long")
  const small = async () => expect(await page.locator("main *").count()).toBeLessThan(1000)
  await shows("Answer 3333.")
  await small()

  await transcript().hover()
  await expect
    .poll(async () => {
      await page.mouse.wheel(0, -1500)
      return transcript().getByText("Answer 3200.").count()
    })
    .toBe(1)
  await small()
  await button("Jump to the end").click()
  await shows("Answer 3333.")

  await page.keyboard.press("2")
  await shows("Step 3333", page.getByRole("listbox"))
  await small()
  await page.keyboard.press("3")
  await page.getByRole("listbox", { name: "Events" }).press("Home")
  await shows("session/created", page.getByRole("option", { selected: true }))
  await small()
  for (const key of ["]", "]", ".", "1"]) await page.keyboard.press(key)
  await shows("As it was at seq 6")
  await page.keyboard.press("Escape")
  await shows("Answer 3333.")
})

it("the list is filtered and paged, by keyboard too", async () => {
  for (let n = 0; n < 35; n++) await api("sessions", { id: `many-${n}` })
  await page.goto(address())
  const titles = () => page.locator(".entry .title").allTextContents()
  await shows("many-34", page)
  await page.keyboard.press("/")
  await page.keyboard.type("many-")
  await button("Older").click()
  await expect.poll(titles).toEqual(["many-4", "many-3", "many-2", "many-1", "many-0"])
  await page.keyboard.press("j")
  await page.getByRole("heading", { name: "many-4" }).waitFor()
  await page.keyboard.press("k")
  await page.getByRole("heading", { name: "many-5" }).waitFor()
  await page.keyboard.press("j")
  await page.getByRole("heading", { name: "many-4" }).waitFor()
  await page.getByLabel("State").selectOption("paused")
  await shows("No session matches.", page)
})

it("without the right token it asks for one, and then goes where the link pointed", async () => {
  await api("sessions", { id: "locked" })
  await page.goto(`${proxy.url}/#session=locked`)
  await page.getByLabel("Token", { exact: true }).fill("wrong")
  await button("Open").click()
  await shows("refused the last token", page)
  await page.getByLabel("Token", { exact: true }).fill(address())
  await button("Open").click()
  await page.getByRole("heading", { name: "locked" }).waitFor()
  await page.goto(`${proxy.url}/#session=nobody`)
  await shows("There is no session nobody.", page)
})

it("the token's field has the focus and ignores spaces, and a link with an old token does not replace the good one", async () => {
  await api("sessions", { id: "signed" })
  await page.goto(`${proxy.url}/#session=signed`)
  await page.locator("input[type=password]:focus").waitFor()
  await page.keyboard.type(`${address()} \n`)
  await shows("Nothing has been said")
  await page.goto("about:blank")
  await page.goto(address({ token: "old", session: "signed" }))
  await shows("Nothing has been said")
  await page.reload()
  await shows("Nothing has been said")
})

it("it follows the system's theme, and remembers a choice", async () => {
  await newPage({ colorScheme: "dark" })
  await page.goto(address())
  const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor")
  expect(await background()).toBe("rgb(20, 22, 26)")
  await button("Switch light and dark").click()
  await page.reload()
  expect(await background()).toBe("rgb(255, 255, 255)")
})
