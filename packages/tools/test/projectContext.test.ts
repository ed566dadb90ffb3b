import { rmSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Agent, Replay, Rewake, textOf } from "rewake/promises"
import { ScriptedModel } from "rewake/testing"
import { projectContext, Workspace } from "rewake/tools"
import { afterEach, expect, it, onTestFinished, vi } from "vitest"
import { workspace } from "./harness.js"

afterEach(() => void vi.useRealTimers())

const agents = [Agent.make({ name: "coder", model: "s:m" })]
const skill = (front: string, body = "Body.") => `---\n${front}\n---\n${body}\n`

/** A prompt is the name of a skill to load. */
const project = async (files, options = {}) => {
  const [space, requests] = [workspace(files), []]
  const model = ScriptedModel.layer((request) => {
    const { role, content } = request.messages.at(-1)
    requests.push(request)
    return role === "tool"
      ? { text: textOf(content[0].content) }
      : { toolCalls: [{ name: "skill", input: { name: textOf(content) } }] }
  })
  const extensions = [projectContext({ timeZone: "UTC", ...options })]
  const rewake = await Rewake.open({ database: ":memory:", agents, extensions, model, workspace: Workspace.host })
  onTestFinished(() => rewake.close())
  const { sessions } = rewake
  await sessions.create({ id: "s", directory: space.directory })
  const load = async (name = "none") =>
    (await sessions.wait("s", (await sessions.prompt("s", { content: name })).id)).text
  const told = (name: string) =>
    textOf(requests.at(-1).messages.findLast(({ source }) => source === `briefing/${name}`)?.content ?? [])
  return { ...space, sessions, extensions, requests, load, told }
}

it("gives the top AGENTS.md, lists the others and the skills, and loads a skill only when asked", async () => {
  const { load, told, requests, directory } = await project({
    "AGENTS.md": "Use tabs.",
    "web/AGENTS.md": "Use spaces.",
    ".gitignore": "vendor\n",
    "vendor/AGENTS.md": "Not ours.",
    ".claude/skills/ship/SKILL.md": skill("name: ship\ndescription: Ships it.", "Run scripts/ship.sh."),
    ".agents/skills/manual/SKILL.md": skill("description: By hand.\ndisable-model-invocation: True"),
    ".agents/skills/README.md": "No skill."
  })
  expect(await load("ship")).toMatch(/relative to .claude\/skills\/ship.\n\nRun scripts\/ship.sh.$/)
  expect(JSON.stringify(requests[0])).not.toMatch(/ship\.sh|Use spaces|vendor|manual|unusable/)
  expect(["AGENTS.md", "other AGENTS.md files", "skills"].map(told)).toEqual(
    ["Use tabs.", '"web/AGENTS.md"', "- ship: Ships it."].map((text) => expect.stringContaining(text))
  )
  expect([requests[0].system.includes(directory), requests[0].system.includes("Use tabs.")]).toEqual([true, false])
  expect(await load("manual")).toContain("The skills are: ship.")
})

const plain = skill("name: a\ndescription: Do it well.")
it.each([
  ["a BOM and CRLF", `\uFEFF${plain.replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\uFEFF${plain}`, "utf16le")],
  ["blank lines first, and spaces after the dashes", `\n\n${plain.replaceAll("---", "--- ")}`],
  ["no-break spaces", skill("name:\u00a0a\ndescription:\u00a0Do it well.")],
  ["no name", skill("description: Do it well.")],
  ["a folded description", skill("description: >\n  Do it\n  well.\nname: a")],
  ["a description on the next lines", skill("description:\n\tDo it\n\twell.")],
  [
    "quotes, a comment and another tool's keys",
    skill("# Ours\nname: \"a\"\ndescription: 'Do it well.'\nargument-hint: [x] [y]\nmetadata:\n  b: 1")
  ],
  ["a colon in the description", skill("description: Do it well. Use when: asked #1"), "Do it well. Use when: asked #1"]
])("a skill with %s works like a clean one", async (_name, content, description = "Do it well.") => {
  const { load, told } = await project({ ".agents/skills/a/skill.md": content })
  expect(await load("a")).toMatch(/\n\nBody.$/)
  expect(told("skills")).toContain(`- a: ${description}\n`)
})

it("names each file that it can't use, and follows no link out of the directory", async () => {
  const { load, told, path, outside, requests } = await project({
    ".agents/skills/bare/SKILL.md": "No front matter.",
    ".agents/skills/blank/SKILL.md": skill("name: blank"),
    ".agents/skills/good/SKILL.md": skill("description: Good."),
    ".agents/skills/huge/SKILL.md": skill("description: Huge.", "x".repeat(70_000)),
    ".agents/skills/latin/SKILL.md": Buffer.from(skill("description: Café."), "latin1"),
    ".agents/skills/quote/SKILL.md": skill('description: "open'),
    ".agents/skills/twin/SKILL.md": skill("name: good\ndescription: Twin.", "Other."),
    ".claude/x": ""
  })
  writeFileSync(join(outside, "secret"), "SECRET")
  symlinkSync(join(outside, "secret"), path("AGENTS.md"))
  symlinkSync("../.agents/skills", path(".claude/skills"))
  expect(await load("good")).toContain("Body.")
  for (const name of [
    "AGENTS.md",
    ...["bare", "blank", "huge", "latin", "quote", "twin"].map((name) => `${name}/SKILL.md`)
  ])
    expect(told("unusable files")).toContain(`${name} is left out.`)
  expect(told("unusable files")).not.toContain(".claude")
  expect(JSON.stringify(requests)).not.toContain("SECRET")
})

it("a new day and a changed file only add to the request, and a replay needs neither", async () => {
  vi.useFakeTimers({ toFake: ["Date"], now: new Date("2030-05-01T12:00Z"), shouldAdvanceTime: true })
  const { load, told, path, requests, sessions, extensions, directory } = await project({ "AGENTS.md": "Use tabs." })
  await load()
  vi.setSystemTime(new Date("2030-05-02T12:00Z"))
  writeFileSync(path("AGENTS.md"), "Use spaces.")
  await load()
  expect([told("system/date"), told("AGENTS.md")]).toEqual([
    expect.stringContaining("May 2, 2030"),
    expect.stringContaining("spaces")
  ])
  const [first, last] = [requests[0], requests.at(-1)]
  expect({ ...last, messages: last.messages.slice(0, first.messages.length) }).toEqual(first)

  let recording = ""
  for await (const line of sessions.export("s")) recording += line
  vi.useRealTimers()
  rmSync(directory, { recursive: true })
  expect(await Replay.run({ recording, agents, extensions })).toMatchObject({ steps: 4, differences: [] })
})
