// A tool starts a job elsewhere, and waits for the webhook that ends it. The job is never started twice.
import { Effect, Layer, Schema } from "effect"
import { Agent, Sessions, Tool, textOf } from "rewake"
import { Rewake } from "rewake/node"
import { ScriptedModel } from "rewake/testing"

/** Stands for a rendering service. Its webhook gives back the `reference` that a job was started with. */
const jobs: Array<{ readonly id: string; readonly script: string; readonly reference: string }> = []
const startJob = async (script: string, reference: string): Promise<string> => {
  const id = `job-${jobs.length + 1}`
  jobs.push({ id, script, reference })
  return id
}

const render = Tool.durable({
  name: "render",
  description: "Render a video.",
  parameters: Schema.Struct({ script: Schema.String }),
  // After the wait this starts again from its top, and the finished step gives its stored value.
  execute: ({ script }, call) =>
    Effect.gen(function* () {
      const job = yield* call.step("start", () => startJob(script, call.sessionId))
      const schema = Schema.Struct({ url: Schema.String })
      const { url } = yield* call.waitFor(`render/${job}`, { schema, timeout: "2 hours" })
      return url
    })
})

/** What the webhook's route runs. A delivery that comes before the wait is kept for it, and a second one is harmless. */
const onWebhook = (job: string, reference: string, url: string) =>
  Effect.flatMap(Sessions, (sessions) => sessions.answer(reference, `render/${job}`, { url }, { by: "renderer" }))

const model = ScriptedModel.layer(({ messages }) => {
  const result = messages.findLast((message) => message.role === "tool")?.content[0]
  if (result === undefined) return { toolCalls: [{ name: "render", input: { script: "A lamp turns on." } }] }
  return { text: result.isError ? "I can't confirm the video." : `Your video: ${textOf(result.content)}` }
})

const database = ".rewake/webhook-job.db"
const agents = [Agent.make({ name: "studio", model: "openai:gpt-6.1-sol", tools: [render] })]
const Worker = Rewake.layer({ database, agents }).pipe(Layer.provide(model))
const Web = Rewake.layer({ database, worker: false })

const begin = Effect.gen(function* () {
  const sessions = yield* Sessions
  const { id } = yield* sessions.create()
  const input = yield* sessions.prompt(id, { content: "Make a video of our lamp." })
  const { waits = [] } = yield* sessions.resultOrWaits(id, input.id)
  return { input, waits }
})
const { input, waits } = await Effect.runPromise(Effect.provide(begin, Worker))
console.log(`Waiting for ${waits.map(({ key }) => key).join()}, with no process at work.`)

const deliver = Effect.forEach(jobs, ({ id, reference }) => onWebhook(id, reference, `/videos/${id}.mp4`))
await Effect.runPromise(Effect.provide(Effect.repeatN(deliver, 1), Web))

const result = Effect.flatMap(Sessions, (sessions) => sessions.wait(input.sessionId, input.id))
const { text } = await Effect.runPromise(Effect.provide(result, Worker))
console.log(`${text} (${jobs.length} job started)`)
