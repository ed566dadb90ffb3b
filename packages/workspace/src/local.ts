// Puts a local workspace together. Every session with a directory opens one, so only its files are loaded at once.

import type { OpenWorkspace, Place, Snapshots } from "rewake"
import { filesOf } from "./files.js"
import type { Machinery } from "./machinery.js"
import { Site } from "./Site.js"
import type { SandboxOptions } from "./Workspace.js"

/** Without `sandbox`, nothing is confined. */
export const openLocal = (
  place: Place,
  state: string | undefined,
  sandbox: SandboxOptions | undefined
): OpenWorkspace => {
  const site = new Site(place, state)
  const load = async (): Promise<Machinery> => (await import("./machinery.js")).machineryOf(site, sandbox)
  /** Its errors go into the session's log, which a tenant may read. So they don't say where the state is kept. */
  const withSnapshots = async <A>(work: (snapshots: Snapshots) => Promise<A>): Promise<A> =>
    work((await load()).snapshots).catch((error: unknown) => {
      if (!(error instanceof Error && error.message.includes(site.state))) throw error
      throw new Error(error.message.replaceAll(site.state, "[the workspace's state]"))
    })
  return {
    ...filesOf(site, async (root, file) => {
      await (await load()).mayWrite(root, file)
      ;(await import("./snapshots/calls.js")).announceWrite(site, root, file)
    }),
    async *search(...args) {
      yield* (await load()).search(...args)
    },
    run: async (command) => (await load()).run(command),
    stop: async (id) => (await load()).stop(id),
    stopAll: async () => (await load()).stopAll(),
    jobs: async () => (await load()).jobs(),
    whyUnconfined: sandbox && (async () => (await load()).whyUnconfined()),
    asksForNetwork: sandbox?.network === "ask",
    erase: async () => (await load()).erase(),
    snapshots: {
      take: () => withSnapshots((snapshots) => snapshots.take()),
      begin: (call) => withSnapshots((snapshots) => snapshots.begin(call)),
      end: (...args) => withSnapshots((snapshots) => snapshots.end(...args)),
      compare: (...args) => withSnapshots((snapshots) => snapshots.compare(...args)),
      read: (...args) => withSnapshots((snapshots) => snapshots.read(...args)),
      without: (...args) => withSnapshots((snapshots) => snapshots.without(...args)),
      apply: (span) => withSnapshots((snapshots) => snapshots.apply(span)),
      adopt: (...args) => withSnapshots((snapshots) => snapshots.adopt(...args))
    }
  }
}
