// One service for many tenants. A label keeps them apart, shares the slots between them, and adds up their bills.
import { createServer } from "node:http"
import { FetchHttpClient, HttpLayerRouter, HttpServer } from "@effect/platform"
import { NodeHttpServer } from "@effect/platform-node"
import { Effect, Layer, Queue, Schedule } from "effect"
import { Agent, Sessions } from "rewake"
import { Rewake } from "rewake/node"
import { Authorization, Client, Server, Unauthorized } from "rewake/server"
import { ScriptedModel } from "rewake/testing"

const keys = { acme: crypto.randomUUID(), zeta: crypto.randomUUID() }
const tenantOf = new Map(Object.entries(keys).map(([tenant, key]) => [`Bearer ${key}`, tenant]))

const ByTenant = Layer.succeed(Authorization, {
  authenticate: ({ headers }) => {
    const tenant = tenantOf.get(headers.authorization ?? "")
    if (tenant === undefined) return new Unauthorized({ detail: "Send your key." })
    return Effect.succeed({
      labels: { tenant },
      grants: ["schedule", "usage"],
      allows: ({ action }) => ["create", "read", "prompt"].includes(action)
    })
  }
})

const model = ScriptedModel.layer(() => ({ text: "We are on it.", usage: { inputTokens: 90, outputTokens: 10 } }))

const Runtime = Rewake.layer({
  database: ":memory:",
  agents: [Agent.make({ name: "support", model: "anthropic:claude-sonnet-5-5" })],
  concurrencyBy: { label: "tenant", limit: 2 }
}).pipe(Layer.provide(model))

const Live = HttpLayerRouter.serve(Server.layer(), { disableLogger: true, disableListenLog: true }).pipe(
  Layer.provide(ByTenant),
  Layer.provideMerge(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 })),
  Layer.provideMerge(Layer.merge(Runtime, FetchHttpClient.layer))
)

const openTicket = (client: Client, id: string) =>
  Effect.gen(function* () {
    yield* client.sessions.create({ payload: { id } })
    yield* client.sessions.prompt({ path: { id }, payload: { content: "My order is late." } })
  })

const program = Effect.gen(function* () {
  // The service hears of every turn that ends, even one that ended while it was down.
  const sessions = yield* Sessions
  const crm = yield* Queue.unbounded<string>()
  yield* Effect.fork(
    sessions.subscribe({ name: "crm", types: ["turn/end"], from: "start" }, (event) => crm.offer(event.sessionId))
  )

  // The tenants come over HTTP, and reach only their own sessions.
  const url = HttpServer.formatAddress((yield* HttpServer.HttpServer).address)
  const acme = yield* Client.make({ url, token: keys.acme })
  const zeta = yield* Client.make({ url, token: keys.zeta })
  for (const id of ["acme-1", "acme-2", "acme-3"]) yield* openTicket(acme, id)
  yield* openTicket(zeta, "zeta-1")
  console.log(`Answered: ${[...(yield* Queue.takeN(crm, 4))].sort().join(", ")}`)
  console.log(`Zeta asks for acme-1: ${(yield* Effect.flip(zeta.sessions.get({ path: { id: "acme-1" } }))).message}`)

  yield* acme.schedules.set({
    path: { id: "acme-1" },
    payload: { id: "digest", cron: "0 9 * * 1", timeZone: "Europe/Oslo", content: "Write the weekly digest." }
  })
  console.log(`Acme's schedules: ${(yield* acme.schedules.list({ urlParams: {} })).map(({ id }) => id)}`)

  // Zeta leaves. Its session goes once the subscription is done with it, and its bill stays.
  yield* Effect.repeat(sessions.prune({ olderThan: 0, labels: { tenant: "zeta" } }), {
    schedule: Schedule.spaced("50 millis"),
    until: (pruned) => pruned.sessions > 0
  })
  console.log(`Zeta's sessions: ${(yield* zeta.sessions.list({ urlParams: {} })).sessions.length}`)
  for (const { tenant, usage } of yield* sessions.usage({ groupBy: ["tenant"] })) {
    console.log(`${tenant} used ${usage.inputTokens + usage.outputTokens} tokens`)
  }
})

await Effect.runPromise(Effect.provide(program, Live))
