// The handlers of the routes for subscriptions. A confined caller's names are stored under a prefix of its own.
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type { ApiGroup } from "@effect/platform/HttpApiGroup"
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { granted, revocation } from "../access/guards.js"
import { confine, namePrefix } from "../access/labels.js"
import { eventStream, failureFrame, frame, lastEventId } from "../http/sse.js"
import type { Site } from "../Site.js"
import { Api } from "./Api.js"
import type { Authentication, NoUnusedInput } from "./middleware.js"

/** A feed ends only when its subscription is removed. This frame says so, or the client would reconnect and create it again. */
const removed = { removed: true }

export const subscriptionRoutes = (
  site: Site
): Layer.Layer<ApiGroup<"rewake", "subscriptions">, never, Authentication | NoUnusedInput> =>
  HttpApiBuilder.group(Api, "subscriptions", (routes) =>
    routes
      .handle("list", () =>
        Effect.gen(function* () {
          const prefix = namePrefix((yield* granted("subscribe")).labels)
          return (yield* site.sessions.subscriptions())
            .filter(({ name }) => name.startsWith(prefix))
            .map((subscription) => ({ ...subscription, name: subscription.name.slice(prefix.length) }))
        })
      )
      .handle("events", ({ path, urlParams: { types, labels, from, after, media } }) =>
        Effect.gen(function* () {
          let caller = yield* granted("subscribe")
          const options = {
            name: namePrefix(caller.labels) + path.name,
            labels: yield* confine(caller.labels, labels),
            after: (yield* lastEventId) ?? after,
            types,
            from,
            media,
            // An event that was written to a socket may never arrive.
            acknowledge: false
          }
          // The subscription must be stored, or refused, before the status goes out.
          const opened = Stream.runHead(site.sessions.feed({ ...options, follow: false }))
          yield* Effect.catchTag(opened, "WaitInTransaction", Effect.die)
          const feed = site.sessions.feed(options)
          const readable = Stream.mapChunksEffect(Stream.catchTag(feed, "WaitInTransaction", Stream.die), (entries) =>
            Effect.map(
              caller.readableAmong(entries, ({ event }) => event.sessionId, "subscribe"),
              Chunk.fromIterable
            )
          )
          const renew = Effect.map(granted("subscribe"), (fresh) => {
            caller = fresh
          })
          return yield* eventStream(
            site,
            Stream.concat(readable, Stream.make(removed)),
            {
              item: (entry) => frame(entry, "position" in entry ? `id: ${entry.position}\n` : "event: removed\n"),
              failure: failureFrame
            },
            yield* revocation(site, renew)
          )
        })
      )
      .handle("remove", ({ path }) =>
        Effect.flatMap(granted("subscribe"), ({ labels }) => site.sessions.unsubscribe(namePrefix(labels) + path.name))
      )
  )
