// An extension of one server's tools. They are listed for each user, and listed again when they change.
import type { Client } from "@modelcontextprotocol/client"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { type Extension, type SessionContext, Sessions, type Tool } from "rewake"
import { messageOf } from "#shared/errors"
import { field } from "#shared/json"
import { sha256 } from "#shared/sha256"
import { within } from "#shared/within"
import type { Listing } from "./Catalog.js"
import { type Reach, redact } from "./Endpoint.js"
import { listTools } from "./listTools.js"
import type { McpOptions } from "./options.js"
import { Pool } from "./Pool.js"
import type { Server } from "./requests.js"
import { namesFault, selects, signInTool, toolOf } from "./toolset.js"

type Contributions = Effect.Effect.Success<Extension["setup"]>

/** What differs between the two ways to reach a server. */
export interface Transported {
  readonly reach: Reach
  /** Whether its credentials depend on the user. */
  readonly isPersonal: boolean
  readonly hasSignIn: boolean
}

/** A server that takes longer joins later, and holds up only the sessions that use it. */
const startMillis = 5000
const maxInstructions = 8000
const maxListingsKept = 256

const isLabels = Schema.is(Schema.Record({ key: Schema.String, value: Schema.String }))

const finishSignIn = ({ name, pool }: Server, input: unknown, { sessionId, labels }: SessionContext) =>
  Effect.gen(function* () {
    const [url, visitor, user] = [field(input, "url"), field(input, "labels"), pool.userOf(labels)]
    const { account, secrets } = user?.endpoint ?? {}
    if (typeof url !== "string" || !isLabels(visitor) || account === undefined)
      return yield* Effect.fail(
        "It takes { url, labels }: the address that a user has come back to, and that user's labels."
      )
    // Otherwise somebody could pass their link to a victim, and get the victim's account.
    if (pool.userOf(visitor) !== user) return yield* Effect.fail("That sign-in is somebody else's.")
    const { key, refusal } = yield* Effect.tryPromise({
      try: () => account.finishSignIn(sessionId, url),
      catch: (error) => `The sign-in to ${name} has failed. ${redact(messageOf(error), secrets?.() ?? [])}`
    })
    // Every extension's command is given it.
    const sessions = Context.unsafeGet(yield* Effect.context<never>(), Sessions)
    const answered = sessions.answer(sessionId, key, refusal ?? "signed in", { failed: refusal !== undefined })
    // The tokens are good even if the session has stopped waiting.
    yield* Effect.catchTag(answered, "AnswerConflict", () => Effect.void)
    return { signedIn: refusal === undefined }
  })

const setUp = Effect.fnUntraced(function* (
  options: McpOptions,
  { reach, isPersonal, hasSignIn }: Transported
): Effect.fn.Return<Contributions, string, Scope.Scope> {
  const { name, per = isPersonal ? undefined : [], maxConnections = 64, questions: takesQuestions = true } = options
  const runFork = Runtime.runFork(yield* Effect.runtime())
  const log = (message: string): void => void runFork(Effect.logWarning(message))
  const listings = new Map<string, Listing>()
  let fault: string | undefined
  let hasFitted = false

  const list = async (client: Client): Promise<Listing> => {
    const [entries, said] = [await listTools(client), client.getInstructions() ?? ""]
    const key = sha256(Buffer.from(JSON.stringify([entries, said])))
    const known = listings.get(key)
    if (known !== undefined) return known
    // Once the names have been right, one that is missing is a tool that was removed, or that this user lacks.
    fault = hasFitted ? undefined : namesFault(options, entries)
    if (fault !== undefined) throw new Error(fault)
    hasFitted = true
    const wanted = entries.filter((entry) => selects(options.tools ?? true, entry.name))
    for (const entry of wanted)
      if (entry.warning !== undefined)
        log(`The tool ${JSON.stringify(entry.name)} of the MCP server ${name} ${entry.warning}.`)
    const names = entries.flatMap(({ tool }) => tool?.name ?? [])
    const tools = [...always, ...wanted.flatMap(({ tool }) => (tool ? toolOf(options, server, tool, names) : []))]
    const listing = {
      tools,
      instructions:
        said && `The MCP server ${name} says of its tools:\n${said.slice(0, maxInstructions).toWellFormed()}`
    }
    for (const oldest of listings.size < maxListingsKept ? [] : listings.keys()) if (listings.delete(oldest)) break
    listings.set(key, listing)
    return listing
  }
  const warn = (message: string): void => log(`The MCP server ${name} ${message}`)
  const pool = yield* Effect.acquireRelease(
    Effect.sync(() => new Pool({ reach, per, maxConnections, takesQuestions, list, warn })),
    (opened) => Effect.promise(() => opened.close())
  )
  const timeout = Duration.decode(options.timeout ?? "2 minutes")
  const totalTimeout = Duration.decode(options.totalTimeout ?? Duration.max(timeout, "1 hour"))
  const server: Server = { name, timeout, totalTimeout, pool, held: new Map() }
  const always: ReadonlyArray<Tool> = hasSignIn ? [signInTool(server)] : []
  const none: ReadonlyArray<Tool> = []

  const shared = pool.isShared ? pool.userOf({})?.catalog : undefined
  if (shared !== undefined) yield* Effect.promise(() => within(startMillis, shared.refresh()))
  if (fault !== undefined) return yield* Effect.fail(fault)

  const currentTools = async ({ labels }: SessionContext): Promise<ReadonlyArray<Tool> | undefined> => {
    const { catalog } = pool.userOf(labels) ?? {}
    await catalog?.refresh()
    return catalog === undefined ? none : (catalog.listing?.tools ?? (catalog.needsSignIn ? always : undefined))
  }
  const describe = ({ labels }: SessionContext): string => {
    const { catalog } = pool.userOf(labels) ?? {}
    if (catalog === undefined || catalog.needsSignIn) return catalog?.listing?.instructions ?? ""
    return catalog.listing?.instructions ?? `The MCP server ${name} can't be reached now, so you lack its tools.`
  }
  return {
    tools: shared?.listing?.tools ?? always,
    currentTools: (context) => Effect.promise(() => currentTools(context)),
    rules: { [`mcp ${name}`]: (context) => Effect.sync(() => describe(context)) },
    commands: hasSignIn ? { [`${name}/signed-in`]: (input, context) => finishSignIn(server, input, context) } : {}
  }
})

export const mcpExtension = (options: McpOptions, transported: Effect.Effect<Transported, string>): Extension => ({
  name: options.name,
  agents: options.agents,
  setup: Effect.flatMap(transported, (way) => setUp(options, way)).pipe(
    Effect.mapError((reason) => new Error(`Can't use the MCP server ${options.name}. ${reason}`))
  )
})
