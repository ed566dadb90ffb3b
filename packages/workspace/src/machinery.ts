// The parts of a local workspace that start processes: commands, searches and snapshots.

import { execFile } from "node:child_process"
import { rm } from "node:fs/promises"
import { promisify } from "node:util"
import type { OpenWorkspace, Snapshots } from "rewake"
import { hostRunner } from "./commands/host.js"
import { jobsIn } from "./commands/jobs.js"
import { type Runner, runCommand } from "./commands/run.js"
import { hostPrograms, type Programs } from "./programs.js"
import type { Site } from "./Site.js"
import { whyNoSandbox } from "./sandbox/bubblewrap.js"
import { confinedPrograms } from "./sandbox/confinedPrograms.js"
import { sandboxRunner } from "./sandbox/runner.js"
import { guardOf } from "./sandbox/survey.js"
import { search } from "./search.js"
import { forgetCalls } from "./snapshots/calls.js"
import { snapshotsOf } from "./snapshots/snapshots.js"
import { isWithin } from "./state.js"
import type { SandboxOptions } from "./Workspace.js"

export interface Machinery
  extends Required<Pick<OpenWorkspace, "search" | "run" | "stop" | "stopAll" | "jobs" | "erase">> {
  readonly whyUnconfined: () => Promise<string | undefined>
  readonly mayWrite: (root: string, file: string) => Promise<void>
  readonly snapshots: Snapshots
}

/** Some build tools make their caches read-only. */
const removeAll = async (folder: string): Promise<void> => {
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true, maxRetries: 3 })
  await remove().catch(() => promisify(execFile)("chmod", ["-R", "u+rwX", folder]).then(remove))
}

/** The places that are erased when their runtimes close. */
const temporary = new Set<string>()

export const machineryOf = (site: Site, options: SandboxOptions | undefined): Machinery => {
  const { place } = site
  const host = hostRunner(site)
  const sandbox = sandboxRunner(site, options ?? {})
  // The application's choice may have changed since a command began.
  const runners: ReadonlyArray<Runner> = [sandbox, host]
  const whyUnconfined = async (): Promise<string | undefined> => options && whyNoSandbox()
  const programs = async (): Promise<Programs> =>
    options === undefined || (await whyUnconfined()) ? hostPrograms : confinedPrograms(site)
  const isRunning = async (id: string): Promise<boolean> => (await sandbox.isRunning(id)) || host.isRunning(id)
  const stop = async (id: string): Promise<void> => void (await Promise.all(runners.map((runner) => runner.stop(id))))
  const guard = async (root: string): Promise<(file: string) => boolean> => {
    if (options === undefined) return () => false
    const isRunByHost = await guardOf(root)
    const readOnly = (options.readOnly ?? []).filter((path) => isWithin(root, path))
    return (file) => isRunByHost(file) || readOnly.some((path) => isWithin(path, file))
  }

  const stopAll = async (): Promise<void> => {
    await sandbox.close()
    await Promise.all((await jobsIn(site.folder)).map(({ id }) => host.stop(id)))
  }
  const erase = async (): Promise<void> => {
    await stopAll()
    await removeAll(site.folder)
    forgetCalls(site)
  }
  if (place.isTemporary && !temporary.has(place.id)) {
    temporary.add(place.id)
    place.onClose(() => erase().finally(() => temporary.delete(place.id)))
  }

  return {
    whyUnconfined,
    stop,
    stopAll,
    erase,
    run: async (command) => {
      const why = await whyUnconfined()
      if (why !== undefined && !command.isApproved) throw new Error(why)
      if (options === undefined || why !== undefined) return runCommand(site, host, command)
      if (!command.network || options.network === true) return runCommand(site, sandbox, command)
      if (options.network !== "ask" || !command.isApproved) throw new Error("This sandbox gives commands no network.")
      return runCommand(site, sandbox.withNetwork, command)
    },
    jobs: async () =>
      Promise.all((await jobsIn(site.folder)).map(async (job) => ({ ...job, isRunning: await isRunning(job.id) }))),
    async *search(args, signal) {
      yield* search(site, await programs(), args, signal)
    },
    mayWrite: async (root, file) => {
      if ((await guard(root))(file))
        throw new Error(
          "It is read-only, because git or Rewake would run it outside the sandbox, or the application says so."
        )
    },
    snapshots: snapshotsOf(site, programs, guard)
  }
}
