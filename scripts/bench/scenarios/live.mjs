// Many sessions at work at once, behind a model that takes a second. Each is started by a prompt and steered by another.
//
// Sessions behind a model that takes 1 s. They are prompted over 2 s, and each is steered once as it works. A prompt is
// timed from when it was due, so a stalled event loop counts. Memory is the peak resident size, with Node's default
// settings.
import { count } from "../format.mjs"
import { interleave } from "../measure.mjs"
import { callOnce } from "../processes.mjs"
import { featured, target, under } from "../targets.mjs"

export const live = async ({ sizes, newFile }) => {
  const size = { count: sizes.liveSessions, steps: sizes.liveSteps }
  const run = () => callOnce("probes/live.mjs", "live", { database: newFile(), ...size })
  const figures = (await interleave(sizes.rounds, { run })).run
  const name = `${count(size.count)} live, ${size.steps} steps each`
  return {
    figures,
    targets: [
      featured(
        `Peak memory of ${count(size.count)} running sessions`,
        target(`${name}: peak memory`, figures.peakMiB, "MiB", ["no sessions", figures.restingMiB], under(280))
      ),
      target(`${name}: p99 of prompt`, figures.p99Ms, "ms", ["none running", figures.quietP99Ms], under(50))
    ]
  }
}
