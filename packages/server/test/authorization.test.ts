import { HttpApi, HttpApp, HttpRouter } from "@effect/platform"
import { expect, it } from "@effect/vitest"
import { Effect, Logger, LogLevel } from "effect"
import { Api, Authorization, Server, Unauthorized } from "rewake/server"
import { caller, connect, embed, runtime, turn, until } from "./harness.js"

/** The token is a user's name, and after it the actions that are withheld. */
const byOwner = ({ headers }) => {
  const [owner, ...withheld] = headers.authorization?.slice("Bearer ".length).split(",") ?? []
  if (owner === undefined) return new Unauthorized({ detail: "Sign in." })
  const allows = ({ action, session }) => Effect.succeed(session.metadata.owner === owner && !withheld.includes(action))
  return Effect.succeed({ allows, metadata: { owner } })
}

const twoUsers = Effect.gen(function* () {
  const app = yield* embed(byOwner)
  const [ann, bob] = [caller(app.url, "ann"), caller(app.url, "bob")]
  yield* ann("POST", "/v1/sessions", { id: "anns" })
  yield* turn(app.sessions, "anns", "call helper secret")
  const [child] = (yield* app.sessions.list({ parentId: "anns" })).sessions
  return { ...app, ann, bob, child }
})

it.scopedLive("an application mounts the routes under a prefix, beside its own", () =>
  Effect.gen(function* () {
    const { origin, url } = yield* embed(byOwner)
    const http = caller(origin)
    expect((yield* http("GET", "/mine")).text).toBe("mine")
    for (const path of ["/agents", "/agents/"]) expect((yield* http("GET", path)).text).toContain("<title>Rewake")
    expect((yield* http("GET", "/agents/openapi.json")).json.servers).toEqual([{ url: "/agents" }])
    expect((yield* http("GET", "/agents/v1/sessions")).json.message).toBe("Sign in.")
    const api = yield* connect(url, "ann")
    const id = `İ/${"%".repeat(200)}`
    yield* api.sessions.create({ payload: { id } })
    expect((yield* api.sessions.get({ path: { id } })).id).toBe(id)
  })
)

it.scopedLive("the routes mount on an HttpRouter, and work as a web handler", () =>
  Effect.gen(function* () {
    const app = yield* Server.app().pipe(
      Effect.provide(Authorization.layerToken("t")),
      Effect.provide(yield* runtime())
    )
    const handle = HttpApp.toWebHandler(HttpRouter.mountApp(HttpRouter.empty, "/x", app))
    const send = (path, init) =>
      Effect.promise(async () => {
        const request = new Request(`http://localhost/x/v1/${path}`, {
          headers: { authorization: "Bearer t" },
          ...init
        })
        return (await handle(request)).text()
      })
    expect(yield* send("sessions", { method: "POST", body: '{"id":"s"}' })).toContain('"idle"')
    expect(yield* send("sessions/s/pause", { method: "POST" })).toBe("")
    expect(yield* send("sessions/s/events?follow=false")).toContain("session/paused")
  })
)

it.scopedLive("no route that names a session or its subagent serves somebody else", () =>
  Effect.gen(function* () {
    const { ann, bob, sessions, child } = yield* twoUsers
    const before = (yield* sessions.list()).sessions.map(({ id, seq }) => [id, seq])
    const routes = []
    HttpApi.reflect(Api, { onGroup: () => {}, onEndpoint: ({ endpoint }) => routes.push(endpoint) })
    for (const id of ["anns", child.id]) {
      for (const { method, path } of routes.filter(({ path }) => path.includes(":id"))) {
        const { status } = yield* bob(method, path.replace(":id", encodeURIComponent(id)).replace(/:\w+/g, "0"))
        expect([method, path, status]).toEqual([method, path, 403])
      }
      const run = { threadId: id, runId: "r", messages: [] }
      expect((yield* bob("POST", "/v1/agents/main/ag-ui", run)).status).toBe(403)
      expect((yield* bob("POST", "/v1/sessions", { id })).status).toBe(403)
      expect((yield* bob("POST", "/v1/verify", { sessionId: id })).status).toBe(403)
      expect((yield* ann("GET", `/v1/sessions/${encodeURIComponent(id)}`)).status).toBe(200)
    }
    expect((yield* bob("GET", "/v1/export")).status).toBe(403)
    expect((yield* bob("POST", "/v1/verify")).status).toBe(403)
    expect((yield* sessions.list()).sessions.map(({ id, seq }) => [id, seq])).toEqual(before)
  })
)

