// What the page says of crashes, shutdowns, forks and compactions, and the ways to find a moment.
import { expect, it } from "vitest"
import {
  address,
  api,
  button,
  importLog,
  open,
  page,
  prompt,
  run,
  send,
  server,
  shows,
  texts,
  transcript
} from "./harness.js"

const lengths = async () => {
  await page.getByRole("link", { name: "timeline" }).click()
  await page.getByRole("listbox").waitFor()
  return texts(":is(.step-span, .tool-span) > .number:last-child")
}

/** A turn whose steps took these times, long ago. */
const importSteps = (id, times) => {
  const usage = { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 }
  let now = 1000
  const steps = times.flatMap((millis, index) => {
    const [step, start] = [index + 1, now]
    now += millis
    const content = [{ type: "text", text: `Answer ${step}.` }]
    return [
      ["step/start", { step }, start],
      ["assistant/message", { step, model: "m", content, stopReason: "stop" }, now],
      ["step/end", { step }, now]
    ]
  })
  const end = ["turn/end", { turn: 1, finishReason: "completed", steps: times.length, startedAt: 1000, usage }, now]
  return importLog(id, [["session/created", { agent: "main" }], ["turn/start", {}, 1000], ...steps, end])
}

it("a shutdown in a tool is a handover, a kill is a crash, and neither is given a time", async () => {
  await open("deaths", "full")
  for (const [index, signal] of ["SIGTERM", "SIGKILL"].entries()) {
    await send("call hang on")
    await shows("running")
    await server.kill(signal)
    await server.restart()
    await expect.poll(() => page.locator(".turn-end").count()).toBe(index + 1)
  }
  expect(await texts(".notice b")).toEqual(["Handed over", "Crash", "Recovered"])
  expect(await texts(".call .outcome")).toEqual(["handed over · outcome unknown", "crashed · outcome unknown"])
  const turn = ["unknown", "unknown", expect.stringMatching(/\d/)]
  expect(await lengths()).toEqual([...turn, ...turn])
  expect(await texts(".mark-span b")).toEqual(["Handed over", "Crash", "Recovered"])
})

it("an interrupted call reads as interrupted, and a failed turn as failed", async () => {
  await open("stopped", "full")
  await send("call hang on")
  await shows("running")
  await button("Interrupt").click()
  await expect.poll(() => texts(".notice b, .call .outcome")).toEqual(["interrupted · outcome unknown", "Interrupted"])
  await send("fail")
  await expect.poll(() => texts(".header .state")).toEqual(["failed"])
})

it("a step that was forked has its own time or none, and never the time until the fork", async () => {
  await importSteps("forked", [24])
  for (const [at, expected] of [
    [3, "24 ms"],
    [2, "unknown"]
  ]) {
    await open((await api("sessions/forked/fork", { at })).id)
    await shows(`at seq ${at}`)
    expect(await lengths()).toEqual([expected])
    expect(await texts(".turn-span > .number:last-child")).toEqual(["unknown"])
  }
})

it("a tool that the provider ran is shown as a call", async () => {
  await open("searched")
  await send("search")
  await transcript().getByText("run by the provider").click()
  await shows("High at noon.")
})

it("a compaction's seq shows the context after it, with the messages that it kept", async () => {
  await api("sessions", { id: "compacted", agent: "full" })
  for (const content of ["first ".repeat(900), "second ".repeat(900), "third"]) await run("compacted", content)
  await api("sessions/compacted/compact", { wait: true })
  const { seq } = await api("sessions/compacted")
  const context = await api("sessions/compacted/messages?view=context")
  expect(context.length).toBeGreaterThan(1)
  await run("compacted", "fourth")
  await page.goto(address({ session: "compacted", seq }))
  await shows(new RegExp(`after the compaction ${context.length} message`), page)
  expect(await texts("[aria-label=Request] summary b")).toEqual(context.map(({ role }) => role))
})

it("a rewind greys what it set aside, and its seq shows the context that it left", async () => {
  await open("rewound")
  await run("rewound", "kept")
  const { id } = await prompt("rewound", "regretted")
  await api(`sessions/rewound/inputs/${id}/result`)
  await api("sessions/rewound/rewind", { before: id })
  const { seq } = await api("sessions/rewound")
  await send("instead")
  await shows("Heard: instead")
  expect(await texts(".set-aside :is(.prompt pre, .markdown)")).toEqual(["regretted", "Heard: regretted"])

  await page.getByRole("slider").fill(String(seq))
  await shows("after the rewind 2 messages", page)
  expect(await texts("[aria-label=Request] summary")).toEqual(["user kept", "assistant Heard: kept"])
  await page.keyboard.press(",")
  await expect.poll(() => texts(".set-aside")).toEqual([])
})

it("the slowest step is found by sorting, and any step by its number or its text", async () => {
  await importSteps(
    "long",
    Array.from({ length: 300 }, (_, index) => (index === 136 ? 9000 : 10))
  )
  await page.goto(address({ session: "long", view: "timeline" }))
  await button("Slowest first").click()
  await expect.poll(() => page.locator(".span").first().textContent()).toMatch(/Step 137 .*9.0 s/)
  await button("Slowest first").click()
  await page.keyboard.press("f")
  await page.keyboard.type("42\n")
  await shows("Step 42", page.getByRole("option", { selected: true }))
  await page.getByLabel("Find text").fill("ANSWER 217")
  await expect.poll(() => texts(".span b")).toEqual(["Step 217"])

  await page.getByLabel("Find text").fill("")
  await button("Live").click()
  await shows("Step 300", page.getByRole("listbox"))
  await page.goBack()
  await shows("Step 42", page.getByRole("option", { selected: true }))
})

it("Home and End go all the way, sending returns to the end, and a seq past the end is remarked on", async () => {
  await importSteps("tall", Array(300).fill(10))
  await open("tall")
  await shows("Answer 300.")
  for (const [key, text] of [
    ["Home", "Answer 1."],
    ["End", "Answer 300."],
    ["Home", "Answer 1."]
  ]) {
    await page.keyboard.press(key)
    await shows(text)
  }
  expect(await transcript().evaluate((view) => view.scrollTop)).toBe(0)
  await send("hello")
  await shows("Heard: hello")
  await page.goto(address({ session: "tall", seq: 5000 }))
  await shows("There is no seq 5000", page)
})
