// What deferred tools add to a request, and what a call costs when a script makes it.
//
// Turns of 30 calls in a row, on SQLite. A script, a scripted model and a model behind the Chat Completions adapter
// take turns in one process. That model is a loopback server that answers at once. The script's figure includes its
// start, and the two steps around it.
import { count } from "../format.mjs"
import { interleave } from "../measure.mjs"
import { callOnce, start } from "../processes.mjs"
import { atMost, target } from "../targets.mjs"

const probe = "probes/toolsets.mjs"

export const toolsets = async ({ sizes, newFile }) => {
  const { deferredTools, scriptCalls } = sizes
  const added = await callOnce(probe, "requestBytes", { database: newFile(), tools: deferredTools })
  const baseUrl = await start("probes/modelServer.mjs").call("listen", { deltas: 1 })
  const run = () => callOnce(probe, "compare", { database: newFile(), calls: scriptCalls, baseUrl })
  const { script, provider, scripted } = (await interleave(sizes.rounds, { run })).run
  const deferred = `What ${count(deferredTools)} deferred tools add to a request`
  return {
    figures: { added, script, provider, scripted },
    targets: [
      target(deferred, added.deferred / 1000, "kB", ["the limit", 2], atMost(1)),
      target("A call from a script", script.ms, "ms", ["from a model on loopback", provider.ms], atMost(1)),
      target("Its CPU time, on all threads", script.cpuMs, "ms", ["from that model", provider.cpuMs], atMost(1)),
      target("A call from a script", script.ms, "ms", ["from a model with no provider", scripted.ms], atMost(1))
    ]
  }
}
