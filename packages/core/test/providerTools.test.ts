// A provider's tool that an earlier format stored inside a reasoning part is a part of its own wherever it is read.
import { expect, it } from "@effect/vitest"
import { Effect, Either, Schema } from "effect"
import { Message } from "rewake"
import { decodeEvent } from "../src/schema/EventRow.js"
import { start } from "./harness.js"

const run = { id: "s", name: "web_search", input: { query: "tides" }, output: ["At noon."] }
const provider = { model: "test:one" }
const thought = { type: "reasoning", text: "Hm." }
const former = { role: "assistant", content: [thought, { type: "reasoning", text: "", providerTool: run, provider }] }
const today = { role: "assistant", content: [thought, { type: "provider-tool", ...run, provider }] }

it.each([
  ["assistant/message", ({ content }) => ({ step: 1, model: "m", content, stopReason: "stop" })],
  ["request/changed", (message) => ({ step: 1, messages: [[0, 1], message] })],
  ["history/replaced", (message) => ({ cause: "restore", shadows: { from: 0, to: 1 }, messages: [message], tokens: 1 })]
])("it is converted in a stored %s", (type, dataWith) => {
  const row = { seq: 2, type, time: 0, ignorable: 0, data: JSON.stringify(dataWith(former)) }
  expect(Either.getOrThrow(decodeEvent("s", row)).data).toEqual(dataWith(today))
})

it("it is never written in its former shape, and a broken one is not taken for reasoning", () => {
  expect(Schema.encodeSync(Message)(Schema.decodeSync(Message)(former))).toEqual(today)
  const broken = { role: "assistant", content: [{ ...thought, providerTool: { id: 1 } }] }
  expect(Either.isLeft(Schema.decodeEither(Message)(broken))).toBe(true)
})

it.scopedLive("it is converted in the messages that a caller gives", () =>
  Effect.gen(function* () {
    const { sessions } = yield* start({ worker: false })
    const messages = [{ role: "user", content: [{ type: "text", text: "Tides?" }] }, former]
    yield* sessions.create({ id: "created", messages })
    yield* sessions.create({ id: "restored" })
    yield* sessions.restore("restored", messages)
    for (const id of ["created", "restored"]) expect((yield* sessions.messages(id))[1].content).toEqual(today.content)
  })
)
