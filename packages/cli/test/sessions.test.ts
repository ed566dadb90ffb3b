import { existsSync, writeFileSync } from "node:fs"
import { SqlClient } from "@effect/sql/SqlClient"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Rewake } from "rewake/node"
import { callsBash, withModel, workspace } from "./harness.js"

it("lists sessions newest first, and says when there are more", async () => {
  const { rewake } = workspace()
  await rewake("send", "a", "First.")
  const sent = await Promise.all(["b", "c"].map((id) => rewake("send", id, "More.", "--id", `for-${id}`)))
  expect(sent.map(({ stdout }) => stdout)).toEqual(["for-b\n", "for-c\n"])
  await rewake("pause", "a")
  expect((await rewake("list", "--json", "--limit", "0")).json.at(2)).toMatchObject({ id: "a", state: "paused" })
  expect((await rewake("list", "--state", "paused")).stdout).toMatch(
    /^ID .*\na +paused +default +0 +1 input .*First\.\n$/
  )
  expect((await rewake("list", "--limit", "2")).stderr).toContain("--limit 0 lists all")
})

it("holds a timed input, shows it as pending, and cancels it", async () => {
  const { rewake, server } = await withModel()
  await rewake("send", "s", "Later.", "--id", "k", "--at", "2999-01-01T00:00Z")
  await rewake("worker", "--until-idle")
  expect((await rewake("show", "s")).stdout).toContain("Pending inputs\n  k  steer at 2999-01-01T00:00:00.000Z  Later.")
  expect([(await rewake("cancel", "s", "k", "--json")).json[0].pendingInputs, server.requests.length]).toEqual([0, 0])
})

it("lets a worker's --yes cover only inputs that stored no choice, and send's cover its own", async () => {
  const { rewake } = await withModel(callsBash("true"))
  const states = async () => (await rewake("list", "--json")).json.map(({ id, state }) => `${id} ${state}`)
  await rewake("send", "asks", "Go.")
  await rewake("send", "waived", "Go.", "--yes")
  expect((await rewake("worker", "--until-idle")).stdout).toContain("asks waits to run bash: rewake show asks")
  await rewake("send", "covered", "Go.")
  await rewake("worker", "--until-idle", "--yes")
  expect(await states()).toEqual(["covered idle", "waived idle", "asks waiting"])
})

it("starts no worker that would only fail the waiting session", async () => {
  const { rewake } = workspace()
  expect((await rewake("send", "s", "Go.", "--model", "claude")).stderr).toContain("is not a model's name")
  await rewake("send", "s", "Go.", "--model", "compat:m")
  const { status, stderr } = await rewake("worker")
  expect([status, stderr]).toEqual([1, expect.stringMatching(/^rewake: Session s cannot go on\..*--base-url.*\n$/)])
  expect((await rewake("list", "--json")).json[0]).toMatchObject({ pendingInputs: 1, steps: 0 })
})

it("follows a log from a seq on", async () => {
  const { rewake, start } = workspace()
  await rewake("send", "s", "One.")
  const log = start(["log", "s", "--after", "0", "--follow", "--json"])
  await log.shows("One.")
  await rewake("send", "s", "Two.")
  await log.shows("Two.")
  log.signal("SIGINT")
  const { status, json } = await log.done
  expect([status, json.map(({ seq }) => seq)]).toEqual([130, [1, 2]])
})

it("forks at a seq, and prints the request of a step", async () => {
  const { rewake } = await withModel()
  const { seq } = (await rewake("run", "One.", "--session", "s", "--json")).json.at(-1)
  await rewake("run", "Two.", "--session", "s")
  expect((await rewake("fork", "s", "--at", String(seq), "--to", "t")).stdout).toBe("t\n")
  const last = (await rewake("run", "Three.", "--session", "t", "--json")).json.at(-1)
  const { messages } = JSON.parse((await rewake("request", "t", String(last.seq))).stdout)
  expect(messages.map(({ content }) => content[0].text)).toEqual(["One.", "Heard: One.", "Three."])
})

