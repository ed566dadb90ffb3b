// What an AG-UI run says to the waits of its session: decisions on approvals, answers to interrupts, and tools' output.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Stream from "effect/Stream"
import { InvalidArgument, isEvent, type Session, type SessionError, type SessionsService } from "rewake"
import { kindOf } from "#shared/waitKinds"
import type { Reply } from "../access/replies.js"
import { actIn } from "../chat/acts.js"
import { type ChatMessage, decisionOf, type RunInput } from "./input.js"

/** Starts the id of an interrupt that asks for an answer. Its wait's key follows. */
export const answerPrefix = "answer:"

/**
 * The keys of the pending waits that a tool's output can answer, by the client's id of the call. Only a wait that is the
 * first act of its call counts. A client sends its old outputs again, and those must not answer the call's later waits.
 */
export const externalCalls = Effect.fnUntraced(function* (
  sessions: SessionsService,
  { id, waits }: Session
): Effect.fn.Return<ReadonlyMap<string, string>, SessionError | InvalidArgument> {
  const pending = waits.filter((wait) => kindOf(wait).takes === "answer" && wait.sessionId === id).map(({ key }) => key)
  if (pending.length === 0) return new Map()
  const firstAct = new Map<number | undefined, string | undefined>()
  let step = 0
  yield* Stream.runForEach(sessions.events(id), (event) =>
    Effect.sync(() => {
      if (isEvent(event, "step/start")) {
        step = event.data.step
        firstAct.clear()
      }
      const act = actIn(event)
      if (act && !firstAct.has(act.index)) firstAct.set(act.index, act.questionKey)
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
}: ChatMessage & { role: "tool" }): Either.Either<readonly [unknown, ...Array<unknown>], InvalidArgument> => {
  const parts = typeof content === "string" ? [{ type: "text", text: content } as const] : content
  if (parts.some(({ type }) => type !== "text"))
    return Either.left(new InvalidArgument({ path: "messages", detail: "a tool's output must be text or JSON." }))
  const text = parts.map((part) => (part.type === "text" ? part.text : "")).join("")
  if (error) return Either.right([[error, text].filter(Boolean).join("\n")])
  return Either.orElse(
    Either.try(() => [JSON.parse(text), text] as const),
    () => Either.right([text] as const)
  )
}

/** The replies among a run's `resume`. A question that is cancelled goes on waiting. */
export const resumedIn = ({ resume }: RunInput): Either.Either<ReadonlyArray<Reply>, InvalidArgument> =>
  Either.gen(function* () {
    const replies: Array<Reply> = []
    for (const entry of resume ?? []) {
      const { interruptId: id, status, payload = null } = entry
      if (!id.startsWith(answerPrefix)) {
        const { approved, reason, editedArgs: input } = yield* decisionOf(entry)
        replies.push({ type: "decision", key: id, approved, reason, input })
      } else if (status === "resolved")
        replies.push({ type: "answer", key: id.slice(answerPrefix.length), readings: [payload], failed: false })
    }
    return replies
  })

/** The replies among a chat's tool messages. `calls` are the session's `externalCalls`. */
export const toolOutputsIn = (
  chat: ReadonlyArray<ChatMessage>,
  calls: ReadonlyMap<string, string>
): Either.Either<ReadonlyArray<Reply>, InvalidArgument> =>
  Either.gen(function* () {
    const replies: Array<Reply> = []
    for (const output of chat.filter((message) => message.role === "tool")) {
      const key = calls.get(output.toolCallId)
      if (key !== undefined)
        replies.push({ type: "answer", key, readings: yield* readingsOf(output), failed: Boolean(output.error) })
    }
    return replies
  })
