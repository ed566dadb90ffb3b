// Two chats of different lengths take turns in one process, so that the machine's drift falls on both alike.
import assert from "node:assert/strict"
import { median, range, timed } from "../measure.mjs"
import { offer } from "../processes.mjs"
import { makeAgent, openWorker, stepReply } from "../runtime.mjs"

const samples = 15

offer({
  /** Gives the median times of turns around each of the two `turns`. A turn is a prompt, one tool step and an answer. */
  chat: async ({ database, turns }) => {
    let lastLength
    let needsApproval = false
    const script = ({ messages }) => {
      lastLength = messages.length
      return messages.at(-1).role === "tool" ? { text: "Done." } : stepReply(messages.length)
    }
    const open = () => openWorker({ database, script, agent: makeAgent({ approval: () => needsApproval }) })
    let worker = await open()
    const chats = turns.map((nth) => ({ id: `chat-${nth}`, turns: nth - 2 * samples }))
    const turn = (id) => timed(() => worker.run(worker.turn(id, "Go on.")))
    for (const { id, turns } of chats) {
      await worker.run(worker.sessions.create({ id }))
      for (const _ of range(turns)) await turn(id)
    }

    const sample = async (time) => {
      const times = new Map(chats.map((chat) => [chat, []]))
      for (const round of range(samples)) {
        for (const chat of round % 2 === 0 ? chats : chats.toReversed()) {
          times.get(chat).push(await time(chat.id))
          assert.equal(lastLength, 4 * ++chat.turns - 1, "The model did not get the full history.")
        }
      }
      const [early, late] = [...times.values()].map(median)
      return { early, late }
    }
    const figures = { turn: await sample(turn) }
    figures.cold = await sample(async (id) => {
      await worker.close()
      worker = await open()
      return turn(id)
    })
    needsApproval = true
    figures.approval = await sample(async (id) => {
      const { run, sessions } = worker
      const input = await run(sessions.prompt(id, { content: "Go on." }))
      const { waits } = await run(sessions.resultOrWaits(id, input.id))
      return timed(() => run(sessions.approve(id, waits[0].key)).then(() => run(sessions.wait(id, input.id))))
    })
    await worker.close()
    return figures
  }
})
