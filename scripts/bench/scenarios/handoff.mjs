// From a prompt in one process to the model call in another, on SQLite.
//
// One process sends 100 prompts at random moments, and a worker in another process runs them, on SQLite. The figure is
// the median time from `prompt` to the model call.
import { median } from "../measure.mjs"
import { callOnce, start } from "../processes.mjs"
import { featured, target, under } from "../targets.mjs"

const probe = "probes/handoff.mjs"

export const handoff = async ({ sizes, newFile }) => {
  const prompts = 4 * sizes.batches
  const database = newFile()
  await start(probe).call("work", { database })
  const figures = {
    acrossMs: median(await callOnce(probe, "prompt", { database, prompts, worker: false })),
    withinMs: median(await callOnce(probe, "prompt", { database: newFile(), prompts, worker: true }))
  }
  const name = "From a prompt to the model call in another process"
  return {
    figures,
    targets: [
      featured(
        "From a prompt to another process's model call",
        target(name, figures.acrossMs, "ms", ["in the same", figures.withinMs], under(20))
      )
    ]
  }
}
