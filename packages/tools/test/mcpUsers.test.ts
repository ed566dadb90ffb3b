import { existsSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Logger, LogLevel, Queue, TestClock } from "effect"
import { Mcp } from "rewake/tools/mcp"
import { call, eventually, said, start } from "../../core/test/harness.js"
import { invoke, until, workspace } from "./harness.js"
import { saying, service } from "./mcpService.js"

/** Calls the tool that the prompt names, and answers with its result. */
const script = (request) => {
  const last = said(request).at(-1)
  if (request.messages.at(-1).role === "tool") return { text: said(request, "tool").at(-1) }
  return last === "?" ? { text: request.tools.map(({ name }) => name).join() } : call(last)
}
const using = ({ url }, options = {}, more = {}) =>
  start({ script, extensions: [Mcp.http({ name: "crm", url, ...options })], ...more }).pipe(
    Effect.tap(({ sessions }) => sessions.create({ id: "s" })),
    Logger.withMinimumLogLevel(LogLevel.Error)
  )
const answer = (t, prompt, id = "s") =>
  Effect.map(Effect.flatMap(t.sessions.prompt(id, { content: prompt }), t.wait), ({ text }) => text)
const as = (t, user, id = user) => t.sessions.create({ id, labels: { user } })
const waitOf = (t, id) =>
  Effect.map(
    eventually(t.sessions.get(id), ({ state }) => state === "waiting"),
    ({ waits }) => waits[0]
  )

describe("in production", () => {
  it.scopedLive("a server that is down costs only its own tools, until it is back", () =>
    Effect.gen(function* () {
      const server = Object.assign(yield* service(), { isDown: true })
      const t = yield* using(server)
      expect(yield* answer(t, "?")).toBe("")
      expect(t.requests[0].system).toContain("crm can't be reached")
      server.isDown = false
      yield* eventually(answer(t, "?"), (names) => names === "work")
    })
  )

  it.scopedLive.each([400, 404, 410, 422])("a session that is dead with the status %s is replaced", (deadStatus) =>
    Effect.gen(function* () {
      const server = Object.assign(yield* service(), { deadStatus })
      const t = yield* using(server)
      server.sessions.clear()
      expect([yield* answer(t, "work"), server.sent("tools/call").length]).toEqual(["work for undefined", 1])
    })
  )

  it.scopedLive("a change of the list is followed, and no change leaves the request's head as it was", () =>
    Effect.gen(function* () {
      const changing = (_, { push }) => push({ method: "notifications/tools/list_changed" }) && saying("ok")
      const server = yield* service({ "tools/call": changing })
      const t = yield* using(server)
      yield* answer(t, "work")
      expect([server.sent("tools/list").length, (yield* t.events("request/header")).length]).toEqual([2, 1])
      server.tools = [{ name: "more" }]
      yield* answer(t, "work")
      expect(yield* answer(t, "?")).toBe("more")
    })
  )

  it.scoped.each([
    [{}, true],
    [{ approval: ["look"] }, true],
    [{ approval: false }, false],
    [{ withoutApproval: ["wipe"] }, false]
  ])("with %j, that a destructive tool needs approval is %s", ([options, needed]) =>
    Effect.gen(function* () {
      const tools = [{ name: "look" }, { name: "wipe", annotations: { destructiveHint: true } }]
      const { url } = Object.assign(yield* service(), { tools })
      expect((yield* Mcp.http({ name: "crm", url, ...options }).setup).tools[1].approval).toBe(needed)
    })
  )

  it.scoped("progress extends a call's time, up to its total", () =>
    Effect.gen(function* () {
      let report = () => {}
      const working = ({ _meta: { progressToken } }, { push }) => {
        report = () => push({ method: "notifications/progress", params: { progressToken, progress: 1 } })
        return new Promise(() => report())
      }
      const { url } = yield* service({ "tools/call": working })
      const { tools } = yield* Mcp.http({ name: "crm", url, timeout: "1 minute", totalTimeout: "3 minutes" }).setup
      const lines = yield* Queue.unbounded()
      const fiber = yield* Effect.fork(
        invoke(tools[0], {}, workspace().call({ progress: (line) => lines.offer(line) }))
      )
      for (let round = 0; round < 4; round++)
        yield* Effect.all([lines.take, TestClock.adjust("50 seconds"), Effect.sync(() => report())])
      expect((yield* Fiber.join(fiber)).error.detail).toContain("timed out after 180 s")
    })
  )
})

