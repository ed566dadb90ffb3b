// Only a response that is known to be whole counts as one, and a refusal on policy is one in every envelope.
import { createAnthropic } from "@ai-sdk/anthropic"
import { createOpenAI } from "@ai-sdk/openai"
import { createOpenAICompatible } from "@ai-sdk/openai-compatible"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Agent, Sessions } from "rewake"
import { Rewake } from "rewake/node"
import { Providers } from "rewake/providers"
import { caller, chunk, claude, frames, gateway, gpt, image, key, user } from "./fixtures.js"

const chat = "compat:m"

/** The three protocols again, as models that the user hands over. */
const handedOver = (baseURL) => ({
  languageModels: {
    "own-anthropic": createAnthropic({ baseURL, apiKey: key }),
    "own-openai": createOpenAI({ baseURL, apiKey: key }),
    "own-compat": createOpenAICompatible({ baseURL, name: "own" })
  }
})
const bothWays = (model) => [model, `own-${model}`]

/** The stop reason of the response, or else the kind of the error in brackets. */
const outcomeOf = (asked) =>
  Effect.match(asked, { onSuccess: ({ stopReason }) => stopReason, onFailure: ({ kind }) => `(${kind})` })

const outcome = (model, reply, options = handedOver) =>
  Effect.flatMap(
    gateway(() => reply, options),
    ({ ask }) => outcomeOf(ask(model))
  )

const chatCall = chunk({ tool_calls: [{ index: 0, id: "c", function: { name: "read", arguments: "{}" } }] })
const chatUsage = { choices: [], usage: { prompt_tokens: 5, completion_tokens: 1 } }
const chatEnding = (...chunks) => [chatCall, ...chunks, chatUsage, "[DONE]"]
const native = (finish_reason, native_finish_reason) => ({
  choices: [{ delta: {}, finish_reason, native_finish_reason }]
})

const claudeCall = [
  { type: "message_start", message: { usage: { input_tokens: 5 } } },
  { type: "content_block_start", index: 0, content_block: { type: "tool_use", id: "c", name: "read", input: {} } },
  { type: "content_block_stop", index: 0 }
]
const claudeEnding = (stop_reason) => [
  ...claudeCall,
  { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 1 } },
  { type: "message_stop" }
]

const callItem = { type: "function_call", id: "fc", call_id: "c", name: "read", arguments: "{}", status: "completed" }
const gptItem = (item, output_index = 0) =>
  ["added", "done"].map((moment) => ({ type: `response.output_item.${moment}`, output_index, item }))
const gptEnd = (type, response) => ({
  type: `response.${type}`,
  sequence_number: 9,
  response: { usage: { input_tokens: 5, output_tokens: 1 }, ...response }
})
const gptEnding = (reason) => [...gptItem(callItem), gptEnd("incomplete", { incomplete_details: { reason } })]

const meanings = {
  "tool-calls": "stop STOP eos eos_token end_turn stop_sequence COMPLETE tool_call tool_calls tool_use function_call",
  "max-tokens": "length model_length MAX_TOKENS max_output_tokens",
  refused:
    "content_filter content_filtered guardrail_intervened refusal sensitive SAFETY IMAGE_SAFETY RECITATION " +
    "PROHIBITED_CONTENT BLOCKLIST SPII MODEL_ARMOR ERROR_TOXIC content_filter:OTHER misalignment_policy_violation",
  "(overflow)": "model_context_window_exceeded",
  "(transient)":
    "error abort insufficient_system_resource schema_enforcement_failed reasoning_deadline_exceeded " +
    "MALFORMED_RESPONSE MISSING_THOUGHT_SIGNATURE function_call_filter:MALFORMED_FUNCTION_CALL",
  "(invalid-request)": "OTHER FINISH_REASON_UNSPECIFIED a_new_word stop_and_more"
}
const reasons = Object.entries(meanings).flatMap(([meaning, words]) => words.split(" ").map((word) => [word, meaning]))

it.scoped.each([
  { where: "a chunk", model: chat, reply: (reason) => chatEnding(chunk({}, reason)) },
  { where: "a gateway's native reason", model: chat, reply: (reason) => chatEnding(native("stop", reason)) },
  {
    where: "a chunk before one that says stop",
    model: chat,
    reply: (reason) => chatEnding(chunk({}, reason), chunk({}, "stop"))
  },
  { where: "a message", model: claude, reply: claudeEnding }
])("each finish reason has its meaning in $where", ({ model, reply }) =>
  Effect.gen(function* () {
    let current = ""
    const { ask } = yield* gateway(() => reply(current), handedOver)
    for (const [reason, meaning] of reasons) {
      current = reason
      for (const name of bothWays(model)) expect(yield* outcomeOf(ask(name)), `${name} ${reason}`).toBe(meaning)
    }
  })
)

