// What sessions cost while nothing happens in them: finished ones of many tenants, and ones that wait for somebody.
//
// A worker on a database full of finished sessions, 100 to a tenant, and on one full of waiting calls: half for
// approval, and half for an answer with a deadline. Start-up leaves out loading the modules, which would hide any
// difference. `list` and `usage` are compared with a database of 1,000 sessions. The large databases are seeded: some
// sessions really run, SQL copies their rows under new ids, and `verify` checks the last copy.
import { count } from "../format.mjs"
import { interleave, medians, range } from "../measure.mjs"
import { callOnce, start } from "../processes.mjs"
import { addsUnder, atMost, featured, target, under } from "../targets.mjs"

const probe = "probes/idle.mjs"
const fewSessions = 1000
const ofEachTenant = 100
/** One in so many of the waiting sessions really runs. */
const waitingCopies = 20

const finish = (database, count) =>
  callOnce("probes/seed.mjs", "finished", { database, tenants: count / ofEachTenant, each: ofEachTenant })

const park = async (database, count) => {
  const weights = await callOnce(probe, "park", { database, count: count / waitingCopies })
  await callOnce("probes/seed.mjs", "multiply", { database, times: waitingCopies })
  return weights
}

const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]))

/** The median of five spells in which a started `probes/idle.mjs` does nothing. */
export const watch = async (worker, millis) => {
  const windows = []
  for (const _ of range(5)) windows.push(await worker.call("idle", { millis: millis / 5 }))
  return medians(windows)
}

export const idle = async ({ sizes, newFile }) => {
  const files = { empty: newFile(), few: newFile(), finished: newFile(), waiting: newFile() }
  const [parked] = await Promise.all([
    finish(files.empty, 0)
      .then(() => finish(files.few, fewSessions))
      .then(() => park(files.waiting, sizes.waitingSessions)),
    finish(files.finished, sizes.finishedSessions)
  ])

  const { few: _, ...started } = files
  const starts = await interleave(
    sizes.starts,
    mapValues(started, (database) => () => callOnce(probe, "start", { database }))
  )

  const workers = mapValues(files, () => start(probe))
  await Promise.all(Object.entries(workers).map(([key, worker]) => worker.call("start", { database: files[key] })))
  // Each counts its own processor time, so they can idle side by side.
  const idling = Object.fromEntries(
    await Promise.all(Object.keys(started).map(async (key) => [key, await watch(workers[key], sizes.idleMillis)]))
  )
  const lists = await interleave(
    sizes.starts,
    mapValues(workers, (worker) => () => worker.call("list"))
  )
  const tenants = await interleave(sizes.starts, {
    few: () => workers.few.call("tenant"),
    finished: () => workers.finished.call("tenant")
  })

  const figures = mapValues(files, (_, key) => ({ ...starts[key], ...idling[key], ...lists[key], ...tenants[key] }))
  const { empty, few, finished, waiting } = figures
  const many = `${count(sizes.finishedSessions)} finished`
  const asked = `${count(sizes.waitingSessions)} waiting calls`
  const ofEmpty = (figure) => ["an empty database", empty[figure]]
  const ofFew = (figure) => [`${count(fewSessions)} sessions`, few[figure]]
  return {
    figures: { ...figures, parked },
    targets: [
      target(`${many}: start-up`, finished.startMs, "ms", ofEmpty("startMs"), atMost(1.5)),
      target(`${many}: list a page`, finished.pageMs, "ms", ofFew("pageMs"), atMost(1.5)),
      target(`${many}: list by label`, finished.labelMs, "ms", ofFew("labelMs"), atMost(2)),
      target(`${many}: one tenant's usage`, finished.usageMs, "ms", ofFew("usageMs"), atMost(2)),
      target(`${many}: list the running`, finished.runningMs, "ms", ofEmpty("runningMs"), atMost(1.5)),
      target(`${many}: idle CPU`, finished.cpuPercent, "%", ofEmpty("cpuPercent"), atMost(1.5)),
      target(`${many}: idle CPU, of one core`, finished.cpuPercent, "%", ofEmpty("cpuPercent"), under(1)),
      target(`${asked}: start-up`, waiting.startMs, "ms", ofEmpty("startMs"), atMost(1.5)),
      featured(
        `Idle CPU with ${asked}`,
        target(`${asked}: idle CPU`, waiting.cpuPercent, "%", ofEmpty("cpuPercent"), atMost(1.5))
      ),
      target(`${asked}: a new worker's memory`, waiting.residentMiB, "MiB", ofEmpty("residentMiB"), addsUnder(20)),
      target(
        `${count(sizes.waitingSessions / waitingCopies)} waiting calls: heap of the worker that ran them`,
        parked.afterMiB,
        "MiB",
        ["before", parked.beforeMiB],
        addsUnder(20)
      )
    ]
  }
}
