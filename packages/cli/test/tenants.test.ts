import { writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Sessions } from "rewake"
import { Rewake } from "rewake/node"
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
    [["import", "s.jsonl", "--db", "new.db"], /Importing: \d/],
    [["prune", "--older-than", "0s"], /Pruning: \d/]
  ]) {
    const { stderr, json } = await start([...args, "--json"], { terminal: true }).done
    expect([stderr, json.length]).toEqual([expect.stringMatching(said), 1])
  }
})

it("adds, replaces, lists and removes schedules, and makes no session for one that is refused", async () => {
  const { rewake } = workspace()
  const add = (id, cron, ...flags) =>
    rewake("schedule", "add", id, "Digest.", "--id", "k", "--cron", cron, "--json", ...flags)
  expect([(await add("x", "daily")).status, (await add("x", "0 9 * * *", "--time-zone", "Oslo")).status]).toEqual([
    2, 2
  ])
  expect((await add("x", "0 9 * * *", "--if-busy", "wait")).status).toBe(2)
  expect((await rewake("list", "--json")).json).toEqual([])

  await add("a", "0 8 * * *", "--label", "tenant=acme")
  const [added] = (await add("a", "0 9 * * *", "--time-zone", "Asia/Tokyo", "--yes", "--if-busy", "skip")).json
  await add("b", "0 9 * * *")
  expect(added).toMatchObject({ sessionId: "a", id: "k", approvals: "waive", ifBusy: "skip" })
  expect((await rewake("schedule", "list", "--label", "tenant=acme")).stdout).toMatch(
    /^SESSION.*\na +k +0 9 \* \* \* +Asia\/Tokyo +\S+T00:00:00.000Z +skip +Digest\.\n$/
  )
  expect((await rewake("schedule", "remove", "a", "typo")).stderr).toBe("rewake: Session a has no schedule typo.\n")
  await rewake("schedule", "remove", "a", "k")
  expect((await rewake("schedule", "list", "--json")).json).toMatchObject([{ sessionId: "b", ifBusy: "queue" }])
})

it("shows a subscription's lag, and prunes only old sessions that nothing needs", async () => {
  const { rewake, database } = await withModel()
  await rewake("run", "Hi.", "--session", "other")
  await Effect.gen(function* () {
    const sessions = yield* Sessions
    yield* Effect.raceFirst(
      sessions.subscribe({ name: "crm", types: ["turn/end"] }, () => Effect.void),
      Effect.repeat(Effect.delay(sessions.subscriptions(), 5), { until: (all) => all.length > 0 })
    )
  }).pipe(Effect.provide(Rewake.layer({ database: await database(), worker: false })), Effect.runPromise)
  await rewake("run", "Hi.", "--session", "done", "--label", "tenant=acme")
  await rewake("send", "busy", "Hi.", "--label", "tenant=acme")
  expect((await rewake("subscription", "list")).stdout).toMatch(/\ncrm +1 event +turn\/end\n$/)

  const prune = async (...flags) => (await rewake("prune", "--label", "tenant=acme", "--older-than", ...flags)).stdout
  expect(await prune("0s")).toBe("Removed 0 sessions.\n")
  expect((await rewake("subscription", "remove", "crn")).status).toBe(1)
  await rewake("subscription", "remove", "crm")
  expect([await prune("1h"), await prune("0s", "--dry-run"), await prune("0s", "--json")]).toEqual([
    "Removed 0 sessions.\n",
    "Would remove 1 session.\n",
    '{"sessions":1,"dryRun":false}\n'
  ])
  expect((await rewake("list", "--json")).json.map(({ id }) => id)).toEqual(["busy", "other"])
})
