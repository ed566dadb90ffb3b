// The handlers of the routes for a session's tasks.
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type { ApiGroup } from "@effect/platform/HttpApiGroup"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import { open, whileReadable } from "../access/guards.js"
import type { Site } from "../Site.js"
import { Api } from "./Api.js"
import type { Authentication, NoUnusedInput } from "./middleware.js"

export const taskRoutes = (
  site: Site
): Layer.Layer<ApiGroup<"rewake", "tasks">, never, Authentication | NoUnusedInput> =>
  HttpApiBuilder.group(Api, "tasks", (routes) =>
    routes
      .handle("list", ({ path, urlParams }) =>
        Effect.zipRight(open("read", path.id), site.sessions.tasks(path.id, urlParams))
      )
      .handle("cancel", ({ path }) =>
        Effect.zipRight(open("control", path.id), site.sessions.cancelTask(path.id, path.task))
      )
      .handle("resultOrWaits", ({ path: { id, inputId } }) =>
        whileReadable(site, id, site.sessions.resultOrWaits(id, inputId, { tasks: true }))
      )
      .handle("result", ({ path: { id, inputId } }) =>
        whileReadable(site, id, site.sessions.wait(id, inputId, { tasks: true }))
      )
  )
