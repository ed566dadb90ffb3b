// Starts a sandbox, looks after it while it lives, and clears up after it, also if its worker has died.

import type { ChildProcess } from "node:child_process"
import { readdirSync } from "node:fs"
import { lstat, mkdir, open, rm, utimes, writeFile } from "node:fs/promises"
import { basename, delimiter, join, relative } from "node:path"
import { setTimeout as delay } from "node:timers/promises"
import { attempt } from "#shared/attempt"
import { tolerate } from "#shared/errors"
import { unref } from "../commands/host.js"
import { ancestorsOf, type Site } from "../Site.js"
import { isWithin } from "../state.js"
import type { SandboxOptions } from "../Workspace.js"
import { type Argument, startBubblewrap } from "./bubblewrap.js"
import { limitsFor } from "./limits.js"
import { directoryMounts, gitSettings, type Layout, lentPackages, systemMounts } from "./mounts.js"
import { beatMillis, dispatcher, inside, remember, Sandbox, type SandboxRecord } from "./Sandbox.js"
import { examine, noMemory, vouchFor } from "./sweep.js"
import { pathFolders, systemView } from "./systemView.js"

export const home = "/tmp/.home"

const idleMillis = 60_000

/** Those of one place, or of all. */
export const sandboxesIn = (state: string, placeFolder = ""): ReadonlyArray<Sandbox> => {
  const parent = join(state, "sandboxes")
  const names = attempt(() => readdirSync(parent)) ?? []
  return names.flatMap((name) => (name.startsWith(basename(placeFolder)) ? (Sandbox.in(join(parent, name)) ?? []) : []))
}

const remove = (folder: string): Promise<void> => rm(folder, { recursive: true, force: true }).catch(() => undefined)

export const close = async (sandbox: Sandbox): Promise<void> => {
  const { isAlive } = sandbox
  await sandbox.sweepIfAsleep()
  await sandbox.kill()
  await sandbox.sweep(isAlive)
  await remove(sandbox.folder)
}

/** Clears up after the sandboxes of dead workers. One that can't be seen may be running in another container. */
const clearLeftovers = async (state: string): Promise<void> => {
  for (const sandbox of sandboxesIn(state))
    if (!sandbox.isAlive && Date.now() - sandbox.beatAt > idleMillis) await close(sandbox).catch(() => undefined)
}

/** Disarms what any sandbox has planted in this folder, or around it, before something there is run or trusted. */
export const sweepAround = async (state: string, folder: string): Promise<void> => {
  for (const sandbox of sandboxesIn(state))
    if (sandbox.record.writable.some((own) => isWithin(own, folder) || isWithin(folder, own))) await sandbox.sweep()
}

/** Mount points are made in the session's own /tmp, where an earlier command could have put links in their place. */
const prepareTemporary = async (folder: string, mounted: ReadonlyArray<string>): Promise<void> => {
  const ways = mounted.flatMap((path) => ancestorsOf(path).filter((each) => each.startsWith("/tmp/")))
  await mkdir(folder, { recursive: true })
  for (const path of [...new Set([home, ...ways])].sort().map((each) => join(folder, relative("/tmp", each)))) {
    if ((await lstat(path).catch(tolerate("ENOENT", "ENOTDIR")))?.isSymbolicLink()) await rm(path)
  }
  await mkdir(join(folder, relative("/tmp", home)), { recursive: true }).catch(tolerate("EEXIST"))
}

const untilReady = (child: ChildProcess): Promise<void> =>
  new Promise((resolve, reject) => {
    let errors = ""
    child.stderr?.on("data", (piece) => {
      errors = (errors + piece).slice(0, 2000)
    })
    child.stdout?.once("data", () => resolve())
    child.once("error", reject).once("close", () => reject(new Error(`The sandbox did not start. ${errors.trim()}`)))
  })

