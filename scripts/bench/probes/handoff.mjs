// The model answers with the time at which it was called, by a clock that the machine's processes share.
import { setTimeout as sleep } from "node:timers/promises"
import { range } from "../measure.mjs"
import { offer } from "../processes.mjs"
import { openWorker } from "../runtime.mjs"

const now = () => Number(process.hrtime.bigint()) / 1e6
const script = () => ({ text: String(now()) })

offer({
  work: async ({ database }) => void (await openWorker({ database, script })),

  prompt: async ({ database, prompts, worker }) => {
    const { run, sessions, turn } = await openWorker({ database, script, worker })
    const { id } = await run(sessions.create())
    const delays = []
    for (const _ of range(prompts)) {
      // At no fixed phase of the worker's poll.
      await sleep(50 * Math.random())
      const start = now()
      delays.push(Number((await run(turn(id, "What time is it?"))).text) - start)
    }
    return delays
  }
})
