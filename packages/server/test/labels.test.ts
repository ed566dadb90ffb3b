import { request } from "node:http"
import { HttpApi } from "@effect/platform"
import { expect, it } from "@effect/vitest"
import { Effect, Logger, LogLevel, Stream } from "effect"
import { Api } from "rewake/server"
import { caller, connect, embed, eventsOf, serve, turn, waitAfter } from "./harness.js"
import { twoTenants } from "./tenants.js"

const idsIn = ({ sessions }) => sessions.map(({ id }) => id)

/** The export of a session that is then deleted. */
const takeOut = (sessions, id) => Effect.zipLeft(Stream.mkString(sessions.export(id)), sessions.delete(id))

it.scopedLive("sessions are listed by label, time, finish reason and wait", () =>
  Effect.gen(function* () {
    const { api, http, sessions } = yield* serve()
    const odd = "a:b, c&d=é"
    yield* api.sessions.create({ payload: { id: "done", labels: { tenant: odd, plan: "free" } } })
    yield* api.sessions.create({ payload: { id: "asks", labels: { tenant: odd } } })
    yield* api.sessions.create({ payload: { id: "bare" } })
    yield* turn(sessions, "done", "hi")
    yield* waitAfter(sessions, "asks", "call ask")
    const { updatedAt } = yield* sessions.get("asks")
    for (const [urlParams, ids] of [
      [{ labels: { tenant: odd } }, ["asks", "done"]],
      [{ labels: { tenant: odd, plan: "free" } }, ["done"]],
      [{ finishReason: "completed" }, ["done"]],
      [{ waitsFor: ["approval", "answer"] }, ["asks"]],
      [{ waitsFor: ["approval"] }, []],
      [{ updatedAfter: updatedAt + 1 }, []],
      [{ updatedBefore: 1 }, []],
      [{ updatedAfter: 1, updatedBefore: updatedAt + 1 }, ["bare", "asks", "done"]]
    ]) {
      expect([urlParams, idsIn(yield* api.sessions.list({ urlParams }))]).toEqual([urlParams, ids])
    }
    expect(idsIn((yield* http("GET", "/v1/sessions?waitsFor=approval,answer")).json)).toEqual(["asks"])
    for (const query of ["labels=plan", "labels=", "labels=a:1&labels=a:2", "labels=__proto__:x", "waitsFor="])
      expect([query, (yield* http("GET", `/v1/sessions?${query}`)).status]).toEqual([query, 400])
    for (const urlParams of [{ labels: { _x: "y" } }, { labels: { tenant: undefined } }, { waitsFor: [] }])
      expect((yield* Effect.flip(api.sessions.list({ urlParams })))._tag).toBe("ParseError")
    expect((yield* http("POST", "/v1/sessions", '{"labels":{"__proto__":"x"}}')).status).toBe(400)
    expect((yield* http("POST", "/v1/sessions", { id: "asks", labels: { tenant: odd } })).status).toBe(200)
    for (const labels of [undefined, { tenant: "other" }])
      expect((yield* http("POST", "/v1/sessions", { id: "asks", labels })).json._tag).toBe("SessionExists")
  })
)

it.scopedLive("on every route, another tenant's session and its subagent look like none at all", () =>
  Effect.gen(function* () {
    const { acme, zeta, sessions } = yield* twoTenants()
    yield* turn(sessions, "acme", "call helper secret")
    const [child] = (yield* sessions.list({ parentId: "acme" })).sessions
    const before = yield* sessions.list()
    const routes = []
    HttpApi.reflect(Api, { onGroup: () => {}, onEndpoint: ({ endpoint }) => routes.push(endpoint) })
    for (const id of ["acme", child.id, "nobody"]) {
      const notFound = { _tag: "SessionNotFound", sessionId: id, message: `There is no session ${id}.` }
      for (const { method, path } of routes.filter(({ path }) => path.includes(":id"))) {
        const { json } = yield* zeta(method, path.replace(":id", encodeURIComponent(id)).replace(/:\w+/g, "0"))
        expect([method, path, json]).toEqual([method, path, notFound])
      }
      expect((yield* zeta("POST", "/v1/verify", { sessionId: id })).json).toEqual(notFound)
    }
    expect((yield* acme("GET", `/v1/sessions/${encodeURIComponent(child.id)}`)).status).toBe(200)
    expect(idsIn((yield* zeta("GET", "/v1/sessions")).json)).toEqual(["zeta"])
    expect((yield* zeta("GET", "/v1/sessions?parentId=acme")).json).toEqual({ sessions: [] })
    expect((yield* zeta("GET", "/v1/sessions?labels=tenant:acme")).status).toBe(403)
    expect((yield* zeta("GET", "/v1/export")).status).toBe(403)
    expect((yield* zeta("POST", "/v1/verify")).status).toBe(403)
    expect(yield* sessions.list()).toEqual(before)
  })
)