/** Shows that the owner lives, disarms what jobs plant, and lets the sandbox end once nothing has run in it for a while. */
const lookAfter = async (sandbox: Sandbox): Promise<void> => {
  const record = join(sandbox.folder, "record.json")
  const beat = setInterval(() => utimes(record, new Date(), new Date()).catch(() => sandbox.kill()), beatMillis).unref()
  for (let pause = beatMillis; sandbox.isAlive; ) {
    await delay(pause, undefined, { ref: false })
    const began = Date.now()
    const usedAt = (await lstat(join(sandbox.folder, "commands")).catch(() => undefined))?.mtimeMs ?? 0
    await sandbox.sweep().catch(() => undefined)
    const isIdle = began - usedAt > idleMillis && sandbox.processes().length === 0
    if (isIdle && !sandbox.send("rest")) await sandbox.kill()
    pause = Math.max(beatMillis, 20 * (Date.now() - began))
  }
  clearInterval(beat)
}

export const startSandbox = async (
  site: Site,
  options: SandboxOptions,
  layout: Layout,
  record: SandboxRecord
): Promise<Sandbox> => {
  const [root = ""] = layout.writable
  const name = crypto.randomUUID()
  const folder = join(site.state, "sandboxes", `${basename(site.folder)}-${name}`)
  const [view, temporary] = [systemView(root), join(site.folder, "tmp")]
  const { network, readOnly = [] } = options
  const lent = lentPackages(layout.writable)
  await site.markWritable(root)
  await prepareTemporary(temporary, [...layout.writable, ...view.paths, ...readOnly, ...lent.map(({ link }) => link)])
  for (const part of ["pipes", "commands"]) await mkdir(join(folder, part), { recursive: true })
  await writeFile(join(folder, "record.json"), JSON.stringify(record))
  remember(folder, vouchFor(noMemory, await Promise.all(record.findings.map((each) => examine(each, layout.writable)))))
  const settings = Object.entries(gitSettings(layout))
  for (const [path, text] of settings) await writeFile(join(folder, basename(path)), text)
  const [info, limits] = [await open(join(folder, "info.json"), "w"), limitsFor(name, options)]
  const args: ReadonlyArray<Argument> = [
    ...(network === true || record.isForOne ? [] : ["--unshare-net"]),
    ...["--info-fd", { descriptor: info.fd }, "--proc", "/proc", "--dev", "/dev", "--bind", temporary, "/tmp"],
    ...systemMounts(site, root, view),
    ...settings.flatMap(([path]) => ["--ro-bind", join(folder, basename(path)), path]),
    ...readOnly.filter((path) => !isWithin(root, path)).flatMap((path) => ["--ro-bind-try", path, path]),
    ...lent.flatMap(({ link, packages }) => ["--ro-bind-fd", { pinned: packages }, link]),
    ...directoryMounts(layout),
    ...["--bind", join(folder, "pipes"), inside.pipes, "--ro-bind", join(folder, "commands"), inside.commands],
    ...["--remount-ro", "/", "/bin/sh", "-c", dispatcher, "sandbox", ...limits.perProcess]
  ]
  // What runs before a command is let go must be nothing that an earlier one has written.
  const PATH = pathFolders()
    .filter((programs) => !layout.writable.some((own) => isWithin(own, programs)))
    .join(delimiter)
  const use = (child: ChildProcess): Promise<ChildProcess> => untilReady(child).then(() => child)
  try {
    const child = await startBubblewrap(args, { env: { PATH }, through: limits.through, use })
    const sandbox = Sandbox.in(folder)
    for (const pipe of child.stdio) pipe?.destroy()
    if (!sandbox?.isAlive) {
      child.kill("SIGKILL")
      throw new Error("The sandbox started, but this process can't see into it.")
    }
    const end = (): Promise<void> =>
      close(sandbox)
        .finally(limits.release)
        .then(() => clearLeftovers(site.state))
    const forget = site.place.onClose(end)
    unref(child)
    lookAfter(sandbox).then(end).then(forget, forget)
    return sandbox
  } catch (error) {
    limits.release()
    await remove(folder)
    throw error
  } finally {
    await info.close()
  }
}
