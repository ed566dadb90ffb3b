// The whole API as a function from a Request to a Response.
import { expect, it } from "@effect/vitest"
import { Context, Effect, Stream } from "effect"
import { Sessions } from "rewake"
import { Server } from "rewake/server"
import { folder, runtime } from "./harness.js"

const authorize = ({ headers }) =>
  headers.get("cookie") && { labels: { tenant: headers.get("cookie") }, allows: () => true }

const mounted = (options) =>
  Effect.gen(function* () {
    const services = yield* runtime()
    const handle = yield* Effect.provide(Server.handler({ authorize, path: "/agents", ...options }), services)
    const send = (cookie, method, path, body) =>
      Effect.promise(async () => {
        const init = { method, headers: { cookie }, body: typeof body === "object" ? JSON.stringify(body) : body }
        const response = await handle(new Request(`http://app.test${path}`, init))
        return { status: response.status, json: await response.json().catch(() => undefined) }
      })
    return { send, sessions: Context.get(services, Sessions) }
  })

it.scopedLive("it serves each tenant its own sessions below its path, in that tenant's directory", () =>
  Effect.gen(function* () {
    const root = yield* folder
    const { send, sessions } = yield* mounted({ root })
    yield* send("acme", "POST", "/agents/v1/sessions", { id: "s" })
    expect((yield* sessions.get("s")).directory).toBe(Server.tenantDirectory(root, { tenant: "acme" }))
    for (const [user, path, status] of [
      ["acme", "/agents/v1/sessions/s", 200],
      ["zeta", "/agents/v1/sessions/s", 404],
      ["", "/agents/v1/sessions/s", 401],
      ["acme", "/v1/sessions/s", 404]
    ])
      expect([user, path, (yield* send(user, "GET", path)).status]).toEqual([user, path, status])
  })
)

it.scopedLive("a fork or an import makes no session of an agent that the server doesn't serve", () =>
  Effect.gen(function* () {
    const { send, sessions } = yield* mounted({ agents: ["main"] })
    const refused = { status: 403, json: { detail: "This server makes no sessions of the agent helper." } }
    yield* sessions.create({ id: "h", agent: "helper", labels: { tenant: "acme" } })
    expect(yield* send("acme", "POST", "/agents/v1/sessions/h/fork", {})).toMatchObject(refused)
    const exported = yield* Stream.mkString(sessions.export("h"))
    yield* sessions.delete("h")
    expect(yield* send("acme", "POST", "/agents/v1/import", exported)).toMatchObject(refused)
    expect((yield* sessions.list()).sessions).toEqual([])
  })
)

it.scopedLive("a stream ends when its request is aborted, even if nobody cancels its body", () =>
  Effect.gen(function* () {
    const services = yield* runtime()
    const handle = yield* Effect.provide(Server.handler({ authorize }), services)
    yield* Context.get(services, Sessions).create({ id: "s", labels: { tenant: "acme" } })
    const client = new AbortController()
    const init = { headers: { cookie: "acme" }, signal: client.signal }
    const response = yield* Effect.promise(() => handle(new Request("http://app.test/v1/sessions/s/events", init)))
    client.abort()
    expect(yield* Effect.promise(() => response.text())).toContain(": keep-alive")
  })
)