it.scopedLive("a list has full pages of the caller's own sessions, and no sign of others", () =>
  Effect.gen(function* () {
    const { bob, sessions } = yield* twoUsers
    for (let n = 0; n < 40; n++)
      yield* sessions.create({ id: `s${n}`, metadata: { owner: n % 7 === 3 ? "bob" : "ann" } })
    const first = (yield* bob("GET", "/v1/sessions?limit=3")).json
    const second = (yield* bob("GET", `/v1/sessions?limit=3&cursor=${first.next}`)).json
    expect([first, second].map((page) => page.sessions.map(({ id }) => id))).toEqual([
      ["s38", "s31", "s24"],
      ["s17", "s10", "s3"]
    ])
    expect(second.next).toBeUndefined()
    expect((yield* bob("GET", "/v1/sessions?limit=1&search=secret")).json).toEqual({ sessions: [] })
  })
)

it.scopedLive("a caller cannot claim another's metadata", () =>
  Effect.gen(function* () {
    const { ann, bob, sessions } = yield* twoUsers
    const metadata = { owner: "ann", kept: 1 }
    expect((yield* bob("POST", "/v1/sessions", { id: "s", metadata })).json.metadata).toEqual({ owner: "bob", kept: 1 })
    yield* bob("POST", "/v1/sessions/s/inputs", { id: "in", content: "hi", metadata })
    yield* sessions.wait("s", "in")
    const { text } = yield* bob("GET", "/v1/sessions/s/export")
    expect(text).not.toContain('"ann"')
    yield* sessions.delete("s")
    expect((yield* bob("POST", "/v1/import", text.replaceAll('"bob"', '"ann"'))).status).toBe(201)
    expect((yield* bob("GET", "/v1/sessions/s/export")).text).toBe(text)
    expect((yield* ann("GET", "/v1/sessions/s")).status).toBe(403)
  })
)

it.scopedLive("an import cannot tie a session to one outside the file", () =>
  Effect.gen(function* () {
    const { ann, bob, sessions, child } = yield* twoUsers
    const { text } = yield* ann("GET", `/v1/sessions/${encodeURIComponent(child.id)}/export`)
    const asChild = yield* bob("POST", "/v1/import", text.replaceAll(child.id, "intruder"))
    expect(asChild.json.message).toContain("tied to anns")

    const lines = (yield* ann("GET", "/v1/sessions/anns/export")).text.replaceAll('"anns"', '"intruder"').split("\n")
    const upToCall = lines.slice(0, lines.findIndex((line) => line.includes('"tool/call"')) + 1)
    const trailer = JSON.stringify({ end: true, sessions: 1, events: upToCall.length - 1 })
    expect((yield* bob("POST", "/v1/import", [...upToCall, trailer].join("\n"))).json.message).toContain(
      `tied to ${child.id}`
    )

    // A fork's copy of such ties is only history.
    yield* sessions.fork(child.id, { id: "fork" })
    const fork = yield* ann("GET", "/v1/sessions/fork/export")
    yield* sessions.delete("fork")
    expect((yield* bob("POST", "/v1/import", fork.text)).status).toBe(201)
    expect((yield* sessions.get("fork")).parentId).toBeUndefined()
  })
)

