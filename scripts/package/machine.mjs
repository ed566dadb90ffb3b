// The Nodes and package managers that the package is tried with, and a newcomer's environment to run them in.
import { execFile } from "node:child_process"
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, dirname, join } from "node:path"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"

export const root = fileURLToPath(new URL("../..", import.meta.url))
export const scratch = mkdtempSync(join(tmpdir(), "rewake-package-"))
process.once("exit", () => rmSync(scratch, { recursive: true, force: true }))

// A newcomer has no key, and none of the settings that `npm run` hands down for this project.
const baseEnv = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) =>
      !/^(REWAKE_|npm_(package|lifecycle|execpath|node_execpath|config_(local_prefix|user_agent)))|_API_KEY$/.test(name)
  )
)
baseEnv.XDG_STATE_HOME = join(scratch, "state")
// With this checkout's commands on the path, `npx rewake` would work even where nothing was installed.
const basePath = baseEnv.PATH.split(delimiter).filter((folder) => !folder.includes("node_modules"))

/** A folder to run commands in, with `bins` first on the path. `run` gives their output, and rejects if one fails. */
export const shellIn = (folder, bins = [], variables = {}) => {
  mkdirSync(folder, { recursive: true })
  const env = { ...baseEnv, PATH: [...bins, ...basePath].join(delimiter), ...variables }
  const run = (command, ...args) => promisify(execFile)(command, args, { cwd: folder, env, maxBuffer: 1 << 26 })
  return { folder, env, run, write: (name, text) => writeFileSync(join(folder, name), text) }
}

const made = new Map()

/** Runs `make` the first time that `key` is asked for. */
export const once = (key, make) => made.get(key) ?? made.set(key, make()).get(key)

/** The folder of a Node of this major version: the running one, the one in REWAKE_TEST_NODE_<major>, or conda-forge's. */
export const nodeBin = (major) =>
  once(`node ${major}`, async () => {
    if (process.versions.node.startsWith(`${major}.`)) return dirname(process.execPath)
    const named = process.env[`REWAKE_TEST_NODE_${major}`]
    if (named) return dirname(named)
    const prefix = join(scratch, `node-${major}`)
    await shellIn(scratch)
      .run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", `nodejs=${major}`)
      .catch((cause) => {
        throw new Error(`Set REWAKE_TEST_NODE_${major} to a Node ${major}, or install micromamba.`, { cause })
      })
    return join(prefix, "bin")
  })

/** The folder with the commands of a package from the registry. */
export const toolBin = (spec) =>
  once(spec, async () => {
    const { folder, run, write } = shellIn(join(scratch, "tools", spec.replace(/\W/g, "-")))
    write("package.json", "{}")
    await run("npm", "install", "--ignore-scripts", "--prefer-offline", spec)
    return join(folder, "node_modules/.bin")
  })

/** Variables that offer this checkout's SQLite binary to better-sqlite3's installer, since compiling takes minutes. */
export const prebuiltSqlite = () =>
  once("prebuilt", async () => {
    const folder = join(root, "node_modules/better-sqlite3")
    const binary = "build/Release/better_sqlite3.node"
    if (!existsSync(join(folder, binary))) return {}
    const { version } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"))
    const name = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}.tar.gz`
    await shellIn(folder).run("tar", "-czf", join(scratch, name), binary)
    return { npm_config_better_sqlite3_local_prebuilds: scratch }
  })
