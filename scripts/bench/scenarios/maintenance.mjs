// Whether a worker stays responsive while it verifies, exports, imports and prunes many sessions.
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
    targets: Object.entries(tasks).map(([name, { stallMs }]) =>
      target(
        `\`${name}\` of ${count(maintainedSessions)}: longest stall`,
        stallMs,
        "ms",
        ["idle", idle.stallMs],
        under(100)
      )
    )
  }
}
