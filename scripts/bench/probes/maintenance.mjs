// The longest that each kind of maintenance keeps a worker's event loop from turning.
import assert from "node:assert/strict"
import { createReadStream, createWriteStream } from "node:fs"
import { pipeline } from "node:stream/promises"
import { setTimeout as sleep } from "node:timers/promises"
import * as Stream from "effect/Stream"
import { timed } from "../measure.mjs"
import { offer } from "../processes.mjs"
import { countIn, openWorker } from "../runtime.mjs"

const watched = async (work) => {
  let [stallMs, last] = [0, performance.now()]
  const tick = () => {
    const now = performance.now()
    stallMs = Math.max(stallMs, now - last)
    last = now
  }
  const timer = setInterval(tick, 1)
  const ms = await timed(work)
  clearInterval(timer)
  tick()
  return { stallMs, ms }
}

offer({
  maintain: async ({ database, copy, file, count }) => {
    const [from, to] = [await openWorker({ database }), await openWorker({ database: copy })]
    const figures = { idle: await watched(() => sleep(1000)) }
    figures.verify = await watched(async () => {
      const { sessions, problems } = await from.run(from.sessions.verify())
      assert.deepEqual([sessions, problems], [count, []])
    })
    figures.export = await watched(() =>
      pipeline(Stream.toAsyncIterable(from.sessions.export({ all: true })), createWriteStream(file))
    )
    const source = Stream.fromAsyncIterable(createReadStream(file), (error) => error)
    figures.import = await watched(async () => assert.equal((await to.run(to.sessions.import(source))).length, count))
    figures.prune = await watched(() => from.run(from.sessions.prune({ olderThan: 1 })))
    assert.equal(await countIn(from, "idle"), 0)
    await Promise.all([from.close(), to.close()])
    return figures
  }
})
