import { describe, expect, it, vi } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { textOf } from "rewake"
import { chunk, claude, frames, gateway, gpt, says, step, user } from "./fixtures.js"

const chat = "compat:m"
const usage = { prompt_tokens: 9, completion_tokens: 4 }
const hi = chunk({ content: "Hi" })
const stop = chunk({}, "stop")

const block = (index, content_block, ...deltas) => [
  { type: "content_block_start", index, content_block },
  ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
  { type: "content_block_stop", index }
]
const hiBlock = block(9, { type: "text", text: "" }, { type: "text_delta", text: "Hi" })
const message = (...events) => [
  { type: "message_start", message: { usage: { input_tokens: 5 } } },
  ...events,
  { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 1 } },
  { type: "message_stop" }
]

const item = (output_index, whole, ...events) => [
  { type: "response.output_item.added", output_index, item: { type: whole.type, id: whole.id } },
  ...events.map((event) => ({ output_index, item_id: whole.id, ...event })),
  { type: "response.output_item.done", output_index, item: whole }
]
const hiMessage = { type: "message", id: "msg", content: [{ type: "output_text", text: "Hi" }] }
const hiDelta = { type: "response.output_text.delta", delta: "Hi" }
const hiItem = item(9, hiMessage, hiDelta)
const completed = (output = []) => ({
  type: "response.completed",
  response: { output, usage: { input_tokens: 5, output_tokens: 1 } }
})
const rotated = (events) =>
  events.map((event, n) => ({ ...event, item_id: `id${n}`, item: event.item && { ...event.item, id: `id${n}` } }))

const answer = (model, reply) =>
  Effect.flatMap(
    gateway(() => reply),
    ({ ask }) => ask(model)
  )

/** The request that follows the reply. */
const nextRequest = (model, reply, nextModel = model) =>
  Effect.gen(function* () {
    const { ask, bodies } = yield* gateway(() => reply)
    const history = yield* step(ask, model, [user("Hi")])
    yield* ask(nextModel, [...history, user("And?")])
    return { content: history[1].content, body: bodies[1] }
  })

it.scoped.each(
  [
    ["a usage chunk with null for choices", chat, [hi, stop, { choices: null, usage }]],
    ["a usage chunk with no choices", chat, [hi, stop, { usage }]],
    ["an empty finish reason on every chunk", chat, [chunk({ content: "Hi" }, ""), stop, chunk({}, "")]],
    ["another role, and null for an error", chat, [chunk({ role: "model", content: "Hi" }, "stop", { error: null })]],
    ["keep-alives as data", chat, ["", "ping", hi, {}, stop]],
    ["a last event with no blank line", chat, (response) => response.end(frames([hi, stop]).trimEnd())],
    [
      "a byte order mark and CRLF",
      chat,
      (response) => response.end(`\ufeff${frames([hi, stop]).replaceAll("\n", "\r\n")}`)
    ],
    ["a body that never ends after [DONE]", chat, (response) => response.write(frames(says("Hi")))],
    [
      "a completion that is not streamed",
      chat,
      { json: { choices: [{ message: { content: "Hi" }, finish_reason: "stop" }] } }
    ],
    [
      "an event, a block and a delta of new types",
      claude,
      message(
        { type: "news" },
        ...block(0, { type: "new" }, { type: "text_delta", text: "x" }),
        ...hiBlock.toSpliced(1, 0, { type: "content_block_delta", index: 9, delta: { type: "new_delta" } })
      )
    ],
    ["text in a block's start", claude, message(...block(0, { type: "text", text: "Hi" }))],
    [
      "a message with no usage",
      claude,
      message(...hiBlock).map((event) => ({ ...event, message: {}, usage: undefined }))
    ],
    [
      "a message that is not streamed",
      claude,
      { json: { content: [{ type: "text", text: "Hi" }], stop_reason: "end_turn" } }
    ],
    ["a new item id in every event", gpt, [...rotated([...item(0, { type: "reasoning" }), ...hiItem]), completed()]],
    ["text only at its item's end", gpt, [...item(0, hiMessage), completed()]],
    ["text whose item never opened", gpt, [hiDelta, completed([hiMessage])]],
    ["text only in the last event", gpt, [{ type: "response.created", response: {} }, completed([hiMessage])]],
    ["a response that is not streamed", gpt, { json: { status: "completed", output: [hiMessage] } }]
  ].map(([name, model, reply]) => ({ name, model, reply }))
)("the answer is kept from $name", ({ model, reply }) =>
  Effect.gen(function* () {
    const { content, stopReason } = yield* answer(model, reply)
    expect([content.filter(({ type }) => type === "text").map(({ text }) => text), stopReason]).toEqual([
      ["Hi"],
      "stop"
    ])
  })
)

