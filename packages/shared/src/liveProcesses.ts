// Lists this host's processes.
import { execFile } from "node:child_process"
import { readdirSync, readFileSync } from "node:fs"
import { setImmediate } from "node:timers/promises"
import { promisify } from "node:util"
import { tolerate } from "./errors.js"

/** A process that has not ended. One that only waits for its parent to collect it has. */
export interface LiveProcess {
  readonly group: number
  /** Its arguments, joined by spaces. It may be empty for anything but a shell. */
  readonly commandLine: string
}

const inspect = (pid: string): LiveProcess | undefined => {
  try {
    const [, name, state, group] = /^\d+ \((.*)\) (\S) \d+ (\d+)/s.exec(readFileSync(`/proc/${pid}/stat`, "utf8")) ?? []
    if (group === undefined || state === "Z" || state === "X") return undefined
    // Reading the arguments waits for the process's memory, which can take long for a large or a stuck one.
    const commandLine = name === "sh" ? readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ") : ""
    return { group: Number(group), commandLine }
  } catch (error) {
    return tolerate("ENOENT", "ESRCH", "EACCES", "EPERM")(error)
  }
}

const fromProc = async (): Promise<ReadonlyArray<LiveProcess>> => {
  const found: Array<LiveProcess> = []
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name))
  for (const [index, pid] of pids.entries()) {
    if (index % 64 === 63) await setImmediate()
    const live = inspect(pid)
    if (live !== undefined) found.push(live)
  }
  return found
}

const fromPs = async (): Promise<ReadonlyArray<LiveProcess>> => {
  const columns = ["-o", "pgid=", "-o", "stat=", "-o", "args="]
  const { stdout } = await promisify(execFile)("/bin/ps", ["-A", "-ww", ...columns], { maxBuffer: 2 ** 28 })
  return [...stdout.matchAll(/^ *(\d+) +[^Z\s]\S* +(.*)$/gm)].map(([, group, commandLine = ""]) => ({
    group: Number(group),
    commandLine
  }))
}

/** This host's processes. Small Linux images have no `ps`, and macOS has no `/proc`. */
export const liveProcesses = (): Promise<ReadonlyArray<LiveProcess>> =>
  process.platform === "linux" ? fromProc() : fromPs()
