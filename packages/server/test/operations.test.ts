import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { caller, connect, embed, framesOf, turn, until } from "./harness.js"
import { twoTenants } from "./tenants.js"

const digest = { id: "daily/digest", cron: "0 9 * * *", timeZone: "Europe/Oslo", content: "Write the digest." }

/** The first frames of a subscription's stream that have an id. */
const read = (url, token, path, count, headers = {}) =>
  Effect.promise(async () => {
    const response = await fetch(`${url}/v1/subscriptions/${path}`, {
      headers: { authorization: `Bearer ${token}`, ...headers }
    })
    const frames = []
    for await (const { id, data } of framesOf(response)) {
      if (data !== undefined && frames.push({ id, ...JSON.parse(data) }) === count) break
    }
    return frames
  })

it.scopedLive("a tenant sets, lists and removes its own schedules", () =>
  Effect.gen(function* () {
    const { url, as, acme, zeta, operator, sessions } = yield* twoTenants()
    const { schedules } = yield* connect(url, "acme")
    const path = { id: "acme" }
    yield* schedules.set({ path, payload: { ...digest, ifBusy: "skip", metadata: { from: "zeta" } } })
    yield* sessions.schedule("zeta", digest)
    expect(yield* schedules.list({ urlParams: {} })).toMatchObject([
      { sessionId: "acme", id: digest.id, cron: digest.cron, ifBusy: "skip", metadata: { from: "acme" } }
    ])
    expect((yield* operator("GET", "/v1/schedules")).json).toHaveLength(2)
    expect((yield* operator("GET", "/v1/schedules?labels=tenant:zeta")).json).toMatchObject([
      { sessionId: "zeta", ifBusy: "queue" }
    ])
    expect((yield* as("acme,read")("GET", "/v1/schedules")).json).toEqual([])
    expect((yield* zeta("GET", "/v1/schedules?sessionId=acme")).status).toBe(404)
    expect((yield* zeta("GET", "/v1/schedules?labels=tenant:acme")).status).toBe(403)

    const route = "/v1/sessions/acme/schedules"
    expect((yield* acme("POST", route, { ...digest, cron: "often" })).json).toMatchObject({ path: "cron" })
    expect((yield* acme("POST", route, { ...digest, ifBusy: "wait" })).status).toBe(400)
    expect((yield* as("acme,prompt")("POST", route, digest)).status).toBe(403)
    expect((yield* as("acme,approve")("POST", route, { ...digest, approvals: "waive" })).status).toBe(403)
    yield* schedules.remove({ path: { ...path, scheduleId: digest.id } })
    expect(yield* sessions.schedules()).toMatchObject([{ sessionId: "zeta" }])
  })
)

it.scopedLive("a subscription's stream has only the tenant's events, and resumes from Last-Event-ID or after", () =>
  Effect.gen(function* () {
    const { url, sessions } = yield* twoTenants()
    for (const id of ["zeta", "acme", "zeta", "acme"]) yield* turn(sessions, id, "hi")
    const path = "crm/events?types=turn/end&from=start"
    const [first, second] = yield* read(url, "acme", path, 2)
    for (const { id, position, event } of [first, second])
      expect([id, event.sessionId, event.type]).toEqual([String(position), "acme", "turn/end"])
    expect(yield* read(url, "acme", `${path}&after=0`, 1, { "last-event-id": first.id })).toEqual([second])

    const beyond = fetch(`${url}/v1/subscriptions/${path}&after=99`, { headers: { authorization: "Bearer acme" } })
    expect((yield* Effect.promise(() => beyond)).status).toBe(400)

    yield* turn(sessions, "acme", "while nobody listens")
    const api = yield* connect(url, "acme")
    const rest = api.feed({ name: "crm", types: ["turn/end"], after: first.position })
    const [again, third] = yield* Stream.runCollect(Stream.take(rest, 2))
    expect([again.position, third.event.seq]).toEqual([second.position, (yield* sessions.get("acme")).seq])
    const foreign = api.feed({ name: "crm", labels: { tenant: "zeta" } })
    expect((yield* Effect.flip(Stream.runDrain(foreign)))._tag).toBe("Forbidden")
  })
)

