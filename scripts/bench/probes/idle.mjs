import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import * as Effect from "effect/Effect"
import { Agent, SessionRecovery, Tool } from "rewake"
import { MiB, median, range, retainedMiB, timed } from "../measure.mjs"
import { offer } from "../processes.mjs"
import { countIn, makeAgent, openWorker, stepsThenAnswer } from "../runtime.mjs"
import { tool } from "../workload.mjs"

const external = Tool.external({ ...tool, timeout: "30 days" })
const agents = [
  makeAgent({ approval: true }),
  Agent.make({ name: "asker", model: "scripted:bench", tools: [external] })
]
const concurrency = 256
let worker

const medianMs = async (query) => {
  const times = []
  for (const _ of range(200)) times.push(await timed(() => worker.run(query)))
  return median(times)
}

offer({
  /** Runs sessions until each waits, half for approval and half for an answer, and weighs the worker before and after. */
  park: async ({ database, count }) => {
    const builder = await openWorker({ database, agents, script: stepsThenAnswer(1) })
    const { run, sessions } = builder
    const beforeMiB = retainedMiB()
    const ask = (index) =>
      Effect.flatMap(sessions.create({ agent: agents[index % 2].name }), ({ id }) =>
        sessions.prompt(id, { content: "Look it up." })
      )
    await run(Effect.forEach(range(count), ask, { concurrency, discard: true }))
    await run(Effect.flatMap(SessionRecovery, ({ untilIdle }) => untilIdle))
    const afterMiB = retainedMiB()
    assert.equal(await countIn(builder, "waiting"), count)
    await builder.close()
    return { beforeMiB, afterMiB }
  },

  /** From opening the database to a first answer, by when the search for work has begun. Modules are loaded already. */
  start: async ({ database }) => {
    const startMs = await timed(async () => {
      worker = await openWorker({ database, agents })
      await worker.run(worker.sessions.list({ limit: 1 }))
    })
    return { startMs }
  },

  idle: async ({ millis }) => {
    const before = process.cpuUsage()
    const elapsed = await timed(() => sleep(millis))
    const { user, system } = process.cpuUsage(before)
    return { cpuPercent: (user + system) / 10 / elapsed, residentMiB: process.memoryUsage.rss() / MiB }
  },

  list: async () => ({
    pageMs: await medianMs(worker.sessions.list()),
    runningMs: await medianMs(worker.sessions.list({ state: "running" }))
  }),

  tenant: async () => {
    const labels = { tenant: "tenant-0" }
    const [list, usage] = [
      worker.sessions.list({ labels }),
      worker.sessions.usage({ labels, groupBy: ["model", "day"] })
    ]
    assert.equal((await worker.run(list)).sessions.length, 50)
    assert.ok((await worker.run(usage))[0].usage.inputTokens > 0)
    return { labelMs: await medianMs(list), usageMs: await medianMs(usage) }
  }
})
