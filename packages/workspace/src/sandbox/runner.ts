// Runs a session's commands in its sandbox, which it starts or replaces as needed.

import { mkdir } from "node:fs/promises"
import { basename, dirname, join } from "node:path"
import { setTimeout as delay } from "node:timers/promises"
import type { Command } from "rewake"
import { inTurns } from "#shared/inTurns"
import { environmentOf } from "../commands/environment.js"
import { graceSeconds, type Runner } from "../commands/run.js"
import { atEntry } from "../disk.js"
import { databaseFiles, type Site } from "../Site.js"
import { isWithin } from "../state.js"
import type { SandboxOptions } from "../Workspace.js"
import { hintsFor } from "./hints.js"
import { close, home, sandboxesIn, startSandbox, sweepAround } from "./lifetime.js"
import { leaveNote, ownRepositories, takeNotes } from "./lists.js"
import { type Layout, ownFilesIn, repositoryOf } from "./mounts.js"
import type { PipeReader } from "./PipeReader.js"
import type { Sandbox, SandboxRecord } from "./Sandbox.js"
import { entryAt, type Finding, identityOf, survey } from "./survey.js"
import { examine } from "./sweep.js"
import { toolchainVariables } from "./systemView.js"

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`

const scriptOf = ({ command, args = [], env }: Command, root: string, end: string): string => {
  const variables = Object.entries(environmentOf({ HOME: home, TMPDIR: "/tmp" }, toolchainVariables(), env))
  const settings = variables.map(([name, value]) => quoted(`${name}=${value}`)).join(" ")
  const line = `${settings} "$shell" -c -- ${[command, "bash", ...args].map(quoted).join(" ")}`
  return `trap : HUP INT TERM; shell=$(command -v bash) || shell=/bin/sh