it.scopedLive("tenants that pick one name have a subscription each, and see and remove only their own", () =>
  Effect.gen(function* () {
    const { url, acme, zeta, operator, sessions } = yield* twoTenants()
    for (const tenant of ["acme", "zeta"])
      expect(yield* read(url, tenant, "crm/events?from=start", 1)).toMatchObject([{ event: { sessionId: tenant } }])
    const stored = (yield* operator("GET", "/v1/subscriptions")).json
    expect(stored).toHaveLength(2)
    for (const { name } of stored) yield* zeta("DELETE", `/v1/subscriptions/${encodeURIComponent(name)}`)
    expect((yield* zeta("GET", "/v1/subscriptions")).json).toMatchObject([{ name: "crm" }])
    yield* (yield* connect(url, "zeta")).subscriptions.remove({ path: { name: "crm" } })
    expect((yield* zeta("GET", "/v1/subscriptions")).json).toEqual([])
    const own = (yield* acme("GET", "/v1/subscriptions")).json
    expect(own).toMatchObject([{ name: "crm", labels: { tenant: "acme" } }])
    yield* turn(sessions, "zeta", "This adds nothing to acme's lag")
    expect((yield* acme("GET", "/v1/subscriptions")).json).toEqual(own)
  })
)

it.scopedLive("a feed refuses a position that it never had, and ends for good when its subscription is removed", () =>
  Effect.gen(function* () {
    const api = yield* connect((yield* twoTenants()).url, "acme")
    const ahead = yield* Effect.flip(Stream.runDrain(api.feed({ name: "ahead", after: 99 })))
    expect(ahead).toMatchObject({ _tag: "InvalidArgument", path: "after" })
    yield* Stream.runForEach(api.feed({ name: "crm", from: "start" }), () =>
      api.subscriptions.remove({ path: { name: "crm" } })
    )
    expect((yield* api.subscriptions.list()).map(({ name }) => name)).not.toContain("crm")
  })
)

it.scopedLive("a subscription's stream leaves out the sessions that the caller may not read", () =>
  Effect.gen(function* () {
    const permissions = { grants: ["subscribe"], allows: ({ session }) => session.id === "open" }
    const { url, sessions } = yield* embed(() => Effect.succeed(permissions))
    for (const id of ["secret", "open"]) yield* sessions.create({ id })
    expect(yield* read(url, "", "all/events?from=start", 1)).toMatchObject([{ event: { sessionId: "open" } }])
  })
)

it.scopedLive("pruning reaches only the tenant's sessions, and a dry run none", () =>
  Effect.gen(function* () {
    const { url, as, acme, operator, sessions } = yield* twoTenants()
    const { updatedAt } = yield* sessions.get("zeta")
    yield* until(Effect.sync(Date.now), (now) => now > updatedAt + 1)
    const api = yield* connect(url, "acme")
    const left = Effect.map(sessions.list(), (page) => page.sessions.map(({ id }) => id))
    expect(yield* api.sessions.prune({ payload: { olderThan: "30 days" } })).toMatchObject({ sessions: 0 })
    expect(yield* api.sessions.prune({ payload: { olderThan: 1, dryRun: true } })).toMatchObject({ sessions: 1 })
    expect((yield* acme("POST", "/v1/prune", { olderThan: 1, labels: { tenant: "zeta" } })).status).toBe(403)
    expect((yield* as("acme,delete")("POST", "/v1/prune", { olderThan: 1 })).status).toBe(403)
    for (const body of [{}, { olderThan: "a month" }, { olderThan: "-1 days" }, { olderThan: -1 }, { olderThan: null }])
      expect([body, (yield* acme("POST", "/v1/prune", body)).json.path]).toEqual([body, "olderThan"])
    expect((yield* operator("POST", "/v1/prune", '{"olderThan":1,"labels":{"__proto__":"x"}}')).status).toBe(400)
    expect(yield* left).toEqual(["zeta", "acme"])
    yield* api.sessions.prune({ payload: { olderThan: 1 } })
    expect(yield* left).toEqual(["zeta"])
  })
)

it.scopedLive("schedules, subscriptions and pruning each need their power", () =>
  Effect.gen(function* () {
    const { url, sessions } = yield* embed(() => Effect.succeed({ allows: () => true }))
    yield* sessions.create({ id: "s" })
    for (const [power, method, path, body] of [
      ["schedule", "POST", "/v1/sessions/s/schedules", digest],
      ["schedule", "GET", "/v1/schedules"],
      ["schedule", "GET", "/v1/schedules?sessionId=s"],
      ["schedule", "DELETE", "/v1/sessions/s/schedules/digest"],
      ["subscribe", "GET", "/v1/subscriptions"],
      ["subscribe", "GET", "/v1/subscriptions/crm/events"],
      ["subscribe", "DELETE", "/v1/subscriptions/crm"],
      ["prune", "POST", "/v1/prune", { olderThan: 1 }]
    ]) {
      const { status, json } = yield* caller(url)(method, path, body)
      expect([path, status, json.message]).toEqual([path, 403, expect.stringContaining(`"${power}"`)])
    }
  })
)