it.scopedLive("a confined list never looks at another tenant's sessions", () =>
  Effect.gen(function* () {
    const seen = []
    const allows = ({ session }) => seen.push(session.labels) > 0
    const { url, sessions } = yield* embed(() => Effect.succeed({ allows, labels: { tenant: "acme" } }))
    for (const tenant of ["zeta", "acme", "zeta"]) yield* sessions.create({ labels: { tenant } })
    yield* caller(url)("GET", "/v1/sessions")
    expect(seen).toEqual([{ tenant: "acme" }])
  })
)

it.scopedLive("an id that another tenant has cannot be taken, and the refusal says no more than that", () =>
  Effect.gen(function* () {
    const { zeta, sessions } = yield* twoTenants()
    const file = (yield* zeta("GET", "/v1/sessions/zeta/export")).text.replace(
      '"sessionId":"zeta"',
      '"sessionId":"acme"'
    )
    for (const [path, body] of [
      ["/v1/sessions", { id: "acme" }],
      ["/v1/sessions", { id: "acme", agent: "helper" }],
      ["/v1/sessions/zeta/fork", { id: "acme" }],
      ["/v1/agents/main/ag-ui", { threadId: "acme", runId: "r", messages: [{ id: "m", role: "user", content: "hi" }] }],
      ["/v1/import", file]
    ]) {
      const { status, text } = yield* zeta("POST", path, body)
      expect([path, status, text.includes("main")]).toEqual([path, 409, false])
    }
    expect((yield* sessions.get("acme")).seq).toBe(0)
  })
)

it.scopedLive("whatever a tenant makes has its labels, and it cannot ask for another's", () =>
  Effect.gen(function* () {
    const { acme, sessions } = yield* twoTenants()
    yield* sessions.create({ id: "imported" })
    yield* acme("POST", "/v1/import", yield* takeOut(sessions, "imported"))
    yield* acme("POST", "/v1/sessions/acme/fork", { id: "forked" })
    yield* acme("POST", "/v1/agents/main/ag-ui", { threadId: "chat", runId: "r", messages: [] })
    for (const id of ["acme", "imported", "forked", "chat"])
      expect((yield* sessions.get(id)).labels).toEqual({ tenant: "acme" })
    const { json } = yield* acme("POST", "/v1/sessions", { id: "paid", labels: { plan: "paid" } })
    expect(json.labels).toEqual({ tenant: "acme", plan: "paid" })
    const thread = { threadId: "paid", runId: "r", messages: [] }
    expect((yield* acme("POST", "/v1/agents/main/ag-ui", thread)).status).toBe(200)
    expect((yield* acme("POST", "/v1/sessions", { labels: { tenant: "zeta" } })).status).toBe(403)
    expect((yield* acme("POST", "/v1/import", yield* takeOut(sessions, "zeta"))).json.message).toContain("Line 2: You")
  })
)

it.scopedLive("a body that arrives after its id has passed to another tenant is not delivered", () =>
  Effect.gen(function* () {
    const judged = Effect.unsafeMakeLatch()
    const permissions = { allows: () => Effect.as(judged.open, true), labels: { tenant: "acme" } }
    const { url, sessions } = yield* embed(() => Effect.succeed(permissions))
    yield* sessions.create({ id: "s", labels: { tenant: "acme" } })
    const slow = request(`${url}/v1/sessions/s/inputs`, { method: "POST" })
    slow.write('{"content":')
    yield* judged.await
    yield* sessions.delete("s")
    yield* sessions.create({ id: "s", labels: { tenant: "zeta" } })
    const response = yield* Effect.async((resume) => {
      slow.on("response", (response) => resume(Effect.succeed(response.resume()))).end('"hi"}')
    })
    expect([response.statusCode, (yield* sessions.get("s")).seq]).toEqual([404, 0])
  })
)

it.scopedLive("a tenant's running sessions and its usage are its own", () =>
  Effect.gen(function* () {
    const stuck = Effect.unsafeMakeLatch()
    const script = ({ messages }) =>
      messages.length === 1
        ? { text: "ok", usage: { inputTokens: 10, outputTokens: 1 } }
        : Effect.zipRight(stuck.open, Effect.never)
    const { url, acme, zeta, sessions } = yield* twoTenants(script)
    for (const id of ["acme", "zeta"]) yield* turn(sessions, id, "hi")
    yield* sessions.prompt("acme", { content: "again" })
    yield* stuck.await
    expect((yield* acme("GET", "/v1/active")).json).toEqual(["acme"])
    expect((yield* zeta("GET", "/v1/active")).json).not.toContain("acme")

    const usage = (token, urlParams) => Effect.flatMap(connect(url, token), (api) => api.sessions.usage({ urlParams }))
    const group = (tenant) => ({ tenant, model: "test:large", usage: expect.objectContaining({ inputTokens: 10 }) })
    const groupBy = ["tenant", "model", "plan"]
    expect(yield* usage("zeta", { groupBy })).toEqual([group("zeta")])
    expect(yield* usage("operator", { groupBy })).toEqual([group("acme"), group("zeta")])
    expect(yield* usage("operator", { groupBy, labels: { tenant: "acme" }, from: 0 })).toEqual([group("acme")])
    expect(yield* usage("operator", { groupBy, to: 1 })).toEqual([])
    expect((yield* Effect.flip(usage("zeta", { labels: { tenant: "acme" } })))._tag).toBe("Forbidden")
  })
)

