import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { rewake as root } from "../src/commands/rewake.js"
import { workspace } from "./harness.js"

const firstInput = async (rewake, id) => (await rewake("show", "--json", "--", id)).json[0].inputs[0]

it("takes flags before, between and after the arguments", async () => {
  const { rewake } = workspace()
  expect((await rewake("--db", "list", "send", "s", "--id=a=b", "hello", "--queue")).stdout).toBe("a=b\n")
  const { json } = await rewake("show", "s", "--db=list", "--json")
  expect(json[0].inputs).toMatchObject([{ id: "a=b", delivery: "queue", content: [{ text: "hello" }] }])
})

it.each([
  [["--yes", "no"], "no"],
  [["--queue", "1"], "1"],
  [["--", "--help"], "--help"],
  [["--", "- a list"], "- a list"],
  [["--", "--"], "--"],
  [[" list\n"], " list\n"]
])("reads %j as the prompt %j", async (words, text) => {
  const { rewake } = workspace()
  expect((await rewake("send", "s", ...words)).status).toBe(0)
  expect((await firstInput(rewake, "s")).content).toEqual([{ type: "text", text }])
})

it("reads a prompt from standard input, as PowerShell writes it too", async () => {
  const { rewake, start } = workspace()
  await start(["send", "s", "-"], { input: Buffer.from("\ufeffGrüße", "utf16le") }).done
  expect((await firstInput(rewake, "s")).content[0].text).toBe("Grüße")
})

it.each([
  [["lsit"], 'no command "lsit"'],
  [["run"], "The prompt is empty"],
  [["run", "--yess"], 'no flag "--yess"'],
  [["run", "two", "words"], "one argument too many"],
  [["run", " "], "prompt is empty"],
  [["run", "hi", "--session", "--yes"], "--session needs a value"],
  [["--follow", "list"], 'no flag "--follow"'],
  [["log", "s", "--after", "x"], "integer"],
  [["list", "--state", "asleep"], "idle"],
  [["list", "--label", "tenant="], "--label takes NAME=VALUE"],
  [["send", "s", "hi", "--label", "a=1", "--label", "a=2"], "two values"],
  [["list", "--finish-reason", "failed"], "max-steps"],
  [["list", "--updated-before", "2030-02-30"], "not on the calendar"],
  [["worker", "--outage", "6"], "is not a duration"],
  [["serve", "--concurrency-by", "tenant"], "takes LABEL=N"],
  [["list", "--db", "x.db", "--pool-mode", "session"], "need a postgres:// database"],
  [["list", "--db", "postgres://127.0.0.1:1/x", "--pool-mode", "statement"], "takes session or transaction"],
  [["prune", "--dry-run"], "--older-than"],
  [["prune", "--older-than", "-1d"], "is not a duration"],
  [["schedule", "add", "s", "hi", "--id", "k"], "--cron"],
  [["export"], "either one ID, or --all"],
  [["run", "hi", "--idle-timeout", "soon"], "--idle-timeout takes seconds"],
  [["worker", "--listen", "127.0.0.1:1"], "--listen needs a postgres://"],
  [["send", "s", "hi", "--at", "01/02/2031"], "is ambiguous"],
  [["send", "s", "hi", "--db", "postgres:/u:hunter2@127.0.0.1/x"], "a file or a postgres:// URL"],
  [["list", "--db", "mysql://u:hunter2@127.0.0.1/x"], "a file or a postgres:// URL"]
])("refuses %j as wrong usage, in one line, and stores nothing", async (args, said) => {
  const { start, state } = workspace()
  const { status, stdout, stderr } = await start(args, { input: "" }).done
  expect({ status, stdout, stderr }).toEqual({ status: 2, stdout: "", stderr: expect.stringMatching(/^rewake: .*\n$/) })
  expect(stderr).toContain(said)
  expect([readdirSync(state), existsSync(".rewake")]).toEqual([[], false])
})

it.each([
  [[], 2, "No model is chosen"],
  [["--model", "anthropic:x", "--base-url", "http://127.0.0.1:1/v1"], 1, "Set ANTHROPIC_API_KEY"],
  [["--model", "gpt"], 1, "is not a model's name"],
  [["--model", "compat:x"], 1, "Pass --base-url"],
  [["--agent", "nobody"], 1, "no agent nobody"],
  [["--config", "gone.ts"], 1, "There is no such file"]
])("says in one line why it cannot run with %j, and makes no session", async (flags, expected, said) => {
  const { rewake } = workspace()
  const { status, stderr } = await rewake("run", "hi", ...flags)
  expect([status, stderr.split("\n").length]).toEqual([expected, 2])
  expect(stderr).toContain(said)
  expect((await rewake("list", "--json")).json).toEqual([])
})