describe("with headers for each user", () => {
  it.scopedLive("each has a connection of their own, within the bound, and a refused token is asked for again", () =>
    Effect.gen(function* () {
      const server = yield* service({}, { needsToken: true })
      const headers = ({ labels: { user }, isRefused }) => ({ authorization: `Bearer hush-${user}-${isRefused}` })
      for (const user of "abc") server.tokens.set(`hush-${user}-${user === "c"}`, user)
      const t = yield* using(server, { headers, maxConnections: 2 })
      yield* Effect.forEach("abc", (user) => as(t, user))
      const answers = yield* Effect.forEach("abc", (user) => answer(t, "work", user), { concurrency: 3 })
      expect(answers).toEqual(["work for a", "work for b", "work for c"])
      const owners = new Map(server.seen.flatMap(({ session, user }) => (session ? [[session, user]] : [])))
      expect(server.seen.filter(({ session, user }) => session && owners.get(session) !== user)).toEqual([])
      yield* eventually(
        Effect.sync(() => server.sessions.size),
        (open) => open <= 2
      )
      expect(JSON.stringify(yield* t.log("c"))).not.toContain("hush")
    })
  )

  it.scopedLive("a session that lacks a label of `per` gets no tools", () =>
    Effect.gen(function* () {
      const server = yield* service()
      const t = yield* using(server, { headers: () => ({}), per: ["user"] })
      expect([yield* answer(t, "?"), server.seen]).toEqual(["", []])
    })
  )
})

describe("with OAuth", () => {
  const setUp = Effect.gen(function* () {
    const server = yield* service({}, { needsToken: true })
    const options = { oauth: { redirectUrl: "http://localhost/back", store: new Map() } }
    const t = yield* using(server, options)
    yield* Effect.all([as(t, "a"), as(t, "b")])
    const receipt = yield* t.sessions.prompt("a", { content: "crm_sign_in" })
    const back = (runtime, url, id = Mcp.sessionOf(url), labels = { user: id }) =>
      runtime.sessions.command(id, "crm/signed-in", { url, labels })
    return { server, options, t, receipt, back, page: (yield* waitOf(t, "a")).url }
  })

  it.scopedLive("signing in is a wait that outlives a crash, is for one user, and leaves no secret in the log", () =>
    Effect.gen(function* () {
      const { server, options, t, receipt, back, page } = yield* setUp
      yield* t.crash
      const next = yield* using(server, options, { location: t.location })
      yield* back(next, server.signIn(page, "a"))
      expect((yield* next.wait(receipt)).text).toContain("is signed in")
      expect(yield* answer(next, "work", "a")).toBe("work for a")
      server.tokens.clear()
      expect([yield* answer(next, "work", "a"), yield* answer(next, "?", "b")]).toEqual(["work for a", "crm_sign_in"])
      expect(JSON.stringify(yield* next.log("a"))).not.toContain("hush")
    })
  )

  it.scopedLive("a call that finds its user signed out waits for a sign-in, and is then sent", () =>
    Effect.gen(function* () {
      const { server, options, t, receipt, back, page } = yield* setUp
      yield* Effect.zipRight(back(t, server.signIn(page, "a")), t.wait(receipt))
      for (const key of options.oauth.store.keys()) if (key.endsWith("tokens")) options.oauth.store.delete(key)
      const second = yield* t.sessions.prompt("a", { content: "work" })
      yield* back(t, server.signIn((yield* waitOf(t, "a")).url, "a"))
      expect([(yield* t.wait(second)).text, server.sent("tools/call").length]).toEqual(["work for a", 1])
    })
  )

  it.scopedLive("calls that find their token expired together share one refresh", () =>
    Effect.gen(function* () {
      const { server, t, receipt, back, page } = yield* setUp
      yield* Effect.zipRight(back(t, server.signIn(page, "a")), t.wait(receipt))
      yield* Effect.forEach("xyz", (id) => as(t, "a", id))
      server.tokens.clear()
      const answers = yield* Effect.forEach("xyz", (id) => answer(t, "work", id), { concurrency: 3 })
      expect([new Set(answers), server.tokens.size]).toEqual([new Set(["work for a"]), 1])
    })
  )

  it.scopedLive("an answer to the wait is no sign-in", () =>
    Effect.gen(function* () {
      const { t, receipt } = yield* setUp
      yield* t.sessions.answer("a", (yield* waitOf(t, "a")).key, "done")
      expect((yield* t.wait(receipt)).text).toContain("did not sign in")
    })
  )

  it.scopedLive("an address counts only for its own session and once, and a refusal ends the wait", () =>
    Effect.gen(function* () {
      const { server, t, receipt, back, page } = yield* setUp
      const url = server.signIn(page, "a")
      expect((yield* Effect.flip(back(t, url, "b"))).message).toContain("no such sign-in")
      for (const victim of [{ user: "b" }, {}])
        expect((yield* Effect.flip(back(t, url, "a", victim))).message).toContain("somebody else's")
      expect(yield* back(t, url.replace(/code=.*/, "error=access_denied"))).toEqual({ signedIn: false })
      expect((yield* t.wait(receipt)).text).toContain("did not sign in")
      expect((yield* Effect.flip(back(t, url))).message).toContain("no such sign-in")
    })
  )
})