const refusalItem = { type: "message", id: "m", content: [{ type: "refusal", refusal: "No." }] }

it.scoped.each(
  [
    ["an incomplete response with a new reason", gpt, gptEnding("a_new_word"), "(invalid-request)"],
    ["an incomplete response that ran out of time", gpt, gptEnding("reasoning_deadline_exceeded"), "(transient)"],
    ["an incomplete response with no reason", gpt, gptEnding(undefined).with(2, gptEnd("incomplete")), "max-tokens"],
    ["a filtered response", gpt, gptEnding("content_filter"), "refused"],
    ["a failed response with no error", gpt, [...gptItem(callItem), gptEnd("failed")], "(transient)"],
    ["a cancelled response", gpt, [...gptItem(callItem), gptEnd("completed", { status: "cancelled" })], "(transient)"],
    ["an incomplete call", gpt, [...gptItem({ ...callItem, status: "incomplete" }), gptEnd("completed")], "max-tokens"],
    [
      "a refusal beside a call",
      gpt,
      [...gptItem(refusalItem), ...gptItem(callItem, 1), gptEnd("completed")],
      "refused"
    ],
    ["a refusal beside a call", chat, chatEnding(chunk({ refusal: "No." }, "tool_calls")), "refused"],
    ["no finish reason", chat, chatEnding(), "(transient)"],
    ["no finish reason", claude, claudeEnding(null), "(transient)"],
    ["no last event", gpt, gptItem(callItem), "(transient)"],
    [
      "an error after the finish",
      claude,
      claudeEnding("tool_use").toSpliced(4, 0, { type: "error", error: { type: "api_error", message: "Oh." } }),
      "(transient)"
    ],
    [
      "an error whose native reason is a refusal",
      chat,
      [{ ...native("error", "SAFETY"), error: { message: "Oh." } }],
      "(refused)"
    ],
    [
      "a connection that drops after a refusal",
      chat,
      (response) =>
        response.writeHead(200).write(frames([chunk({}, "content_filter")]), () => response.end("data: {\n\n")),
      "(refused)"
    ]
  ].flatMap(([name, model, reply, expected]) => bothWays(model).map((model) => ({ name, model, reply, expected })))
)("$name from $model gives $expected", ({ model, reply, expected }) =>
  Effect.gen(function* () {
    expect(yield* outcome(model, reply)).toBe(expected)
  })
)

it.scoped.each([
  { reason: "done", reply: chatEnding(chunk({}, "done")) },
  { reason: "none", reply: chatEnding() },
  { reason: "none", reply: { json: { choices: [{ message: chatCall.choices[0].delta }] } } }
])("the error for the reason $reason names the quirk that makes it whole", ({ reason, reply }) =>
  Effect.gen(function* () {
    const { ask } = yield* gateway(() => reply)
    expect((yield* Effect.flip(ask(chat))).detail).toContain(`add "${reason}" to the quirk wholeReasons`)
    const models = { compat: { quirks: { wholeReasons: [reason] } } }
    expect(yield* outcome(chat, reply, { models })).toBe("tool-calls")
    expect(yield* outcome(chat, [chatCall, "[DONE]"], { models })).toBe("(transient)")
  })
)

it.scoped("a finish reason that repeats the key is stored without it", () =>
  Effect.gen(function* () {
    const { ask } = yield* gateway(() => chatEnding(chunk({}, `${key}\n`)))
    expect((yield* Effect.flip(ask(chat))).detail).toContain('"[redacted]"')
  })
)

