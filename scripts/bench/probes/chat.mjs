// Two chats of different lengths take turns in one process, so that the machine's drift falls on both alike.
import assert from "node:assert/strict"
import { median, range, timed } from "../measure.mjs"
import { offer } from "../processes.mjs"
import { openWorker, stepReply } from "../runtime.mjs"

/** The turns that are timed on each side of the one that is named. */
const around = 15

offer({
  /** Gives the median time of the turns around each of `turns`. A turn is a prompt, one tool step and an answer. */
  chat: async ({ database, turns }) => {
    let lastLength
    const script = ({ messages }) => {
      lastLength = messages.length
      return messages.at(-1).role === "tool" ? { text: "Done." } : stepReply(messages.length)
    }
    const { run, sessions, turn, close } = await openWorker({ database, script })
    const chats = turns.map((nth) => ({ id: `chat-${nth}`, first: nth - around, times: [] }))
    for (const { id, first } of chats) {
      await run(sessions.create({ id }))
      for (const _ of range(first - 1)) await run(turn(id, "Go on."))
    }
    for (const offset of range(2 * around + 1)) {
      for (const { id, first, times } of offset % 2 === 0 ? chats : chats.toReversed()) {
        times.push(await timed(() => run(turn(id, "Go on."))))
        assert.equal(lastLength, 4 * (first + offset) - 1, "The model did not get the full history.")
      }
    }
    await close()
    return chats.map(({ times }) => median(times))
  }
})
