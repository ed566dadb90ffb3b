// A throwaway PgBouncer with its stock settings, on a free loopback port, for tests.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { chmodSync, existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { freePort, query, unprivileged } from "./postgres.mjs"

const findPgBouncer = () =>
  [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"]
    .map((folder) => join(folder, "pgbouncer"))
    .find(existsSync)

/** Starts one in front of the database at `direct`, with `settings` for its ini file. Gives `{ url, stop }`. */
export const startPgBouncer = async (direct, settings) => {
  const program = findPgBouncer()
  if (program === undefined) throw new Error("pgbouncer was not found. Install it, as with: apt-get install pgbouncer")
  const home = mkdtempSync(join(tmpdir(), "rewake-pgbouncer-"))
  chmodSync(home, 0o755)
  const url = new URL(direct)
  const port = await freePort()
  const all = { listen_addr: "127.0.0.1", listen_port: port, unix_socket_dir: "", auth_file: "users", ...settings }
  const lines = [
    "[databases]",
    `* = host=${url.hostname} port=${url.port || 5432}`,
    "[pgbouncer]",
    ...Object.entries(all).map(([name, value]) => `${name} = ${value}`)
  ]
  writeFileSync(join(home, "pgbouncer.ini"), `${lines.join("\n")}\n`)
  writeFileSync(join(home, "users"), `"${decodeURIComponent(url.username)}" "${decodeURIComponent(url.password)}"\n`)

  const pooler = spawn(program, ["pgbouncer.ini"], {
    ...unprivileged(),
    cwd: home,
    stdio: ["ignore", "ignore", "pipe"]
  })
  let log = ""
  pooler.stderr.on("data", (text) => {
    log = (log + text).slice(-4000)
  })
  const exited = once(pooler, "exit")
  const remove = () => {
    pooler.kill("SIGKILL")
    rmSync(home, { recursive: true, force: true })
  }
  process.once("exit", remove)
  url.host = `127.0.0.1:${port}`
  while (!(await query(url.href, "SELECT 1").catch(() => false))) {
    if (pooler.exitCode !== null) throw new Error(`PgBouncer did not start:\n${log}`)
    await sleep(25)
  }
  const stop = async () => {
    process.off("exit", remove)
    remove()
    await exited
  }
  return { url: url.href, stop }
}