const requestedSchema = {
  type: "object",
  properties: { seat: { type: "string" }, bags: { type: "number", default: 1 } },
  required: ["seat"]
}
const question = { message: "Which seat?", requestedSchema }
const asking = { q: { method: "elicitation/create", params: question } }
const booked = ({ action, content }) => saying(`${action} ${JSON.stringify(content)}`)
const accepted = 'accept {"bags":1,"seat":"2A"}'

describe("a server's question", () => {
  const modern = ({ inputResponses, requestState }) =>
    requestState === "state"
      ? booked(inputResponses.q)
      : { resultType: "input_required", inputRequests: asking, requestState: "state" }
  const older = async (_, { ask }) => booked(await ask(question))

  it.scopedLive.each([
    ["of revision 2026-07-28 outlives a crash", { call: modern, isModern: true, crashes: true }, accepted, 2],
    ["of an older one is answered on its connection", { call: older }, accepted, 1],
    ["can be declined", { call: older, failed: true }, "decline undefined", 1],
    ["of an older one is in doubt after a crash", { call: older, crashes: true }, "outcome is unknown", 1],
    [
      "of an older one is asked only once if its tool may run again",
      { call: older, crashes: true, safeToReplay: true },
      accepted,
      2
    ]
  ])("%s", ([, { call, isModern, crashes, failed, safeToReplay }, result, calls]) =>
    Effect.gen(function* () {
      const server = yield* service({ "tools/call": call }, { isModern })
      let t = yield* using(server, { safeToReplay })
      const receipt = yield* t.send("work")
      const wait = yield* waitOf(t, "s")
      expect(wait.question).toBe("The MCP server crm asks: Which seat?")
      if (crashes) t = yield* Effect.zipRight(t.crash, using(server, { safeToReplay }, { location: t.location }))
      expect((yield* Effect.flip(t.sessions.answer("s", wait.key, { seat: 1 }))).message).toContain("seat")
      yield* t.sessions.answer("s", wait.key, failed ? "No." : { seat: "2A" }, { failed })
      expect((yield* t.wait(receipt)).text).toContain(result)
      expect([server.sent("tools/call").length, (yield* t.sessions.verify()).problems]).toEqual([calls, []])
    })
  )

  it.scopedLive("keeps no other user from a connection", () =>
    Effect.gen(function* () {
      const t = yield* using(yield* service({ "tools/call": older }), { headers: () => ({}), maxConnections: 1 })
      yield* Effect.all([t.send("work"), waitOf(t, "s"), as(t, "b")])
      expect(yield* answer(t, "?", "b")).toBe("work")
    })
  )

  it.scopedLive("that names no call is refused if it may be for one that another session gave up", () =>
    Effect.gen(function* () {
      const args = [fileURLToPath(new URL("fixtures/server.mjs", import.meta.url)), "ask"]
      const { directory, text, path } = workspace()
      const t = yield* start({
        script,
        extensions: [Mcp.stdio({ name: "crm", command: process.execPath, args, directory })]
      })
      const receipt = yield* t.send("hang")
      yield* Effect.promise(() => until(() => existsSync(path("calls")) && text("calls").includes("hang")))
      yield* Effect.all([t.sessions.interrupt("s"), t.wait(receipt), as(t, "b")])
      expect(yield* answer(t, "ask", "b")).toContain("can't tell which of its users")
      yield* t.sessions.prompt("b", { content: "ask" })
      expect((yield* waitOf(t, "b")).question).toContain("Well?")
    })
  )

  it.scopedLive("goes to its own session, when two share a connection", () =>
    Effect.gen(function* () {
      const t = yield* using(yield* service({ "tools/call": older }))
      const receipts = yield* Effect.forEach("ab", (id) => t.send("work", {}, id))
      const waits = yield* Effect.forEach("ab", (id) => waitOf(t, id))
      for (const { sessionId, key } of waits.toReversed()) yield* t.sessions.answer(sessionId, key, { seat: sessionId })
      expect((yield* Effect.forEach(receipts, t.wait)).map(({ text }) => text.at(-3))).toEqual(["a", "b"])
    })
  )
})

