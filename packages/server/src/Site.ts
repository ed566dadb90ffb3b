// A server's options, and the checked form of them that its routes share.
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { InvalidConfig, Registry, Sessions, type SessionsService } from "rewake"
import { makeRoot, type Root } from "./access/directory.js"
import { Deliveries } from "./chat/Deliveries.js"
import { parseOrigins } from "./http/browsers.js"
import { makeTraffic, type Traffic } from "./http/Traffic.js"

/** What every server takes. */
export interface ServerOptions {
  /**
   * A new session's directory, and the one inside which a caller may pick another. Each tenant has a directory of its own
   * in it, which takes its place for a caller that is confined to labels. Without it, sessions get none.
   */
  readonly root?: string | undefined
  /** Origins other than the server's own whose pages may call it, such as `https://app.example.com`. */
  readonly allowedOrigins?: ReadonlyArray<string> | undefined
  /** The agents that callers can start. By default the runtime's, or any name if it has none. */
  readonly agents?: ReadonlyArray<string> | undefined
  /** The agents that are offered the tools which a `useChat` or AG-UI client declares. None by default. */
  readonly clientTools?: ReadonlyArray<string> | undefined
  /** Query parameters that your own code reads, such as a token for `Authorization`. The routes let them pass. */
  readonly ownQueryParameters?: ReadonlyArray<string> | undefined
  /** Where pages reach this server or chat handler, for the URLs of files. Set it if a proxy changes the path. */
  readonly publicUrl?: string | undefined
  /** 48 MiB by default. */
  readonly maxBodyBytes?: number | undefined
  /** The time between comments on an event stream, which keep proxies from closing it. 15 seconds by default. */
  readonly keepAlive?: Duration.DurationInput | undefined
}

/** What the routes of one server share. */
export interface Site {
  readonly sessions: SessionsService
  readonly traffic: Traffic
  readonly agents: ReadonlyArray<string>
  /** Whether a fork or an import may have this agent. Only a list that the application has given limits that. */
  readonly takesAgent: (agent: string) => boolean
  /** Those of the agents that take a client's tools. */
  readonly clientTools: ReadonlyArray<string>
  readonly hasTool: (agent: string, name: string) => boolean
  readonly deliveries: Deliveries
  readonly root: Root | undefined
  readonly origins: ReadonlyArray<string>
  readonly publicUrl: string | undefined
  /** Whether its callers reach only one agent's chat routes, at a path of the application's. */
  readonly isChatHandler: boolean
  readonly maxBodyBytes: number
  readonly ownQueryParameters: ReadonlyArray<string>
  readonly keepAliveMillis: number
}

export const makeSite = (
  options: ServerOptions,
  isChatHandler: boolean
): Effect.Effect<Site, InvalidConfig, Sessions | Registry | Scope.Scope> =>
  Effect.gen(function* () {
    const { maxBodyBytes = 48 * 1024 * 1024, ownQueryParameters = [], clientTools = [] } = options
    const keepAliveMillis = Duration.toMillis(options.keepAlive ?? "15 seconds")
    const registry = yield* Registry
    const root = options.root === undefined ? undefined : yield* makeRoot(registry, options.root)
    const refuse = (detail: string): InvalidConfig => new InvalidConfig({ detail })
    if (!(maxBodyBytes > 0)) return yield* refuse("maxBodyBytes must be more than 0.")
    if (!(keepAliveMillis >= 1 && keepAliveMillis <= 86_400_000))
      return yield* refuse("keepAlive must be from a millisecond to a day.")
    const agents = options.agents ?? registry.agents
    if (!Array.isArray(clientTools)) return yield* refuse("clientTools must be a list of agents' names.")
    const unknown = clientTools.find((agent) => agents.length > 0 && !agents.includes(agent))
    if (unknown !== undefined) return yield* refuse(`clientTools names ${unknown}, which is no agent of this server.`)
    return {
      sessions: yield* Sessions,
      traffic: yield* makeTraffic,
      agents,
      takesAgent: (agent: string) => !options.agents?.length || options.agents.includes(agent),
      clientTools,
      hasTool: (agent: string, name: string) => registry.resolve(agent)?.available.has(name) === true,
      deliveries: new Deliveries(),
      root,
      origins: yield* parseOrigins(options.allowedOrigins ?? []),
      publicUrl: options.publicUrl?.replace(/\/+$/, ""),
      isChatHandler,
      maxBodyBytes,
      ownQueryParameters,
      keepAliveMillis
    }
  })
