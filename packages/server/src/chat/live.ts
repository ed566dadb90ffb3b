// The stream that `rewake/chat` follows: the chat's last page, and then each change to it, whoever has made that.
import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import type { HttpServerResponse } from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Update } from "#shared/chatProtocol"
import { realSleep } from "#shared/realTime"
import type { Caller } from "../access/Caller.js"
import { open, openIfExists, revocation } from "../access/guards.js"
import { type Batch, dataLine, pulledStream } from "../http/sse.js"
import type { Site } from "../Site.js"
import type { Chat } from "./Chat.js"
import { LiveWriter } from "./LiveWriter.js"
import { watch } from "./watch.js"

/** How often the stream of a chat that has not begun looks for it. */
const lookMillis = 1000

const batchOf = (update: Update | undefined): Batch => ({
  text: update === undefined ? "" : dataLine(update),
  isLast: update?.type === "again"
})

/** The client connects again, and the status of that request says what is wrong. */
const justEnd = (): string => ": failed\n\n"

export const streamChat = (
  chat: Chat
): Effect.Effect<HttpServerResponse, never, HttpServerRequest | Caller | Scope.Scope> => {
  const { conversation } = chat.transcript
  const { rewrites } = conversation
  const isOver = (): boolean => conversation.rewrites !== rewrites
  const writer = new LiveWriter(chat)
  const batches = Effect.map(watch(chat, { deltas: true, isOver }), (next) =>
    Effect.map(next, (sight) => batchOf(isOver() ? { type: "again" } : writer.update(sight)))
  )
  return Effect.flatMap(revocation(chat.site, open("read", chat.session.id)), (revoked) =>
    pulledStream(chat.site, batches, justEnd, revoked)
  )
}

/** Shows an empty chat until its first message has made the session. */
export const awaitChat = Effect.fnUntraced(function* (
  site: Site,
  chatId: string
): Effect.fn.Return<HttpServerResponse, never, HttpServerRequest | Caller | Scope.Scope> {
  const { keepAliveMillis } = site
  const look = Effect.provide(openIfExists("read", chatId), yield* Effect.context<Caller>())
  const empty: Array<Update> = [{ type: "reset", messages: [], standing: { seq: -1, queued: [] }, keepAliveMillis }]
  const next = Effect.gen(function* () {
    if (empty.length > 0) return batchOf(empty.pop())
    yield* realSleep(Math.min(lookMillis, keepAliveMillis))
    return batchOf((yield* look) && { type: "again" })
  })
  return yield* pulledStream(site, Effect.succeed(next), justEnd, yield* revocation(site, Effect.void))
})
