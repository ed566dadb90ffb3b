import { writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { freePort, freshSchema, query } from "../../../../scripts/postgres.mjs"
import { callsBash, until, withModel } from "../../../cli/test/harness.js"
import { server } from "./harness.js"

it("moves a SQLite database to Postgres, where unfinished sessions go on only with --resume", async () => {
  const { rewake } = await withModel(callsBash("echo ran"))
  await rewake("run", "Any text: \0 \ud800 😀 ' ? $1 \\", "--session", "done", "--yes")
  await rewake("send", "queued", "Go.", "--yes")
  await rewake("run", "Go.", "--session", "waiting")
  const exported = (await rewake("export", "--all")).stdout
  writeFileSync("all.jsonl", exported)
  const [still, moving] = [await freshSchema(server), await freshSchema(server)]

  expect(await rewake("import", "all.jsonl", "--db", still)).toMatchObject({ status: 0 })
  expect(await rewake("worker", "--until-idle", "--db", still)).toMatchObject({ status: 0, stdout: "" })
  expect((await rewake("export", "--all", "--db", still)).stdout).toBe(exported)

  expect(await rewake("import", "all.jsonl", "--resume", "--db", moving)).toMatchObject({ status: 0 })
  expect(await rewake("approve", "waiting", "--db", moving)).toMatchObject({ status: 0 })
  const { stdout } = await rewake("worker", "--until-idle", "--listen", "127.0.0.1:0", "--db", moving)
  expect(stdout.trim().split("\n").sort()).toEqual([
    "queued completed after 2 steps",
    "waiting completed after 2 steps"
  ])
  expect(await rewake("verify", "--db", moving)).toMatchObject({ status: 0 })
})

it("has worker and serve join one cluster, and leave it on SIGTERM", async () => {
  const { env, launch, rewake } = await withModel()
  const url = await freshSchema(server)
  env.REWAKE_DB = url
  const ports = [await freePort(), await freePort()]
  const nodes = [
    launch("worker", "--listen", `127.0.0.1:${ports[0]}`),
    launch("serve", "--port", "0", "--listen", `${ports[1]}`)
  ]
  const holders = () => query(url, "SELECT DISTINCT address FROM rewake_cluster_locks").catch(() => [])
  await until(async () => (await holders()).length === 2)
  expect((await holders()).map(({ address }) => address).sort()).toEqual(
    ports.map((port) => `127.0.0.1:${port}`).sort()
  )

  for (let n = 0; n < 16; n++) await rewake("send", `s${n}`, "Go.")
  const completed = () => nodes.map(({ seen }) => seen.stdout.split("completed").length - 1)
  await until(() => completed()[0] + completed()[1] === 16)
  expect(completed()).not.toContain(0)

  for (const { child } of nodes) child.kill("SIGTERM")
  expect(await Promise.all(nodes.map(({ done }) => done))).toMatchObject([{ status: 0 }, { status: 0 }])
  expect(await query(url, "SELECT address FROM rewake_cluster_runners")).toEqual([])
})

it("reads a database without Rewake's tables as empty, and creates nothing in it", async () => {
  const { rewake } = await withModel()
  const url = await freshSchema(server)
  for (const command of ["list", "usage", "verify"])
    expect(await rewake(command, "--db", url), command).toMatchObject({ status: 0 })
  expect((await rewake("show", "s", "--db", url)).status).toBe(1)
  expect(await query(url, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")).toEqual([])
})

it("never prints the URL's password", async () => {
  const { rewake } = await withModel(callsBash("echo ran"))
  const url = new URL(await freshSchema(server))
  // A server that trusts its clients ignores a password.
  url.password ||= "hunter2"
  const nowhere = Object.assign(new URL(url), { host: `127.0.0.1:${await freePort()}` })
  const runs = [
    await rewake("run", "Go.", "--session", "s", "--db", url.href),
    await rewake("show", "s", "--db", url.href),
    await rewake("backup", "copy.db", "--db", url.href),
    await rewake("worker", "--listen", "0.0.0.0:7400", "--db", url.href),
    await rewake("list", "--db", nowhere.href)
  ]
  expect(runs.map(({ status }) => status > 0)).toEqual([true, false, true, true, true])
  expect(runs[2].stderr).toContain("pg_dump")
  expect(runs.map(({ stdout, stderr }) => stdout + stderr).join()).not.toContain(url.password)
})
