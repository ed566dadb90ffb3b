// The MCP servers that an editor names for each of its sessions. Their settings may hold keys, so they are never stored.

import type { McpServer } from "@agentclientprotocol/sdk"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Extension, SessionContext, Tool } from "rewake"
import { Failure, messageOf, wrongUsage } from "../Failure.js"

type Contributions = Effect.Effect.Success<Extension["setup"]>

const recordOf = (pairs: ReadonlyArray<{ name: string; value: string }>): Record<string, string> =>
  Object.fromEntries(pairs.map(({ name, value }) => [name, value]))

const start = (server: McpServer, directory: string | undefined): Effect.Effect<Contributions, Failure, Scope.Scope> =>
  Effect.gen(function* () {
    const { Mcp } = yield* Effect.promise(() => import("rewake/tools/mcp"))
    const { name } = server
    // No sandbox confines these tools.
    const common = { name, prefix: `${name.replace(/[^\w-]+/g, "_").slice(0, 24)}_`, approval: true }
    if ("type" in server && server.type !== "http")
      return yield* wrongUsage(`The MCP server ${name} uses ${server.type}. Give it by stdio or http.`)
    const { setup } =
      "url" in server
        ? Mcp.http({ ...common, url: server.url, headers: recordOf(server.headers) })
        : Mcp.stdio({ ...common, command: server.command, args: server.args, env: recordOf(server.env), directory })
    return yield* Effect.mapError(setup, (error) => new Failure({ message: messageOf(error) }))
  })

/** An extension has to be there from the runtime's start, so one stands for all the servers that come later. */
export const makeEditorServers = () => {
  const bySession = new Map<string, ReadonlyArray<Contributions>>()
  /** The runtime is to be given the same array for as long as nothing changes. */
  const lastTools = new Map<string, ReadonlyArray<Tool>>()

  const currentTools = Effect.fnUntraced(function* (context: SessionContext) {
    const servers = bySession.get(context.sessionId) ?? []
    const lists = yield* Effect.forEach(servers, (server) => server.currentTools?.(context) ?? Effect.succeed([]), {
      concurrency: "unbounded"
    })
    const [tools, last] = [lists.flatMap((list) => list ?? []), lastTools.get(context.sessionId)]
    if (last?.length === tools.length && last.every((tool, at) => tool === tools[at])) return last
    if (servers.length > 0) lastTools.set(context.sessionId, tools)
    return tools
  })
  const instructions = (context: SessionContext): Effect.Effect<string, unknown> =>
    Effect.forEach(
      (bySession.get(context.sessionId) ?? []).flatMap(({ rules = {} }) => Object.values(rules)),
      (rule) => (typeof rule === "string" ? Effect.succeed(rule) : rule(context))
    ).pipe(Effect.map((texts) => texts.filter(Boolean).join("\n\n")))

  const extension: Extension = {
    name: "editor",
    setup: Effect.succeed({ currentTools, rules: { editor: instructions } })
  }
  return {
    extension,
    /** The session has them until the scope closes. */
    connect: (sessionId: string, directory: string | undefined, servers: ReadonlyArray<McpServer>) =>
      Effect.acquireRelease(
        Effect.forEach(servers, (server) => start(server, directory), { concurrency: "unbounded" }).pipe(
          Effect.interruptible,
          Effect.map((started) => bySession.set(sessionId, started))
        ),
        () => Effect.sync(() => [bySession, lastTools].map((known) => known.delete(sessionId)))
      )
  }
}
