// Migrates a database under a running worker of format 1, which must damage nothing and be told why it is refused.
import assert from "node:assert/strict"
import { execFileSync, fork } from "node:child_process"
import { on } from "node:events"
import { copyFileSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { startPostgres } from "../postgres.mjs"

const format1 = "96ab531"
const root = join(import.meta.dirname, "../..")
const folder = mkdtempSync(join(tmpdir(), "rewake-upgrade-"))
const children = []

/** That commit's code, on the libraries that are installed here. */
const buildFormat1 = () => {
  execFileSync("git", ["archive", "-o", join(folder, "old.tar"), format1], { cwd: root })
  execFileSync("tar", ["xf", "old.tar"], { cwd: folder })
  mkdirSync(join(folder, "node_modules"))
  for (const name of readdirSync(join(root, "node_modules")))
    symlinkSync(name === "rewake" ? folder : join(root, "node_modules", name), join(folder, "node_modules", name))
  execFileSync(process.execPath, ["scripts/build.mjs", "--no-types"], { cwd: folder })
  copyFileSync(join(import.meta.dirname, "runtime.mjs"), join(folder, "runtime.mjs"))
}

const start = async (from, location) => {
  const child = fork(join(from, "runtime.mjs"), [location], { stdio: ["ignore", "ignore", "inherit", "ipc"] })
  children.push(child)
  const messages = on(child, "message", { signal: AbortSignal.timeout(120_000) })
  const worker = { charges: 0 }
  const next = async () => {
    const [message] = (await messages.next()).value
    if (message.charging) worker.charges++
    return message
  }
  worker.call = async (method, ...args) => {
    child.send({ method, args })
    for (;;) {
      const message = await next()
      if (!message.charging) return message
    }
  }
  worker.untilCharging = async () => worker.charges > 0 || next()
  await next()
  return worker
}

const upgrade = async (name, location) => {
  const old = await start(folder, location)
  for (const id of ["busy", "idle"]) await old.call("create", { id })
  await old.call("prompt", "busy", { id: "first", content: "Charge it." })
  await old.untilCharging()

  const current = await start(import.meta.dirname, location)
  await old.call("finishCharge")
  const writes = [
    ["create", { id: "new" }],
    ["prompt", "idle", { content: "Hi" }],
    ["pause", "idle"],
    ["fork", "idle"],
    ["delete", "idle"]
  ]
  for (const write of writes) assert.match((await old.call(...write)).error ?? "", /Upgrade Rewake/, write[0])

  assert.equal((await current.call("wait", "busy", "first")).value.finishReason, "completed")
  assert.deepEqual([old.charges, current.charges], [1, 0])
  assert.deepEqual(
    (await current.call("list")).value.sessions.map(({ id }) => id),
    ["idle", "busy"]
  )
  assert.equal((await current.call("get", "idle")).value.seq, 0)
  assert.deepEqual((await current.call("verify")).value.problems, [])
  console.log(`${name}: the old worker was refused, and the new one finished its work.`)
}

const postgres = await startPostgres()
try {
  buildFormat1()
  await upgrade("SQLite", join(folder, "app.db"))
  await upgrade("Postgres", postgres.url)
} finally {
  for (const child of children) child.kill("SIGKILL")
  await postgres.stop()
  rmSync(folder, { recursive: true, force: true })
}
