// Puts all the routes together as one `HttpApp`, with the checks before them and the errors after them.

import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import { HttpApiDecodeError } from "@effect/platform/HttpApiError"
import type * as HttpApp from "@effect/platform/HttpApp"
import * as HttpRouter from "@effect/platform/HttpRouter"
import * as HttpServerError from "@effect/platform/HttpServerError"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as OpenApi from "@effect/platform/OpenApi"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { InputRejected, Sessions, StorageError } from "rewake"
import { Authorization } from "../access/Authorization.js"
import { type CallerService, makeCaller } from "../access/Caller.js"
import { granted } from "../access/guards.js"
import { runAgent } from "../agui/run.js"
import { Api } from "../api/Api.js"
import { budgetRoutes } from "../api/budgetRoutes.js"
import { chatRoutes } from "../api/chatRoutes.js"
import { errors, Forbidden, InternalError, RouteNotFound, type Unauthorized } from "../api/errors.js"
import { mediaRoutes } from "../api/mediaRoutes.js"
import { Authentication } from "../api/middleware.js"
import { onceKeyRoutes } from "../api/onceKeyRoutes.js"
import { scheduleRoutes } from "../api/scheduleRoutes.js"
import { sessionRoutes } from "../api/sessionRoutes.js"
import { subscriptionRoutes } from "../api/subscriptionRoutes.js"
import { taskRoutes } from "../api/taskRoutes.js"
import { inPlainWords } from "../chat/plainWords.js"
import { checkPermissions } from "../checkOptions.js"
import type { Site } from "../Site.js"
import { invalid } from "./body.js"
import { addHeaders, checkOrigin } from "./browsers.js"
import { metricsResponse } from "./metrics.js"
import { inspectorPage } from "./page.js"
import { inRequestSpan, measured } from "./telemetry.js"
import { noUnusedInput } from "./unusedInput.js"

// The router's defaults refuse ids over 100 characters, and cut in the wrong place those whose lower case is longer.
const routerConfig = { maxParamLength: Number.POSITIVE_INFINITY, caseSensitive: true }

const isApiError = Schema.is(Schema.Union(...Object.values(errors)))

const explain = (request: HttpServerRequest, error: unknown): Effect.Effect<never, unknown> => {
  if (error instanceof HttpApiDecodeError) return invalid(error.issues, "request")
  if (error instanceof HttpServerError.RouteNotFound) {
    return new RouteNotFound({ route: `${request.method} ${request.url.split("?")[0]}` })
  }
  // The reason is then a hook's own error, which is for the log.
  if (error instanceof InputRejected && error.failed) return Effect.die(error)
  return isApiError(error) ? Effect.fail(error) : Effect.die(error)
}

const openApi = Effect.map(HttpServerRequest, ({ url, originalUrl }) => {
  const prefix = originalUrl.endsWith(url) ? originalUrl.slice(0, -url.length) : ""
  return HttpServerResponse.unsafeJson({ ...OpenApi.fromApi(Api), servers: [{ url: prefix || "/" }] })
})

/** All the routes, behind the checks that each of them needs. */
export const makeApp = (
  site: Site
): Effect.Effect<HttpApp.Default<never, Scope.Scope>, never, Authorization | Scope.Scope> =>
  Effect.gen(function* () {
    const { sessions, traffic, agents, origins } = site
    const { authenticate } = yield* Authorization
    const callerOf = (request: HttpServerRequest): Effect.Effect<CallerService, Unauthorized> =>
      Effect.suspend(() => authenticate(request)).pipe(
        Effect.tap(checkPermissions),
        Effect.map((permissions) => makeCaller(sessions, permissions, site.root, callerOf(request)))
      )
    const authentication = Layer.succeed(Authentication, { bearer: () => Effect.flatMap(HttpServerRequest, callerOf) })
    const unusedInput = noUnusedInput(site.maxBodyBytes, site.ownQueryParameters)
    const groups = Layer.mergeAll(
      sessionRoutes(site),
      taskRoutes(site),
      budgetRoutes(site),
      chatRoutes(site),
      mediaRoutes(site),
      onceKeyRoutes(site),
      scheduleRoutes(site),
      subscriptionRoutes(site),
      HttpApiBuilder.group(Api, "agents", (routes) =>
        routes
          .handle("list", () => Effect.succeed(agents.map((name) => ({ name }))))
          .handleRaw("run", ({ path }) => runAgent(site, path.name))
      ),
      HttpApiBuilder.group(Api, "server", (routes) =>
        routes.handle("health", () =>
          sessions.list({ limit: 1 }).pipe(
            Effect.as({ status: "ok" as const }),
            // Anybody may ask, and the cause would name the database.
            Effect.catchTag(
              "StorageError",
              ({ reason }) => new StorageError({ reason, detail: "The database does not answer." })
            )
          )
        )
      ),
      HttpApiBuilder.group(Api, "metrics", (routes) =>
        routes.handle("metrics", () =>
          Effect.gen(function* () {
            if ((yield* granted("metrics")).isConfined)
              return yield* new Forbidden({ detail: "The metrics are of all tenants, and you are confined to one." })
            return yield* metricsResponse(sessions)
          })
        )
      ),
      HttpApiBuilder.Router.Live
    )
    // Built apart from the application's layers, which may hold a router of their own under the same tag.
    const built = yield* Layer.build(Layer.fresh(Layer.provide(groups, [authentication, unusedInput])))
    // The router's type lists the services of multipart bodies and file responses, which no route here has.
    const routes = (yield* Context.get(built, HttpApiBuilder.Router).router) as HttpRouter.HttpRouter<unknown>
    const router = yield* routes.pipe(
      HttpRouter.get("/", inspectorPage),
      HttpRouter.get("/openapi.json", openApi),
      HttpRouter.use(inRequestSpan),
      HttpRouter.toHttpApp,
      HttpRouter.withRouterConfig(routerConfig)
    )
    const encodeErrors = yield* HttpApiBuilder.buildMiddleware(Api)

    const app = Effect.gen(function* () {
      const request = yield* HttpServerRequest
      const handled = checkOrigin(origins, Effect.zipRight(traffic.enter, Sessions.pinned(router))).pipe(
        Effect.catchAll((error) => explain(request, error)),
        Effect.catchAllDefect((defect) =>
          Effect.zipRight(Effect.logError("A request failed.", Cause.die(defect)), new InternalError())
        ),
        Effect.provide(yield* Effect.context<HttpServerRequest | Scope.Scope>())
      )
      return addHeaders(origins, request, inPlainWords(request, yield* Effect.orDie(encodeErrors(handled))))
    })
    return measured(app)
  })
