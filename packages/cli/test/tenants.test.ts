import { writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { callsBash, until, withModel, workspace } from "./harness.js"

it("labels new sessions, goes on with them without the labels, and finds and bills them by label and time", async () => {
  const { rewake } = await withModel(() => ({ text: "Hi.", usage: { inputTokens: 1000, outputTokens: 5 } }))
  await rewake("run", "1", "--session", "a", "--label", "tenant=acme", "--label", "plan=a=b")
  await rewake("run", "2", "--session", "a")
  await rewake("send", "b", "3", "--label", "tenant=bolt")
  expect((await rewake("send", "b", "4", "--label", "tenant=acme")).stderr).toContain("with other labels")
  await rewake("worker", "--until-idle")

  const ids = async (...flags) => (await rewake("list", "--json", ...flags)).json.map(({ id }) => id)
  expect(await ids("--label", "tenant=acme", "--label", "plan=a=b")).toEqual(["a"])
  expect([await ids("--updated-after", "1h"), await ids("--updated-before", "1h ago")]).toEqual([["b", "a"], []])
  expect((await rewake("show", "a")).stdout).toMatch(/Label +tenant=acme/)

  expect((await rewake("usage", "--group-by", "tenant,plan")).stdout).toMatch(
    /^TENANT +PLAN +INPUT.*\nacme +a=b +2,000 +0 +0 +10\nbolt +\(none\) +1,000 /
  )
  const output = async (...flags) =>
    (await rewake("usage", "--json", ...flags)).json.map(({ usage }) => usage.outputTokens)
  expect([await output("--label", "tenant=bolt", "--from", "2020-01-01"), await output("--to", "2d")]).toEqual([
    [5],
    [0]
  ])
})

it("runs no more of a tenant's sessions at once than its limit", async () => {
  const { rewake, start, read } = await withModel(callsBash("echo >> ran; until [ -e open ]; do sleep 0.02; done"))
  for (const id of ["a1", "a2", "b1"]) await rewake("send", id, "Go.", "--yes", "--label", `tenant=${id[0]}`)
  const worker = start(["worker", "--until-idle", "--concurrency-by", "tenant=1"])
  await until(() => read("ran")?.length >= 2)
  expect((await rewake("list", "--state", "running", "--json")).json.map(({ id }) => id)).toEqual(["b1", "a1"])
  writeFileSync("open", "")
  expect([(await worker.done).status, read("ran").length]).toEqual([0, 3])
})

it("shows the progress of maintenance on a terminal's standard error, and keeps it out of the results", async () => {
  const { rewake, start } = workspace()
  await rewake("send", "s", "Hi.")
  writeFileSync("s.jsonl", (await rewake("export", "s")).stdout)
  for (const [args, said] of [
    [["verify"], /Checking: \d/],
    [["import", "s.jsonl", "--db", "new.db"], /Importing: \d/]
  ]) {
    const { stderr, json } = await start([...args, "--json"], { terminal: true }).done
    expect([stderr, json.length]).toEqual([expect.stringMatching(said), 1])
  }
})
