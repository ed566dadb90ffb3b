// The race's workload through `rewake/promises`.
import { Agent, Rewake, Tool } from "rewake/promises"
import { ScriptedModel } from "rewake/testing"
import { z } from "zod"
import { compete } from "../contest.mjs"
import { tool } from "../workload.mjs"

compete(async (database, workload) => {
  const tools = [
    Tool.make({ ...tool, parameters: z.object({ step: z.number() }), execute: async (input) => workload.tool(input) })
  ]
  const { sessions, sql, transaction, close } = await Rewake.open({
    database,
    agents: [Agent.make({ name: "bench", model: "scripted:bench", compaction: false, maxSteps: 1_000_000, tools })],
    model: ScriptedModel.layer(({ messages }) => {
      const { text, call } = workload.model(messages)
      return { text, toolCalls: call && [call] }
    })
  })
  return {
    run: async ([prompt]) => {
      await sessions.create({ id: prompt })
      await sessions.wait(prompt, (await sessions.prompt(prompt, { content: prompt })).id)
    },
    synchronous: async () => (await transaction(() => sql`PRAGMA synchronous`))[0],
    close
  }
})
