import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { gate } from "../../core/test/harness.js"
import { caller, embed, turn } from "./harness.js"
import { twoTenants } from "./tenants.js"

it.scopedLive.each([
  ["GET", "events?follow=false"],
  ["GET", "export"],
  ["GET", "messages"],
  ["POST", "fork"],
  ["POST", "clear"],
  ["DELETE", ""]
])("%s %s never reaches a session that took the id while the caller was being authorised", ([method, route]) =>
  Effect.gen(function* () {
    const checking = gate()
    const { url, sessions } = yield* embed(() =>
      Effect.succeed({ labels: { tenant: "acme" }, allows: () => Effect.as(checking.pass, true) })
    )
    yield* sessions.create({ id: "s", labels: { tenant: "acme" } })
    const takeOver = Effect.all([
      checking.reached,
      sessions.delete("s"),
      sessions.create({ id: "s", labels: { tenant: "zeta" } }),
      turn(sessions, "s", "SECRET"),
      checking.open
    ])
    const asking = Effect.exit(
      caller(url, "acme")(method, `/v1/sessions/s${route && "/"}${route}`, method === "POST" ? {} : undefined)
    )
    const [response] = yield* Effect.all([asking, takeOver], { concurrency: 2 })
    expect(JSON.stringify(response)).not.toContain("SECRET")
    expect([
      (yield* sessions.list()).sessions.length,
      (yield* sessions.messages("s", { view: "context" })).length
    ]).toEqual([1, 2])
  })
)

it.scopedLive("an export has, and an import may have, only the parts that the caller has the power for", () =>
  Effect.gen(function* () {
    const { as, sessions } = yield* twoTenants()
    yield* turn(sessions, "acme", "hi")
    yield* sessions.schedule("acme", {
      id: "yearly",
      cron: "0 0 1 1 *",
      timeZone: "UTC",
      content: "Hi",
      approvals: "waive"
    })
    const partsIn = ({ text }) => text.split("\n").flatMap((line) => (line && JSON.parse(line).part) || [])
    expect(partsIn(yield* as("operator")("GET", "/v1/export"))).toEqual(["schedules", "usage"])
    expect(partsIn(yield* as("operator,usage")("GET", "/v1/export"))).toEqual(["schedules"])
    expect(partsIn(yield* as("acme,schedule")("GET", "/v1/sessions/acme/export"))).toEqual([])

    const own = (yield* as("acme")("GET", "/v1/sessions/acme/export")).text
    yield* sessions.delete("zeta")
    const withBills = yield* Stream.mkString(sessions.export({ all: true }))
    yield* sessions.delete("acme")
    for (const [token, file, status] of [
      ["acme", withBills, 403],
      ["acme,schedule", own, 403],
      ["acme,approve", own, 403],
      ["acme", own, 201]
    ])
      expect([token, (yield* as(token)("POST", "/v1/import", file)).status]).toEqual([token, status])
    expect(yield* sessions.schedules()).toMatchObject([{ id: "yearly", metadata: { from: "acme" } }])
  })
)
