// The two workspaces on the worker's own machine: one that confines commands, and one that doesn't.

import { isAbsolute } from "node:path"
import { type Workspace as AnyWorkspace, InvalidConfig } from "rewake"
import { type Check, configFault, listOf, oneOf, only, satisfying, wholeFrom } from "#shared/options"
import { openLocal } from "./local.js"
import { digestOf, stateFolder } from "./state.js"

/** Options of `Workspace.hostWith`. */
export interface HostOptions {
  /** Where snapshots, temporary files and jobs' output are kept. `$XDG_STATE_HOME/rewake/workspaces` by default. */
  readonly state?: string | undefined
}

/** Options of `Workspace.sandbox`. */
export interface SandboxOptions extends HostOptions {
  /** Lets commands use the worker's network, its loopback too. With `ask`, a command may ask for it, and a person decides. */
  readonly network?: boolean | "ask" | undefined
  /** More files and folders that commands may read. */
  readonly readOnly?: ReadonlyArray<string> | undefined
  /** The most processes and threads of one session. 1,024 by default. */
  readonly maxProcesses?: number | undefined
  /** Half of the machine's by default. */
  readonly maxMemoryBytes?: number | undefined
}

export type Workspace = AnyWorkspace

const path = satisfying<string>("an absolute path", (given) => typeof given === "string" && isAbsolute(given))
const sandboxOptions = only<SandboxOptions>({
  state: path,
  network: oneOf(true, false, "ask"),
  readOnly: listOf(path),
  maxProcesses: wholeFrom(16),
  maxMemoryBytes: wholeFrom(2 ** 25)
})

const make = (subject: string, check: Check<never>, options: SandboxOptions, isSandbox: boolean): Workspace => {
  const detail = configFault(subject, check, options)
  if (detail !== undefined) throw new InvalidConfig({ detail })
  return {
    // Both keep the same things in the same way, so either can erase them.
    get name() {
      return `local-${digestOf(stateFolder(options.state)).slice(0, 8)}`
    },
    open: (place) => openLocal(place, options.state, isSandbox ? options : undefined)
  }
}

const sandboxes = new WeakMap<Workspace, SandboxOptions>()

const sandbox = (options: SandboxOptions = {}): Workspace => {
  const made = make("Workspace.sandbox", sandboxOptions, options, true)
  sandboxes.set(made, options)
  return made
}

/** The same sandbox with one more path that is read-only. Any other workspace stays as it is. */
export const withReadOnly = (workspace: Workspace, file: string): Workspace => {
  const options = sandboxes.get(workspace)
  return options === undefined ? workspace : sandbox({ ...options, readOnly: [...(options.readOnly ?? []), file] })
}

const hostWith = (options: HostOptions): Workspace =>
  make("Workspace.hostWith", only<HostOptions>({ state: path }), options, false)

/** The workspaces on the worker's own machine. */
export const Workspace = {
  /** Commands see the session's directory and the system, and nothing else. It needs bubblewrap, and is the default. */
  sandbox,
  /** Commands have all the rights of the worker. */
  host: hostWith({}),
  hostWith
}