it("leaves a file that is no database as it was, and says so", async () => {
  const { rewake, read, directory } = workspace()
  writeFileSync("notes.txt", "My notes.\n".repeat(100))
  expect(await rewake("send", "s", "hi", "--db", "notes.txt")).toMatchObject({
    status: 1,
    stderr: `rewake: ${directory}/notes.txt is not a SQLite database.\n`
  })
  expect(read("notes.txt")).toBe("My notes.\n".repeat(100))
})

it("makes no database and loads no config to read or control", async () => {
  const { rewake, state } = workspace()
  writeFileSync("rewake.config.ts", "throw new Error('loaded')")
  const commands = ["show", "log", "pause", "approve", "export", "verify", "compact"].map((name) => [name, "s"])
  expect(await rewake("list")).toMatchObject({ status: 0, stdout: "" })
  for (const args of commands) expect((await rewake(...args)).stderr).toContain("There is no database at")
  expect([readdirSync(state), existsSync(".rewake")]).toEqual([[], false])
  writeFileSync("empty.mjs", "export default {}")
  await rewake("send", "s", "hi", "--config", "empty.mjs")
  for (const [name] of commands) expect((await rewake(name, "t")).stderr).toBe("rewake: There is no session t.\n")
})

it("never prints the password of a database that it cannot reach", async () => {
  const { status, stderr } = await workspace().rewake("list", "--db", "postgres://me:hunter2@127.0.0.1:1/app")
  expect([status, stderr.split("\n").length]).toEqual([1, 2])
  expect(stderr).not.toContain("hunter2")
})

it("never prints a password that was typed in the wrong place", async () => {
  const url = `postgres://me:hunter2${"x".repeat(40)}@127.0.0.1:1/app`
  const { rewake } = workspace()
  for (const args of [
    [url],
    ["list", url],
    ["list", `--bd=${url}`],
    ["list", "--limit", url],
    ["list", "--state", url]
  ]) {
    const { status, stderr } = await rewake(...args)
    expect([status, stderr]).toEqual([2, expect.not.stringContaining("hunter2")])
  }
})

it.each([
  [["list", "--db"], "--db needs a value. See rewake list --help."],
  [["list", "--json=no"], "--json takes no value. See rewake list --help."],
  [["list", "--limit", ""], '--limit takes an integer. It is "".'],
  [["request", "s", "1.5"], 'SEQ takes an integer. It is "1.5".'],
  [["--db", "x.db", "demo"], 'There is no flag "--db". See rewake demo --help.'],
  [["help", "loop", "go"], 'There is no command "go". See rewake loop --help.'],
  [["\x1b[2J\u202e"], 'There is no command "\\u001b[2J\\u202e". See rewake --help.']
])("says what is wrong with %j", async (args, said) => {
  expect(await workspace().rewake(...args)).toMatchObject({ status: 2, stdout: "", stderr: `rewake: ${said}\n` })
})

it("takes a shared flag at any level, and the last of two", async () => {
  const { rewake, directory } = workspace()
  expect((await rewake("--db", "a.db", "where", "--db", "b.db")).stdout).toBe(`${directory}/b.db\n`)
  await rewake("--json", "schedule", "--db", "a.db", "add", "s", "hi", "--id=--yes", "--cron", "0 9 * * *")
  expect((await rewake("--json", "schedule", "--db", "a.db", "list")).json).toMatchObject([{ id: "--yes" }])
  expect((await rewake("--version", "--json")).json).toEqual([{ version: expect.stringMatching(/^\d/) }])
})

it("has help, and a place in the reference, for every command and flag", async () => {
  const pages = ["cli", "loop"].map((page) => new URL(`../../../docs/${page}.md`, import.meta.url))
  const reference = pages.map((page) => readFileSync(page, "utf8")).join("")
  const { rewake } = workspace()
  const check = async (group, path) => {
    const overview = (await rewake(...path)).stdout
    for (const command of group.body) {
      const name = [...path, command.name]
      const { stdout, status } = await rewake(...name, "--help")
      expect([status, overview.includes(`  ${command.name} `)], command.name).toEqual([0, true])
      expect(reference).toMatch(new RegExp(`\`(rewake )?(${name.join(" ")}|${command.name})`))
      expect((await rewake("help", ...name)).stdout).toBe(stdout)
      for (const [key, { syntax }] of Object.entries(command.parameters).filter(([, { syntax }]) => syntax.long)) {
        expect(syntax.attributeName()).toBe(key)
        expect(stdout).toMatch(new RegExp(`${syntax.long}.*  \\S`))
        expect(reference).toContain(syntax.long)
      }
      if (Array.isArray(command.body)) await check(command, name)
    }
  }
  await check(root, [])
})
