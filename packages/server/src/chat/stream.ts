// Streams one answer in the AI SDK's protocol, until it ends or needs the client.

import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { LiveDelta, Session } from "rewake"
import { wordsOf } from "#shared/chatProtocol"
import type { Exchange } from "#shared/transcript/types"
import { needsUser } from "#shared/waitKinds"
import { Caller } from "../access/Caller.js"
import { answerRefusal } from "../access/guards.js"
import { type Batch, dataLine, pulledStream } from "../http/sse.js"
import { type Chat, isPending, keyOf } from "./Chat.js"
import { ChunkWriter, type UiChunk } from "./ChunkWriter.js"
import type { ClientPart } from "./input.js"
import { waitForClient } from "./parts.js"
import { heldBack, type Standstill, waitingNotice } from "./standstill.js"
import { outsideBackground } from "./taskWaits.js"
import { type Sight, watch } from "./watch.js"

/** A client that falls this far behind loses tools' progress, which is transient. */
const maxProgressChunks = 1000

const done = "data: [DONE]\n\n"

const endWith = (error: Error): string =>
  dataLine({ type: "error", errorText: wordsOf({ ...error, message: error.message }) }) + done

const noticeChunk = (text: string): UiChunk => ({ type: "data-notice", data: { text }, transient: true })

/** The last chunks, if an answer that has not ended will get no further by itself. */
const closingChunks = (
  session: Session,
  standstill: Standstill | undefined,
  exchange: Exchange,
  writer: ChunkWriter
): ReadonlyArray<UiChunk> | undefined => {
  const { state, runnable, waits } = session
  const fail = (errorText: string) => [{ type: "error", errorText }]
  const stuck = standstill && fail(standstill.message)
  if (state === "idle" && !runnable && isPending(exchange)) return fail(heldBack)
  if (state !== "waiting" || runnable) return stuck
  if (isPending(exchange))
    return outsideBackground(waits).some(needsUser)
      ? fail("This message is queued behind one that waits for a reply.")
      : stuck
  return waitForClient(session, exchange) ? writer.finish(undefined) : stuck
}

interface AnswerOptions {
  /** The steps of the answer that the client has, and goes on from. */
  readonly shown?: ReadonlyArray<ReadonlyArray<ClientPart>> | undefined
  readonly deltas: boolean | undefined
  /** The names of the tools that the client has declared. */
  readonly declared?: ReadonlyArray<string> | undefined
  /** What the client should hear of its request. */
  readonly notices?: ReadonlyArray<string>
}

export const streamAnswer = (
  chat: Chat,
  exchange: Exchange,
  { shown, declared, deltas = true, notices = [] }: AnswerOptions
): Effect.Effect<HttpServerResponse.HttpServerResponse, never, Caller | HttpServerRequest | Scope.Scope> => {
  const { site, transcript, folder } = chat
  const key = keyOf(chat.session)
  const writer = new ChunkWriter(exchange, shown, declared)
  const transient = notices.map(noticeChunk)
  let isDone = false
  let noticed: string | undefined

  const onProgress = ({ index = -1, text }: LiveDelta): void => {
    if (transcript.conversation.open !== exchange || transient.length >= maxProgressChunks) return
    transient.push({ type: "data-progress", data: { toolCallId: transcript.calls[index]?.id, text }, transient: true })
  }

  // What a task waits for is not in the chat's own log, so the session is read once more before the end.
  const mayHaveTasks = (): boolean =>
    chat.session.openTasks > 0 ||
    exchange.steps.some(({ calls }) => calls.some(({ started }) => started?.data.background))
  const isOver = (): boolean => exchange.ending !== undefined && !mayHaveTasks()

  const write = ({ session, standstill }: Sight): Batch => {
    const ending = session !== undefined || isOver() ? exchange.ending : undefined
    const isAtRest = ending !== undefined || (session !== undefined && session.state !== "running" && !session.runnable)
    const draft = transcript.conversation.open === exchange ? transcript.draft : []
    const scene = { waits: session?.waits ?? [], folder, last: isPending(exchange) ? undefined : exchange }
    const chunks = [...writer.update(draft, scene, isAtRest), ...transient.splice(0)]
    const last = ending ? writer.finish(ending) : session && closingChunks(session, standstill, exchange, writer)
    const notice = session === undefined ? noticed : waitingNotice(session)
    if (notice !== undefined && notice !== noticed) chunks.push(noticeChunk(notice))
    noticed = notice
    isDone = last !== undefined
    if (ending && !writer.hasResetStep) site.deliveries.note(key, { seq: ending.seq })
    return { text: [...chunks, ...(last ?? [])].map(dataLine).join("") + (isDone ? done : ""), isLast: isDone }
  }

  const open = Effect.gen(function* () {
    site.deliveries.note(key, { isOwed: false })
    yield* Effect.addFinalizer(() => Effect.sync(() => isDone || site.deliveries.note(key, { isOwed: true })))
    return Effect.map(yield* watch(chat, { deltas, isOver, onProgress }), write)
  })
  return Caller.pipe(
    Effect.flatMap((caller) => pulledStream(site, open, endWith, answerRefusal(site, caller, chat.session.id))),
    Effect.map(HttpServerResponse.setHeader("x-vercel-ai-ui-message-stream", "v1"))
  )
}
