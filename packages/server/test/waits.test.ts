import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { caller, embed, eventsOf, serve, waitAfter } from "./harness.js"

const path = { id: "s" }
const input = { ...path, inputId: "in" }

const withSession = (options = {}) => Effect.tap(serve(options), ({ sessions }) => sessions.create(path))

it.scopedLive("a request gets the question, and after the answer the result", () =>
  Effect.gen(function* () {
    const { sessions } = (yield* withSession()).api
    yield* sessions.prompt({ path, payload: { id: "in", content: "call ask Where?" } })
    const { waits } = yield* sessions.resultOrWaits({ path: input })
    expect(waits).toMatchObject([
      { kind: "answer", tool: "ask", input: { text: "Where?" }, schema: { type: "string" } }
    ])
    expect((yield* sessions.get({ path })).waits).toEqual(waits)

    const answer = (value) => sessions.answer({ path, payload: { key: waits[0].key, value } })
    expect(yield* Effect.flip(answer(5))).toMatchObject({ _tag: "InvalidArgument", path: "value" })
    expect([yield* answer("Oslo"), yield* answer("Oslo")]).toEqual([{ status: "delivered" }, { status: "delivered" }])
    expect(yield* Effect.flip(answer("Rome"))).toMatchObject({ _tag: "AnswerConflict", status: "answered" })
    expect((yield* sessions.resultOrWaits({ path: input })).result.text).toBe("Result: Oslo")
  })
)

it.scopedLive("a webhook's whole body is the answer, before its wait or after, under a key with slashes", () =>
  Effect.gen(function* () {
    const { http, sessions } = yield* withSession()
    const hook = (key, body) => http("POST", `/v1/sessions/s/answers/${encodeURIComponent(key)}`, body)
    expect((yield* hook("job/2", "false")).json).toEqual({ status: "kept" })
    expect((yield* hook("job/3")).json).toEqual({ status: "kept" })
    yield* waitAfter(sessions, "s", "call render job/1 job/2 job/3")
    expect((yield* hook("job/1", "url=a")).status).toBe(400)
    expect((yield* http("POST", "/v1/sessions/s/answers", { key: "job/1" })).status).toBe(400)
    expect((yield* hook("job/1", { url: "a" })).json).toEqual({ status: "delivered" })
    expect((yield* hook("job/1", { url: "b" })).status).toBe(409)
    expect((yield* sessions.wait("s", "in")).text).toBe('Result: [{"url":"a"},false,null]')
  })
)

it.scopedLive("an edited input is checked, and is what runs", () =>
  Effect.gen(function* () {
    const { api, http, sessions } = yield* withSession()
    const { key } = yield* waitAfter(sessions, "s", "call send draft")
    const approve = (input) => api.sessions.approve({ path: { id: "s", approvalId: key }, payload: { input } })
    expect((yield* Effect.flip(approve({ text: 5 })))._tag).toBe("InvalidArgument")
    yield* approve({ text: "final" })
    yield* sessions.wait("s", "in")
    expect(yield* eventsOf(sessions, "s", "tool/result")).toMatchObject([{ content: [{ text: "sent final" }] }])
    const { post } = (yield* http("GET", "/openapi.json")).json.paths[
      "/v1/sessions/{id}/approvals/{approvalId}/approve"
    ]
    expect(post.requestBody.content["application/json"].schema.properties).toHaveProperty("input")
  })
)

it.scopedLive("who decided or answered is what the authorisation says, and no body can say otherwise", () =>
  Effect.gen(function* () {
    const { url, sessions } = yield* embed(() => Effect.succeed({ allows: () => true, grants: ["answer"], by: "ann" }))
    const http = caller(url)
    const resume = (threadId, interruptId, payload) => [
      "/v1/agents/main/ag-ui",
      { threadId, runId: "r", messages: [], resume: [{ interruptId, status: "resolved", payload }] }
    ]
    for (const [tool, type, request] of [
      ["deploy", "approval/decided", (id, key) => [`/v1/sessions/${id}/approvals/${key}/approve`, {}]],
      ["deploy", "approval/decided", (id, key) => [`/v1/sessions/${id}/approvals/${key}/deny`, {}]],
      ["deploy", "approval/decided", (id, key) => resume(id, key, true)],
      ["deploy", "approval/decided", (id, key) => resume(id, key, false)],
      ["ask", "answer/received", (id, key) => [`/v1/sessions/${id}/answers`, { key, value: "x" }]],
      ["ask", "answer/received", (id, key) => resume(id, `answer:${key}`, "x")]
    ]) {
      const { id } = yield* sessions.create()
      const [route, body] = request(id, (yield* waitAfter(sessions, id, `call ${tool}`)).key)
      expect((yield* http("POST", route, { ...body, by: "bob" })).status).toBe(400)
      yield* http("POST", route, body)
      expect(yield* eventsOf(sessions, id, type)).toMatchObject([{ by: "ann" }])
    }
  })
)

it.scopedLive("a webhook's credential can be good for answering and nothing else", () =>
  Effect.gen(function* () {
    const permissions = { grants: ["answer"], allows: ({ power }) => power === "answer" }
    const { url, sessions } = yield* embed(() => Effect.succeed(permissions))
    yield* sessions.create(path)
    const http = caller(url)
    expect((yield* http("POST", "/v1/sessions/s/answers/job", {})).status).toBe(200)
    expect((yield* http("POST", "/v1/sessions/s/inputs", { content: "hi" })).status).toBe(403)
    expect((yield* http("GET", "/v1/sessions/s")).status).toBe(403)
  })
)

it.scopedLive("a prompt with an output schema gets a value, and toolChoice reaches the model", () =>
  Effect.gen(function* () {
    const requests = []
    const script = (request) => ({ text: requests.push(request) === 1 ? "Oslo" : '{"city":"Oslo"}' })
    const { sessions } = (yield* withSession({ script })).api
    const output = { type: "object", properties: { city: { type: "string" } }, required: ["city"] }
    yield* sessions.configure({ path, payload: { settings: { toolChoice: "none" } } })
    const unusable = sessions.prompt({ path, payload: { content: "Where?", output: { type: "nonsense" } } })
    expect(yield* Effect.flip(unusable)).toMatchObject({ _tag: "InvalidArgument", path: "output" })
    yield* sessions.prompt({ path, payload: { id: "in", content: "Where?", output } })
    expect((yield* sessions.wait({ path: input })).output).toEqual({ city: "Oslo" })
    expect(requests[0]).toMatchObject({ output, settings: { toolChoice: "none" } })
  })
)
