// The ways to serve the routes: on a port of their own, inside an Effect router, or as a web handler.

import { randomBytes } from "node:crypto"
import { createServer } from "node:http"
import type * as HttpApp from "@effect/platform/HttpApp"
import * as HttpLayerRouter from "@effect/platform/HttpLayerRouter"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { InvalidConfig, Registry, type Sessions } from "rewake"
import { Authorization, bearer } from "./access/Authorization.js"
import { authorizationOf, type ChatHandlerOptions, toChatHandler } from "./chat/handler.js"
import { checkOptions } from "./checkOptions.js"
import { makeApp } from "./http/app.js"
import { parseOrigins } from "./http/browsers.js"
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
  Effect.gen(function* () {
    const site = yield* makeSite(yield* checkOptions("app", options))
    return yield* makeApp(site, yield* parseOrigins(options.allowedOrigins ?? []))
  })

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
    const routes = Effect.provideService(app({ ...shared, agents: [agent] }), Authorization, authorizationOf(authorize))
    return yield* toChatHandler(yield* routes, options)
  })

const whyNot = (cause: unknown): string => {
  if (Predicate.hasProperty(cause, "code") && cause.code === "EADDRINUSE") return "the port is in use. Choose another."
  return cause instanceof Error ? cause.message : String(cause)
}

const listen = (
  options: ListenOptions = {}
): Effect.Effect<Listening, InvalidConfig, Sessions | Registry | Scope.Scope> =>
  Effect.gen(function* () {
    const shared = yield* checkOptions("listen", options)
    // To Node, an empty host means every interface.
    const host = options.host?.replace(/^\[(.*)\]$/, "$1") || "127.0.0.1"
    const { port = 9253 } = options
    if (!Number.isInteger(port) || port < 0 || port > 65_535) {
      return yield* new InvalidConfig({ detail: `The port must be from 0 to 65535, not ${port}.` })
    }
    const fromEnvironment = yield* Effect.orElseSucceed(Config.string("REWAKE_TOKEN"), () => "")
    const given = Redacted.isRedacted(options.token) ? Redacted.value(options.token) : options.token
    const token = given ?? (fromEnvironment.trim() || randomBytes(24).toString("base64url"))
    const authorization = yield* bearer(token)

    const node = createServer()
    const server = yield* Effect.mapError(
      NodeHttpServer.make(() => node, { host, port }),
      ({ cause }) => new InvalidConfig({ detail: `Cannot listen on ${host} port ${port}: ${whyNot(cause)}` })
    )
    // A connection that has sent nothing yet counts as busy, and would hold the server open.
    yield* Effect.addFinalizer(() => Effect.sync(() => node.close().closeAllConnections()))
    yield* server.serve(yield* Effect.provideService(app(shared), Authorization, authorization))

    const reachable = { "0.0.0.0": "127.0.0.1", "::": "[::1]" }[host] ?? (host.includes(":") ? `[${host}]` : host)
    const url = `http://${reachable}:${server.address._tag === "TcpAddress" ? server.address.port : port}`
    return { url, inspectorUrl: `${url}/#token=${encodeURIComponent(token)}`, token: Redacted.make(token) }
  })

/** The HTTP API, its event streams, `useChat`, AG-UI and the inspector. */
export const Server = {
  /** Adds the routes to the application's `HttpLayerRouter`, beside its own and under `prefix` if there is one. */
  layer,
  /** The routes as an `HttpApp`, for `HttpRouter.mountApp`. Closing the scope ends its streams. */
  app,
  /** One agent's `useChat` routes and no others, as a function from a `Request` to a `Response`, for Next.js or Hono. */
  chatHandler,
  /** Listens by itself until the scope closes, and lets in whoever has the token. */
  listen
}
