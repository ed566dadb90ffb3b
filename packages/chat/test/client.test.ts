import { fileURLToPath } from "node:url"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { build } from "esbuild"
import { Agent, Extension, LimitExceeded, Tool } from "rewake"
import { createChatClient } from "rewake/chat"
import { wordsOf } from "#shared/chatProtocol"
import { Chat } from "../../server/test/chat.js"
import { eventsOf, serve, turn } from "../../server/test/harness.js"
import { twoTenants } from "../../server/test/tenants.js"
import { makeStorage, openPage, run, settles, slowly, soon, test } from "./page.js"

it("its bundle has neither Effect nor Node in it, and is small", async () => {
  const entryPoints = [fileURLToPath(new URL("../src/index.ts", import.meta.url))]
  const options = { entryPoints, bundle: true, minify: true, metafile: true, write: false, format: "esm" }
  const { metafile, outputFiles } = await build({ ...options, platform: "browser" })
  const libraries = Object.keys(metafile.inputs).flatMap((path) => path.match(/node_modules\/([^/]+)/)?.[1] ?? [])
  expect([...new Set(libraries)]).toEqual(["eventsource-parser"])
  expect(outputFiles[0].contents.length).toBeLessThan(24_000)
})

it("it names an option that it lacks", () => {
  expect(() => createChatClient(Chat, { id: "c", onFinish() {} })).toThrow("no option onFinish")
})

test("an outbox outlives a reload, and is sent in order and once", serve(), async ({ url, sessions }) => {
  let page = openPage(url)
  await page.say("call send a")
  await settles(page, ["call send a", "[send approval-requested]"])
  expect(page.getState().waiting).toMatchObject({ kind: "approval", needs: "user" })
  page.network.cut()
  await page.decide({ id: page.part().approval.id, approved: true, input: { text: "b" } })
  await page.say("next")
  expect([page.lines(), page.part().input]).toEqual([
    ["call send a", "[send approval-responded]", "next"],
    { text: "b" }
  ])
  page = page.reload()
  await soon(() => page.getState().problem).toBe("The server can't be reached.")
  expect(page.getState().unsent).toMatchObject([{ type: "decision" }, { type: "message", text: "next", isKept: true }])
  page.network.losesReplies = true
  page.network.mend()
  await soon(() => page.lines()[1]).toContain('[send "sent b"] Result')
  page.network.losesReplies = false
  await settles(page, ["call send a", expect.stringContaining("sent b"), "next", "Heard: next"])
  expect(await run(eventsOf(sessions, "c", "tool/call"))).toHaveLength(1)
})

const offers = () => [{ title: "all mail" }]
const mail = Tool.make({ name: "mail", description: "", approval: true, offers, execute: () => Effect.succeed("sent") })
const mailing = serve({ agents: [Agent.make({ name: "main", model: "test:m", tools: [mail] })] })

test("a page sees a call's offers, and one that it accepts spares later approvals", mailing, async ({ url }) => {
  const page = openPage(url)
  await page.say("call mail a")
  await soon(() => page.part()?.toolMetadata).toEqual({ offers: ["all mail"] })
  await page.decide({ id: page.part().approval.id, approved: true, standing: "all mail" })
  const sent = expect.stringContaining("Result: sent")
  await settles(page, ["call mail a", sent])
  await page.say("call mail b")
  await settles(page, ["call mail a", sent, "call mail b", sent])
})

test("an edit that would drop an unseen message is refused, and keeps its text", serve(), async ({ url }) => {
  const [stale, other] = [openPage(url), openPage(url)]
  await stale.say("one")
  await settles(stale, ["one", "Heard: one"])
  stale.network.cut()
  await other.say("two")
  await stale.chat.sendMessage({ text: "uno", messageId: stale.chat.messages[0].id })
  expect(stale.lines()).toEqual(["uno"])
  const whole = ["one", "Heard: one", "two", "Heard: two"]
  await settles(other, whole)
  stale.network.mend()
  await soon(() => [stale.lines(), stale.chat.error?.message]).toEqual([
    whole,
    expect.stringContaining("later messages")
  ])
  expect(stale.getState().refused).toMatchObject([{ type: "edit", text: "uno" }])
  stale.discard(stale.getState().refused[0].id)
  await stale.chat.regenerate({ messageId: stale.chat.messages[1].id })
  for (const page of [stale, other]) await settles(page, ["one", "Heard: one"])
})

const breaks = Extension.make({
  name: "breaks",
  setup: Effect.succeed({
    beforeInput: ({ content }) => (content[0].text === "boom" ? Effect.fail("Down.") : Effect.void)
  })
})

test(
  "a message on which the server always fails blocks no later one",
  serve({ extensions: [breaks] }),
  async ({ url }) => {
    const page = openPage(url)
    await Promise.all([page.say("boom"), page.say("hi")])
    await soon(page.lines).toEqual(["hi", "Heard: hi"])
    expect(page.getState().refused).toMatchObject([{ text: "boom" }])
  }
)

