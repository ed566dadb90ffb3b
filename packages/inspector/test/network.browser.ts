// The page tells the truth, and does each thing once, on a bad network.
import { expect, it } from "vitest"
import { address, api, button, field, inbox, open, page, prompt, proxy, run, send, shows, texts } from "./harness.js"

const pending = async (id) => (await api(`sessions/${id}/inputs`)).map(({ content }) => content[0].text)

it("connections that go silent are noticed and replaced", async () => {
  await open("silent")
  await shows("Nothing has been said")
  proxy.silence()
  await prompt("silent", "call deploy first")
  await shows("Offline", page)
  await button("Approve").click()
  await shows("Result: first")
  await shows("Connected", page)
})

it("an event stream that is silent while the polls work is replaced", async () => {
  await open("mute")
  await shows("Nothing has been said")
  proxy.silence(/\/events/)
  await run("mute", "hello")
  await shows("Heard: hello")
})

it("a session that took a deleted one's id while the page was away shows none of the old one", async () => {
  await open("reused")
  await send("old")
  await shows("Heard: old")
  await api("sessions/reused/fork", { id: "old-fork" })
  await shows("old-fork was forked")
  proxy.refuse()
  await shows("Offline", page)
  await api("sessions/reused", undefined, "DELETE")
  await api("sessions", { id: "reused" })
  for (const content of ["new", "newer"]) await run("reused", content)

  // The stream alone must notice, since it may be back before the polls are.
  proxy.heal()
  proxy.refuse(/forkedFrom/)
  await shows("Heard: newer")
  expect(await texts(".prompt pre")).toEqual(["new", "newer"])
  proxy.heal()
  await expect.poll(() => page.getByRole("main").textContent()).toMatch(/^(?!.*old).*Heard: newer/s)
})

it("what is typed while a message is on its way is left alone", async () => {
  await open("slow")
  proxy.holdAnswers(/^POST/)
  await field().fill("no")
  await field().press("Enter")
  await page.keyboard.type("do not refund")
  await shows("Sending: no", inbox())
  proxy.heal()
  await inbox().getByText("Sending:").waitFor({ state: "detached" })
  expect(await field().inputValue()).toBe("do not refund")
  await page.reload()
  expect(await field().inputValue()).toBe("do not refund")
})

it("a message whose answer was lost is seen in the log, and needs no second try", async () => {
  await open("lost")
  proxy.loseAnswers(/^POST/)
  await send("hello")
  await shows("Heard: hello")
  await expect.poll(async () => [await field().inputValue(), await texts(".failure")]).toEqual(["", []])
  expect(await texts(".prompt pre")).toEqual(["hello"])
})

/** Sends a message that arrives, while the page can learn nothing of that. */
const sendBlindly = async (text, name) => {
  await field().fill(text)
  proxy.refuse(/\/events/)
  proxy.loseAnswers(/^POST/)
  await button(name).click()
  await shows("No answer came", inbox())
  proxy.heal()
  proxy.refuse(/\/events/)
}

it("queueing again after a lost answer leaves one input, which has the edit", async () => {
  await open("requeued")
  await send("call deploy it")
  await sendBlindly("refund 10", "Queue")
  expect([await field().inputValue(), await pending("requeued")]).toEqual(["refund 10", ["refund 10"]])
  await send("refund 12", "Alt+Enter")
  expect([await pending("requeued"), await texts(".failure")]).toEqual([["refund 12"], []])
})

it("an edit of a message that the model has seen after all is kept, and not sent unasked", async () => {
  await open("seen")
  await sendBlindly("refund 10", "Send")
  await expect.poll(() => pending("seen")).toEqual([])
  await field().fill("refund 12")
  await field().press("Enter")
  await shows("the model has seen it", inbox())
  expect(await field().inputValue()).toBe("refund 12")
  proxy.heal()
  await shows("Heard: refund 10")
  expect(await texts(".prompt pre")).toEqual(["refund 10"])
})

it("starting again after a lost answer makes one session, with the edited text and agent", async () => {
  const before = (await api("sessions")).sessions.length
  await page.goto(address())
  await page.getByLabel("Agent").waitFor()
  await page.getByLabel("First message").fill("frist")
  proxy.loseAnswers(/^POST/)
  await button("Start").click()
  await shows("No answer came", page)
  proxy.heal()
  await page.getByLabel("First message").fill("first")
  await page.getByLabel("Agent").selectOption("full")
  await button("Start").click()
  await shows("Heard: first")
  const { sessions } = await api("sessions")
  expect([sessions.length - before, sessions[0].agent, sessions[0].title]).toEqual([1, "full", "first"])
})

it("forking again after a lost answer opens the first fork", async () => {
  await api("sessions", { id: "origin" })
  await run("origin", "hello")
  await page.goto(address({ session: "origin", seq: 5 }))
  proxy.loseAnswers(/^POST/)
  await button("Fork here").click()
  await shows("No answer came", page)
  proxy.heal()
  await button("Fork here").click()
  await shows("All above is a copy")
  expect((await api("sessions?forkedFrom=origin")).sessions).toHaveLength(1)
})

it("a decision or a cancel that came too late says so, and the message outlasts its card", async () => {
  await open("late")
  await send("call deploy it")
  await prompt("late", "then this", { delivery: "queue" })
  await button("Cancel").click({ trial: true })
  proxy.refuse(/forkedFrom/)
  await api(`sessions/late/approvals/${(await api("sessions/late")).approvals[0].id}/approve`, {})
  await shows("Heard: then this")
  await button("Cancel").click()
  await shows("Too late to cancel “then this”", inbox())
  await button("Deny").click()
  proxy.heal()
  await button("Deny").waitFor({ state: "detached" })
  expect(await inbox().getByRole("alert").allTextContents()).toEqual([
    "Too late to deny deploy: the call was already approved."
  ])
})

it("a change that gets no answer is given up, and the complaint goes after a reconnect", async () => {
  await open("back")
  await button("Pause").waitFor()
  proxy.holdAnswers(/^POST/)
  await button("Pause").click()
  await shows("No answer came", page)
  proxy.refuse()
  await shows("Offline", page)
  proxy.heal()
  await page.getByText("No answer came").waitFor({ state: "detached" })
})

it("a reload or a reconnect in mid-stream shows the text so far, once", async () => {
  await open("reloaded")
  await run("reloaded", "hello")
  await send("slowly")
  await shows("The first half")
  await page.reload()
  await shows("The first half")
  expect(await texts(".streaming strong")).toEqual(["first"])

  proxy.refuse(/\/events/)
  await prompt("reloaded", "later", { delivery: "queue" })
  proxy.heal()
  // The events view can only get this event from the new connection.
  await page.getByRole("link", { name: "events" }).click()
  await shows('"later"', page.getByRole("listbox"))
  await page.getByRole("link", { name: "transcript" }).click()
  await expect.poll(() => texts(".streaming .markdown")).toEqual(["The first half"])
})
