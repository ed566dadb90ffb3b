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
