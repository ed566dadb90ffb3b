// The handlers of the routes for schedules. A schedule is a standing prompt, and is authorised as one.
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type { ApiGroup } from "@effect/platform/HttpApiGroup"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import { Caller } from "../access/Caller.js"
import { open, openAndRead, vetPrompt } from "../access/guards.js"
import { confine } from "../access/labels.js"
import { readJson } from "../http/body.js"
import type { Site } from "../Site.js"
import { Api } from "./Api.js"
import type { Authentication, NoUnusedInput } from "./middleware.js"
import { ScheduleBody } from "./schemas.js"

export const scheduleRoutes = ({
  sessions,
  maxBodyBytes
}: Site): Layer.Layer<ApiGroup<"rewake", "schedules">, never, Authentication | NoUnusedInput> =>
  HttpApiBuilder.group(Api, "schedules", (routes) =>
    routes
      .handleRaw("set", ({ path }) =>
        Effect.gen(function* () {
          const { session, body } = yield* openAndRead(
            "prompt",
            path.id,
            readJson(ScheduleBody, maxBodyBytes),
            "schedule"
          )
          return yield* sessions.schedule(path.id, yield* vetPrompt(session, body, "schedule"))
        })
      )
      .handle("list", ({ urlParams: { sessionId, labels } }) =>
        Effect.gen(function* () {
          const caller = yield* Caller
          yield* sessionId === undefined ? caller.need("schedule") : caller.open("read", sessionId, "schedule")
          const found = yield* sessions.schedules({ sessionId, labels: yield* confine(caller.labels, labels) })
          return yield* caller.readableAmong(found, (schedule) => schedule.sessionId, "schedule")
        })
      )
      .handle("remove", ({ path }) =>
        Effect.zipRight(open("prompt", path.id, "schedule"), sessions.unschedule(path.id, path.scheduleId))
      )
  )
