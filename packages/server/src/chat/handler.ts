// All the routes, or one agent's chat routes, as a web handler, for applications whose HTTP server is not Effect's.

import * as Headers from "@effect/platform/Headers"
import * as HttpApp from "@effect/platform/HttpApp"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { ParentSpan } from "effect/Tracer"
import { ActiveSpan } from "#shared/activeSpan"
import { withMembers } from "#shared/members"
import { withOwnRequestSpans } from "#shared/ownRequestSpans"
import type { Access, Authorization, Permissions } from "../access/Authorization.js"
import { Unauthorized } from "../api/errors.js"
import { PathId } from "../api/schemas.js"
import type { ServerOptions } from "../Site.js"

type Awaitable<A> = A | Promise<A>

/** Options of `Server.chatHandler`. */
export interface ChatHandlerOptions extends Omit<HandlerOptions, "agents" | "path"> {
  /** The agent that answers its chats. */
  readonly agent: string
  /** Where the application mounts it. `/api/chat` by default, which is where `useChat` looks. */
  readonly path?: `/${string}` | undefined
}

/** Options of `Server.handler`. */
export interface HandlerOptions extends ServerOptions {
  /** Where the application mounts it. At the root by default. */
  readonly path?: `/${string}` | undefined
  /** Says what the sender of a request may do, or gives nothing for a 401. It must not read the body. */
  readonly authorize: (
    request: Request
  ) => Awaitable<
    (Omit<Permissions, "allows"> & { readonly allows: (access: Access) => Awaitable<boolean> }) | null | undefined
  >
}

export const authorizationOf = (authorize: ChatHandlerOptions["authorize"]): Authorization["Type"] => ({
  authenticate: ({ source }) =>
    Effect.flatMap(
      Effect.promise(async () => (source instanceof Request ? authorize(source) : undefined)),
      (given) =>
        given
          ? Effect.succeed(
              withMembers(given, { allows: (access: Access) => Effect.promise(async () => given.allows(access)) })
            )
          : new Unauthorized({ detail: "Sign in first." })
    )
})

export const chatRoutesOf = (agent: string): string => `/v1/agents/${Schema.encodeSync(PathId)(agent)}/chat`

/** A request for a path below `path` goes to the same path below `target`. */
export const toHandler = (
  routes: HttpApp.Default<never, Scope.Scope>,
  path: string,
  target = ""
): Effect.Effect<(request: Request) => Promise<Response>> => {
  const mount = path.replace(/\/+$/, "")
  const rerouted = Effect.updateService(routes, HttpServerRequest, (request) => {
    const { pathname, search, host } = new URL(request.originalUrl)
    // A web request need not have a Host header, and the check of origins goes by it.
    return request.modify({
      url: (target + pathname.slice(mount.length) || "/") + search,
      headers: Headers.merge(Headers.fromInput({ host }), request.headers)
    })
  })
  return Effect.map(withOwnRequestSpans(Effect.runtime<never>()), (runtime) => {
    const handle = HttpApp.toWebHandlerRuntime(runtime)(rerouted)
    const activeSpan = Context.get(runtime.context, ActiveSpan)
    return async (request) => {
      const span = activeSpan()
      const { pathname } = new URL(request.url)
      if (pathname === mount || pathname.startsWith(`${mount}/`))
        return handle(request, span && Context.make(ParentSpan, span))
      const message = `This handler serves ${mount}, and not ${pathname}. Set its option path to where it is mounted.`
      return Response.json({ _tag: "RouteNotFound", route: `${request.method} ${pathname}`, message }, { status: 404 })
    }
  })
}
