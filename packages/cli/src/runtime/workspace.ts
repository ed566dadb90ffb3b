// Chooses where the agents' commands run, from the flags and the config.
import { realpathSync } from "node:fs"
import * as Effect from "effect/Effect"
import { Registry, type WorkspaceChoice } from "rewake"
import { attempt } from "#shared/attempt"
import { isWithin, Workspace, withReadOnly } from "#workspace"
import { type Failure, wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { yellow } from "../terminal/text.js"
import type { UserConfig } from "./config.js"

/** The sandbox guards a module by its usual names. This guards one of any name, and shows it to no other session. */
const guarding =
  (choice: WorkspaceChoice, module: string): WorkspaceChoice =>
  (owner) => {
    const workspace = typeof choice === "function" ? choice(owner) : choice
    const directory = attempt(() => realpathSync(owner.directory))
    return directory !== undefined && isWithin(directory, module) ? withReadOnly(workspace, module) : workspace
  }

/** Call it once the config is loaded. */
export const workspaceFor = (
  { sandbox, allowNetwork, config }: SharedFlags,
  { workspace }: UserConfig,
  isUnattended = false
): Effect.Effect<WorkspaceChoice, Failure> => {
  const flag = sandbox ? allowNetwork && "--allow-network" : "--no-sandbox"
  if (flag && workspace !== undefined && workspace !== Workspace.host)
    return wrongUsage(`${flag} can't change the workspace that the config sets. Leave out one of the two.`)
  const choice =
    workspace ?? (sandbox ? Workspace.sandbox({ network: allowNetwork || (!isUnattended && "ask") }) : Workspace.host)
  return Effect.sync(() => (config === undefined ? choice : guarding(choice, realpathSync(config))))
}

/** Says what to install, if an agent here has a tool that would need a person for want of a sandbox. */
export const warnIfUnconfined: Effect.Effect<void, never, Registry | Output> = Effect.gen(function* () {
  const { agents, resolve, openWorkspace } = yield* Registry
  const agent = agents.find((name) => resolve(name)?.agent.tools?.some(({ needsPerson }) => needsPerson !== undefined))
  if (agent === undefined) return
  const holder = { sessionId: "", createdAt: 0, agent, labels: {}, directory: process.cwd() }
  // The config's choice may need a real session's labels. Each approval gives the reason too.
  const why = yield* Effect.orElseSucceed(
    Effect.tryPromise(async () => openWorkspace(holder)?.workspace.whyUnconfined?.()),
    () => undefined
  )
  if (why !== undefined) yield* (yield* Output).note([yellow("warning: "), why])
})
