import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { type Message, text, textOf } from "../model/Message.js"
import { ModelError, type ModelResponse } from "../model/Model.js"
import { bytesPerToken, estimateParts } from "./tokens.js"

/** How many messages from the start to summarise, so that at most `keepTokens` stay and no call loses its result. */
export const cutPoint = (messages: ReadonlyArray<Message>, keepTokens: number): number => {
  let cut = messages.length
  let kept = 0
  for (const [index, message] of [...messages.entries()].reverse()) {
    kept += estimateParts(message.content)
    if (kept > keepTokens) break
    if (message.role !== "tool") cut = index
  }
  return cut
}

const render = (part: Message["content"][number]): string => {
  switch (part.type) {
    case "text":
      return part.text
    case "reasoning":
      return part.providerTool === undefined ? "" : `(the provider ran ${JSON.stringify(part.providerTool)})`
    case "image":
    case "file":
      return `(${part.type}: ${part.mediaType})`
    case "tool-call":
      return `(calls ${part.name} with ${JSON.stringify(part.input)})`
    case "tool-result":
      return `(${part.name} ${part.isError ? "failed" : "answered"}) ${part.content.map(render).join("\n")}`
  }
}

export const summarySystem = `You keep the notes of an agent whose conversation has grown too long. It will go on from \
your notes alone. Record what the user wants and has ruled out, what was decided, what was done and with what result, \
exact names, paths and values, any action whose outcome is unknown, and what remains. Answer with the notes only.`

export const summaryMessage = (summary: string): Message => ({
  role: "user",
  content: text(`The conversation so far, summarised:\n\n${summary}`),
  source: "summary"
})

const smallestPiece = 256

/**
 * Summarises messages as plain text, which every provider accepts and which can be cut anywhere. A history larger than
 * `pieceTokens` is read piece by piece, each with the notes so far. An overflow halves the piece.
 */
export const summarise = Effect.fnUntraced(function* <E>(
  messages: ReadonlyArray<Message>,
  sizes: { readonly pieceTokens: number; readonly summaryTokens: number },
  ask: (prompt: Message) => Effect.Effect<ModelResponse, ModelError | E>
): Effect.fn.Return<string, ModelError | E> {
  const transcript = messages.map(({ role, content }) => `[${role}]\n${content.map(render).join("\n")}`).join("\n\n")
  // In bytes, as the estimate is. Text that has more bytes than characters gets a shorter piece.
  let piece = Math.floor((sizes.pieceTokens * bytesPerToken * transcript.length) / Buffer.byteLength(transcript))
  let notes = ""
  for (let at = 0; at < transcript.length; ) {
    const part = transcript.slice(at, at + Math.max(piece, smallestPiece))
    const prompt = `${notes && `Your notes so far, to merge with what follows:\n\n${notes}\n\n`}The conversation:\n\n${part}`
    const answer = yield* Effect.either(ask({ role: "user", content: text(prompt) }))
    if (Either.isLeft(answer)) {
      const overflowed = answer.left instanceof ModelError && answer.left.kind === "overflow"
      if (!overflowed || part.length <= smallestPiece) return yield* Effect.fail(answer.left)
      piece = Math.floor(part.length / 2)
      continue
    }
    notes = textOf(answer.right.content)
      .trim()
      .slice(0, Math.floor(sizes.summaryTokens * bytesPerToken * 1.5))
    if (notes === "" || answer.right.stopReason === "refused") {
      return yield* new ModelError({ kind: "invalid-request", detail: "The model gave no summary." })
    }
    at += part.length
  }
  return notes
})
