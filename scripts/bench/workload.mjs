// The work that every contestant does, and the proof that it did.
import assert from "node:assert/strict"
import { createHash } from "node:crypto"
import { range } from "./measure.mjs"

// Hashes, so that no database gains by compressing it.
const filler = range(24)
  .map((index) => createHash("sha256").update(String(index)).digest("base64url"))
  .join(" ")

export const modelText = (step) => `${step} ${filler}`.slice(0, 200)
export const toolText = (step) => `${step} ${filler}`.slice(0, 1024)

export const tool = { name: "lookup", description: "Looks up the notes for a step." }

/** The text of a message, where its content is a string or a list of parts. */
const textOf = ({ content }) =>
  typeof content === "string"
    ? content
    : content.map((part) => part.text ?? (part.content ? textOf(part) : "")).join("")

const answer = "Done."

/** A model with no latency and its tool. Each session has `turns` turns: a prompt, `steps` steps and an answer. */
export const makeWorkload = ({ sessions, turns = 1, steps }) => {
  const chats = range(sessions).map((index) =>
    range(turns).map((turn) => `task-${index}${turn ? `, part ${turn}` : ""}`)
  )
  const callTimes = new Map(chats.map(([first]) => [first, []]))
  const lastHistories = new Map()
  let toolCalls = 0
  return {
    /** The prompts of each session. */
    chats,
    steps,

    /** Gives the text to say, and the call to make unless the turn is done. `unsaid` counts system messages. */
    model: (messages, unsaid = 0) => {
      const first = textOf(messages[0].role === "system" ? messages[1] : messages[0])
      const calls = callTimes.get(first).push(performance.now())
      assert.equal(messages.length - unsaid, 2 * calls - 1, "The model did not get the full history.")
      if (calls === turns * (steps + 1)) lastHistories.set(first, [...messages])
      if (calls % (steps + 1) === 0) return { text: answer }
      const step = calls - Math.ceil(calls / (steps + 1))
      return { text: modelText(step), call: { id: `call_${step}`, name: tool.name, input: { step } } }
    },

    tool: ({ step }) => {
      toolCalls++
      return toolText(step)
    },

    /** Throws unless every session ran each step once, and its last request held every message, word for word. */
    check: () => {
      assert.equal(toolCalls, sessions * turns * steps, "The tool did not run once for each step.")
      const exchanges = (turn) =>
        range(steps).flatMap((step) => [modelText, toolText].map((text) => text(turn * steps + step)))
      for (const prompts of chats) {
        assert.equal(
          callTimes.get(prompts[0]).length,
          turns * (steps + 1),
          "The model was not called once for each step."
        )
        const said = lastHistories.get(prompts[0]).filter(({ role }) => role !== "system")
        assert.deepEqual(
          [...said.map(textOf), answer],
          prompts.flatMap((prompt, turn) => [prompt, ...exchanges(turn), answer])
        )
      }
    },

    /** Milliseconds a step in the first session's nth tenth, counted from 1. */
    tenth: (nth) => {
      const [times, length] = [callTimes.get(chats[0][0]), steps / 10]
      return (times[nth * length] - times[(nth - 1) * length]) / length
    }
  }
}