test(
  "a queued message that is withdrawn while its page is away can be sent again",
  serve({ script: slowly }),
  async ({ url }) => {
    const first = openPage(url)
    await first.say("one")
    await settles(first, ["one", "Half"], "streaming")
    let second = openPage(url)
    await second.say("two")
    await soon(() => second.getState()).toMatchObject({ unsent: [], queued: [expect.any(String)] })
    second.close()
    await first.chat.stop()
    await settles(first, ["one", "Half"])
    expect(first.chat.messages[1].metadata).toEqual({ finishReason: "aborted" })
    second = second.reload()
    await soon(() => second.getState().refused).toMatchObject([
      { text: "two", reason: expect.stringContaining("withdrawn") }
    ])
    second.retry(second.getState().refused[0].id)
    await settles(second, ["one", "Half", "two", "Heard: two"])
  }
)

test(
  "a decision on a call that has ended is refused, and the call says that it never ran",
  serve(),
  async ({ url }) => {
    const page = openPage(url)
    await page.say("call deploy")
    await settles(page, ["call deploy", "[deploy approval-requested]"])
    const { id } = page.part().approval
    await page.say("never mind")
    await page.chat.addToolApprovalResponse({ id, approved: true })
    await soon(() => page.getState().refused[0]?.reason).toContain("no longer waits")
    await soon(() => page.part()).toMatchObject({ state: "output-error", toolMetadata: { ended: "withdrawn" } })
  }
)

test(
  "a browser tool answers its own call and a subagent's, and one that throws fails its call",
  serve(),
  async ({ url }) => {
    const onToolCall = ({ toolCall: { toolName, toolCallId } }) => {
      if (toolName === "locate") throw new Error("No signal")
      return page.chat.addToolOutput({ toolCallId, output: "42" })
    }
    const page = openPage(url, { onToolCall })
    for (const [text, result] of [
      ["call ask", "42"],
      ["call helper call ask", "Result: 42"],
      ["call locate", "No signal"]
    ]) {
      await page.say(text)
      await soon(() => page.lines().at(-1)).toContain(`] Result: ${result}`)
    }
    expect(page.getState().refused).toEqual([])
  }
)

test("earlier pages stay through an edit, and go with a clear", serve(), async ({ url, sessions }) => {
  await run(sessions.create({ id: "c" }))
  for (const text of "abcde") await run(turn(sessions, "c", text))
  const page = openPage(url, { pageSize: 2 })
  const asked = () => [
    page
      .lines()
      .filter((line) => line.length === 1)
      .join(""),
    page.getState().hasEarlier
  ]
  await soon(asked).toEqual(["de", true])
  await Promise.all([page.loadEarlier(), page.loadEarlier()])
  await page.chat.sendMessage({ text: "x", messageId: page.chat.messages.at(-2).id })
  await soon(() => page.lines().at(-1)).toBe("Heard: x")
  await page.loadEarlier()
  expect(asked()).toEqual(["abcdx", false])
  await soon(() => page.chat.status).toBe("ready")
  await run(sessions.clear("c"))
  await settles(page, [])
})

test(
  "a file that the storage has no room for is sent, and the page knows the risk",
  serve({ script: () => ({ text: "Fine." }) }),
  async ({ url }) => {
    const page = openPage(url, { storage: makeStorage(1000) })
    page.network.cut()
    void page.chat.sendMessage({ files: [new File(["x".repeat(20_000)], "a.txt", { type: "text/plain" })] })
    await page.say("after")
    expect(page.getState().unsent.map(({ isKept }) => isKept)).toEqual([false, true])
    page.network.mend()
    await settles(page, ["[text/plain]", "Fine.", "after", "Fine."])
  }
)

test(
  "a deleted chat is not brought back by what was queued in it",
  serve({ script: slowly }),
  async ({ url, sessions }) => {
    const page = openPage(url)
    await Promise.all([page.say("one"), page.say("two")])
    await soon(() => [page.getState().unsent, page.lines()]).toEqual([[], ["one", "Half", "two"]])
    await run(sessions.delete("c"))
    await settles(page, [])
    expect((await run(sessions.list())).sessions).toEqual([])
  }
)

test(
  "another tenant's page sees and changes nothing, and each action needs its permission",
  twoTenants(),
  async ({ url, as, sessions }) => {
    const page = openPage(url, { bearer: "acme" })
    await page.say("call send a")
    await settles(page, ["call send a", "[send approval-requested]"])
    const before = await run(sessions.get("c"))
    const [target, messageId] = page.chat.messages.map(({ id }) => id)
    const decide = { type: "decide", approvalId: page.part().approval.id, approved: true, input: { text: "b" } }
    const send = { type: "send", message: { id: "m", role: "user", parts: [{ type: "text", text: "hi" }] } }
    for (const [action, needs] of [
      [send, ["read", "prompt", "control"]],
      [{ type: "replace", id: "r", target, seen: [target] }, ["prompt", "rewrite", "control"]],
      [decide, ["approve", "edit"]],
      [{ type: "answer", messageId, toolCallId: "x" }, ["prompt", "answer"]],
      [{ type: "stop", messageIds: [target] }, ["control"]]
    ]) {
      const post = async (who) => (await run(as(who)("POST", "/v1/agents/main/chat/c/actions", { action }))).status
      for (const withheld of needs) expect([withheld, await post(`acme,${withheld}`)]).toEqual([withheld, 403])
      expect(await post("zeta")).toBe(action === send ? 409 : 404)
    }
    const stranger = openPage(url, { bearer: "zeta" })
    await soon(() => stranger.getState().isLoaded).toBe(true)
    const earlier = await run(as("zeta")("GET", "/v1/agents/main/chat/c/messages?before=99"))
    expect([stranger.lines(), earlier.json, await run(sessions.get("c"))]).toEqual([[], { messages: [] }, before])
  }
)