it.scoped.each(
  [
    ["[DONE] with no usage and no finish reason", chat, [hi, "[DONE]"]],
    ["usage with no [DONE]", chat, [hi, { usage }]],
    ["[DONE] from a server that counts as it goes", chat, [{ ...hi, usage }, { ...hi, usage }, "[DONE]"]],
    ["broken JSON in the middle", chat, [hi, '{"choices":[{"del', stop]],
    [
      "an error in the choice",
      chat,
      [hi, { choices: [{ error: { message: "Upstream died." }, finish_reason: "stop" }] }]
    ],
    ["an error as a string", chat, [hi, { error: "Out of memory." }, stop]],
    ["an error with the status 200", chat, { json: { error: { message: "Busy." } } }],
    ["nothing, with no usage", chat, [stop]],
    [
      "nothing, with usage of zero",
      chat,
      [chunk({ content: "\n" }, "stop", { usage: { prompt_tokens: 0, completion_tokens: 0 } })]
    ],
    ["nothing, with no usage", gpt, [{ type: "response.completed", response: {} }]],
    ["a call that never ends", gpt, [item(0, { type: "function_call", id: "fc" })[0], completed()]]
  ].map(([name, model, reply]) => ({ name, model, reply }))
)("$model is tried again after $name", ({ model, reply }) =>
  Effect.gen(function* () {
    expect((yield* Effect.flip(answer(model, reply))).kind).toBe("transient")
  })
)

it.scoped.each([
  [chat, [hi, hi, chunk({ content: "!", reasoning_content: "Hm" }), stop]],
  [claude, message(...hiBlock.toSpliced(1, 0, hiBlock[1]), ...block(10, { type: "text", text: "!" }))],
  [
    gpt,
    [
      ...item(0, hiMessage, hiDelta, hiDelta),
      ...item(1, { type: "message", id: "b" }, { ...hiDelta, delta: "!" }),
      completed()
    ]
  ]
])("pieces of one text that arrive together are one delta (%#)", ([model, reply]) =>
  Effect.gen(function* () {
    const { ask, deltas } = yield* gateway(() => reply)
    yield* ask(model)
    expect(deltas.filter(({ kind }) => kind === "text").map(({ text }) => text)).toEqual(["HiHi", "!"])
  })
)

it.scoped("a model that was billed for saying nothing has finished", () =>
  Effect.gen(function* () {
    const reply = [chunk({}, "stop", { usage: { prompt_tokens: 9, completion_tokens: 0 } })]
    expect(yield* answer(chat, reply)).toMatchObject({ content: [], stopReason: "stop" })
  })
)

it.scoped.each([
  ["as an object", [{ id: 7, function: { name: "read", arguments: { a: 1 } } }]],
  ["encoded twice", [{ id: "7", function: { name: "read", arguments: JSON.stringify('{"a":1}') } }]],
  [
    "after a piece with only the id",
    [
      { index: 0, id: "7" },
      { index: 0, function: { name: "read", arguments: '{"a":1}' } }
    ]
  ],
  [
    "before the name",
    [
      { index: 0, id: "7", function: { name: "", arguments: '{"a":1}' } },
      { index: 0, function: { name: "read" } }
    ]
  ]
])("a call's arguments may come %j", ([, pieces]) =>
  Effect.gen(function* () {
    const reply = [...pieces.map((piece) => chunk({ tool_calls: [piece] })), stop]
    expect(yield* answer(chat, reply)).toMatchObject({
      content: [{ id: "7", name: "read", input: { a: 1 } }],
      stopReason: "tool-calls"
    })
  })
)

