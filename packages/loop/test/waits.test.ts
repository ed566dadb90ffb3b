import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Sessions, Tool } from "rewake"
import { Loop } from "rewake/loop"
import { location, project, runtime } from "./harness.js"

const tools = [
  Tool.durable({ name: "nap", description: "Sleep.", execute: (_, call) => call.sleep("nap", 700) }),
  Tool.external({ name: "ask", description: "Ask." })
]
const agents = [Loop.agent(Agent.make({ name: "coder", model: "test:model", tools }))]

it.live("an unattended run sits through a sleep, stops at a question, and goes on in the same labelled session", () =>
  Effect.flatMap(location, (at) =>
    Effect.gen(function* () {
      const sessions = yield* Sessions
      const repo = project("- [ ] nap\n- [ ] ask\n")
      expect((yield* Effect.flip(repo.start({ labels: { "no good": "x" } }))).path).toBe("labels")

      const stopped = yield* repo.start({ approvals: "stop", labels: { team: "core" } })
      expect([repo.outcomes(), stopped.reason]).toEqual([
        ["nap: done"],
        expect.stringContaining("waits for an answer to ask")
      ])

      const onWait = ({ sessionId, key }) => Effect.orDie(sessions.answer(sessionId, key, "Yes."))
      expect((yield* repo.start({ onWait })).state).toBe("done")
      const labelled = (yield* sessions.list({ labels: { team: "core" } })).sessions
      expect([labelled.length, labelled[0].finishReason]).toEqual([2, "completed"])
    }).pipe(Effect.provide(runtime(at, ({ task }) => task && { toolCalls: [{ name: task }] }, agents)))
  )
)