describe("a model of another provider", () => {
  const finish = (unified, raw, providerMetadata) => ({
    type: "finish",
    finishReason: { unified, raw },
    usage: { inputTokens: { total: 5 }, outputTokens: { total: 1 } },
    providerMetadata
  })
  const feedback = { promptFeedback: { blockReason: "OTHER" } }
  const raw = (rawValue) => ({ type: "raw", rawValue })

  it.scoped.each(
    [
      ["a word that only its SDK knows", [finish("stop", "ALL_DONE")], "tool-calls"],
      ["a word that its SDK doesn't know", [finish("other", "OTHER")], "(invalid-request)"],
      ["a new word that its SDK takes for a call", [finish("tool-calls", "a_new_word")], "(invalid-request)"],
      ["a failure that its SDK takes for a stop", [finish("stop", "MALFORMED_RESPONSE")], "(transient)"],
      ["a refusal that its SDK takes for an error", [finish("error", "ERROR_TOXIC")], "refused"],
      ["a blocked prompt in its metadata", [finish("other", undefined, { google: feedback })], "refused"],
      ["a blocked prompt in its events", [raw(feedback)], "(refused)"],
      ["no finish", [], "(transient)"],
      ["chunks with no reason", [raw(chatCall), finish("tool-calls")], "(transient)"],
      ["an error after its finish", [finish("stop"), { type: "error", error: "Oh." }], "(transient)"]
    ].map(([name, parts, expected]) => ({ name, parts, expected }))
  )("with $name gives $expected", ({ parts, expected }) =>
    Effect.gen(function* () {
      const call = { type: "tool-call", toolCallId: "c", toolName: "read", input: "{}" }
      const doStream = async () => ({ stream: ReadableStream.from([call, ...parts]) })
      const own = { specificationVersion: "v3", provider: "other", modelId: "m", doStream }
      const { ask } = yield* caller(Providers.layerWith({ languageModels: { own } }))
      expect(yield* outcomeOf(ask("own"))).toBe(expected)
    })
  )
})

const refusals = [
  { type: "invalid_request_error", code: "misalignment_policy_violation", message: "Stopped." },
  { code: "cyber_policy", message: "Stopped." },
  { code: "some_new_policy", message: "Stopped." },
  { code: "invalid_prompt", message: "Try another." },
  { code: "content_filter", message: "This image cannot be used." },
  { code: "BadRequest", message: "No.", innererror: { code: "ResponsibleAIPolicyViolation" } },
  { code: 403, message: "No.", metadata: { reasons: ["violence"], flagged_input: "Hi" } },
  { code: 502, message: "Provider returned error", metadata: { error_type: "content_policy_violation" } },
  { code: 502, message: "Provider returned error", metadata: { raw: '{"error":{"code":"bio_policy"}}' } },
  { type: "api_error", message: "Output blocked by content filtering policy" },
  { message: "litellm.ContentPolicyViolationError: No." },
  { message: "Content violates usage guidelines." },
  { message: "Content Exists Risk" },
  { code: "data_inspection_failed", message: "No." },
  { code: "1301", message: "No." }
]

const ordinaryErrors = [
  {
    message: "User is not authorized to perform bedrock:InvokeModel with an explicit deny in an identity-based policy"
  },
  { code: "iam_policy_violation", message: "The request was blocked by an IAM policy." },
  { code: "data_retention_policy", message: "This model violates your data retention policy." },
  { code: "retry_policy", message: "The retry policy was exhausted. content_policy_fallback=None" },
  { message: "No endpoints available matching your guardrail restrictions and data policy." },
  { message: "Your traffic violates our fair usage policy. Slow down." },
  { code: "content_filter_error", message: "The content filtering service is unavailable." },
  { code: "invalid_prompt", message: "The prompt is too long." },
  { message: "Unknown parameter: safety_identifier." }
]

const withStatus = (status) => (error) => (response) =>
  response
    .writeHead(status, { "content-type": "application/json", "x-should-retry": "true" })
    .end(JSON.stringify({ error }))

const envelopes = [
  ...[chat, claude, gpt].flatMap((model) => [
    ...[400, 403, 429, 500].map((status) => [`the status ${status}`, bothWays(model), withStatus(status)]),
    ["the status 200", bothWays(model), (error) => ({ json: { error } })],
    ["a list with the status 200", bothWays(model), (error) => ({ json: [{ error }] })],
    ["a bare body with the status 200", bothWays(model), (error) => ({ json: { ...error, object: "error" } })]
  ]),
  ["a stream", bothWays(chat), (error) => [chatCall, { error }]],
  ["a choice", bothWays(chat), (error) => [chatCall, { choices: [{ error, finish_reason: "stop" }] }]],
  ["a stream", bothWays(claude), (error) => [...claudeCall, { type: "error", error }]],
  ["a stream", bothWays(gpt), (error) => [...gptItem(callItem), { type: "error", error }]],
  ["a failed response", bothWays(gpt), (error) => [...gptItem(callItem), gptEnd("failed", { error })]],
  ["a response that fails at once", [gpt], (error) => [gptEnd("failed", { error })]]
].flatMap(([name, models, wrap]) => models.map((model) => ({ name, model, wrap })))