it.scoped.each([
  ["xAI", { total_tokens: 520, completion_tokens_details: { reasoning_tokens: 400 } }, [100, 420, 0, 0]],
  ["Gemini", { total_tokens: 520 }, [100, 420, 0, 0]],
  ["OpenAI", { total_tokens: 120, completion_tokens_details: { reasoning_tokens: 15 } }, [100, 20, 0, 0]],
  ["DeepSeek", { prompt_cache_hit_tokens: 60 }, [40, 20, 60, 0]],
  ["Moonshot", { cached_tokens: 60 }, [40, 20, 60, 0]],
  ["OpenRouter", { prompt_tokens_details: { cached_tokens: 60, cache_write_tokens: 30 } }, [10, 20, 60, 30]],
  ["a gateway that counts the cache apart", { total_tokens: 180, cache_read_input_tokens: 60 }, [100, 20, 60, 0]]
])("usage is counted as it is billed: %j", ([, more, counts]) =>
  Effect.gen(function* () {
    const usage = { prompt_tokens: 100, completion_tokens: 20, ...more }
    for (const last of [{ usage }, { choices: [{ usage }] }, { x_groq: { usage } }]) {
      expect(Object.values((yield* answer(chat, [hi, stop, last])).usage)).toEqual(counts)
    }
  })
)

describe("reasoning", () => {
  it.scoped("goes back to OpenRouter as whole blocks, and to no other model", () =>
    Effect.gen(function* () {
      const piece = (more) =>
        chunk({ reasoning: more.text, reasoning_details: [{ type: "reasoning.text", index: 0, ...more }] })
      const sealed = { type: "reasoning.encrypted", data: "sealed", index: 0 }
      const reply = [
        piece({ text: "Let", signature: "" }),
        piece({ text: " me" }),
        piece({ signature: "signed" }),
        chunk({ reasoning_details: [sealed] }),
        ...says("Hi")
      ]
      expect((yield* nextRequest(chat, reply)).body.messages[2]).toEqual({
        role: "assistant",
        content: "Hi",
        reasoning: "Let me",
        reasoning_details: [{ type: "reasoning.text", index: 0, text: "Let me", signature: "signed" }, sealed]
      })
      expect((yield* nextRequest(chat, reply, "compat:other")).body.messages[2]).toEqual({
        role: "assistant",
        content: "Hi"
      })
    })
  )

  it.scoped.each([
    { reasoning: "Hm" },
    { reasoning_text: "Hm", reasoning_opaque: "sealed" },
    { reasoning_content: "Hm", thinking_blocks: [{ type: "thinking", thinking: "Hm", signature: "signed" }] }
  ])("goes back in the fields that it came in: %j", (fields) =>
    Effect.gen(function* () {
      const { content, body } = yield* nextRequest(chat, [chunk(fields), ...says("Hi")])
      expect(content[0]).toMatchObject({ type: "reasoning", text: "Hm" })
      expect(body.messages[2]).toEqual({ role: "assistant", content: "Hi", ...fields })
    })
  )

  it.scoped("of an open model in the Responses protocol is kept, and goes back", () =>
    Effect.gen(function* () {
      const thought = { type: "reasoning", id: "rs", summary: [], content: [{ type: "reasoning_text", text: "Hm" }] }
      const reply = [
        ...item(0, thought, { type: "response.reasoning_text.delta", delta: "Hm" }),
        ...hiItem,
        completed()
      ]
      const { content, body } = yield* nextRequest(gpt, reply)
      expect([content[0].text, body.input[2]]).toEqual(["Hm", thought])
    })
  )
})

