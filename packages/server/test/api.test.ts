import { mkdirSync, symlinkSync } from "node:fs"
import { request } from "node:http"
import { join } from "node:path"
import { HttpApi } from "@effect/platform"
import { expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Redacted, Schema } from "effect"
import { Extension, SessionNotFound } from "rewake"
import { Api, Server } from "rewake/server"
import { caller, folder, runtime, serve, token, turn, until } from "./harness.js"

const routes = []
HttpApi.reflect(Api, { onGroup: () => {}, onEndpoint: ({ endpoint }) => routes.push(endpoint) })

it.scopedLive("every route but the page, health and the OpenAPI document refuses a missing or wrong token", () =>
  Effect.gen(function* () {
    const { url, sessions } = yield* serve()
    yield* sessions.create({ id: "0" })
    expect(routes.length).toBeGreaterThan(25)
    for (const bearer of [undefined, "wrong", `${token}x`, token.slice(0, -1)]) {
      for (const { method, path } of routes.filter(({ path }) => path !== "/health")) {
        const { status, json, headers } = yield* caller(url, bearer)(method, path.replace(/:\w+/g, "0"))
        expect([path, status, json._tag, headers.get("www-authenticate")]).toEqual([
          path,
          401,
          "Unauthorized",
          "Bearer"
        ])
      }
    }
    expect((yield* sessions.get("0")).seq).toBe(0)
    for (const path of ["/", "/health", "/openapi.json"]) expect((yield* caller(url)("GET", path)).status).toBe(200)
  })
)

it.scopedLive("the OpenAPI document has every route, with its security and its errors", () =>
  Effect.gen(function* () {
    const { json } = yield* (yield* serve()).http("GET", "/openapi.json")
    for (const { method, path } of routes) {
      const operation = json.paths[path.replace(/:(\w+)/g, "{$1}")][method.toLowerCase()]
      expect(operation.security).toEqual(path === "/health" ? [] : [{ bearer: [] }])
    }
    expect(json.components.schemas.SessionNotFound.required.sort()).toEqual(["_tag", "message", "sessionId"])
  })
)

it.scopedLive("a session takes tools of its own, an answer that failed, and a rewind", () =>
  Effect.gen(function* () {
    const { sessions } = (yield* serve()).api
    const [path, externalTools] = [{ id: "s" }, [{ name: "paint", description: "", parameters: { type: "object" } }]]
    const input = { path: { ...path, inputId: "in" } }
    yield* sessions.create({ payload: path })
    yield* sessions.configure({ path, payload: { externalTools } })
    yield* sessions.prompt({ path, payload: { id: "in", content: "call paint" } })
    const [{ key }] = (yield* sessions.resultOrWaits(input)).waits
    const rewind = sessions.rewind({ path, payload: { before: "in" } })
    expect((yield* Effect.flip(rewind))._tag).toBe("StateConflict")
    yield* sessions.answer({ path, payload: { key, value: "No canvas.", failed: true } })
    yield* sessions.wait(input)
    const messages = sessions.messages({ path, urlParams: {} })
    expect((yield* messages)[2].content).toMatchObject([{ isError: true, content: [{ text: "No canvas." }] }])
    yield* rewind
    expect(yield* messages).toEqual([])
  })
)

