// What a late turn of a chat costs beside an early one: as it usually runs, with an approval, and after a restart.
import { interleave } from "../measure.mjs"
import { callOnce } from "../processes.mjs"
import { atMost, target } from "../targets.mjs"

const turns = [40, 400]

export const chat = async ({ sizes, newFile }) => {
  const run = () => callOnce("probes/chat.mjs", "chat", { database: newFile(), turns })
  const figures = (await interleave(sizes.rounds, { run })).run
  const compare = (name, { early, late }, bound) => target(name, late, "ms", [`the ${turns[0]}th`, early], bound)
  return {
    figures,
    targets: [
      compare(`The ${turns[1]}th turn of a chat`, figures.turn, atMost(1.3)),
      compare("The same, from an approval to the answer", figures.approval, atMost(1.3)),
      // It has ten times as much to read.
      compare("The same, as the first after a restart", figures.cold, atMost(10))
    ]
  }
}