describe("a provider's own work", () => {
  const source = { url: "https://example.com/", title: "Example" }

  it.scoped.each([
    [chat, [chunk({ content: "Hi", annotations: [{ type: "url_citation", url_citation: source }] }), stop]],
    [
      gpt,
      [
        ...item(0, hiMessage, hiDelta, {
          type: "response.output_text.annotation.added",
          annotation: { type: "url_citation", ...source }
        }),
        completed()
      ]
    ],
    [
      claude,
      message(
        ...block(
          0,
          { type: "text", text: "Hi" },
          {
            type: "citations_delta",
            citation: { type: "web_search_result_location", cited_text: "", encrypted_index: "e", ...source }
          }
        )
      )
    ]
  ])("leaves its citations on the text, with or without offsets (%#)", ([model, reply]) =>
    Effect.gen(function* () {
      expect((yield* answer(model, reply)).content).toMatchObject([{ text: "Hi", provider: { citations: [source] } }])
    })
  )

  it.scoped("goes back to OpenAI item for item, its compaction too", () =>
    Effect.gen(function* () {
      const code = {
        type: "code_interpreter_call",
        id: "ci",
        container_id: "c",
        code: "1+1",
        outputs: [{ type: "logs", logs: "2" }],
        status: "completed"
      }
      const compaction = { type: "compaction", id: "cmp", encrypted_content: "sealed" }
      const { content, body } = yield* nextRequest(gpt, [
        ...item(0, code),
        ...hiItem,
        ...item(2, compaction),
        completed()
      ])
      expect(content[0]).toMatchObject({
        type: "provider-tool",
        id: "ci",
        name: "code_interpreter",
        input: "1+1",
        output: code.outputs
      })
      expect(body.input.slice(2, 5)).toEqual([code, expect.objectContaining({ role: "assistant" }), compaction])
    })
  )

  it.scoped.each(["local_shell_call", "shell_call", "apply_patch_call", "custom_tool_call"])(
    "is never a call to run here: %s",
    (type) =>
      Effect.gen(function* () {
        const reply = [...item(0, { type, id: "x", call_id: "c", action: { command: ["ls"] } }), ...hiItem, completed()]
        const { content, body } = yield* nextRequest(gpt, reply)
        expect(content).toMatchObject([{ type: "provider-tool", isError: true }, { text: "Hi" }])
        expect(JSON.stringify(body)).not.toContain(type)
      })
  )

  it.scoped("goes back to Anthropic in its order, and its compaction is no part of the answer", () =>
    Effect.gen(function* () {
      const search = (id) => ({ type: "server_tool_use", id, name: "web_search", input: { query: id } })
      const found = (tool_use_id) => ({ type: "web_search_tool_result", tool_use_id, content: [] })
      const work = [search("a"), search("b"), found("a"), found("b")]
      const summary = block(0, { type: "compaction" }, { type: "compaction_delta", content: "So far." })
      const reply = message(
        ...summary,
        ...work.flatMap((one, index) => block(index + 1, one)),
        ...block(7, search("unanswered")),
        ...hiBlock
      )
      const { content, body } = yield* nextRequest(claude, reply)
      expect(textOf(content)).toBe("Hi")
      expect(body.messages[1].content).toEqual([
        { type: "compaction", content: "So far." },
        ...work,
        { type: "text", text: "Hi" }
      ])
    })
  )
})

describe("a ping", () => {
  const thinking = block(0, { type: "thinking", thinking: "Hm" })
  const start = message()[0]

  it.scoped.each(
    [
      ["before any content", chat, [], true],
      ["in open thinking", claude, [start, ...thinking.slice(0, 1)], true],
      ["in thinking after text", claude, [start, ...hiBlock, ...thinking.slice(0, 1)], true],
      ["in a search after text", gpt, [...hiItem, item(1, { type: "web_search_call", id: "ws" })[0]], true],
      ["in text", claude, [start, ...thinking, ...hiBlock.slice(0, 2)], false],
      ["in text", chat, [chunk({ reasoning_content: "Hm" }), hi], false]
    ].map(([name, model, events, isLife]) => ({ name, model, events, isLife }))
  )("$name from $model is a sign of life: $isLife", ({ model, events, isLife }) =>
    Effect.gen(function* () {
      const streams = []
      const { ask, deltas, signs } = yield* gateway(() => (response) => {
        streams.push(response)
        response.write(`:\n\n${frames(events)}`)
      })
      const fiber = yield* Effect.fork(Effect.flip(ask(model)))
      const lastKind = isLife ? "reasoning" : "text"
      yield* Effect.promise(() =>
        vi.waitUntil(() => (events.length === 0 ? signs.ofThinking > 0 : deltas.at(-1)?.kind === lastKind), 60_000)
      )
      const before = signs.ofThinking
      // The error ends the call, and so shows that the ping has been read.
      streams[0].end(`: ping\n\n${frames([{ type: "error", error: { message: "Enough." } }])}`)
      yield* Fiber.join(fiber)
      expect(signs.ofThinking > before).toBe(isLife)
    })
  )
})