describe("a server's task", () => {
  const setUp = (isModern) =>
    Effect.gen(function* () {
      const job = { taskId: "t1", status: "working", pollIntervalMs: 10, pollInterval: 10 }
      const finish = (result) =>
        Object.assign(job, { status: "completed", inputRequests: undefined }, isModern && { result })
      const methods = {
        "tools/call": () => (isModern ? { resultType: "task", ...job } : { task: job }),
        "tasks/get": () => job,
        "tasks/result": () => saying("built"),
        "tasks/update": ({ inputResponses }) => finish(booked(inputResponses.q)) && {},
        "tasks/cancel": () => ({})
      }
      const server = yield* service(methods, { isModern })
      server.tools = [{ name: "work", execution: { taskSupport: "required" } }]
      const t = yield* using(server)
      const receipt = yield* t.send("work")
      yield* t.until("durable/parked")
      return { job, finish, server, t, receipt }
    })

  it.scopedLive.each([true, false])(
    "outlives a crash and an outage, and is begun once (newest revision: %s)",
    (isModern) =>
      Effect.gen(function* () {
        const { finish, server, t, receipt } = yield* setUp(isModern)
        server.isDown = true
        yield* Effect.zipRight(t.until("durable/parked", 3), t.crash)
        server.isDown = false
        finish(saying("built"))
        const next = yield* using(server, {}, { location: t.location })
        expect([(yield* next.wait(receipt)).text, server.sent("tools/call").length]).toEqual(["built", 1])
      })
  )

  it.scopedLive("can ask a question", () =>
    Effect.gen(function* () {
      const { job, t, receipt } = yield* setUp(true)
      Object.assign(job, { status: "input_required", inputRequests: asking })
      const { waits } = yield* eventually(t.sessions.get("s"), ({ waits }) => waits[0]?.question !== undefined)
      yield* t.sessions.answer("s", waits[0].key, { seat: "2A" })
      expect((yield* t.wait(receipt)).text).toBe(accepted)
    })
  )

  it.scopedLive.each(["interrupt", "delete"])("is cancelled on the server at the session's %s", (act) =>
    Effect.gen(function* () {
      const { server, t } = yield* setUp(true)
      yield* t.sessions[act]("s")
      const cancels = yield* eventually(
        Effect.sync(() => server.sent("tasks/cancel")),
        (sent) => sent.length > 0
      )
      expect(cancels).toMatchObject([{ params: { taskId: "t1" } }])
    })
  )
})
