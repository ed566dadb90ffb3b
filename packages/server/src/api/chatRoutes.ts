// The handlers of the routes that the AI SDK's `useChat` talks to.
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type { ApiGroup } from "@effect/platform/HttpApiGroup"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import { InvalidArgument } from "rewake"
import type { Action } from "../access/Authorization.js"
import { Caller } from "../access/Caller.js"
import { openIfExists } from "../access/guards.js"
import { endOpenTurn, isPending, loadChat, withdraw } from "../chat/Chat.js"
import { messagesOf } from "../chat/parts.js"
import { streamAnswer } from "../chat/stream.js"
import { submit } from "../chat/submit.js"
import type { Site } from "../Site.js"
import { Api } from "./Api.js"
import type { Authentication, NoUnusedInput } from "./middleware.js"

export const chatRoutes = (
  site: Site
): Layer.Layer<ApiGroup<"rewake", "chat">, never, Authentication | NoUnusedInput> => {
  const { agents, deliveries } = site

  /** A page asks for its chat before the first message has made it, so one that doesn't exist is no error. */
  const find = Effect.fnUntraced(function* (action: Action, { name, chatId }: { name: string; chatId: string }) {
    const session = yield* openIfExists(action, chatId)
    const expected = session ? [session.agent] : agents
    if (expected.length > 0 && !expected.includes(name)) {
      const detail = session
        ? `the chat ${chatId} is with ${session.agent}.`
        : `this server has only ${agents.join(", ")}.`
      return yield* new InvalidArgument({ path: "agent", detail })
    }
    return session && { session, chat: yield* loadChat(site, chatId) }
  })

  return HttpApiBuilder.group(Api, "chat", (routes) =>
    routes
      .handleRaw("send", ({ path, urlParams }) => submit(site, path.name, urlParams.deltas))
      .handleRaw("resume", ({ path, urlParams: { deltas } }) =>
        Effect.gen(function* () {
          const { chat } = (yield* find("read", path)) ?? {}
          const { open, exchanges = [] } = chat?.transcript ?? {}
          const exchange = open ?? exchanges.find(({ ending }) => ending === undefined) ?? exchanges.at(-1)
          if (chat === undefined || exchange === undefined) return HttpServerResponse.empty()
          const { ending, origin } = exchange
          if (ending && ("history" in origin || deliveries.isDelivered(chat.transcript.key, ending.seq)))
            return HttpServerResponse.empty()
          return yield* streamAnswer(site, chat, exchange, { deltas })
        })
      )
      .handleRaw("messages", ({ path }) =>
        Effect.map(find("read", path), (found) => {
          if (found === undefined) return HttpServerResponse.unsafeJson([])
          const { exchanges } = found.chat.transcript
          const { ending } = exchanges.at(-1) ?? {}
          deliveries.note(found.chat.transcript.key, { seq: ending?.seq, isOwed: ending === undefined })
          return HttpServerResponse.unsafeJson(exchanges.flatMap((each) => messagesOf(each, found.session.waits)))
        })
      )
      .handle("stop", ({ path }) =>
        Effect.gen(function* () {
          const found = yield* find("control", path)
          if (found === undefined) return
          const { session, chat } = found
          // The route that cancels an input needs "prompt", so this one does too.
          if (chat.transcript.exchanges.some(isPending)) yield* (yield* Caller).check("prompt", session)
          yield* withdraw(site, chat, chat.transcript.exchanges)
          yield* endOpenTurn(site, chat, "The user stopped it.")
        })
      )
  )
}
