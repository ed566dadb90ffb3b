// The AG-UI endpoint: takes what a run brings, and streams the turn that follows.

import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import type { HttpServerResponse } from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Prompt, Receipt, Session, SessionExists } from "rewake"
import { wordsOf } from "#shared/chatProtocol"
import { needsUser } from "#shared/waitKinds"
import { Caller } from "../access/Caller.js"
import { namesNotAllowed, offerClientTools } from "../access/clientTools.js"
import { createSession } from "../access/createSession.js"
import { answerRefusal, openIfExists } from "../access/guards.js"
import { type Reply, storeReplies } from "../access/replies.js"
import type { BodyTooLarge } from "../api/errors.js"
import { type Chat, catchUp, exchangeFor, loadChat } from "../chat/Chat.js"
import { type ChangeError, type Changing, liftCrashLoop, makeWay } from "../chat/changes.js"
import { isBlank, refuse } from "../chat/input.js"
import { asMetadata } from "../chat/ownFields.js"
import { storeIfUsable, tryOut, unlessRefused } from "../chat/refusals.js"
import { waitingNotice } from "../chat/standstill.js"
import { type Sight, watch } from "../chat/watch.js"
import { decodeChatBody, readValue } from "../http/body.js"
import { type Batch, dataLine, pulledStream } from "../http/sse.js"
import type { Site } from "../Site.js"
import { idPrefixFor } from "./ids.js"
import {
  contentOf,
  hasUnusablePart,
  historyOf,
  ownFieldsIn,
  RunInput,
  splitChat,
  toolNamesIn,
  toolsIn
} from "./input.js"
import { externalCalls, interruptIdOf, resumedIn, toolOutputsIn } from "./replies.js"
import { type RunEvent, Translator } from "./Translator.js"

/** Clients send all of these unasked, so the run goes on without them and says so. */
const noticesOf = (
  site: Site,
  { agent }: Session,
  input: RunInput,
  stale: ReadonlyArray<Reply>
): ReadonlyArray<RunEvent> => {
  const names = namesNotAllowed(site, agent, toolNamesIn(input))
  const { tooLarge } = ownFieldsIn(input)
  const messageIds = input.messages
    .slice(input.messages.findLastIndex(({ role }) => role === "assistant") + 1)
    .filter(
      (message) =>
        (message.role === "user" && hasUnusablePart(message.content)) ||
        (message.role === "tool" &&
          typeof message.content !== "string" &&
          message.content.some(({ type }) => type !== "text"))
    )
    .map(({ id }) => id)
  return [
    ...(names.length > 0 ? [{ name: "tools-not-offered", value: { names } }] : []),
    ...(messageIds.length > 0 ? [{ name: "attachments-left-out", value: { messageIds } }] : []),
    ...(tooLarge.length > 0 ? [{ name: "fields-left-out", value: { names: tooLarge } }] : []),
    ...(stale.length > 0 ? [{ name: "replies-left-out", value: { interruptIds: stale.map(interruptIdOf) } }] : [])
  ].map((notice) => ({ type: "CUSTOM", ...notice }))
}

/** The events that end or explain a run whose turn has not ended. A subagent's wait shows only in the session's state. */
const restOf = (chat: Chat, translator: Translator, { session, standstill }: Sight): ReadonlyArray<RunEvent> => {
  if (translator.finished || session === undefined) return []
  const { state, runnable } = session
  const waits = session.waits.filter(needsUser)
  if (state === "waiting" && waits.length > 0) return translator.settle(waits, externalCalls(chat, translator.idPrefix))
  if (standstill !== undefined) return translator.stop(standstill)
  return state === "idle" && !runnable ? translator.settle([], new Map()) : translator.tell(waitingNotice(session))
}

const streamRun = (chat: Chat, translator: Translator, notices: ReadonlyArray<RunEvent>) => {
  const opening = [translator.start(), ...notices]
  const write = (sight: Sight): Batch => {
    const events = [...opening.splice(0), ...translator.update(), ...restOf(chat, translator, sight)]
    return { text: events.map(dataLine).join(""), isLast: translator.finished }
  }
  const open = Effect.map(watch(chat, { deltas: true, isOver: () => false }), (next) => Effect.map(next, write))
  const endWith = (error: Error & { readonly _tag: string }): string => {
    const failure = { type: "RUN_ERROR", code: error._tag, message: wordsOf({ ...error, message: error.message }) }
    return [...opening, failure].map(dataLine).join("")
  }
  const { site, session } = chat
  return Effect.flatMap(Caller, (caller) => pulledStream(site, open, endWith, answerRefusal(site, caller, session.id)))
}

