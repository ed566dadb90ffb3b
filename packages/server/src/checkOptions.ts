// What a server's options may hold, and what an application's `Authorization` may give.
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { InvalidConfig } from "rewake"
import {
  anything,
  type Check,
  type Checks,
  callback,
  configFault,
  duration,
  listOf,
  oneOf,
  only,
  pick,
  required,
  satisfying,
  secret,
  text
} from "#shared/options"
import { type Permissions, powers } from "./access/Authorization.js"
import type { ChatHandlerOptions, HandlerOptions } from "./chat/handler.js"
import type { LayerOptions, ListenOptions, MetricsOptions } from "./Server.js"
import type { ServerOptions } from "./Site.js"

const shared: Checks<Omit<ServerOptions, "agents">> = {
  root: text,
  allowedOrigins: listOf(text),
  clientTools: anything,
  ownQueryParameters: listOf(text),
  publicUrl: satisfying<string>(
    "an http or https URL, or a path that starts with /, with no query",
    (value) => typeof value === "string" && /^(https?:\/\/[^/?#\s]|\/(?!\/))[^?#\s]*$/.test(value)
  ),
  maxBodyBytes: anything,
  keepAlive: duration
}

const server: Checks<ServerOptions> = { ...shared, agents: listOf(text) }

const path = satisfying<string>(
  "a path that starts with /",
  (value) => typeof value === "string" && /^(\/|$)/.test(value)
)

const address: Checks<MetricsOptions> = { host: text, port: anything, token: secret }

const checks = {
  app: only<ServerOptions>(server),
  layer: only<LayerOptions>({ ...server, prefix: path }),
  listen: only<ListenOptions>({ ...server, ...address }),
  handler: required(only<HandlerOptions>({ ...server, path, authorize: required(callback) })),
  chatHandler: required(only<ChatHandlerOptions>({ ...shared, agent: anything, path, authorize: anything }))
}

const refuseUnless = (subject: string, check: Check<never>, given: unknown): Effect.Effect<void, InvalidConfig> => {
  const detail = configFault(subject, check, given)
  return detail === undefined ? Effect.void : new InvalidConfig({ detail })
}

/** Checks the options of one way to serve, and gives those that every server takes. */
export const checkOptions = (
  way: keyof typeof checks,
  given: ServerOptions
): Effect.Effect<ServerOptions, InvalidConfig> =>
  Effect.map(refuseUnless(`Server.${way}`, checks[way], given), () => pick<ServerOptions>(server, given))

export const checkMetricsOptions = (given: MetricsOptions): Effect.Effect<void, InvalidConfig> =>
  refuseUnless("Server.listenForMetrics", only<MetricsOptions>(address), given)

/** Any other object would seem to have no labels, and so confine the caller to nothing. */
const plainObject = satisfying<object>(
  "a plain object",
  (value) => Predicate.isRecord(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value))
)

const permissions = required(
  only<Permissions>({
    allows: required(callback),
    grants: listOf(oneOf(...powers)),
    labels: plainObject,
    by: anything,
    metadata: anything
  })
)

/** A misspelt `labels` would let the caller see every tenant. It is the application's mistake, so the caller gets a 500. */
export const checkPermissions = (given: Permissions): Effect.Effect<void> =>
  Effect.orDie(refuseUnless("the authorization's answer", permissions, given))
