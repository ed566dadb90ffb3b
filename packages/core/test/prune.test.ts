import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream, TestClock } from "effect"
import { Agent } from "rewake"
import { call, eventually, replies, start, tool } from "./harness.js"

const yearly = { id: "digest", cron: "0 9 1 12 *", timeZone: "UTC", content: "Write the digest." }

describe("prune", () => {
  it.scoped("removes old sessions, but none that has work, a schedule or an undelivered event", () =>
    Effect.gen(function* () {
      const runtime = yield* start({
        tools: [tool("pay", undefined, { approval: true })],
        script: replies(call("pay"))
      })
      const { sessions } = runtime
      for (let n = 0; n < 40; n++)
        yield* sessions.create({ id: `old-${n}`, labels: { tenant: n < 20 ? "acme" : "zeta" } })
      yield* runtime.send("Pay", {}, "waiting")
      yield* runtime.until("approval/requested", 1, "waiting")
      yield* runtime.send("Later", { resume: false }, "queued")
      yield* sessions.create({ id: "scheduled" })
      yield* sessions.schedule("scheduled", yearly)
      const feed = sessions.feed({ name: "crm", labels: { tenant: "owed" } })
      const reader = yield* Effect.fork(Stream.runDrain(feed))
      yield* eventually(sessions.subscriptions(), (all) => all.length > 0)
      yield* Fiber.interrupt(reader)
      yield* sessions.create({ id: "owed", labels: { tenant: "owed" } })
      yield* TestClock.adjust("31 days")
      yield* sessions.create({ id: "new" })

      const olderThan = "30 days"
      expect(yield* sessions.prune({ olderThan, dryRun: true })).toEqual({ sessions: 40 })
      expect(yield* sessions.prune({ olderThan, labels: { tenant: "acme" } })).toEqual({ sessions: 20 })
      expect(yield* sessions.prune({ olderThan })).toEqual({ sessions: 20 })
      expect((yield* sessions.list()).sessions.map(({ id }) => id)).toEqual([
        "new",
        "owed",
        "scheduled",
        "queued",
        "waiting"
      ])
      for (const wrong of [undefined, -1, "-3 days", "soon", Number.NaN])
        expect(yield* Effect.flip(sessions.prune({ olderThan: wrong }))).toMatchObject({ path: "olderThan" })
    })
  )

  it.scoped("removes a session with its subagents, and only once none of them has to stay", () =>
    Effect.gen(function* () {
      const helper = Agent.asTool(Agent.make({ name: "helper", model: "test:helper" }), { description: "Helps." })
      const delegate = replies(call({ name: "helper", input: { prompt: "Help." } }))
      const script = (request) => (request.model === "test:helper" ? { text: "Helped." } : delegate(request))
      const { sessions, sql, ask } = yield* start({ tools: [helper], script })
      yield* ask("Go")
      const [child] = (yield* sessions.list({ parentId: "s" })).sessions
      yield* sessions.schedule(child.id, yearly)
      yield* TestClock.adjust("2 days")
      expect(yield* sessions.prune({ olderThan: "1 day" })).toEqual({ sessions: 0 })
      yield* sessions.unschedule(child.id, yearly.id)
      expect(yield* sessions.prune({ olderThan: "1 day" })).toEqual({ sessions: 2 })
      expect(yield* sql`SELECT 1 FROM rewake_events`).toEqual([])
    })
  )
})