it.scopedLive("an authorisation that allows every action grants no power, on any route or by an import", () =>
  Effect.gen(function* () {
    const { url, sessions } = yield* embed(() => Effect.succeed({ allows: () => true }))
    const fileOf = (options, content, end) =>
      Effect.gen(function* () {
        const { id } = yield* sessions.create(options)
        if (content) yield* end(id, (yield* waitAfter(sessions, id, content)).key)
        return yield* takeOut(sessions, id)
      })
    const files = {
      label: yield* fileOf({ labels: { tenant: "acme" } }),
      answer: yield* fileOf({}, "call ask", (id, key) => sessions.answer(id, key, "x")),
      edit: yield* fileOf({}, "call send a", (id, key) => sessions.approve(id, key, { input: { text: "b" } })),
      attribute: yield* fileOf({}, "call send a", (id, key) => sessions.deny(id, key, "No", { by: "ann" }))
    }
    yield* sessions.create({ id: "s" })
    const { key } = yield* waitAfter(sessions, "s", "call send a")
    const before = yield* sessions.list()
    const run = (interruptId, payload) => [
      "/v1/agents/main/ag-ui",
      { threadId: "s", runId: "r", messages: [], resume: [{ interruptId, status: "resolved", payload }] }
    ]
    for (const [power, method, path, body] of [
      ["answer", "POST", "/v1/sessions/s/answers", { key: "k", value: 1 }],
      ["answer", "POST", "/v1/sessions/s/answers/k", {}],
      ["answer", "POST", ...run("answer:k", 1)],
      ["edit", "POST", `/v1/sessions/s/approvals/${key}/approve`, { input: { text: "b" } }],
      ["edit", "POST", ...run(key, { approved: true, editedArgs: { text: "b" } })],
      ["label", "POST", "/v1/sessions", { labels: { tenant: "acme" } }],
      ["usage", "GET", "/v1/usage"],
      ...Object.entries(files).map(([power, file]) => [power, "POST", "/v1/import", file])
    ]) {
      const { status, json } = yield* caller(url)(method, path, body)
      expect([path, status, json.message]).toEqual([path, 403, expect.stringContaining(`"${power}"`)])
    }
    expect(yield* sessions.list()).toEqual(before)
  })
)

it.scopedLive("an import keeps who decided, and a caller needs no power to name itself", () =>
  Effect.gen(function* () {
    const { as, sessions } = yield* twoTenants()
    const { key } = yield* waitAfter(sessions, "acme", "call deploy")
    yield* sessions.approve("acme", key, { by: "acme" })
    const file = yield* takeOut(sessions, "acme")
    expect((yield* as("acme,attribute")("POST", "/v1/import", file)).status).toBe(201)
    yield* sessions.delete("acme")
    expect((yield* as("operator")("POST", "/v1/import", file)).status).toBe(201)
    expect(yield* eventsOf(sessions, "acme", "approval/decided")).toMatchObject([{ by: "acme" }])
  })
)

it.scopedLive("an import may take a session back, but not a parent whose subagent it keeps", () =>
  Effect.gen(function* () {
    const { acme, sessions } = yield* twoTenants()
    const created = (sessionId, data) => ({ sessionId, seq: 0, time: 0, type: "session/created", data })
    const [gone, parent] = [
      created("gone", { agent: "main" }),
      { sessionId: "gone", rootId: "gone", depth: 1, step: 1, index: 0 }
    ]
    const send = (...lines) => {
      const all = [{ format: "rewake", version: 2 }, ...lines, { end: true, sessions: 2, events: 2 }]
      return acme("POST", "/v1/import", all.map((line) => JSON.stringify(line)).join("\n"))
    }
    const orphan = created("orphan", { agent: "helper", parent })
    for (const takeBack of [{ deleted: "gone" }, { ...gone, deleted: "gone" }])
      expect((yield* send(gone, takeBack, orphan)).json.message).toContain("tied to gone")
    const { json } = yield* send(gone, { deleted: "gone" }, created("kept", { agent: "main" }))
    expect(json).toEqual({ sessions: ["kept"] })
    expect(idsIn(yield* sessions.list())).toEqual(["kept", "zeta", "acme"])
  })
)

it.scopedLive("a tenant that is undefined lets nobody in", () =>
  Effect.gen(function* () {
    const { url, sessions } = yield* embed(() => Effect.succeed({ allows: () => true, labels: { tenant: undefined } }))
    yield* sessions.create({ id: "s" })
    expect((yield* caller(url)("GET", "/v1/sessions/s")).status).toBe(500)
  }).pipe(Logger.withMinimumLogLevel(LogLevel.None))
)
