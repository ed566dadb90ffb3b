import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import type { HttpServerResponse } from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Stream from "effect/Stream"
import {
  type ApprovalNotFound,
  type ArgumentError,
  type InputConflict,
  isEvent,
  type Session,
  type SessionError,
  type SessionExists
} from "rewake"
import { Caller } from "../access/Caller.js"
import { createSession } from "../access/createSession.js"
import type { BodyTooLarge, Forbidden } from "../api/errors.js"
import { readJson } from "../http/body.js"
import { eventStream, frame } from "../http/sse.js"
import type { Site } from "../Site.js"
import { contentOf, decisionOf, historyOf, RunInput, splitChat } from "./input.js"
import { type RunEvent, Translator } from "./Translator.js"

type RunRefusal =
  SessionError | ArgumentError | SessionExists | InputConflict | ApprovalNotFound | Forbidden | BodyTooLarge

/** Where in the log a run begins, and the input whose turn it follows. */
interface Start {
  readonly after: number
  readonly inputId?: string | undefined
}

/** For a run that brings no message: the client's last one, or else the turn that is open. */
const findStart = ({ sessions }: Site, session: Session, input: RunInput): Effect.Effect<Start, SessionError> => {
  const inputId = input.messages.findLast(({ role }) => role === "user")?.id
  const atEnd: Start = { after: session.seq }
  return Stream.runFold(sessions.events(session.id), atEnd, (start, event) => {
    if (start.inputId !== undefined || event.seq > session.seq) return start
    if (isEvent(event, "input/admitted") && event.data.id === inputId) return { after: event.seq, inputId }
    if (isEvent(event, "turn/start")) return { after: event.seq }
    return isEvent(event, "turn/end") ? atEnd : start
  })
}

/** `session` is as it stood before the run changed anything. */
const follow = (
  { sessions }: Site,
  session: Session,
  input: RunInput,
  start: Start
): Stream.Stream<RunEvent, SessionError> => {
  const translator = new Translator(input, start.inputId)
  translator.cursor = start.after

  // A subagent's approval leaves no event in this log, so the session's state is what tells that it waits.
  const look = Effect.map(sessions.get(session.id), ({ state, seq, approvals, runnable, reason }) => {
    if (translator.finished || seq > translator.cursor) return []
    if (state === "waiting" && approvals.length > 0) return translator.settle(approvals)
    if (state === "stopped" && reason !== "owner-dead") return translator.stop(reason)
    return state === "idle" && !runnable ? translator.settle([]) : []
  })

  return sessions.events(session.id, { after: start.after, follow: true, deltas: true }).pipe(
    // A response that was streaming already has lost its beginning. It is sent whole once it is stored.
    Stream.filter((item) => "seq" in item || item.after > session.seq),
    Stream.merge(Stream.tick("250 millis")),
    Stream.mapEffect((item) => (item ? Effect.sync(() => translator.take(item)) : look)),
    Stream.takeUntil(() => translator.finished),
    Stream.flattenIterables,
    (events) => Stream.concat(Stream.make(translator.start()), events)
  )
}

/** One AG-UI run. The thread is the session, a message's id is its input's, and an approval is an interrupt. */
export const runAgent = (
  site: Site,
  agent: string
): Effect.Effect<HttpServerResponse, RunRefusal, Caller | HttpServerRequest> =>
  Effect.gen(function* () {
    const { sessions } = site
    const caller = yield* Caller
    const input = yield* readJson(RunInput, site.maxBodyBytes)
    const { earlier, fresh } = splitChat(input.messages)
    const prompts = yield* Either.all(
      fresh.map(({ id, content }) => Either.map(contentOf(content), (content) => ({ id, content })))
    )
    const decisions = yield* Either.all(
      (input.resume ?? []).map((answer) =>
        Either.map(decisionOf(answer), (made) => ({ ...made, id: answer.interruptId }))
      )
    )
    const isNew = yield* Effect.isFailure(sessions.get(input.threadId))
    const messages = isNew ? yield* historyOf(earlier) : undefined
    const session = yield* createSession(site, { id: input.threadId, agent, messages })
    if (prompts.length > 0) yield* caller.check("prompt", session)
    if (decisions.length > 0) yield* caller.check("approve", session)

    for (const { id, approved, reason } of decisions) {
      // One that was settled elsewhere must not lock the client out, which has to answer it. The run shows the outcome.
      yield* (approved ? sessions.approve(session.id, id) : sessions.deny(session.id, id, reason)).pipe(
        Effect.catchTag("ApprovalConflict", () => Effect.void)
      )
    }
    const admit = (prompt: (typeof prompts)[number], index: number) =>
      // Only the last wakes the session, so that one turn takes them all.
      sessions.prompt(session.id, {
        ...prompt,
        resume: index === prompts.length - 1,
        metadata: caller.stamp(undefined)
      })
    const receipt = (yield* Effect.uninterruptible(Effect.forEach(prompts, admit))).at(-1)
    const start = receipt
      ? { after: Math.min(receipt.seq, session.seq), inputId: receipt.id }
      : yield* findStart(site, session, input)

    return yield* eventStream(site, follow(site, session, input, start), {
      item: (event) => frame(event),
      failure: ({ _tag, message }) => frame({ type: "RUN_ERROR", code: _tag, message })
    })
  })
