// The client that MCP's conformance suite starts, with a server's address. A session calls each of that server's tools,
// and this script plays its user: it signs in when asked to, and leaves every form as it is.
import {
  ClientCredentialsProvider,
  CrossAppAccessProvider,
  PrivateKeyJwtProvider,
  requestJwtAuthorizationGrant
} from "@modelcontextprotocol/client"
import { Effect, Layer } from "effect"
import { Agent, Sessions } from "rewake"
import { ScriptedModel, TestRuntime } from "rewake/testing"
import { Mcp } from "rewake/tools/mcp"

const given = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}")
const client = { clientId: given.client_id, clientSecret: given.client_secret }

const assertion = async ({ authorizationServerUrl: audience, resourceUrl: resource }) => {
  const identity = {
    tokenEndpoint: given.idp_token_endpoint,
    idToken: given.idp_id_token,
    clientId: given.idp_client_id
  }
  return (await requestJwtAuthorizationGrant({ ...identity, audience, resource })).jwtAuthGrant
}
const authProvider = {
  "auth/client-credentials-basic": () => new ClientCredentialsProvider(client),
  "auth/client-credentials-jwt": () =>
    new PrivateKeyJwtProvider({ ...client, privateKey: given.private_key_pem, algorithm: given.signing_algorithm }),
  "auth/cross-app-access-complete-flow": () => new CrossAppAccessProvider({ ...client, assertion })
}[process.env.MCP_CONFORMANCE_SCENARIO]
const oauth = {
  ...{ ...client, redirectUrl: "http://localhost/signed-in", store: new Map() },
  // The suite expects this very address, and nobody fetches it.
  clientMetadataUrl: "https://conformance-test.local/client-metadata.json"
}

const model = ScriptedModel.layer(({ tools, messages }) => {
  const called = messages.flatMap(({ role, content }) => (role === "tool" ? content.map(({ name }) => name) : []))
  const next = tools.find(({ name }) => !called.includes(name))
  return next
    ? { toolCalls: [{ name: next.name, input: next.name === "add_numbers" ? { a: 1, b: 2 } : {} }] }
    : { text: "Done." }
})

const settle = ({ key, url }) =>
  Effect.gen(function* () {
    const sessions = yield* Sessions
    if (url === undefined) return yield* sessions.answer("s", key, {})
    const page = yield* Effect.promise(() => fetch(url, { redirect: "manual" }))
    yield* sessions.command("s", "suite/signed-in", { url: page.headers.get("location"), labels: {} })
  })

const extensions = [
  Mcp.http({ name: "suite", url: process.argv.at(-1), ...(authProvider ? { authProvider } : { oauth }) })
]
const agents = [Agent.make({ name: "tester", model: "scripted:tester" })]

await Effect.gen(function* () {
  const sessions = yield* Sessions
  yield* sessions.create({ id: "s" })
  const { id } = yield* sessions.prompt("s", { content: "Try each tool." })
  while (true) {
    const { waits } = yield* sessions.resultOrWaits("s", id)
    if (waits === undefined) return console.log(JSON.stringify(yield* sessions.messages("s")))
    yield* Effect.forEach(waits, settle)
  }
}).pipe(Effect.provide(Layer.provide(TestRuntime.layer({ agents, extensions }), model)), Effect.runPromise)