it("compacts with no worker, and leaves a busy session's work alone", async () => {
  const { rewake, server } = await withModel(({ tools }) => ({
    text: tools.length ? "Long. ".repeat(400) : "In short."
  }))
  for (const prompt of ["One.", "Two.", "Three."]) await rewake("run", prompt, "--session", "s")
  expect((await rewake("compact", "s")).stdout).toBe("Compacted s.\n")
  await rewake("send", "s", "Four.")
  const before = server.requests.length
  expect((await rewake("compact", "s", "--json")).json).toEqual([{ sessionId: "s", outcome: "scheduled" }])
  expect(server.requests.length).toBe(before)
  await rewake("worker", "--until-idle")
  expect(server.requests.at(-1).messages[0].text).toContain("In short.")
})

it("moves sessions to another database, where the unfinished go on only if told to", async () => {
  const { rewake, start, server } = await withModel()
  await rewake("run", "Done \u202e\x9b.", "--session", "done")
  await rewake("send", "todo", "To do.")
  const { stdout: all } = await rewake("export", "--all")
  writeFileSync("all.jsonl", all)
  expect((await rewake("import", "all.jsonl", "--db", "still.db")).stdout).toBe("done\ntodo\n")
  await rewake("worker", "--until-idle", "--db", "still.db")
  expect([(await rewake("export", "--all", "--db", "still.db")).stdout, server.requests.length]).toEqual([all, 1])
  await start(["import", "-", "--resume", "--db", "live.db"], { input: all }).done
  expect((await rewake("worker", "--until-idle", "--db", "live.db")).stdout).toBe("todo completed after 1 step\n")
})

it("refuses a missing or cut export, and stores none of it", async () => {
  const { rewake } = workspace()
  await rewake("send", "s", "Hi.")
  writeFileSync("cut.jsonl", (await rewake("export", "s")).stdout.slice(0, -60))
  expect((await rewake("import", "gone.jsonl", "--db", "new.db")).stderr).toContain("Cannot read gone.jsonl")
  expect(existsSync("new.db")).toBe(false)
  expect(await rewake("import", "cut.jsonl", "--db", "new.db")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("Line 3")
  })
  expect((await rewake("list", "--json", "--db", "new.db")).json).toEqual([])
})

it("finds a damaged read table, mends it, backs up and deletes", async () => {
  const { rewake, database } = workspace()
  await rewake("send", "s", "Hi.")
  await Effect.flatMap(SqlClient, (sql) => sql`DELETE FROM rewake_inputs`).pipe(
    Effect.provide(Rewake.database(await database())),
    Effect.runPromise
  )
  expect(await rewake("verify")).toMatchObject({ status: 1, stdout: expect.stringContaining("problem s: ") })
  expect(await rewake("verify", "s", "--rebuild")).toMatchObject({
    status: 0,
    stdout: expect.stringContaining("all mended")
  })
  expect([(await rewake("backup", "copy.db")).status, (await rewake("backup", "copy.db")).status]).toEqual([0, 1])
  await rewake("delete", "s")
  expect((await rewake("list", "--json")).json).toEqual([])
  expect((await rewake("verify", "--json", "--db", "copy.db")).json).toEqual([{ sessions: 1, events: 3, problems: [] }])
})

it("serves the API behind a made-up token, and runs what it is sent", async () => {
  const { start, directory, rewake } = await withModel()
  const serve = start(["serve", "--port", "0", "--allow-origin", "http://a.test", "--allow-origin=http://b.test"])
  await serve.shows("#token=")
  const [, url, token] = /Open (http:\/\/127\.0\.0\.1:\d+)\/#token=(\S+)/.exec(serve.seen.stdout)
  const post = async (path, body, headers = {}) => {
    const all = {
      authorization: `Bearer ${token}`,
      "content-type": "application/json",
      origin: "http://b.test",
      ...headers
    }
    return (await fetch(`${url}/v1/sessions${path}`, { method: "POST", headers: all, body: JSON.stringify(body) }))
      .status
  }
  expect([await post("", {}, { authorization: "" }), await post("", {}, { origin: "http://c.test" })]).toEqual([
    401, 403
  ])
  await post("", { id: "s" })
  await post("/s/inputs", { content: "Hi." })
  await serve.shows("s completed")
  serve.signal("SIGTERM")
  expect([(await serve.done).status, (await rewake("list", "--json")).json[0].directory]).toEqual([0, directory])
})

it("does not print a token that the user chose", async () => {
  const serve = workspace({ REWAKE_TOKEN: "mine" }).start(["serve", "--port", "0", "--json"])
  await serve.shows("listening")
  expect(serve.seen.stdout).not.toContain("mine")
})
