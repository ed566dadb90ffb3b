// What a late turn of a chat costs, beside an early one.
import { interleave } from "../measure.mjs"
import { callOnce } from "../processes.mjs"
import { atMost, target } from "../targets.mjs"

const turns = [40, 400]

export const chat = async ({ sizes, newFile }) => {
  const run = () => callOnce("probes/chat.mjs", "chat", { database: newFile(), turns })
  const { 0: earlyMs, 1: lateMs } = (await interleave(sizes.rounds, { run })).run
  return {
    figures: { earlyMs, lateMs },
    targets: [target(`The ${turns[1]}th turn of a chat`, lateMs, "ms", [`the ${turns[0]}th`, earlyMs], atMost(1.3))]
  }
}
