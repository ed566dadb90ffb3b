// What the client's copy of an answer says to the session's waits: decisions on approvals, and its tools' output.
import { isDeepStrictEqual } from "node:util"
import * as Effect from "effect/Effect"
import type { ApprovalNotFound, ArgumentError, Session, SessionError, SessionsService, Wait } from "rewake"
import { Caller } from "../access/Caller.js"
import type { Forbidden } from "../api/errors.js"
import type { ClientMessage } from "./input.js"
import { questionOf } from "./parts.js"
import type { Exchange } from "./Transcript.js"

export type Reply = { readonly key: string } & (
  | { readonly approved: boolean; readonly reason: string | undefined; readonly input: unknown }
  | { readonly value: unknown; readonly failed: boolean }
)

/** Only those to waits that are pending. The client sends its earlier replies again with each request. */
export const repliesIn = (
  message: ClientMessage,
  exchange: Exchange,
  waits: ReadonlyArray<Wait>
): ReadonlyArray<Reply> =>
  message.parts.flatMap(({ state, approval, toolCallId, toolMetadata, ...part }): ReadonlyArray<Reply> => {
    if (state === "approval-responded" && approval?.approved !== undefined) {
      const { id: key, approved, reason } = approval
      const wait = waits.find((wait) => wait.kind === "approval" && wait.key === key)
      const input = approved && !isDeepStrictEqual(part.input, wait?.input) ? part.input : undefined
      return wait ? [{ key, approved, reason, input }] : []
    }
    if (state !== "output-available" && state !== "output-error") return []
    const call = exchange.steps.at(-1)?.find((each) => each.type === "call" && each.id === toolCallId)
    const key = call?.type === "call" ? questionOf(call, waits) : undefined
    if (key === undefined || key !== (toolMetadata?.wait ?? key)) return []
    const failed = state === "output-error"
    return [{ key, failed, value: failed ? (part.errorText ?? "The tool failed.") : (part.output ?? null) }]
  })

/** Stores the replies, if the caller may make all of them. */
export const reply = Effect.fnUntraced(function* (
  sessions: SessionsService,
  session: Session,
  replies: ReadonlyArray<Reply>
): Effect.fn.Return<void, SessionError | ArgumentError | ApprovalNotFound | Forbidden, Caller> {
  const { check, by } = yield* Caller
  for (const each of replies) {
    if ("value" in each) yield* check("prompt", session, "answer")
    else yield* check("approve", session, each.input === undefined ? undefined : "edit")
  }
  // A wait may have ended elsewhere meanwhile. The stream then shows what came of it.
  for (const each of replies) {
    if ("value" in each) {
      const answer = sessions.answer(session.id, each.key, each.value, { by, failed: each.failed })
      yield* Effect.catchTag(answer, "AnswerConflict", () => Effect.void)
    } else {
      const decide = each.approved
        ? sessions.approve(session.id, each.key, { by, input: each.input })
        : sessions.deny(session.id, each.key, each.reason, { by })
      yield* Effect.catchTag(decide, "ApprovalConflict", () => Effect.void)
    }
  }
})
