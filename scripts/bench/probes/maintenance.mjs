// The longest that each kind of maintenance keeps a worker's event loop from turning, and another process from writing.
import assert from "node:assert/strict"
import { createReadStream, createWriteStream } from "node:fs"
import { pipeline } from "node:stream/promises"
import { setTimeout as sleep } from "node:timers/promises"
import * as Stream from "effect/Stream"
import { timed } from "../measure.mjs"
import { offer, start } from "../processes.mjs"
import { countIn, openWorker } from "../runtime.mjs"

const watched = async (writer, work) => {
  await writer.call("begin")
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
  return { stallMs, writerWaitMs: await writer.call("end"), ms }
}

offer({
  maintain: async ({ database, copy, file, count }) => {
    const [from, to] = [await openWorker({ database }), await openWorker({ database: copy })]
    const [writerFrom, writerTo] = [start("probes/writer.mjs"), start("probes/writer.mjs")]
    await Promise.all([writerFrom.call("open", database), writerTo.call("open", copy)])
    const figures = { idle: await watched(writerFrom, () => sleep(1000)) }
    figures.verify = await watched(writerFrom, async () => {
      const { sessions, problems } = await from.run(from.sessions.verify())
      assert.deepEqual([sessions, problems], [count, []])
    })
    figures.export = await watched(writerFrom, () =>
      pipeline(Stream.toAsyncIterable(from.sessions.export({ all: true })), createWriteStream(file))
    )
    const source = Stream.fromAsyncIterable(createReadStream(file), (error) => error)
    figures.import = await watched(writerTo, async () =>
      assert.equal((await to.run(to.sessions.import(source))).length, count)
    )
    figures.prune = await watched(writerFrom, () => from.run(from.sessions.prune({ olderThan: 1 })))
    assert.equal(await countIn(from, "idle"), 0)
    await Promise.all([writerFrom.kill(), writerTo.kill(), from.close(), to.close()])
    return figures
  }
})
