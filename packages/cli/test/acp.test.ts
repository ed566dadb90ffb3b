import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Readable, Writable } from "node:stream"
import { fileURLToPath } from "node:url"
import { client, methods, ndJsonStream } from "@agentclientprotocol/sdk"
import { describe, expect, it } from "vitest"
import { calling, obedient, until, withModel } from "./harness.js"

const { session } = methods.agent
const fixture = (path: string) => fileURLToPath(new URL(path, import.meta.url))
const text = (said: string) => [{ type: "text", text: said }]
const never = () => new Promise(() => {})

/** The SDK's own client, on the real command. `choose` gives the id of an option. */
const editor = async (space, choose = (_request) => "allow", ...flags) => {
  const { child, done } = space.launch("acp", ...flags)
  const [updates, asked] = [[], []]
  const input = Readable.toWeb(child.stdout).pipeThrough(new TextEncoderStream())
  const { agent } = client({ name: "test" })
    .onNotification(methods.client.session.update, ({ params }) => void updates.push(params.update))
    .onRequest(methods.client.session.requestPermission, async ({ params }) => {
      asked.push(params)
      return { outcome: { outcome: "selected", optionId: await choose(params) } }
    })
    .connect(ndJsonStream(Writable.toWeb(child.stdin), input))
  await agent.request(methods.agent.initialize, { protocolVersion: 1 })
  const place = { cwd: space.directory, mcpServers: [] }
  const said = (kind = "agent_message_chunk") =>
    updates.flatMap(({ sessionUpdate, content }) => (sessionUpdate === kind ? content.text : [])).join("")
  return {
    ...{ agent, child, done, updates, asked, said },
    open: async (more = {}) => (await agent.request(session.new, { ...place, ...more })).sessionId,
    load: (sessionId, more = {}) => agent.request(session.load, { ...place, sessionId, ...more }),
    prompt: async (sessionId, prompt) =>
      (await agent.request(session.prompt, { sessionId, prompt: Array.isArray(prompt) ? prompt : text(prompt) }))
        .stopReason
  }
}

