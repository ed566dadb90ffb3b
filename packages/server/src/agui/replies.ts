// What an AG-UI run says to the waits of its session: decisions on approvals, answers to interrupts, and tools' output.
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Stream from "effect/Stream"
import {
  type ApprovalNotFound,
  type ArgumentError,
  InvalidArgument,
  isEvent,
  type Session,
  type SessionError,
  type SessionsService
} from "rewake"
import type { CallerService } from "../access/Caller.js"
import type { Forbidden } from "../api/errors.js"
import { type ChatMessage, type Decision, decisionOf, type RunInput } from "./input.js"

/** Starts the id of an interrupt that asks for an answer. Its wait's key follows. */
export const answerPrefix = "answer:"

interface Answer {
  readonly key: string
  /** What the client may have meant, most likely first. The first that fits the wait's schema is stored. */
  readonly readings: ReadonlyArray<unknown>
  readonly failed?: boolean
}

interface Replies {
  readonly decisions: ReadonlyArray<typeof Decision.Type & { readonly id: string }>
  readonly answers: ReadonlyArray<Answer>
}

/**
 * The keys of the pending waits that a tool's output can answer, by the id that the client knows the call by. Such a
 * wait is the first thing that its call did. A client sends its messages again, and must not answer a later wait so.
 */
export const externalCalls = Effect.fnUntraced(function* (
  sessions: SessionsService,
  { id, waits }: Session
): Effect.fn.Return<ReadonlyMap<string, string>, SessionError> {
  const pending = waits.filter(({ kind, sessionId }) => kind === "answer" && sessionId === id).map(({ key }) => key)
  if (pending.length === 0) return new Map()
  const firstAct = new Map<number | undefined, string | undefined>()
  let step = 0
  yield* Stream.runForEach(sessions.events(id), (event) =>
    Effect.sync(() => {
      if (isEvent(event, "step/start")) {
        step = event.data.step
        firstAct.clear()
      } else if ((isEvent(event, "wait/started") || isEvent(event, "durable/step")) && !firstAct.has(event.data.index))
        firstAct.set(event.data.index, "key" in event.data ? event.data.key : undefined)
    })
  )
  return new Map(
    [...firstAct].flatMap(([index, key]) =>
      key !== undefined && pending.includes(key) ? [[`${id}:${step}:${index}`, key] as const] : []
    )
  )
})

/** AG-UI carries a tool's output as text, so `42` may be a number or a string. */
const readingsOf = ({
  content,
  error
}: ChatMessage & { role: "tool" }): Either.Either<Answer["readings"], InvalidArgument> => {
  const parts = typeof content === "string" ? [{ type: "text", text: content } as const] : content
  if (parts.some(({ type }) => type !== "text"))
    return Either.left(new InvalidArgument({ path: "messages", detail: "a tool's output must be text or JSON." }))
  const text = parts.map((part) => (part.type === "text" ? part.text : "")).join("")
  if (error) return Either.right([[error, text].filter(Boolean).join("\n")])
  return Either.orElse(
    Either.try(() => [JSON.parse(text), text]),
    () => Either.right([text])
  )
}

/** The replies among a run's `resume`. A question that is cancelled goes on waiting. */
export const resumedIn = ({ resume }: RunInput): Either.Either<Replies, InvalidArgument> =>
  Either.gen(function* () {
    const decisions: Array<Replies["decisions"][number]> = []
    const answers: Array<Answer> = []
    for (const entry of resume ?? []) {
      const { interruptId: id, status, payload = null } = entry
      if (!id.startsWith(answerPrefix)) decisions.push({ ...(yield* decisionOf(entry)), id })
      else if (status === "resolved") answers.push({ key: id.slice(answerPrefix.length), readings: [payload] })
    }
    return { decisions, answers }
  })

/** Stores a run's replies, if the caller may make all of them. */
export const reply = Effect.fnUntraced(function* (
  sessions: SessionsService,
  caller: CallerService,
  session: Session,
  { decisions, answers: resumed }: Replies,
  chat: ReadonlyArray<ChatMessage>
): Effect.fn.Return<void, SessionError | ArgumentError | ApprovalNotFound | Forbidden> {
  const calls = yield* externalCalls(sessions, session)
  const answers = [...resumed]
  for (const output of chat.filter((message) => message.role === "tool")) {
    const key = calls.get(output.toolCallId)
    if (key !== undefined) answers.push({ key, readings: yield* readingsOf(output), failed: Boolean(output.error) })
  }
  for (const { editedArgs } of decisions) yield* caller.check("approve", session, editedArgs && "edit")
  if (answers.length > 0) yield* caller.check("prompt", session, "answer")

  // A wait that ended elsewhere must not lock the client out, which has to reply to it. The run shows the outcome.
  const { by } = caller
  for (const { id, approved, reason, editedArgs: input } of decisions) {
    const decide = approved
      ? sessions.approve(session.id, id, { by, input })
      : sessions.deny(session.id, id, reason, { by })
    yield* Effect.catchTag(decide, "ApprovalConflict", () => Effect.void)
  }
  for (const { key, readings, failed } of answers) {
    const answer = readings
      .map((value) => sessions.answer(session.id, key, value, { by, failed }))
      .reduce((first, next) =>
        Effect.catchTag(first, "InvalidArgument", (misfit) => Effect.catchTag(next, "InvalidArgument", () => misfit))
      )
    yield* Effect.catchTag(answer, "AnswerConflict", () => Effect.void)
  }
})
