// The definition of the routes for subscriptions.
import * as HttpApiEndpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import { Summary } from "@effect/platform/OpenApi"
import * as Schema from "effect/Schema"
import { Subscription } from "rewake"
import { Authentication, NoUnusedInput } from "./middleware.js"
import * as S from "./schemas.js"

const { del, get } = HttpApiEndpoint

const name = HttpApiSchema.param("name", S.PathId)

export const subscriptions = HttpApiGroup.make("subscriptions")
  .add(
    get("list")`/v1/subscriptions`
      .addSuccess(Schema.Array(Subscription))
      .annotate(Summary, "The subscriptions, with their lag")
  )
  .add(
    get("events")`/v1/subscriptions/${name}/events`
      .setUrlParams(S.FeedQuery)
      .addSuccess(S.EventStream)
      .annotate(Summary, "Follow all sessions as server-sent events, from Last-Event-ID or after")
  )
  .add(del("remove")`/v1/subscriptions/${name}`.annotate(Summary, "Remove a subscription"))
  .middleware(NoUnusedInput)
  .middleware(Authentication)