/** Stores what the run brings. `fresh` is its last message, if that has not been admitted before. */
const take = Effect.fnUntraced(function* (
  chat: Chat,
  replies: { readonly resumed: ReadonlyArray<Reply>; readonly outputs: ReadonlyArray<Reply> },
  prompts: ReadonlyArray<Prompt>,
  fresh: Prompt | undefined
): Changing<Receipt | undefined> {
  const {
    site: { sessions },
    session
  } = chat
  const { resumed, outputs } = replies
  yield* storeReplies(sessions, session, fresh ? resumed : [...resumed, ...outputs])
  // A run that resumes has done so by now, whatever becomes of the messages that came with it.
  const orSkip: typeof unlessRefused = (admit) => (resumed.length > 0 ? unlessRefused(admit) : admit)
  if (fresh !== undefined && chat.transcript.conversation.open !== undefined) {
    const stored = [...resumed, ...((yield* storeIfUsable(sessions, session, outputs)) ? outputs : [])]
    const waits = session.waits.filter(({ key }) => !stored.some((reply) => reply.key === key))
    const isUsable =
      session.state === "waiting" && (yield* orSkip(Effect.as(tryOut(sessions, session.id, fresh), true)))
    if (isUsable) yield* Effect.catchTag(makeWay(chat, { waits }), "Forbidden", () => Effect.void)
  }
  const last = prompts.at(-1)
  if (last === undefined) return undefined
  // Only the last wakes the session, so that one turn takes them all.
  for (const prompt of prompts.slice(0, -1))
    yield* unlessRefused(sessions.prompt(session.id, { ...prompt, resume: false }))
  const receipt = yield* orSkip(sessions.prompt(session.id, last))
  if (fresh !== undefined && receipt !== undefined) yield* liftCrashLoop(chat)
  return receipt
})

/** One AG-UI run. The thread is the session, a message's id is its input's, and an approval is an interrupt. */
export const runAgent = Effect.fnUntraced(function* (
  site: Site,
  agent: string
): Effect.fn.Return<
  HttpServerResponse,
  ChangeError | SessionExists | BodyTooLarge,
  Caller | HttpServerRequest | Scope.Scope
> {
  const caller = yield* Caller
  const input = yield* decodeChatBody(RunInput, yield* readValue(site.maxBodyBytes, {}))
  const { earlier, fresh } = splitChat(input.messages)
  const metadata = caller.stamp(asMetadata(ownFieldsIn(input).own))
  const prompts = fresh.map(({ id, content }) => ({ id, content: contentOf(content), metadata }))
  const [last, replies] = [prompts.at(-1), yield* resumedIn(input)]
  if (last !== undefined && isBlank(last.content) && replies.length === 0) return yield* refuse("the message is empty.")
  const tools = site.clientTools.includes(agent) ? yield* toolsIn(input) : undefined
  const { threadId: id } = input
  const known = yield* openIfExists("read", id)
  const messages = known === undefined ? historyOf(earlier) : undefined
  // A run cannot name labels, so a thread goes on with those that it has.
  const session = yield* createSession(site, { id, agent, messages, ifRejected: "omit", labels: known?.labels })
  if (prompts.length > 0) yield* caller.check("prompt", session)
  // A run that only catches up needs no more than "read".
  if (prompts.length > 0 || input.messages.at(-1)?.role === "tool") yield* offerClientTools(site, session, tools)

  // A run that brings no message follows the client's last one, or else the turn that is open.
  const lastId = input.messages.findLast(({ role }) => role === "user")?.id
  const admitted = lastId === undefined ? undefined : yield* site.sessions.inputStatus(id, lastId)
  const chat = yield* loadChat(site, session, { backTo: admitted?.seq })
  const { open } = chat.transcript.conversation
  const idPrefix = yield* idPrefixFor(site.sessions, session, input.messages)
  // A client must reply to its interrupts, even to those of a session that has been deleted.
  const stale = idPrefix === id ? [] : replies.filter(({ key }) => !session.waits.some((wait) => wait.key === key))
  const resumed = replies.filter((reply) => !stale.includes(reply))
  const outputs = toolOutputsIn(earlier, externalCalls(chat, idPrefix))
  const receipt = yield* Effect.uninterruptible(take(chat, { resumed, outputs }, prompts, admitted ? undefined : last))
  const followed = receipt?.id ?? (admitted && lastId)
  const target = followed === undefined ? yield* Effect.as(catchUp(chat), open) : yield* exchangeFor(chat, followed)
  const after = Math.min(admitted?.seq ?? session.seq, session.seq)
  const translator = new Translator(input, idPrefix, chat.transcript, target, after, chat.folder)
  return yield* streamRun(chat, translator, noticesOf(site, session, input, stale))
})
