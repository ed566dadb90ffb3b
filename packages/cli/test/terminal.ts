import { spawn } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import xterm from "@xterm/headless"
import { onTestFinished } from "vitest"
import { until } from "./harness.js"

const bin = fileURLToPath(new URL("../dist/bin.js", import.meta.url))

/** Runs a shell line on a real pseudo-terminal of 80 columns, and shows what a person would see. `rewake` is the command. */
export const onTerminal = ({ state, env }, line: string) => {
  const pidFile = join(state, crypto.randomUUID())
  const shell = `stty cols 80 rows 24; rewake() { echo $BASHPID >${pidFile}; exec "${process.execPath}" ${bin} "$@"; }; ${line}`
  const child = spawn("script", ["-qefc", shell, "/dev/null"], {
    env: { PATH: process.env.PATH, SHELL: "/bin/bash", TERM: "xterm-256color", XDG_STATE_HOME: state, ...env }
  })
  const terminal = new xterm.Terminal({ cols: 80, rows: 24, scrollback: 5000, allowProposedApi: true })
  child.stdout.on("data", (bytes) => terminal.write(bytes))
  const status = new Promise((resolve) => child.on("close", (code) => terminal.write("", () => resolve(code))))
  onTestFinished(() => void child.kill("SIGKILL"))

  const screen = () => {
    const { active } = terminal.buffer
    const rows = Array.from({ length: active.length }, (_, row) => active.getLine(row).translateToString(true))
    return rows
      .map((row) => row.trimEnd())
      .join("\n")
      .trimEnd()
  }
  let seenUpTo = 0
  /** Waits for the text to appear below the last that was waited for. */
  const shows = async (text: string) => {
    await until(() => screen().includes(text, seenUpTo)).catch(() => {
      throw new Error(`The screen never showed ${text}:\n${screen()}`)
    })
    seenUpTo = screen().indexOf(text, seenUpTo) + text.length
  }
  return {
    screen,
    shows,
    status,
    press: (keys: string) => child.stdin.write(keys),
    type: (text: string) => child.stdin.write(`${text}\r`),
    kill: () => process.kill(Number(readFileSync(pidFile, "utf8")), "SIGKILL")
  }
}