[ -d ${home} ] || mkdir ${home}
(exec 2>&1; cd ${quoted(root)} && exec env -i -- ${line}); printf '\\0%s%03d' ${end} $?
`
}

/** A repository that has no folder for hooks is given one, so that there is something to protect. */
const surveyWithHooks = async (writable: ReadonlyArray<string>): Promise<ReadonlyArray<Finding>> => {
  const findings = await survey(writable)
  const paths = new Set(findings.map(({ path }) => path))
  const missing = [...paths]
    .filter((path) => path.endsWith("/.git/config"))
    .map((path) => join(dirname(path), "hooks"))
    .filter((path) => !paths.has(path))
  await Promise.allSettled(missing.map((path) => atEntry(path, mkdir)))
  return missing.length === 0 ? findings : survey(writable)
}

/** The session can move or remove a repository that it has made, while that is harmless. The sweep keeps it so. */
const findingsToGuard = async (site: Site, writable: ReadonlyArray<string>): Promise<ReadonlyArray<Finding>> => {
  const [own, guarded] = [ownRepositories(site.folder), [] as Finding[]]
  for (const finding of await surveyWithHooks(writable))
    if (!own.has(finding.repository ?? "") || !(await examine(finding, writable)).isHarmless) guarded.push(finding)
  return guarded
}

const planFor = async (
  site: Site,
  root: string,
  options: SandboxOptions
): Promise<readonly [Layout, SandboxRecord]> => {
  const repository = repositoryOf(site, root)
  const writable = repository === undefined ? [root] : [root, repository]
  const findings = await findingsToGuard(site, writable)
  const mounted = findings.filter(({ leadsTo }) => leadsTo === undefined)
  const pathsOf = (isHidden: boolean): ReadonlyArray<string> =>
    mounted.flatMap(({ path, kind }) => ((kind === "tenants") === isHidden ? path : []))
  const extra = (options.readOnly ?? []).filter((path) => isWithin(root, path) && entryAt(path) !== undefined)
  const layout = {
    writable,
    readOnly: [...pathsOf(false), ...extra],
    hidden: [...pathsOf(true), ...ownFilesIn(site, writable)]
  }
  const journals = databaseFiles().filter((file) => basename(file).endsWith("-journal") && isWithin(root, file))
  const terms = JSON.stringify([
    options,
    writable,
    layout.hidden,
    entryAt(root)?.ino,
    extra.map(entryAt).map(identityOf)
  ])
  const signature = JSON.stringify(findings.map(({ path, identity, leadsTo }) => [path, identity, leadsTo]))
  return [layout, { place: site.folder, writable, findings, journals, terms, signature }]
}

/** A file that the host replaces loses its mount, and with it its protection. */
const isStillSafe = ({ record }: Sandbox, now: SandboxRecord): boolean => {
  const present = new Map(now.findings.map(({ path, identity }) => [path, identity]))
  return record.terms === now.terms && record.findings.every(({ path, identity }) => present.get(path) === identity)
}

const byPlace = inTurns()

const until = async (isDone: () => boolean, millis: number): Promise<boolean> => {
  for (const end = performance.now() + millis; !isDone(); await delay(10)) if (performance.now() > end) return false
  return true
}

const stopIn = async (sandbox: Sandbox, id: string): Promise<void> => {
  const isGone = (): boolean => sandbox.processes(id).length === 0
  if (isGone()) return
  await sandbox.sweepIfAsleep()
  sandbox.signal("TERM", sandbox.processes(id))
  // A stopped process handles no signal until it goes on.
  sandbox.signal("CONT", sandbox.processes(id))
  if (await until(isGone, graceSeconds * 1000)) return
  const killAll = (): boolean => {
    sandbox.signal("KILL", sandbox.processes(id))
    return isGone()
  }
  if (!(await until(killAll, 500))) await sandbox.kill()
}

type Started = readonly [Sandbox, PipeReader]

const startIn = async (sandbox: Sandbox, ...args: Parameters<Sandbox["start"]>): Promise<Started | undefined> => {
  const output = await sandbox.start(...args)
  if (output === undefined) await close(sandbox)
  return output && [sandbox, output]
}

export const sandboxRunner = (
  site: Site,
  options: SandboxOptions
): Runner & { readonly withNetwork: Runner; readonly close: () => Promise<void> } => {
  const own = (): ReadonlyArray<Sandbox> => sandboxesIn(site.state, site.folder)
  const shared = (): ReadonlyArray<Sandbox> => own().filter(({ isAlive, record }) => isAlive && !record.isForOne)

  const sandboxFor = async (root: string): Promise<Sandbox> => {
    const live = shared()
    const busy = live.filter((sandbox) => sandbox.processes().length > 0)
    const [, wanted] = await planFor(site, root, options)
    const fits = (sandbox: Sandbox): boolean =>
      isStillSafe(sandbox, wanted) && (busy.includes(sandbox) || sandbox.record.signature === wanted.signature)
    const found = [...busy, ...live].find(fits)
    if (found !== undefined) {
      if (found.record.signature !== wanted.signature) await found.sweepIfAsleep()
      return found
    }
    if (busy.length > 0)
      leaveNote(
        site.folder,
        "The sandbox had to start again, because its settings or git's have changed. That has ended its background jobs."
      )
    await Promise.all(live.map(close))
    // Whatever is there when a sandbox starts counts as the host's.
    await sweepAround(site.state, root)
    return startSandbox(site, options, ...(await planFor(site, root, options)))
  }

  /** The usual case. The plan is checked while the command's shell starts. */
  const startInClean = async (root: string, id: string, script: string): Promise<Started | undefined> => {
    const [sandbox, other] = shared()
    if (other !== undefined || !sandbox?.isClean) return undefined
    const fits = async (): Promise<boolean> => {
      const [, { terms, signature }] = await planFor(site, root, options)
      return sandbox.record.terms === terms && sandbox.record.signature === signature
    }
    return startIn(sandbox, id, script, () => fits().catch(() => false))
  }

  const stop = async (id: string): Promise<void> => {
    for (const sandbox of own()) {
      await stopIn(sandbox, id)
      await sandbox.sweep()
    }
  }

  /** The command gets a sandbox of its own, which ends with it. So no other command or job shares its network. */
  const launchWithNetwork: Runner["launch"] = (command, end) =>
    byPlace(site.folder, async () => {
      const root = await site.root()
      await sweepAround(site.state, root)
      const [layout, record] = await planFor(site, root, options)
      const sandbox = await startSandbox(site, options, layout, { ...record, isForOne: true })
      const [, output] = (await startIn(sandbox, command.id, scriptOf(command, root, end))) ?? []
      if (output === undefined) throw new Error("The sandbox takes no commands.")
      const afterwards = async (_isJob: boolean, tail: string): Promise<ReadonlyArray<string>> => {
        const stopped =
          sandbox.processes(command.id).length > 0 ? ["It had the network, so what it left running was stopped."] : []
        await close(sandbox)
        return [...stopped, ...hintsFor(root, tail), ...takeNotes(site.folder)]
      }
      return { output, afterwards }
    })

  return {
    withNetwork: { launch: launchWithNetwork, isRunning: async () => false, stop },
    launch: (command, end) =>
      byPlace(site.folder, async () => {
        const root = await site.root()
        const script = scriptOf(command, root, end)
        let started = await startInClean(root, command.id, script)
        // A sandbox may end, of idleness or by another process's hand, just as it is asked.
        for (let tries = 0; tries < 3; tries++) started ??= await startIn(await sandboxFor(root), command.id, script)
        if (started === undefined) throw new Error("The sandbox takes no commands.")
        const [sandbox, output] = started
        const afterwards = async (isJob: boolean, tail: string): Promise<ReadonlyArray<string>> => {
          output.isBackground = isJob
          await sandbox.sweep()
          return [...hintsFor(root, tail), ...takeNotes(site.folder)]
        }
        return { output, afterwards }
      }),
    isRunning: async (id) => own().some((sandbox) => sandbox.processes(id).length > 0),
    stop,
    close: async () => {
      if (own().some((sandbox) => sandbox.processes().length > 0))
        leaveNote(site.folder, "The background jobs of your earlier commands have been stopped.")
      await Promise.all(own().map(close))
    }
  }
}
