// A step through the real adapter and HTTP, beside the AI SDK's `doStream` alone.
//
// A whole step, with its two commits, through the real adapter to a loopback server: 200 messages in, 500 deltas out.
// The baseline reads the same response from the AI SDK's `doStream` and stores nothing.
import { interleave } from "../measure.mjs"
import { start } from "../processes.mjs"
import { atMost, target } from "../targets.mjs"

const shape = { messages: 200, deltas: 500 }
const protocols = { anthropic: "Anthropic Messages", compat: "Chat Completions" }

export const provider = async ({ sizes, newFile }) => {
  const baseUrl = await start("probes/modelServer.mjs").call("listen", shape)
  const sides = { bare: start("probes/provider.mjs"), rewake: start("probes/provider.mjs") }
  const batches = { bare: () => sides.bare.call("batch"), rewake: () => sides.rewake.call("batch") }
  const figures = {}
  for (const provider of Object.keys(protocols)) {
    for (const [side, child] of Object.entries(sides)) {
      await child.call("prepare", { side, provider, baseUrl, database: newFile(), ...shape })
    }
    // The first half is the warm-up.
    await interleave(sizes.batches, batches)
    const { bare, rewake } = await interleave(sizes.batches, batches)
    figures[provider] = { bareMs: bare, stepMs: rewake }
  }
  return {
    figures,
    targets: Object.entries(figures).map(([provider, { bareMs, stepMs }]) =>
      target(`A step over ${protocols[provider]}`, stepMs, "ms", ["bare doStream", bareMs], atMost(1.5))
    )
  }
}
