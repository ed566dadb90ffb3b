// What a key adds to a call, with no other key stored and with very many.
//
// Turns of ten steps, on SQLite, whose calls take a key or don't. Three workers take turns in one process: one without
// keys, one that starts with none stored, and one with a million. SQL copies those from a real key. Commits are the
// transactions that write, counted in the SQLite client.
import { count } from "../format.mjs"
import { interleave } from "../measure.mjs"
import { callOnce } from "../processes.mjs"
import { atMost, featured, target } from "../targets.mjs"

const probe = "probes/once.mjs"

export const once = async ({ sizes, newFile }) => {
  const full = newFile()
  await callOnce(probe, "seed", { database: full, keys: sizes.storedKeys })
  const run = (round) =>
    callOnce(probe, "compare", { files: { plain: newFile(), empty: newFile(), full }, calls: sizes.keyedCalls, round })
  const figures = (await interleave(sizes.rounds, { run })).run
  const { plain, empty, full: among } = figures
  const stored = `${count(sizes.storedKeys)} keys stored`
  return {
    figures,
    targets: [
      target("Commits of a step whose call has `once`", empty.commits, "", ["without", plain.commits], atMost(1)),
      target(`The same, with ${stored}`, among.commits, "", ["without", plain.commits], atMost(1)),
      featured(
        "A step whose call has `once`",
        target("A step whose call has `once`", empty.ms, "ms", ["without", plain.ms], atMost(1.5))
      ),
      target(`The same, with ${stored}`, among.ms, "ms", ["with none", empty.ms], atMost(1.2))
    ]
  }
}