describe("rewake acp", () => {
  it("streams a turn, shows a call with its diff, and keeps a standing permission", async () => {
    const space = await withModel(obedient)
    writeFileSync("a.txt", "old")
    const zed = await editor(space, ({ options }) => options.find(({ kind }) => kind === "allow_always").optionId)
    const id = await zed.open()
    const resource = { type: "resource", resource: { uri: `file://${space.directory}/a.txt`, text: "unsaved" } }
    expect(await zed.prompt(id, [...text("Look at"), resource])).toBe("end_turn")
    expect(zed.said()).toMatch(/^Heard: \s+<file path=".*a.txt">\nunsaved\n<\/file>\s*$/)

    await zed.prompt(id, calling("write", { path: "a.txt", content: "new" }))
    const [{ toolCall }] = zed.asked
    expect(toolCall).toMatchObject({
      kind: "edit",
      content: [{ type: "diff", path: join(space.directory, "a.txt"), oldText: "old", newText: "new" }]
    })
    const ofCall = zed.updates.filter(({ toolCallId }) => toolCallId === toolCall.toolCallId)
    expect(ofCall.map(({ status }) => status)).toEqual(["pending", "in_progress", "completed"])
    await zed.prompt(id, calling("edit", { path: "a.txt", oldText: "new", newText: "newer" }))
    expect([zed.asked.length, space.read("a.txt")]).toEqual([1, "newer"])
    await zed.prompt(id, "/undo")
    expect(space.read("a.txt")).toBe("new")
    expect(zed.said("user_message_chunk")).toBe("")

    zed.child.stdin.end()
    expect((await zed.done).status).toBe(0)
    expect((await space.rewake("run", "--continue", "Again.", "--json")).json.at(-1).sessionId).toBe(id)
  })

  it("loads a session after a kill in mid-turn, finishes the turn, and repeats no command", async () => {
    const space = await withModel(obedient)
    const first = await editor(space)
    const id = await first.open()
    await first.prompt(id, "Hello.")
    first.prompt(id, calling("bash", { command: "echo once >> ran; sleep 600" })).catch(() => {})
    await until(() => space.read("ran"))
    first.child.kill("SIGKILL")
    await first.done

    const second = await editor(space)
    expect((await second.agent.request(session.list, { cwd: space.directory })).sessions).toMatchObject([
      { sessionId: id, title: "Hello." }
    ])
    await second.load(id)
    expect(second.said("user_message_chunk")).toMatch(/^Hello.bash/)
    expect(second.said()).toMatch(/^Heard: Hello./)
    await until(() => second.said().includes("Going on from the log"))
    expect(await second.prompt(id, "Still there?")).toBe("end_turn")
    expect(second.updates.findLast(({ status }) => status).status).toBe("failed")
    expect([space.read("ran"), second.asked]).toEqual(["once\n", []])
  })

  it("asks again for a permission that was open when the editor closed, takes a denial, and cancels", async () => {
    const space = await withModel(obedient)
    const first = await editor(space, never)
    const id = await first.open()
    first.prompt(id, calling("bash", { command: "touch ran" })).catch(() => {})
    await until(() => first.asked.length)
    first.child.stdin.end()
    await first.done

    const choices = ["deny", "allow"]
    const second = await editor(space, () => choices.shift())
    await second.load(id)
    await until(() => second.said().includes("was denied"))
    const turn = second.prompt(id, calling("bash", { command: "echo begun; sleep 600" }))
    await until(() => second.updates.some(({ content }) => content?.[0]?.content?.text === "begun\n"))
    await second.agent.notify(session.cancel, { sessionId: id })
    expect([await turn, space.read("ran")]).toEqual(["cancelled", undefined])
  })

  it("denies a call if the editor can't ask, and ends a prompt as cancelled when its session is closed", async () => {
    const space = await withModel(obedient)
    const choices = [() => Promise.reject(new Error("No window.")), () => "allow"]
    const zed = await editor(space, () => choices.shift()())
    const id = await zed.open()
    await zed.prompt(id, calling("bash", { command: "touch ran" }))
    expect(zed.said()).toContain("was denied")
    const turn = zed.prompt(id, calling("bash", { command: "touch begun; sleep 600" }))
    await until(() => space.read("begun") === "")
    await zed.agent.request(session.close, { sessionId: id })
    expect([await turn, space.read("ran")]).toEqual(["cancelled", undefined])
  })

  it("gives a session the editor's MCP servers, and stores none of their settings", async () => {
    const space = await withModel(obedient)
    const folder = join(space.directory, "project")
    mkdirSync(folder)
    const server = fixture("../../../node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
    const mcpServers = [
      { name: "My files", command: process.execPath, args: [server, folder], env: [{ name: "KEY", value: "s3cret" }] }
    ]
    const zed = await editor(space, undefined, "--db", "app.db")
    const [served, plain] = [await zed.open({ cwd: folder, mcpServers }), await zed.open({ cwd: folder })]
    await zed.prompt(served, calling("My_files_list_allowed_directories", {}))
    expect([zed.said(), zed.asked.length]).toEqual([expect.stringContaining(folder), 1])
    await zed.prompt(plain, "Hi.")
    expect(JSON.stringify(space.server.requests.at(-1))).not.toContain("My_files")
    zed.child.stdin.end()
    await zed.done
    expect(readFileSync("app.db", "latin1")).not.toContain("s3cret")
  })

  it("takes the prompt after a tool's question as its answer", async () => {
    const space = await withModel(obedient)
    writeFileSync(
      "rewake.config.mjs",
      `import { Agent, Tool } from "rewake"
       const tools = [Tool.external({ name: "ask", description: "Asks.", answer: { type: "boolean" } })]
       export const agents = [Agent.make({ name: "asker", model: "compat:m", tools })]`
    )
    const zed = await editor(space)
    const id = await zed.open()
    expect(await zed.prompt(id, calling("ask", {}))).toBe("end_turn")
    await zed.prompt(id, "perhaps")
    expect(zed.said()).not.toContain("Result:")
    await zed.prompt(id, "yes")
    expect(zed.said()).toMatch(/Result: true$/)
  })

  it("refuses what it can't do, and says why", async () => {
    const zed = await editor(await withModel(() => ({ error: { status: 400, message: "Bad request." } })))
    await expect(zed.open({ cwd: "relative" })).rejects.toMatchObject({ code: -32602 })
    await expect(zed.load("missing")).rejects.toMatchObject({ code: -32002 })
    await expect(zed.prompt("missing", "Hi.")).rejects.toThrow("is not open")
    const mcpServers = [{ type: "sse", name: "old", url: "http://127.0.0.1:1", headers: [] }]
    await expect(zed.open({ mcpServers })).rejects.toThrow("stdio or http")
    const id = await zed.open()
    await expect(zed.prompt(id, [{ type: "audio", mimeType: "audio/wav", data: "" }])).rejects.toThrow("audio")
    await expect(zed.prompt(id, "Hi.")).rejects.toThrow("The turn failed")
  })
})
