// A step of one long session through each facade, beside the same step in Effect 3, with the disk synced.
//
// One long session through `rewake/promises` and through `rewake-effect4`, each beside the same session in Effect 3.
import { interleave } from "../measure.mjs"
import { callOnce } from "../processes.mjs"
import { atMost, target } from "../targets.mjs"

const facadeModules = { "rewake/promises": "probes/promises.mjs", "rewake-effect4": "probes/effect4.mjs" }

export const facades = async ({ sizes, newFile }) => {
  await (await import("../../effect4/project.mjs")).makeProject()
  const runs = Object.entries({ native: "contestants/rewake.mjs", ...facadeModules }).map(([name, module]) => [
    name,
    async () => (await callOnce(module, "run", { database: newFile(), sessions: 1, steps: sizes.longSteps })).msPerStep
  ])
  const figures = await interleave(sizes.rounds, Object.fromEntries(runs))
  return {
    figures,
    targets: Object.keys(facadeModules).map((name) =>
      target(`A step through ${name}`, figures[name], "ms", ["Effect 3", figures.native], atMost(1.3))
    )
  }
}
