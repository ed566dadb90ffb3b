// The ways to serve the routes: on a port of their own, inside an Effect router, or as a web handler.

import { randomBytes } from "node:crypto"
import type * as HttpApp from "@effect/platform/HttpApp"
import * as HttpLayerRouter from "@effect/platform/HttpLayerRouter"
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { InvalidConfig, Registry, Sessions } from "rewake"
import { Authorization, bearer } from "./access/Authorization.js"
import { tenantDirectory } from "./access/directory.js"
import {
  authorizationOf,
  type ChatHandlerOptions,
  chatRoutesOf,
  type HandlerOptions,
  toHandler
} from "./chat/handler.js"
import { checkMetricsOptions, checkOptions } from "./checkOptions.js"
import { makeApp } from "./http/app.js"
import { listenOn } from "./http/listen.js"
import { metricsApp } from "./http/metrics.js"
import { makeSite, type ServerOptions } from "./Site.js"

/** Options of `Server.listen`. */
export interface ListenOptions extends ServerOptions {
  /** `127.0.0.1` by default. */
  readonly host?: string | undefined
  /** 9253 by default. 0 takes any that is free. */
  readonly port?: number | undefined
  /** By default the variable `REWAKE_TOKEN`, or else a random one. */
  readonly token?: string | Redacted.Redacted | undefined
}

/** Options of `Server.listenForMetrics`. */
export interface MetricsOptions extends Pick<ListenOptions, "host"> {
  /** 9464 by default. 0 takes any that is free. */
  readonly port?: number | undefined
  /** By default the variable `REWAKE_METRICS_TOKEN`. */
  readonly token?: string | Redacted.Redacted | undefined
}

/** Options of `Server.layer`. */
export interface LayerOptions extends ServerOptions {
  readonly prefix?: `/${string}` | undefined
}

/** A server that is listening. */
export interface Listening {
  /** As in `http://127.0.0.1:9253`. */
  readonly url: string
  /** The address to open in a browser. Its fragment holds the token. */
  readonly inspectorUrl: string
  readonly token: Redacted.Redacted
}

const app = (
  options: ServerOptions = {}
): Effect.Effect<
  HttpApp.Default<never, Scope.Scope>,
  InvalidConfig,
  Sessions | Registry | Authorization | Scope.Scope
> =>
  checkOptions("app", options).pipe(
    Effect.flatMap((checked) => makeSite(checked, false)),
    Effect.flatMap(makeApp)
  )

const layer = (
  options: LayerOptions = {}
): Layer.Layer<never, InvalidConfig, Sessions | Registry | Authorization | HttpLayerRouter.HttpRouter> =>
  Layer.scopedDiscard(
    Effect.gen(function* () {
      const shared = yield* checkOptions("layer", options)
      const router = yield* HttpLayerRouter.HttpRouter
      const prefix = options.prefix?.replace(/\/+$/, "")
      const routes = yield* app(shared)
      yield* (prefix ? router.prefixed(prefix) : router).add("*", "/*", routes)
      // The wildcard doesn't match the bare prefix, which is the page's address.
      if (prefix) yield* router.prefixed(prefix).add("GET", "/", routes)
    })
  )

const chatHandler = (
  options: ChatHandlerOptions
): Effect.Effect<(request: Request) => Promise<Response>, InvalidConfig, Sessions | Registry | Scope.Scope> =>
  Effect.gen(function* () {
    const shared = yield* checkOptions("chatHandler", options)
    const { agent, authorize } = options
    const { agents } = yield* Registry
    if (typeof authorize !== "function")
      return yield* new InvalidConfig({ detail: "A chat handler needs authorize, which says who may do what." })
    if (typeof agent !== "string" || (agents.length > 0 && !agents.includes(agent)))
      return yield* new InvalidConfig({ detail: `A chat handler needs one of the runtime's agents, and not ${agent}.` })
    const site = yield* makeSite({ ...shared, agents: [agent] }, true)
    const routes = Effect.provideService(makeApp(site), Authorization, authorizationOf(authorize))
    return yield* toHandler(yield* routes, options.path ?? "/api/chat", chatRoutesOf(agent))
  })

const handler = (
  options: HandlerOptions
): Effect.Effect<(request: Request) => Promise<Response>, InvalidConfig, Sessions | Registry | Scope.Scope> =>
  Effect.gen(function* () {
    const shared = yield* checkOptions("handler", options)
    const routes = yield* Effect.provideService(app(shared), Authorization, authorizationOf(options.authorize))
    return yield* toHandler(routes, options.path ?? "")
  })

/** The token that is given, or else the variable's. */
const tokenFrom = (given: ListenOptions["token"], variable: string): Effect.Effect<string | undefined> =>
  given === undefined
    ? Effect.match(Config.string(variable), {
        onFailure: () => undefined,
        onSuccess: (text) => text.trim() || undefined
      })
    : Effect.succeed(Redacted.isRedacted(given) ? Redacted.value(given) : given)

const listen = (
  options: ListenOptions = {}
): Effect.Effect<Listening, InvalidConfig, Sessions | Registry | Scope.Scope> =>
  Effect.gen(function* () {
    const shared = yield* checkOptions("listen", options)
    const { host, port = 9253 } = options
    const token = (yield* tokenFrom(options.token, "REWAKE_TOKEN")) ?? randomBytes(24).toString("base64url")
    const url = yield* listenOn(host, port, Effect.provideService(app(shared), Authorization, yield* bearer(token)))
    return { url, inspectorUrl: `${url}/#token=${encodeURIComponent(token)}`, token: Redacted.make(token) }
  })

const listenForMetrics = (
  options: MetricsOptions = {}
): Effect.Effect<{ readonly url: string }, InvalidConfig, Sessions | Scope.Scope> =>
  Effect.gen(function* () {
    yield* checkMetricsOptions(options)
    const { host, port = 9464 } = options
    const token = yield* tokenFrom(options.token, "REWAKE_METRICS_TOKEN")
    if (token === undefined)
      return yield* new InvalidConfig({ detail: "Metrics need a token for the scraper. Set REWAKE_METRICS_TOKEN." })
    const routes = metricsApp(yield* Sessions, yield* bearer(token))
    return { url: `${yield* listenOn(host, port, Effect.succeed(routes))}/metrics` }
  })

/** The HTTP API, its event streams, `useChat`, AG-UI and the inspector. */
export const Server = {
  /** Adds the routes to the application's `HttpLayerRouter`, beside its own and under `prefix` if there is one. */
  layer,
  /** The routes as an `HttpApp`, for `HttpRouter.mountApp`. Closing the scope ends its streams. */
  app,
  /** The routes as a function from a `Request` to a `Response`, for a server that is not Effect's. */
  handler,
  /** The directory that sessions with just these labels get in a server's `root`. It need not exist yet. */
  tenantDirectory,
  /** One agent's `useChat` routes and no others, as a function from a `Request` to a `Response`, for Next.js or Hono. */
  chatHandler,
  /** Listens by itself until the scope closes, and lets in whoever has the token. */
  listen,
  /** Serves only `GET /metrics`, with a token of its own, until the scope closes. */
  listenForMetrics
}
