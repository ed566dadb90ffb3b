// Gets the peers ready to run. Nothing but the benchmark does this.
import { execSync, spawnSync } from "node:child_process"
import { existsSync, readFileSync, rmSync } from "node:fs"
import { delimiter, join } from "node:path"
import { fileURLToPath } from "node:url"

const here = (path) => new URL(path, import.meta.url)
const manifest = (path) => JSON.parse(readFileSync(here(path), "utf8"))

/** The exact version of each peer's packages. */
export const versions = manifest("package.json").dependencies

const isInstalled = ([name, version]) =>
  existsSync(here(`node_modules/${name}/package.json`)) &&
  manifest(`node_modules/${name}/package.json`).version === version

export const installPeers = () => {
  if (!Object.entries(versions).every(isInstalled)) {
    console.error("Installing the peers.")
    execSync("npm ci --ignore-scripts --no-audit --no-fund --engine-strict=false --loglevel=error", {
      cwd: here("."),
      stdio: ["ignore", 2, 2]
    })
  }
  // Without its own copy, which is not compiled, LangGraph gets the very SQLite that Rewake and the floor use.
  rmSync(here("node_modules/better-sqlite3"), { recursive: true, force: true })
}

/** The server itself. Its package's command is a launcher, which can't pass SIGKILL on. */
export const restateProgram = fileURLToPath(
  here(`node_modules/@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`)
)

/** A Node that pi-durable and Restate's SDK run on: `REWAKE_BENCH_NODE`, this one, or one on the PATH. */
export const findNode22 = () => {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "node"))
  for (const path of [process.env.REWAKE_BENCH_NODE, process.execPath, ...onPath].filter(Boolean)) {
    const version = spawnSync(path, ["--version"], { encoding: "utf8" }).stdout?.trim().slice(1) ?? ""
    const [major, minor] = version.split(".").map(Number)
    if (major > 22 || (major === 22 && minor >= 19)) return { path, version }
  }
  return undefined
}

// Even without telemetry, Restate's server asks GitHub for its latest release. So it gets a network with only loopback.
// The namespace of processes ends the server with its contestant, however that dies.
const offline = "bwrap --dev-bind / / --proc /proc --unshare-net --unshare-pid --die-with-parent".split(" ")

/** Restate as a contestant, if it can run here. */
export const findRestate = () => {
  const node = findNode22()
  const canIsolate = spawnSync(offline[0], [...offline.slice(1), "true"]).status === 0
  if (node === undefined || !canIsolate || !existsSync(restateProgram)) return undefined
  const name = `Restate ${versions["@restatedev/restate-server"]}`
  return { name, module: "peers/restate.mjs", node: node.path, nodeVersion: node.version, within: offline }
}