it.scopedLive("an import is judged by what the importer will read, however its lines are dressed up", () =>
  Effect.gen(function* () {
    const { bob, sessions } = yield* twoUsers
    const [header, trailer] = [
      { format: "rewake", version: 1 },
      { end: true, sessions: 1, events: 1 }
    ]
    const event = (type, data) => ({ sessionId: "x", seq: 0, time: 0, type, data })
    const outside = event("session/created", { agent: "main", directory: "/" })
    const parent = { sessionId: "anns", rootId: "anns", depth: 1, step: 1, index: 0 }
    for (const [lines, words] of [
      [[{ ...event("session/created", { agent: "main" }), ...header }, outside, trailer], "no root"],
      [[header, { ...outside, ["__proto__"]: { ignorable: true } }, trailer], "no root"],
      [
        [header, event("session/created", { agent: "main", parent }), { ...event("session/forked", {}), ...trailer }],
        "tied to anns"
      ],
      [
        [{ ...event("session/created", { agent: "main" }), ...header }, { ...outside, ignorable: true }, trailer],
        "no session/created"
      ]
    ]) {
      const { json } = yield* bob("POST", "/v1/import", lines.map((line) => JSON.stringify(line)).join("\n"))
      expect(json.message).toContain(words)
    }
    expect((yield* sessions.list()).sessions).toHaveLength(2)
  })
)

it.scopedLive("an action that is withheld cannot be had by another route", () =>
  Effect.gen(function* () {
    const { url, ann, sessions } = yield* twoUsers
    const without = (action) => caller(url, `ann,${action}`)
    const waiver = { content: "call deploy", approvals: "waive", resume: false }
    yield* ann("POST", "/v1/sessions", { id: "copy" })
    yield* sessions.prompt("copy", waiver)
    const { text } = yield* ann("GET", "/v1/sessions/copy/export")
    yield* sessions.delete("copy")
    yield* sessions.prompt("anns", { content: "call deploy" })
    const { approvals, seq } = yield* until(sessions.get("anns"), ({ state }) => state === "waiting")
    const [agUi, run] = ["/v1/agents/main/ag-ui", { threadId: "anns", runId: "r", messages: [] }]
    for (const [action, path, body] of [
      ["approve", "/v1/sessions/anns/inputs", waiver],
      ["approve", "/v1/sessions/anns/events", { type: "x", data: {}, input: waiver }],
      ["approve", "/v1/import", text],
      ["approve", agUi, { ...run, resume: [{ interruptId: approvals[0].id, status: "resolved", payload: true }] }],
      ["prompt", agUi, { ...run, messages: [{ id: "m", role: "user", content: "hi" }] }],
      ["create", agUi, { ...run, threadId: "new" }],
      ["create", "/v1/sessions/anns/fork", {}],
      ["create", "/v1/import", text],
      ["import", "/v1/import", text],
      ["prompt", "/v1/import", text],
      ["rewrite", "/v1/verify", { sessionId: "anns", rebuild: true }]
    ]) {
      expect([path, (yield* without(action)("POST", path, body)).json.message]).toEqual([
        path,
        expect.stringContaining(`"${action}"`)
      ])
    }
    expect((yield* sessions.get("anns")).seq).toBe(seq)
    expect((yield* sessions.list()).sessions).toHaveLength(2)
  })
)

it.scopedLive("an authorisation that throws refuses, and its error stays on the server", () =>
  Effect.gen(function* () {
    const allows = () => {
      throw new Error("a secret")
    }
    const { url, sessions } = yield* embed(() => Effect.succeed({ allows }))
    const { status, text } = yield* caller(url)("POST", "/v1/sessions")
    expect([status, text.includes("secret"), JSON.parse(text)._tag]).toEqual([500, false, "InternalError"])
    expect((yield* sessions.list()).sessions).toEqual([])
  }).pipe(Logger.withMinimumLogLevel(LogLevel.None))
)
