// Many event streams over HTTP, once with every client reading and once with one that never does.
//
// Event streams over HTTP. Two follow a session that writes about 30 MB, and one of those never reads. The rest follow
// one that takes five steps a second. Delay runs from an event's making to its arrival.
import { start } from "../processes.mjs"
import { addsUnder, target, under } from "../targets.mjs"

export const followers = async ({ sizes, newFile }) => {
  const measure = async (stall) => {
    const [host, clients] = [start("probes/followed.mjs"), start("probes/followers.mjs")]
    const server = await host.call("listen", { database: newFile(), millis: sizes.followMillis })
    await clients.call("connect", { server, count: sizes.followers, stall })
    await host.call("work")
    const figures = { ...(await clients.call("lag")), ...(await host.call("weigh")) }
    if (stall) figures.unreadBytes = await clients.call("catchUp")
    await clients.kill()
    await host.kill()
    return figures
  }
  const [reading, stalled] = [await measure(false), await measure(true)]
  const name = `${sizes.followers} followers, one never reading`
  return {
    figures: { reading, stalled },
    targets: [
      target(`${name}: heap`, stalled.retainedMiB, "MiB", ["all reading", reading.retainedMiB], addsUnder(5)),
      target(`${name}: p99 delay of the rest`, stalled.p99LagMs, "ms", ["all reading", reading.p99LagMs], under(250))
    ]
  }
}
