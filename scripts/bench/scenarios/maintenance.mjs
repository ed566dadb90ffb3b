// Whether a worker stays responsive, and lets other processes write, while it verifies, exports, imports and prunes many sessions.
//
// `verify`, `export`, `import` and `prune` in a worker's process. A stall is the longest gap between two ticks of a 1
// ms timer. Another process writes meanwhile, and reports its longest wait. The large databases are seeded: some
// sessions really run, SQL copies their rows under new ids, and `verify` checks the last copy.
import { count } from "../format.mjs"
import { callOnce } from "../processes.mjs"
import { target, under } from "../targets.mjs"

const tenants = 100

export const maintenance = async ({ sizes: { maintainedSessions }, newFile }) => {
  const files = { database: newFile(), copy: newFile(), file: newFile() }
  await callOnce("probes/seed.mjs", "finished", { ...files, tenants, each: maintainedSessions / tenants })
  const figures = await callOnce("probes/maintenance.mjs", "maintain", { ...files, count: maintainedSessions })
  const { idle, ...tasks } = figures
  return {
    figures,
    targets: Object.entries(tasks).flatMap(([name, { stallMs, writerWaitMs }]) => {
      const task = `\`${name}\` of ${count(maintainedSessions)}`
      return [
        target(`${task}: longest stall`, stallMs, "ms", ["idle", idle.stallMs], under(100)),
        target(`${task}: longest wait of a writer`, writerWaitMs, "ms", ["idle", idle.writerWaitMs], under(250))
      ]
    })
  }
}
