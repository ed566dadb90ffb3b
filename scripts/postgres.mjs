// A throwaway Postgres from the machine's own binaries, on a free loopback port, for tests and benchmarks.
import { execFileSync, spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { chownSync, existsSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import pg from "pg"

const missing = `Postgres's server programs (initdb and postgres) were not found. Install them:
  Debian, Ubuntu   apt-get install postgresql
  Fedora           dnf install postgresql-server
  macOS            brew install postgresql@17
Or set REWAKE_TEST_POSTGRES to the URL of a database that tests may fill.`

const newestFirst = (folder, prefix = "") =>
  (existsSync(folder) ? readdirSync(folder) : [])
    .filter((name) => name.startsWith(prefix))
    .sort((a, b) => b.localeCompare(a, "en", { numeric: true }))
    .map((name) => join(folder, name, "bin"))

/** The folder that holds the server's programs, if there is one. */
export const findPostgres = () =>
  [
    ...(process.env.PATH ?? "").split(delimiter),
    ...newestFirst("/usr/lib/postgresql"),
    ...newestFirst("/usr", "pgsql-"),
    ...newestFirst("/opt/homebrew/opt", "postgresql"),
    ...newestFirst("/usr/local/opt", "postgresql")
  ].find((folder) => existsSync(join(folder, "initdb")) && existsSync(join(folder, "postgres")))

/** A loopback port that nothing listens on just now. */
export const freePort = async () => {
  const server = createServer().listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address()
  await once(server.close(), "close")
  return port
}

/** Runs one statement on a connection of its own, and gives its rows. */
export const query = async (url, text, values) => {
  const client = new pg.Client(url).on("error", () => {})
  await client.connect()
  try {
    return (await client.query(text, values)).rows
  } finally {
    await client.end()
  }
}

/** The URL of a new, empty database on the same server. */
export const freshDatabase = async (server) => {
  const name = `test_${randomBytes(12).toString("hex")}`
  await query(server, `CREATE DATABASE ${name}`)
  return Object.assign(new URL(server), { pathname: name }).href
}

/** The URL of a new, empty schema on the same server. */
export const freshSchema = async (server) => {
  const schema = `test_${randomBytes(12).toString("hex")}`
  await query(server, `CREATE SCHEMA ${schema}`)
  const url = new URL(server)
  url.searchParams.set("options", `-c search_path=${schema}`)
  return url.href
}

/** Options for `spawn`. Postgres and PgBouncer refuse to run as root. */
export const unprivileged = () => {
  if (process.getuid?.() !== 0) return {}
  const id = (flag) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }))
  return { uid: id("-u"), gid: id("-g") }
}

const signals = { fast: "SIGINT", crash: "SIGQUIT" }

/**
 * Starts a server of its own, and gives `{ url, restart, pause, start, stop }`. `restart("crash")` skips the shutdown
 * checkpoint. `pause` stops the server and keeps its data, for `start`. `stop` removes everything, and so does exiting.
 */
export const startPostgres = async ({ fsync = true, settings = {} } = {}) => {
  const bin = findPostgres()
  if (bin === undefined) throw new Error(missing)
  const user = unprivileged()
  const home = mkdtempSync(join(tmpdir(), "rewake-postgres-"))
  const [data, log, passwordFile] = ["data", "log", "password"].map((name) => join(home, name))
  const password = randomBytes(12).toString("hex")
  writeFileSync(passwordFile, password)
  if (user.uid !== undefined) for (const path of [home, passwordFile]) chownSync(path, user.uid, user.gid)
  const options = { ...user, cwd: home, env: { LC_ALL: "C" } }
  // md5 spares each of the tests' many connections the key stretching of SCRAM.
  const access = ["-U", "rewake", "--pwfile", passwordFile, "-A", "md5"]
  execFileSync(join(bin, "initdb"), ["-D", data, ...access, "-E", "UTF8", "--no-sync"], { ...options, stdio: "pipe" })

  const port = await freePort()
  const url = `postgres://rewake:${password}@127.0.0.1:${port}/postgres`
  const network = { listen_addresses: "127.0.0.1", port, unix_socket_directories: "", max_connections: 300 }
  const flags = Object.entries({ ...network, fsync: fsync ? "on" : "off", ...settings }).flatMap(([name, value]) => [
    "-c",
    `${name}=${value}`
  ])
  let server
  const isRunning = () => server !== undefined && server.exitCode === null && server.signalCode === null
  const start = async () => {
    const output = openSync(log, "a")
    server = spawn(join(bin, "postgres"), ["-D", data, ...flags], { ...options, stdio: ["ignore", output, output] })
    const answers = () => query(url, "SELECT 1").catch(() => false)
    while (!(await answers())) {
      if (!isRunning()) throw new Error(`Postgres did not start:\n${readFileSync(log, "utf8")}`)
      await sleep(50)
    }
  }
  const pause = async (mode = "fast") => {
    if (!isRunning()) return
    server.kill(signals[mode])
    await once(server, "exit")
  }
  const remove = () => {
    if (isRunning()) server.kill(signals.crash)
    rmSync(home, { recursive: true, force: true, maxRetries: 10 })
  }
  process.once("exit", remove)
  await start()
  return {
    url,
    start,
    pause,
    restart: (mode) => pause(mode).then(start),
    stop: async () => {
      await pause("crash")
      process.off("exit", remove)
      remove()
    }
  }
}

/** The server that REWAKE_TEST_POSTGRES names, which is left running, or else a throwaway one. Gives `{ url, stop }`. */
export const providePostgres = async (options) => {
  const url = process.env.REWAKE_TEST_POSTGRES
  return url ? { url, stop: async () => {} } : startPostgres(options)
}
