// A session as a chat: loads its transcript, and stops what it is doing.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { ArgumentError, InvalidArgument, SessionError, StateConflict } from "rewake"
import type { Site } from "../Site.js"
import type { Exchange } from "./Exchange.js"
import { Transcript } from "./Transcript.js"

export interface Chat {
  readonly sessionId: string
  readonly transcript: Transcript
}

/** Reads what the transcript lacks of the log. */
export const catchUp = (
  { sessions }: Site,
  { sessionId, transcript }: Chat
): Effect.Effect<void, SessionError | InvalidArgument> =>
  Stream.runForEachChunk(sessions.events(sessionId, { after: transcript.seq }), (events) =>
    Effect.sync(() => {
      for (const event of events) transcript.take(event)
    })
  )

export const loadChat = (site: Site, sessionId: string): Effect.Effect<Chat, SessionError | InvalidArgument> => {
  const chat = { sessionId, transcript: new Transcript() }
  return Effect.as(catchUp(site, chat), chat)
}

const inputIdOf = ({ origin }: Exchange): string | undefined => ("id" in origin ? origin.id : undefined)

export const isPending = ({ seq }: Exchange): boolean => seq === undefined

/** Cancels those of the exchanges that are pending. One that has just begun is left for `endOpenTurn`. */
export const withdraw = (
  { sessions }: Site,
  { sessionId }: Chat,
  exchanges: ReadonlyArray<Exchange>
): Effect.Effect<void, SessionError | InvalidArgument> =>
  Effect.forEach(
    exchanges.filter(isPending).flatMap((exchange) => inputIdOf(exchange) ?? []),
    (id) => Effect.catchTag(sessions.cancel(sessionId, id), "InputDelivered", "InputNotFound", () => Effect.void),
    { discard: true }
  )

/** Interrupts the open turn, if there is one, and waits until it has ended. */
export const endOpenTurn = Effect.fnUntraced(function* (
  site: Site,
  chat: Chat,
  reason: string
): Effect.fn.Return<void, SessionError | ArgumentError | StateConflict> {
  yield* catchUp(site, chat)
  const { open } = chat.transcript
  if (open === undefined) return
  yield* site.sessions.interrupt(chat.sessionId, reason)
  const inputId = inputIdOf(open)
  if (inputId === undefined) return
  const ended = site.sessions.wait(chat.sessionId, inputId)
  yield* Effect.interruptible(
    site.traffic.untilClosing(Effect.catchTag(ended, "InputNotFound", "WaitInTransaction", Effect.die))
  )
})
