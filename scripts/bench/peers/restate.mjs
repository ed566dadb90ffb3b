// A chat is a virtual object, and each model call and tool call is a `ctx.run`. As in Restate's guide to durable sessions,
// the history is one value of the object's state, read when a turn starts and written when it ends.
// The service and its client share this process. Each run has a new server, whose start is not timed.
import { once } from "node:events"
import { createServer } from "node:http2"
import { createEndpointHandler, object, RestatePromise, service } from "@restatedev/restate-sdk"
import { connect } from "@restatedev/restate-sdk-clients"
import { compete } from "../contest.mjs"
import { range } from "../measure.mjs"
import { startRestate } from "./restateServer.mjs"

// The services are defined once for the process, and each run brings a workload of its own.
let workload

const chat = object({
  name: "chat",
  handlers: {
    turn: async (ctx, prompt) => {
      const messages = (await ctx.get("messages")) ?? []
      messages.push({ role: "user", content: prompt })
      for (;;) {
        const { text, call } = await ctx.run("model", () => workload.model(messages))
        messages.push({ role: "assistant", content: text, call })
        if (call === undefined) {
          ctx.set("messages", messages)
          return text
        }
        const content = await ctx.run("tool", () => workload.tool(call.input))
        messages.push({ role: "tool", callId: call.id, content })
      }
    },
    ping: async () => {}
  }
})

const team = service({
  name: "team",
  handlers: {
    fanOut: async (ctx, prompts) =>
      RestatePromise.all(prompts.map((prompt) => ctx.objectClient(chat, prompt).turn(prompt)))
  }
})

// By default, the SDK logs every invocation.
const logger = ({ level }, ...message) => {
  if (level === "error") console.error(...message)
}

// A failed check of the workload must end the run. By default it would be retried for an hour, and then paused.
const defaultServiceOptions = { retryPolicy: { maxAttempts: 3, onMaxAttempts: "kill" } }

const handler = createEndpointHandler({ services: [chat, team], logger, defaultServiceOptions })
const endpoint = createServer(handler).listen(0, "127.0.0.1")
await once(endpoint, "listening")

compete(async (folder, current) => {
  workload = current
  const server = await startRestate(folder, `http://127.0.0.1:${endpoint.address().port}`)
  const client = connect({ url: server.url })
  // Enough keys to reach all 24 partitions, so that none is still choosing its leader when the clock starts.
  await Promise.all(range(240).map((key) => client.objectClient(chat, `ping-${key}`).ping()))
  let bytesBefore
  return {
    run: async (prompts) => {
      for (const prompt of prompts) await client.objectClient(chat, prompts[0]).turn(prompt)
    },
    fanOut: (prompts) => client.serviceClient(team).fanOut(prompts),
    // Its size is what the server's files grew by. That is mostly its log, since the state is flushed to disk later.
    meter: {
      start: () => {
        bytesBefore = server.bytes()
      },
      stop: async () => {
        await server.stop()
        return { bytes: server.bytes() - bytesBefore }
      }
    }
  }
})