test(
  "the next user of a browser neither sees nor sends what the last one left unsent",
  twoTenants(),
  async ({ url, sessions }) => {
    const first = openPage(url, { bearer: "acme" })
    await soon(() => first.getState().isLoaded).toBe(true)
    first.network.cut()
    await first.say("secret")
    first.close()
    const { storage } = first
    const next = openPage(url, { bearer: "zeta", storage })
    const seen = [next.lines()]
    next.subscribe(() => seen.push(next.lines(), next.getState().unsent))
    await soon(() => [next.getState().isLoaded, next.getState().problem]).toEqual([true, undefined])
    next.close()
    expect([seen.flat(), (await run(sessions.list())).sessions.length]).toEqual([[], 2])
    await settles(openPage(url, { bearer: "acme", storage }), ["secret", "Heard: secret"])
    expect((await run(sessions.get("c"))).labels).toEqual({ tenant: "acme" })
  }
)

test(
  "an open page's action waits for its user, when another has signed in meanwhile",
  twoTenants(),
  async ({ url }) => {
    let user = "acme"
    const page = openPage(url, { headers: () => ({ authorization: `Bearer ${user}` }) })
    await page.say("one")
    await settles(page, ["one", "Heard: one"])
    user = "zeta"
    await page.say("two")
    await soon(() => [page.lines(), page.getState().unsent, page.getState().refused]).toEqual([[], [], []])
    user = "acme"
    await settles(page.reload(), ["one", "Heard: one", "two", "Heard: two"])
  }
)

test("a message under the id of another is refused, and a repeat is not", serve(), async ({ url }) => {
  const page = openPage(url)
  const send = (text) => page.chat.sendMessage({ id: "m", parts: [{ type: "text", text }] })
  await send("one")
  await expect(send("two")).rejects.toThrow("another message with the id m")
  await send("one")
  await settles(page, ["one", "Heard: one"])
})

for (const earlier of [[], ["one"]])
  test(
    `a message whose reply was lost does not bring a deleted chat back, after ${earlier.length} others`,
    serve(),
    async ({ url, sessions }) => {
      let page = openPage(url)
      for (const text of earlier) await page.say(text)
      await settles(
        page,
        earlier.flatMap((text) => [text, `Heard: ${text}`])
      )
      page.network.losesReplies = true
      await page.say("pay")
      await soon(() => page.lines().at(-1)).toBe("Heard: pay")
      page.close()
      page.network.cut()
      await run(sessions.delete("c"))
      Object.assign(page.network, { losesReplies: false }).mend()
      page = page.reload()
      await soon(() => page.getState().refused).toMatchObject([
        { text: "pay", reason: "This chat does not exist any more." }
      ])
      expect((await run(sessions.list())).sessions).toEqual([])
      page.retry(page.getState().refused[0].id)
      await settles(page, ["pay", "Heard: pay"])
    }
  )

test("an edit of one's own queued message is no withdrawal", serve({ script: slowly }), async ({ url }) => {
  const page = openPage(url)
  await Promise.all([page.say("one"), page.say("tow")])
  await soon(() => [page.getState().unsent, page.lines()]).toEqual([[], ["one", "Half", "tow"]])
  await page.chat.sendMessage({ text: "two", messageId: page.chat.messages[2].id })
  await soon(() => [page.getState().unsent, page.storage.length]).toEqual([[], 1])
  expect([page.lines(), page.getState().refused, page.chat.error]).toEqual([["one", "Half", "two"], [], undefined])
})

test("a refused edit can be sent again once the page has caught up", serve(), async ({ url, sessions }) => {
  const page = openPage(url)
  const editDuring = async (text, change, lines) => {
    page.network.cut()
    await run(change)
    await page.chat.sendMessage({ text, messageId: page.chat.messages[0].id })
    page.network.mend()
    await soon(() => [page.getState().refused.length, page.lines()]).toEqual([1, lines])
    page.retry(page.getState().refused[0].id)
    await settles(page, [text, `Heard: ${text}`])
  }
  await page.say("one")
  await settles(page, ["one", "Heard: one"])
  await editDuring("uno", turn(sessions, "c", "two"), ["one", "Heard: one", "two", "Heard: two"])
  await editDuring("un", sessions.clear("c"), [])
})

it("a limit that a user can reach has plain words", () => {
  const error = new LimitExceeded({ limit: "inputBytes", maximum: 1 })
  expect(wordsOf({ ...error, message: error.message })).toBe("The message is too large.")
})
