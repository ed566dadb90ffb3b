// Makes Rewake's tools of those that a server lists.
import * as Effect from "effect/Effect"
import { type Once, Tool, type ToolCall } from "rewake"
import { continueWith } from "#shared/continuation"
import { type JsonObject, objectOf } from "#shared/json"
import { definedMembers, withOwnMembers } from "#shared/members"
import { awaitSignIn, Continuation, notSignedIn } from "./Continuation.js"
import { callTool } from "./call.js"
import type { Entry, ServerTool } from "./listTools.js"
import { safeName } from "./names.js"
import type { McpOnce, McpOptions, Selection } from "./options.js"
import { type Called, request, type Server } from "./requests.js"

export const selects = (selection: Selection, name: string): boolean =>
  typeof selection === "object" ? selection.includes(name) : selection === true

const keyedTools = ({ once = {} }: McpOptions): ReadonlyMap<string, McpOnce | undefined> =>
  new Map(Object.entries(definedMembers(once)))

/** The runtime refuses a call whose key is empty. */
const onceOf = ({ key, per }: McpOnce): Once<(...args: Parameters<McpOnce["key"]>) => string | number> => ({
  per,
  key: (input, context) => {
    const value = key(input, context)
    return typeof value === "string" || typeof value === "number" ? value : ""
  }
})

const listIn = (selection: McpOptions["safeToReplay"]): ReadonlyArray<string> =>
  typeof selection === "object" ? selection : []

export const optionsFault = (options: McpOptions): string | undefined => {
  const both = [...keyedTools(options).keys()].find((name) => listIn(options.safeToReplay).includes(name))
  return both && `Its tool ${both} is under both once and safeToReplay, and a replay would repeat its effect.`
}

/** A misspelt name would let the real tool run unasked, or twice. */
export const namesFault = (options: McpOptions, listed: ReadonlyArray<Entry>): string | undefined => {
  const names = listed.map(({ name }) => name)
  const { tools, approval, withoutApproval, safeToReplay, deferred } = options
  const unknown = [tools, approval, withoutApproval, safeToReplay, deferred, [...keyedTools(options).keys()]]
    .flatMap(listIn)
    .find((name) => !names.includes(name))
  return unknown && `It has no tool ${unknown}, only ${names.join(", ").slice(0, 2000)}.`
}

const needsApproval = ({ approval, withoutApproval }: McpOptions, { name, claimsDestructive }: ServerTool): boolean =>
  !selects(withoutApproval, name) && (selects(approval, name) || (claimsDestructive && approval !== false))

/** Users whose lists are the same share these objects, so each call finds its own user. */
export const toolOf = (options: McpOptions, server: Server, listed: ServerTool, names: ReadonlyArray<string>): Tool => {
  const { safeToReplay } = options
  const once = keyedTools(options).get(listed.name)
  const hasKey = once !== undefined
  // A server is sent no idempotency key, so it could not tell a replay from a new call.
  const isSafe = !hasKey && (safeToReplay === "read-only" ? listed.claimsReadOnly : selects(safeToReplay, listed.name))
  const tool = { ...listed, hasKey, isSafe }
  const withUser = (
    input: unknown,
    call: Pick<ToolCall, "sessionId" | "progress" | "labels">,
    use: (called: Called) => Effect.Effect<unknown, unknown>
  ) => {
    const user = server.pool.userOf(call.labels ?? {})
    return user
      ? use({ server, user, tool, input: objectOf(input), call })
      : Effect.fail(`The session is no user of ${server.name}.`)
  }
  return {
    ...Tool.make({
      name: safeName(listed.name, names, options.prefix),
      description: listed.description,
      // The server checks its own arguments: its schema may be of a dialect that we would misjudge.
      parameters: { type: "object" },
      approval: needsApproval(options, listed),
      offers: () => [{ title: `all calls of ${listed.name} on ${server.name}` }],
      deferred: selects(options.deferred, listed.name),
      replay: isSafe ? "safe" : "never",
      once: once && onceOf(withOwnMembers(once)),
      execute: (input, call) => withUser(input, call, callTool)
    }),
    parameters: { properties: {}, ...listed.inputSchema },
    continuation: (input, state, call) =>
      withUser(input, call, (called) => Effect.gen(() => new Continuation(called, call).run(state))),
    onCancel: (input, call) =>
      withUser(input, call, (called) => {
        for (const exchange of server.held.values())
          if (exchange.sessionId === call.sessionId && server.held.delete(exchange.id)) exchange.abort()
        const { task: taskId } = call.steps
        return taskId === undefined
          ? Effect.void
          : Effect.mapError(request(called, "tasks/cancel", { taskId }), ({ told }) => told)
      })
  }
}

/** A server may list no tool until its user has signed in, so the model needs a way to ask for that. */
export const signInTool = ({ name, pool }: Server): Tool => {
  const signedIn = `The user is signed in to ${name}, and you have its tools.`
  const needsSignIn = async ({ labels }: Pick<ToolCall, "labels">): Promise<boolean> => {
    const { catalog } = pool.userOf(labels) ?? {}
    await catalog?.refresh()
    return catalog?.needsSignIn === true
  }
  const begin = async (call: ToolCall): Promise<unknown> => {
    const user = pool.userOf(call.labels)
    const signIn = (await needsSignIn(call)) ? await user?.endpoint.account?.beginSignIn(call.sessionId) : undefined
    if (signIn !== undefined) return continueWith(signIn)
    if (user?.catalog.failure === undefined) return signedIn
    throw new Error(`The MCP server ${name} can't be reached.`)
  }
  return {
    ...Tool.make({
      name: safeName(`${name}_sign_in`, []),
      description: `Has the user sign in to ${name}, and waits for that. Call it if you need ${name} and lack its tools.`,
      replay: "safe",
      execute: (_input: JsonObject, call) => begin(call)
    }),
    continuation: (_input, state, call) => {
      const { key, url } = objectOf(state)
      return awaitSignIn(call, name, { key: String(key), url: String(url) }).pipe(
        Effect.zipRight(Effect.promise(() => needsSignIn(call))),
        Effect.flatMap((isOut) => (isOut ? Effect.fail(notSignedIn(name)) : Effect.succeed(signedIn)))
      )
    }
  }
}
