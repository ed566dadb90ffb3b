// What a worker with nothing to do pays for the sessions that others are running.
//
// An idle worker beside 50 owners that hold running sessions, and beside the same owners with a tenth as many. The
// owners are simulated: their claims are rows, and another process renews their leases. The large databases are seeded:
// some sessions really run, SQL copies their rows under new ids, and `verify` checks the last copy.
import { count } from "../format.mjs"
import { callOnce, start } from "../processes.mjs"
import { atMost, target } from "../targets.mjs"
import { watch } from "./idle.mjs"

const probe = "probes/owners.mjs"
const ownerCount = 50

export const owners = async ({ sizes, newFile }) => {
  const beside = async (sessions) => {
    const database = newFile()
    await callOnce(probe, "begin", { database })
    await callOnce("probes/seed.mjs", "multiply", { database, times: sessions })
    const [others, worker] = [start(probe), start("probes/idle.mjs")]
    await others.call("simulate", { database, owners: ownerCount })
    await worker.call("start", { database })
    return { sessions, others, worker }
  }
  const measure = async ({ sessions, others, worker }) => {
    const figures = await watch(worker, sizes.idleMillis)
    await others.call("check", { count: sessions })
    return { sessions, ...figures }
  }
  const pair = await Promise.all([sizes.ownedSessions / 10, sizes.ownedSessions].map(beside))
  const [few, many] = await Promise.all(pair.map(measure))
  const name = `${ownerCount} owners run ${count(many.sessions)}: another's idle CPU`
  return {
    figures: { few, many },
    targets: [target(name, many.cpuPercent, "%", [`they run ${count(few.sessions)}`, few.cpuPercent], atMost(1.5))]
  }
}