it.scopedLive("the typed client takes a session through its life", () =>
  Effect.gen(function* () {
    const { api } = yield* serve()
    const { sessions } = api
    const path = { id: "s" }
    expect(yield* api.agents.list()).toEqual([{ name: "main" }, { name: "helper" }])
    expect(yield* sessions.create({ payload: path })).toMatchObject({ agent: "main", state: "idle" })
    const payload = { id: "one", content: "call deploy" }
    const receipt = yield* sessions.prompt({ path, payload })
    expect(yield* sessions.prompt({ path, payload })).toEqual(receipt)
    const { approvals } = yield* until(sessions.get({ path }), ({ state }) => state === "waiting")
    expect((yield* sessions.list({ urlParams: { state: "waiting" } })).sessions).toHaveLength(1)
    expect((yield* sessions.list({ urlParams: { state: "idle" } })).sessions).toEqual([])

    yield* sessions.prompt({ path, payload: { id: "two", content: "later", delivery: "queue" } })
    expect(yield* sessions.inputs({ path })).toMatchObject([{ id: "two", delivery: "queue" }])
    yield* sessions.cancel({ path: { ...path, inputId: "two" } })
    yield* sessions.approve({ path: { ...path, approvalId: approvals[0].id }, payload: {} })
    const result = yield* sessions.wait({ path: { ...path, inputId: "one" } })
    expect(result).toMatchObject({ finishReason: "completed", text: "Result: deployed" })
    expect((yield* sessions.request({ path: { ...path, seq: result.seq } })).messages).toHaveLength(3)
    const messages = yield* sessions.messages({ path, urlParams: {} })
    expect(messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant"])

    yield* sessions.pause({ path, payload: {} })
    expect((yield* sessions.get({ path })).state).toBe("paused")
    yield* sessions.resume({ path, payload: { onlyFrom: ["paused"] } })
    yield* sessions.configure({ path, payload: { model: "test:other" } })
    yield* sessions.clear({ path })
    expect(yield* sessions.messages({ path, urlParams: { view: "context" } })).toEqual([])
    expect(yield* sessions.compact({ path, payload: { wait: false } })).toEqual({ outcome: "scheduled" })
    yield* until(sessions.get({ path }), ({ state, runnable }) => state === "idle" && !runnable)
    yield* sessions.restore({ path, payload: { messages } })
    expect(yield* sessions.messages({ path, urlParams: { view: "context" } })).toHaveLength(4)
    expect((yield* sessions.fork({ path, payload: { at: 1 } })).forkedFrom).toEqual({ sessionId: "s", seq: 1 })

    const exported = yield* sessions.export({ path })
    yield* sessions.delete({ path })
    expect(yield* Effect.flip(sessions.get({ path }))).toBeInstanceOf(SessionNotFound)
    expect(yield* sessions.import({ payload: exported, urlParams: {} })).toEqual({ sessions: ["s"] })
    expect(yield* sessions.export({ path })).toBe(exported)
    expect(yield* sessions.exportAll()).toContain('"end":true,"sessions":2')
    expect(yield* sessions.verify({ payload: {} })).toMatchObject({ sessions: 2, problems: [] })
  })
)

it.scopedLive("a denial's reason reaches the model, and an interrupt's the result", () =>
  Effect.gen(function* () {
    const { http, sessions } = yield* serve()
    for (const id of ["a", "b"]) {
      yield* sessions.create({ id })
      yield* sessions.prompt(id, { id: "in", content: "call deploy" })
    }
    const { approvals } = yield* until(sessions.get("a"), ({ state }) => state === "waiting")
    yield* http("POST", `/v1/sessions/a/approvals/${encodeURIComponent(approvals[0].id)}/deny`, { reason: "Not today" })
    expect((yield* sessions.wait("a", "in")).text).toContain("Not today")
    yield* until(sessions.get("b"), ({ state }) => state === "waiting")
    yield* http("POST", "/v1/sessions/b/interrupt", { reason: "Enough" })
    expect(yield* sessions.wait("b", "in")).toMatchObject({ finishReason: "aborted", reason: "Enough" })
  })
)

it.scopedLive("an extension's commands and events have routes", () =>
  Effect.gen(function* () {
    const events = [{ type: "hook/called", schema: Schema.Struct({ n: Schema.Number }) }]
    const commands = { double: (n) => Effect.succeed(n * 2), broken: () => Effect.fail("no luck") }
    const extensions = [Extension.make({ name: "x", setup: Effect.succeed({ commands, events }) })]
    const { http, sessions } = yield* serve({ extensions })
    yield* sessions.create({ id: "s" })
    expect((yield* http("POST", "/v1/sessions/s/commands/double", { input: 21 })).json).toEqual({ result: 42 })
    expect(yield* http("POST", "/v1/sessions/s/commands/broken")).toMatchObject({
      status: 500,
      json: { _tag: "ExtensionFailed" }
    })
    const event = { type: "hook/called", data: { n: 1 }, input: { content: "ping" } }
    const { json } = yield* http("POST", "/v1/sessions/s/events", event)
    expect((yield* sessions.wait("s", json.receipt.id)).text).toBe("Heard: ping")
  })
)

it.scopedLive("an id may hold any characters", () =>
  Effect.gen(function* () {
    const { api } = yield* serve()
    const odd = [
      "a/b",
      "/",
      "//",
      ".",
      "..",
      "~.",
      "~..",
      "../x",
      "%",
      "%2F",
      "%25",
      "a?b#c",
      "a;b",
      "İİİ",
      " ",
      "a\nb",
      "*",
      ":id",
      "a\\b"
    ]
    for (const id of [...odd, "x".repeat(256), "😀".repeat(256), "/".repeat(256)]) {
      yield* api.sessions.create({ payload: { id } })
      yield* api.sessions.prompt({ path: { id }, payload: { id, content: "hi" } })
      expect(yield* api.sessions.wait({ path: { id, inputId: id } })).toMatchObject({ sessionId: id, inputId: id })
    }
  })
)

it.scopedLive("a refusal is JSON with a tag, a status and a message that names the cause", () =>
  Effect.gen(function* () {
    const { http, sessions } = yield* serve()
    yield* sessions.create({ id: "s" })
    yield* sessions.prompt("s", { id: "in", content: "hi" })
    yield* sessions.wait("s", "in")
    const inputs = "/v1/sessions/s/inputs"
    const deep = `{"content":"x","metadata":{"a":${"[".repeat(50_000)}${"]".repeat(50_000)}}}`
    for (const [method, path, body, status, tag, words] of [
      ["GET", "/v1/sessions/nobody", undefined, 404, "SessionNotFound", "no session nobody"],
      ["GET", "/v1/sessions/nobody/events", undefined, 404, "SessionNotFound", "no session nobody"],
      ["GET", "/v1/sessions/%00", undefined, 404, "SessionNotFound", "no session"],
      ["GET", "/v1/sessions/%ff", undefined, 404, "RouteNotFound", "no route"],
      ["PUT", "/v1/sessions", "", 404, "RouteNotFound", "PUT /v1/sessions"],
      ["GET", "/v1/sessions?limit=many", undefined, 400, "InvalidArgument", "limit: it must be a whole number"],
      ["GET", "/v1/sessions?limit=0", undefined, 400, "InvalidArgument", "from 1 to 1000"],
      ["GET", "/v1/sessions?state=asleep", undefined, 400, "InvalidArgument", '"paused"'],
      ["GET", "/v1/sessions/s/events?after=99", undefined, 400, "InvalidArgument", "ends at seq"],
      ["GET", "/v1/sessions/s/requests/0", undefined, 400, "InvalidArgument", "no step had begun"],
      ["POST", "/v1/sessions", { id: "s", agent: "helper" }, 409, "SessionExists", "with the agent main"],
      ["POST", "/v1/sessions", { agent: "nobody" }, 400, "InvalidArgument", "only main, helper"],
      ["POST", "/v1/sessions", { id: "x".repeat(257) }, 422, "LimitExceeded", "256"],
      ["POST", inputs, "{", 400, "InvalidArgument", "not JSON"],
      ["POST", inputs, "[]", 400, "InvalidArgument", "JSON object"],
      ["POST", inputs, Buffer.from('{"content":"\xe9"}', "latin1"), 400, "InvalidArgument", "not UTF-8"],
      ["POST", inputs, {}, 400, "InvalidArgument", "content: is missing"],
      ["POST", inputs, { content: " " }, 400, "InvalidArgument", "empty"],
      ["POST", inputs, { content: [{ type: "text" }] }, 400, "InvalidArgument", "content[0].text"],
      ["POST", inputs, { content: "x", delivry: "queue" }, 400, "InvalidArgument", "delivry: there is no such field"],
      ["POST", inputs, deep, 422, "LimitExceeded", "nesting"],
      ["POST", inputs, deep.replace('"x","metadata":', ""), 400, "InvalidArgument", "too deeply"],
      ["POST", inputs, { id: "in", content: "other" }, 409, "InputConflict", "different input"],
      ["DELETE", `${inputs}/in`, undefined, 409, "InputDelivered", "already part of a turn"],
      ["DELETE", `${inputs}/none`, undefined, 404, "InputNotFound", "no input none"],
      ["POST", "/v1/sessions/s/approvals/none/approve", "", 404, "ApprovalNotFound", "no approval none"],
      ["POST", "/v1/sessions/s/resume", { onlyFrom: ["paused"] }, 409, "StateConflict", "paused"],
      ["POST", "/v1/import", '\n{"format":"rewake","version":1}\nnonsense', 400, "InvalidExport", "Line 3"]
    ]) {
      const answer = yield* http(method, path, body)
      expect([path, answer.status, answer.json._tag, answer.json.message]).toEqual([
        path,
        status,
        tag,
        expect.stringContaining(words)
      ])
    }
  })
)

it.scopedLive("a body that was saved with a BOM, CRLF or as UTF-16 is read like a clean one", () =>
  Effect.gen(function* () {
    const { http, sessions } = yield* serve()
    const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le")
    for (const save of [(text) => `\ufeff${text}`, utf16, (text) => utf16(text).swap16()]) {
      expect((yield* http("POST", "/v1/sessions", save('{"id":"é"}\r\n'))).json.id).toBe("é")
      const { text } = yield* http("GET", "/v1/export")
      yield* sessions.delete("é")
      expect((yield* http("POST", "/v1/import", save(text.replaceAll("\n", "\r\n")))).json).toEqual({ sessions: ["é"] })
    }
  })
)

const upload = (url) => {
  const outgoing = request(url, { method: "POST", headers: { authorization: `Bearer ${token}` } })
  return { outgoing, answer: new Promise((resolve, reject) => outgoing.on("response", resolve).on("error", reject)) }
}

it.scopedLive("a body over the limit is refused, even one that is chunked and has not ended", () =>
  Effect.gen(function* () {
    const { http, url } = yield* serve({ maxBodyBytes: 1000 })
    expect(yield* http("POST", "/v1/sessions", " ".repeat(1001))).toMatchObject({
      status: 413,
      json: { maximum: 1000 }
    })
    expect((yield* http("POST", "/v1/sessions", " ".repeat(1000))).status).toBe(200)
    for (const path of ["/v1/sessions", "/v1/import", "/v1/agents/main/ag-ui"]) {
      const { outgoing, answer } = upload(url + path)
      for (let sent = 0; sent < 3; sent++) outgoing.write(" ".repeat(400))
      expect((yield* Effect.promise(() => answer)).statusCode).toBe(413)
      outgoing.destroy()
    }
  })
)

it.scopedLive("a slow import holds up no other writer", () =>
  Effect.gen(function* () {
    const { http, url, sessions } = yield* serve()
    yield* sessions.create({ id: "s" })
    const { text } = yield* http("GET", "/v1/export")
    yield* sessions.delete("s")
    const { outgoing, answer } = upload(`${url}/v1/import`)
    yield* Effect.promise(() => new Promise((sent) => outgoing.write(text.slice(0, -5), sent)))
    yield* http("POST", "/v1/sessions", { id: "other" })
    expect((yield* turn(sessions, "other", "hi")).text).toBe("Heard: hi")
    outgoing.end(text.slice(-5))
    expect((yield* Effect.promise(() => answer)).statusCode).toBe(201)
  })
)

it.scopedLive("a directory outside the root is refused, through a symlink or an import too", () =>
  Effect.gen(function* () {
    const top = yield* folder
    const root = join(top, "root")
    for (const path of ["root/..inner", "root-twin"]) mkdirSync(join(top, path), { recursive: true })
    symlinkSync(top, join(root, "link"))
    const { http, sessions } = yield* serve({ root })
    expect((yield* http("POST", "/v1/sessions")).json.directory).toBe(root)
    expect((yield* http("POST", "/v1/sessions", { directory: "..inner" })).json.directory).toBe(join(root, "..inner"))

    for (const directory of [top, "..", "link", join(root, "link/root-twin"), `${root}-twin`, "missing"]) {
      expect((yield* http("POST", "/v1/sessions", { directory })).status).toBe(403)
      yield* sessions.create({ id: "s", directory })
      const { text } = yield* http("GET", "/v1/sessions/s/export")
      yield* sessions.delete("s")
      expect(yield* http("POST", "/v1/import", text)).toMatchObject({
        status: 403,
        json: { message: expect.stringContaining("Line 2") }
      })
      expect((yield* http("POST", "/v1/import?directory=link", text)).status).toBe(403)
      expect((yield* http("POST", "/v1/import?directory=.", text)).status).toBe(201)
      expect((yield* sessions.get("s")).directory).toBe(root)
      yield* sessions.delete("s")
    }
    expect((yield* (yield* serve()).http("POST", "/v1/sessions", { directory: root })).status).toBe(403)
  })
)

it.scopedLive("a foreign origin is refused even with the token, and an allowed one gets CORS", () =>
  Effect.gen(function* () {
    const { http, url, sessions } = yield* serve({ allowedOrigins: ["https://App.example/"] })
    for (const origin of ["https://other.example", "http://app.example", "null", "http://127.0.0.1:1"]) {
      const { status, headers } = yield* http("POST", "/v1/sessions", {}, { origin })
      expect([status, headers.get("access-control-allow-origin")]).toEqual([403, null])
    }
    expect((yield* sessions.list()).sessions).toEqual([])
    expect((yield* http("POST", "/v1/sessions", {}, { origin: url })).status).toBe(200)

    const origin = "https://app.example"
    const asked = { origin, "access-control-request-headers": "authorization" }
    const preflight = yield* caller(url)("OPTIONS", "/v1/sessions", undefined, asked)
    expect([preflight.status, preflight.headers.get("access-control-allow-headers")]).toEqual([204, "authorization"])
    for (const { headers } of [preflight, yield* http("GET", "/v1/sessions/none", undefined, { origin })]) {
      expect(headers.get("access-control-allow-origin")).toBe(origin)
    }
  })
)

it.scopedLive("the page has a strict policy, and its libraries' licences", () =>
  Effect.gen(function* () {
    const { headers, text } = yield* (yield* serve()).http("GET", "/")
    expect(headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'sha256-[^ ]+';/)
    expect(headers.get("content-security-policy")).not.toMatch(/unsafe|\*|http/)
    for (const library of ["preact", "marked"]) expect(text).toMatch(new RegExp(`\n${library}\n[^]*Copyright`))
  })
)

it.scopedLive("listen takes loopback and makes a token, and says what is wrong with its options", () =>
  Effect.gen(function* () {
    const services = yield* runtime()
    const listen = (options, variables = {}) =>
      Server.listen({ port: 0, ...options }).pipe(
        Effect.provide(services),
        Effect.withConfigProvider(ConfigProvider.fromJson(variables))
      )
    const { url, inspectorUrl, token } = yield* listen({ host: "" }, { REWAKE_TOKEN: "" })
    expect(inspectorUrl).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/#token=[\w-]{32}$/)
    expect((yield* caller(url, Redacted.value(token))("GET", "/v1/active")).json).toEqual([])
    expect((yield* listen({}, { REWAKE_TOKEN: "a&b\n" })).inspectorUrl).toMatch(/#token=a%26b$/)
    for (const [options, words] of [
      [{ port: Number(new URL(url).port) }, "in use"],
      [{ port: 70_000 }, "0 to 65535"],
      [{ token: "" }, "not empty"],
      [{ root: join(yield* folder, "missing") }, "not a directory"],
      [{ allowedOrigins: ["*"] }, "not an origin"]
    ]) {
      expect((yield* Effect.flip(listen(options))).message).toContain(words)
    }
  })
)
