import { spawn } from "node:child_process"
import { existsSync, mkdtempSync, readFileSync, realpathSync } from "node:fs"
import { rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { PassThrough } from "node:stream"
import { fileURLToPath } from "node:url"
import { ConfigProvider, Effect } from "effect"
import { type StrictOptions, type StrictScript, StrictServer } from "rewake/testing"
import { onTestFinished, vi } from "vitest"
import { main } from "../src/main.js"

const bin = fileURLToPath(new URL("../dist/bin.js", import.meta.url))

export const until = (condition) => vi.waitUntil(condition, { timeout: 100_000, interval: 20 })

const watch = (stdout, stderr, status: Promise<number | string>) => {
  const seen = { stdout: "", stderr: "" }
  stdout.setEncoding("utf8").on("data", (text) => (seen.stdout += text))
  stderr.setEncoding("utf8").on("data", (text) => (seen.stderr += text))
  const done = status.then((status) => ({
    ...seen,
    status,
    get json() {
      return seen.stdout
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line))
    }
  }))
  return { seen, done, shows: (text) => until(() => (seen.stdout + seen.stderr).includes(text)) }
}

/** An empty directory to work in, and the command in it, in this process or in its own. It uses the host, unless `sandbox` is set. */
export const workspace = (env: Record<string, string> = {}, { sandbox = false } = {}) => {
  const withFlags = (args) => (sandbox || args.includes("demo") ? args : ["--no-sandbox", ...args])
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "rewake-cli-")))
  const state = realpathSync(mkdtempSync(join(tmpdir(), "rewake-state-")))
  const before = { directory: process.cwd(), state: process.env.XDG_STATE_HOME }
  process.chdir(directory)
  process.env.XDG_STATE_HOME = state
  onTestFinished(async () => {
    process.chdir(before.directory)
    process.env.XDG_STATE_HOME = before.state
    // A command whose terminal was just closed may still be writing.
    for (const folder of [directory, state]) await rm(folder, { recursive: true, force: true, maxRetries: 10 })
  })

  const start = (args: Array<string>, { terminal = false, input = undefined as string | Buffer | undefined } = {}) => {
    const [stdin, stdout, stderr] = [0, 1, 2].map(() => Object.assign(new PassThrough(), { isTTY: terminal }))
    if (input !== undefined) stdin.end(input)
    let signal: (name: "SIGINT" | "SIGTERM") => void
    const signalled = new Promise<"SIGINT" | "SIGTERM">((resolve) => (signal = resolve))
    const status = main(withFlags(args), {
      stdin: () => stdin,
      stdout,
      stderr,
      signal: Effect.promise(() => signalled)
    }).pipe(Effect.withConfigProvider(ConfigProvider.fromMap(new Map(Object.entries(env)))), Effect.runPromise)
    onTestFinished(async () => {
      signal("SIGTERM")
      await status
    })
    return { ...watch(stdout, stderr, status), signal, type: (text) => stdin.write(text) }
  }

  const launch = (...args: Array<string>) => {
    const child = spawn(process.execPath, [bin, ...withFlags(args)], {
      env: { PATH: process.env.PATH, TMPDIR: directory, XDG_STATE_HOME: state, ...env }
    })
    onTestFinished(() => void child.kill("SIGKILL"))
    const status = new Promise<number | string>((resolve) =>
      child.on("close", (code, signal) => resolve(code ?? signal))
    )
    return { ...watch(child.stdout, child.stderr, status), child }
  }

  return {
    directory,
    state,
    env,
    start,
    launch,
    rewake: (...args: Array<string>) => start(args).done,
    database: async () => (await start(["where"]).done).stdout.trim(),
    read: (name) => (existsSync(name) ? readFileSync(name, "utf8") : undefined)
  }
}

export const provider = async (script: StrictScript, options?: StrictOptions) => {
  const server = await StrictServer.start(script, options)
  onTestFinished(server.close)
  return server
}

/** A workspace whose environment names a model on a loopback server. */
export const withModel = async (
  script: StrictScript = ({ messages }) => ({ text: `Heard: ${messages.at(-1).text}` }),
  options = {}
) => {
  const server = await provider(script)
  return { server, ...workspace({ REWAKE_MODEL: "compat:m", REWAKE_BASE_URL: server.baseUrl }, options) }
}

/** Runs these commands in one step, and then repeats their results. */
export const callsBash =
  (...commands: Array<string>): StrictScript =>
  ({ messages }) =>
    messages.some(({ role }) => role === "tool")
      ? { text: `Result: ${messages.findLast(({ role }) => role === "tool").text}` }
      : { text: "On it.", toolCalls: commands.map((command) => ({ name: "bash", input: { command } })) }

/** A model for which a prompt such as `bash {"command":"ls"}` is a call. It answers any other with what it has heard. */
export const obedient: StrictScript = ({ messages }) => {
  const { role, text } = messages.at(-1)

  const [, name, input] = /^(\w+) (\{.*\})$/.exec(text.trim()) ?? []
  if (role === "tool") return { text: `Result: ${text}` }
  return name === undefined ? { text: `Heard: ${text}` } : { toolCalls: [{ name, input: JSON.parse(input) }] }
}

export const calling = (name: string, input: object) => `${name} ${JSON.stringify(input)}`
