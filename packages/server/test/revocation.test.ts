// A response that may stay open for days ends with its caller's access.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Unauthorized } from "rewake/server"
import { embed, until } from "./harness.js"

const streams = ["/v1/sessions/c/events", "/v1/subscriptions/feed/events", "/v1/agents/main/chat/c/live"]
const results = ["result", "result-or-waits", "final-result", "final-result-or-waits"].map(
  (route) => `/v1/sessions/c/inputs/q/${route}`
)

it.scopedLive.each([
  ["its token is withdrawn", new Unauthorized({ detail: "Sign in." }), 401],
  ["it loses its rights", Effect.succeed({ allows: () => false }), 403],
  [
    "it moves to another tenant",
    Effect.succeed({ allows: () => true, grants: ["subscribe"], labels: { tenant: "b" } }),
    401
  ],
  ["its check gives no answer", Effect.never, 401]
])("streams and waits for a result stay open while their caller is allowed, and end when %s", ([, revoked, status]) =>
  Effect.gen(function* () {
    const checks = new Map([...streams, ...results].map((path) => [path, 0]))
    let [isRevoked, ended] = [false, 0]
    const authenticate = ({ headers }) => {
      checks.set(headers["x-path"], checks.get(headers["x-path"]) + 1)
      return isRevoked ? revoked : Effect.succeed({ allows: () => true, grants: ["subscribe"] })
    }
    const { url, sessions } = yield* embed(authenticate, { keepAlive: 5 })
    yield* sessions.create({ id: "c" })
    yield* sessions.prompt("c", { id: "q", content: "Later.", resume: false })
    const statuses = [...checks.keys()].map(async (path) => {
      const response = await fetch(url + path, { headers: { "x-path": path } })
      await response.text()
      ended++
      return response.status
    })
    yield* until(
      Effect.sync(() => Math.min(...checks.values())),
      (count) => count > 3
    )
    expect(ended).toBe(0)
    isRevoked = true
    expect(yield* Effect.promise(() => Promise.all(statuses))).toEqual([
      ...streams.map(() => 200),
      ...results.map(() => status)
    ])
  })
)

const posts = {
  chat: { id: "c", messages: [{ id: "m", role: "user", parts: [{ type: "text", text: "Go." }] }] },
  "ag-ui": { threadId: "c", runId: "r", messages: [{ id: "m", role: "user", content: "Go." }] }
}

it.scopedLive.each(
  Object.keys(posts).flatMap((route) => [
    [
      route,
      "at once if its caller loses its rights",
      Effect.succeed({ allows: () => false }),
      1,
      "lack the permission"
    ],
    [
      route,
      "at once if its caller changes tenant",
      Effect.succeed({ allows: () => true, labels: { tenant: "b" } }),
      1,
      "does not exist"
    ],
    [route, "ten checks after its check begins to throw", Effect.die("Expired."), 10, "could not be renewed"],
    [route, "ten checks after its token expires", new Unauthorized({ detail: "Sign in." }), 10, "Sign in."]
  ])
)("an answer over %s ends %s, and its turn goes on", ([route, , revoked, checksLeft, words]) =>
  Effect.gen(function* () {
    let [isRevoked, checks, refused] = [false, 0, 0]
    const authenticate = () => {
      if (isRevoked) refused++
      else checks++
      // Lapses that don't follow each other never add up.
      const hasLapsed = checks < 24 && checks % 2 === 0
      if (isRevoked) return revoked
      return hasLapsed ? new Unauthorized({ detail: "Try again." }) : Effect.succeed({ allows: () => true })
    }
    const { url, sessions } = yield* embed(authenticate, { keepAlive: 5 }, () => Effect.never)
    const body = JSON.stringify(posts[route])
    const headers = { "content-type": "application/json" }
    const text = fetch(`${url}/v1/agents/main/${route}`, { method: "POST", headers, body }).then((sent) => sent.text())
    yield* until(
      Effect.sync(() => checks),
      (count) => count > 24
    )
    isRevoked = true
    expect(yield* Effect.promise(() => text)).toContain(words)
    expect([refused, (yield* sessions.get("c")).state]).toEqual([checksLeft, "running"])
  })
)
