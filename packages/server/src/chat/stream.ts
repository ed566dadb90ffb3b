// Follows one answer, from the log and the live deltas, until it ends or needs the client.
import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { Session, SessionError } from "rewake"
import { endsWithin, realSleep } from "#shared/realTime"
import { eventStream, frame } from "../http/sse.js"
import type { Site } from "../Site.js"
import type { ClientPart } from "./input.js"
import { needsSomeone } from "./parts.js"
import { Sender, type UiChunk } from "./Sender.js"
import { type Exchange, Transcript } from "./Transcript.js"

/** Deltas are gathered for this long. The page renders less often, and a call that fails at once shows nothing. */
const gatherMillis = 25
/** A subagent's wait leaves no event in its root's log, so the session is also looked at this often. */
const lookMillis = 250

export interface Chat {
  readonly sessionId: string
  readonly transcript: Transcript
}

/** Reads what the transcript lacks of the log. */
export const catchUp = ({ sessions }: Site, { sessionId, transcript }: Chat): Effect.Effect<void, SessionError> =>
  Stream.runForEachChunk(sessions.events(sessionId, { after: transcript.seq }), (events) =>
    Effect.sync(() => {
      for (const event of events) transcript.take(event)
    })
  )

export const loadChat = (site: Site, sessionId: string): Effect.Effect<Chat, SessionError> => {
  const chat = { sessionId, transcript: new Transcript() }
  return Effect.as(catchUp(site, chat), chat)
}

/** The last chunks, if an answer that has not ended will get no further by itself. */
const standstill = (session: Session, exchange: Exchange, sender: Sender): ReadonlyArray<UiChunk> | undefined => {
  const { state, reason, runnable, waits, seq } = session
  const fail = (errorText: string) => [{ type: "error", errorText }]
  if (state === "stopped" && reason !== "owner-dead") return fail(`The session has stopped: ${reason}`)
  // An interrupt has set its message aside.
  if (state === "idle" && !runnable && exchange.seq === undefined)
    return sender.finish({ seq, finishReason: "aborted" })
  if (state !== "waiting" || runnable) return undefined
  if (exchange.seq === undefined)
    return waits.some(needsSomeone) ? fail("This message is queued behind one that waits for a reply.") : undefined
  // A wait for a webhook, in the middle of a durable tool, is none of the client's business.
  const asked = exchange.steps.at(-1)?.flatMap((part) => (part.type === "call" ? [part.asks] : [])) ?? []
  const isClients = waits
    .filter(needsSomeone)
    .some(({ kind, sessionId, key }) => kind === "approval" || sessionId !== session.id || asked.includes(key))
  return isClients ? sender.finish(undefined) : undefined
}

const follow = (
  site: Site,
  chat: Chat,
  exchange: Exchange,
  sender: Sender,
  deltas: boolean
): Stream.Stream<UiChunk, SessionError> =>
  Stream.unwrapScoped(
    Effect.gen(function* () {
      const { sessions, deliveries } = site
      const { sessionId, transcript } = chat
      const news = Effect.unsafeMakeLatch(true)
      const progress: Array<UiChunk> = []
      let lookedAtSeq = -1
      let isDone = false

      deliveries.note(sessionId, { isOwed: false })
      yield* Effect.addFinalizer(() => Effect.sync(() => isDone || deliveries.note(sessionId, { isOwed: true })))
      // The log is folded as fast as it grows. A slow client gets the sum of what it missed, and no backlog is kept.
      const reading = yield* sessions.events(sessionId, { after: transcript.seq, follow: true, deltas }).pipe(
        Stream.runForEachChunk((items) =>
          Effect.sync(() => {
            for (const item of items) {
              transcript.take(item)
              if ("seq" in item || item.kind !== "progress" || transcript.open !== exchange) continue
              const data = { toolCallId: transcript.callId(item.index ?? -1), text: item.text }
              if (progress.length < 1000) progress.push({ type: "data-progress", data, transient: true })
            }
            news.unsafeOpen()
          })
        ),
        Effect.ensuring(news.open),
        Effect.interruptible,
        Effect.forkScoped
      )

      const next = Effect.gen(function* () {
        if (isDone) return Option.none()
        const hasNews = yield* endsWithin(news.await, lookMillis)
        const isStreaming = hasNews && lookedAtSeq >= 0 && exchange.draft.length > 0
        if (isStreaming) yield* realSleep(gatherMillis)
        news.unsafeClose()
        if (Option.isSome(yield* Fiber.poll(reading))) yield* Fiber.join(reading)
        const mustLook = exchange.ending === undefined && !(isStreaming && lookedAtSeq === transcript.seq)
        lookedAtSeq = transcript.seq
        const looked = mustLook ? yield* sessions.get(sessionId) : undefined
        // Its state says something about the transcript only if the two are of the same moment.
        const session = looked?.seq === transcript.seq ? looked : undefined
        const { ending } = exchange
        const rests =
          ending !== undefined || (session !== undefined && session.state !== "running" && !session.runnable)
        const chunks = [...sender.update(session?.waits ?? [], rests), ...progress.splice(0)]
        const last = ending ? sender.finish(ending) : session && standstill(session, exchange, sender)
        isDone = last !== undefined
        if (ending && !sender.hasTakenBack) deliveries.note(sessionId, { seq: ending.seq })
        return Option.some([Chunk.unsafeFromArray([...chunks, ...(last ?? [])]), undefined] as const)
      })
      return Stream.unfoldChunkEffect(undefined, () => next)
    })
  )

const done = Buffer.from("data: [DONE]\n\n")

/** An answer as the UI message stream. `shown` are the steps of it that the client has, and goes on from. */
export const streamAnswer = (
  site: Site,
  chat: Chat,
  exchange: Exchange,
  {
    shown,
    deltas = true
  }: { shown?: ReadonlyArray<ReadonlyArray<ClientPart>> | undefined; deltas: boolean | undefined }
): Effect.Effect<HttpServerResponse.HttpServerResponse, never, HttpServerRequest> => {
  const chunks = Stream.concat(
    follow(site, chat, exchange, new Sender(exchange, shown), deltas),
    Stream.make(undefined)
  )
  return Effect.map(
    eventStream(site, chunks, {
      item: (chunk) => (chunk ? frame(chunk) : done),
      failure: ({ message }) => Buffer.concat([frame({ type: "error", errorText: message }), done])
    }),
    HttpServerResponse.setHeader("x-vercel-ai-ui-message-stream", "v1")
  )
}