it.scoped.each(envelopes)("$name from $model is a refusal only if it is one on policy", ({ model, wrap }) =>
  Effect.gen(function* () {
    let current = {}
    const { ask, bodies } = yield* gateway(() => wrap(current), handedOver)
    for (current of refusals) {
      const { kind } = yield* Effect.flip(ask(model, [user("Hi", image())]))
      expect(kind, JSON.stringify(current)).toBe("refused")
    }
    expect(bodies).toHaveLength(refusals.length)
    for (current of ordinaryErrors)
      expect((yield* Effect.flip(ask(model))).kind, JSON.stringify(current)).not.toBe("refused")
  })
)

const hangingAfter = (events) => (response) =>
  response.writeHead(200, { "content-type": "text/event-stream" }).write(frames(events))

it.scopedLive.each([
  { model: chat, events: [chatCall, chunk({}, "content_filter")], finishReason: "refused" },
  { model: `own-${claude}`, events: claudeEnding("refusal").slice(0, -1), finishReason: "refused" },
  { model: gpt, events: [...gptItem(callItem), ...gptItem(refusalItem, 1)], finishReason: "refused" },
  { model: `own-${chat}`, events: [chatCall, chunk({}, "a_new_word")], finishReason: "error" }
])(
  "a stream of $model that hangs after it is disowned ends the turn as $finishReason",
  ({ model, events, finishReason }) =>
    Effect.gen(function* () {
      const { ask, bodies, layer } = yield* gateway(
        (_, index) => (index === 1 ? hangingAfter(events) : { status: 400, json: {} }),
        handedOver
      )
      // The first call loads the SDK, which must not count against the idle timeout.
      yield* Effect.ignore(ask(model))
      const agents = [Agent.make({ name: "a", model })]
      const runtime = Rewake.layer({ database: ":memory:", agents, idleTimeout: "700 millis" })
      const ended = yield* Effect.gen(function* () {
        const sessions = yield* Sessions
        const { id } = yield* sessions.create()
        return yield* sessions.wait(id, (yield* sessions.prompt(id, { content: "Hi" })).id)
      }).pipe(Effect.provide(Layer.provide(runtime, layer)))
      expect([ended.finishReason, bodies.length]).toEqual([finishReason, 2])
    })
)

describe("JSON in place of a stream, for a model that the user hands over", () => {
  const overloaded = { json: { error: { code: 502, message: "Overloaded." } } }

  it.scoped.each([
    { model: chat, json: overloaded.json, expected: "(transient)" },
    { model: chat, json: { choices: [{ message: {}, finish_reason: "content_filter" }] }, expected: "(refused)" },
    { model: claude, json: { type: "message", stop_reason: "refusal" }, expected: "(refused)" },
    { model: gpt, json: { object: "response", status: "completed", output: [refusalItem] }, expected: "(refused)" },
    { model: chat, json: { choices: [{ message: {}, finish_reason: "stop" }] }, expected: "(invalid-request)" }
  ])("gives $expected for $json", ({ model, json, expected }) =>
    Effect.gen(function* () {
      expect(yield* outcome(`own-${model}`, { json })).toBe(expected)
    })
  )

  it.scoped.each([chat, claude, gpt])("is not retried if a wrapper hides the body from %s", (model) =>
    Effect.gen(function* () {
      const wrapped = (baseURL) => {
        const inner = handedOver(baseURL).languageModels[`own-${model.split(":")[0]}`]("m")
        const { specificationVersion, provider, modelId } = inner
        const own = { specificationVersion, provider, modelId, doStream: (options) => inner.doStream(options) }
        return { languageModels: { own } }
      }
      expect(yield* outcome("own", overloaded, wrapped)).toBe("(invalid-request)")
    })
  )

  it.scoped("still goes through the model's own fetch, and a stream that is labelled as JSON is read", () =>
    Effect.gen(function* () {
      const urls = []
      const own = (url, init) => {
        urls.push(url)
        return fetch(url, init)
      }
      const reply = (response) =>
        response.writeHead(200, { "content-type": "application/json" }).end(frames(chatEnding(chunk({}, "stop"))))
      const options = (baseURL) => ({
        languageModels: { own: createOpenAICompatible({ baseURL, name: "own", fetch: own })("m") }
      })
      expect([yield* outcome("own", reply, options), urls.length]).toEqual(["tool-calls", 1])
    })
  )
})
