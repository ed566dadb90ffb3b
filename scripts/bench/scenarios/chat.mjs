// What a late turn of a chat costs beside an early one: as it usually runs, with an approval, and after a restart.
//
// A chat of about 40 turns and one of about 400 take turns in one process. Each figure is the median of 15 turns. It
// times ordinary turns, then turns that follow a restart of the runtime, then the time from an approval to the answer.
import { interleave } from "../measure.mjs"
import { callOnce } from "../processes.mjs"
import { atMost, featured, target } from "../targets.mjs"

const turns = [40, 400]

export const chat = async ({ sizes, newFile }) => {
  const run = () => callOnce("probes/chat.mjs", "chat", { database: newFile(), turns })
  const figures = (await interleave(sizes.rounds, { run })).run
  const compare = (name, { early, late }, bound) => target(name, late, "ms", [`the ${turns[0]}th`, early], bound)
  return {
    figures,
    targets: [
      featured(
        `The ${turns[1]}th turn of a chat`,
        compare(`The ${turns[1]}th turn of a chat`, figures.turn, atMost(1.3))
      ),
      compare("The same, from an approval to the answer", figures.approval, atMost(1.3)),
      // It has ten times as much to read.
      compare("The same, as the first after a restart", figures.cold, atMost(10))
    ]
  }
}
