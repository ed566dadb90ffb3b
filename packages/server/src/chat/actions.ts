// Takes one action of `rewake/chat`'s outbox. A client sends each until it hears back, so a repeat must change nothing.
import { isDeepStrictEqual } from "node:util"
import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import {
  type ApprovalConflict,
  type Content,
  type Prompt,
  type Session,
  type SessionExists,
  SessionNotFound
} from "rewake"
import type { Outcome } from "#shared/chatProtocol"
import { questionOf } from "#shared/transcript/calls"
import { Caller } from "../access/Caller.js"
import { ClientTool, offerClientTools } from "../access/clientTools.js"
import { createSession } from "../access/createSession.js"
import { openIfExists } from "../access/guards.js"
import { checkAnswer } from "../access/onceKeys.js"
import type { BodyTooLarge, Unauthorized } from "../api/errors.js"
import { JsonObject } from "../api/schemas.js"
import { readJson } from "../http/body.js"
import type { Site } from "../Site.js"
import { type Chat, exchangeFor, loadChat, loadChatWith } from "./Chat.js"
import {
  type ChangeError,
  type Changing,
  conflict,
  hasChanged,
  liftCrashLoop,
  makeWay,
  replace,
  stop
} from "./changes.js"
import { copiedPromptIn } from "./copiedFiles.js"
import { answerIdOf, inputIdIn, messageIdOf, noteOf } from "./ids.js"
import { ClientMessage, promptIn, refuse } from "./input.js"
import { checkOwner } from "./owner.js"
import { asMetadata } from "./ownFields.js"
import { unlessListed } from "./pages.js"
import { answerKeyOf, withdrawn } from "./parts.js"
import { refuseTools, tryOut } from "./refusals.js"
import { isPartOfWait, questionShownBy } from "./taskWaits.js"

const { Array: List, Literal, NonEmptyString: Id, String: Text, Struct, Unknown, optional } = Schema

/** A message's `id` is its input's, so it is admitted once. */
const Send = Struct({ type: Literal("send"), message: ClientMessage })

/** An edit, or with no `message` a regenerate. `seen` are the ids of the messages that the page shows, from `target` on. */
const Replace = Struct({
  type: Literal("replace"),
  id: Id,
  target: Id,
  seen: List(Text),
  message: optional(ClientMessage)
})

const Decide = Struct({
  type: Literal("decide"),
  approvalId: Text,
  approved: Schema.Boolean,
  reason: optional(Text),
  standing: optional(Text),
  input: optional(Unknown)
})

/** `wait` is the part's `toolMetadata.wait`. */
const Answer = Struct({
  type: Literal("answer"),
  messageId: Id,
  toolCallId: Text,
  wait: optional(Text),
  output: optional(Unknown),
  errorText: optional(Text)
})

/** It does nothing once all of these messages have their answers, and the tasks that began by the seq `tasksUpTo` have ended. */
const Stop = Struct({ type: Literal("stop"), messageIds: List(Text), tasksUpTo: optional(Schema.Number) })

export const ActionRequest = Struct({
  action: Schema.Union(Send, Replace, Decide, Answer, Stop),
  owner: optional(Text),
  /** That of the chat in which the action was made. */
  createdAt: optional(Schema.Number),
  metadata: optional(JsonObject),
  body: optional(JsonObject),
  tools: optional(List(ClientTool))
})
type ActionRequest = typeof ActionRequest.Type

type Acting<A = void> = Effect.fn.Return<A, ChangeError | ApprovalConflict, Caller | HttpServerRequest>

/** Checks that the message would be admitted, before it ends any turn. */
const promptOf = Effect.fnUntraced(function* (
  { site, session, transcript }: Chat,
  request: ActionRequest,
  uiMessage: { readonly id: string; readonly metadata?: unknown },
  content: ReadonlyArray<Content>
): Changing<Prompt> {
  const { id, metadata: own } = uiMessage
  const given = {
    ...request.metadata,
    ...asMetadata(request.body ?? {}),
    uiMessage: { id, metadata: own ?? undefined }
  }
  const prompt = { id, content, delivery: "queue", metadata: (yield* Caller).stamp(given) } as const
  if (transcript.conversation.open !== undefined) yield* tryOut(site.sessions, session.id, prompt)
  yield* offerClientTools(site, session, request.tools)
  return prompt
})

const send = Effect.fnUntraced(function* (chat: Chat, request: ActionRequest, message: ClientMessage): Changing {
  const prompt = yield* promptOf(chat, request, message, yield* copiedPromptIn(chat, message))
  yield* makeWay(chat)
  yield* chat.site.sessions.prompt(chat.session.id, prompt)
})

/** The client catches up by itself, so the user need not load anything. */
const unseen = "The chat has later messages that you had not seen, so nothing was replaced."

const edit = Effect.fnUntraced(function* (
  chat: Chat,
  request: ActionRequest,
  { id, target, seen, message }: typeof Replace.Type
): Changing {
  const exchange = chat.transcript.conversation.exchanges.findLast((each) => messageIdOf(each) === target)
  if (exchange === undefined) return yield* conflict(chat, hasChanged)
  const content = message ? yield* copiedPromptIn(chat, message) : exchange.content
  if (content.length === 0) return yield* refuse("there is no message to answer again.")
  const prompt = yield* promptOf(chat, request, { id, metadata: (message ?? noteOf(exchange)).metadata }, content)
  yield* replace(chat, exchange, prompt, unlessListed(seen, unseen))
})

/** Says whether the message is still queued. */
const admitOnce = Effect.fnUntraced(function* (
  site: Site,
  session: Session,
  request: ActionRequest,
  action: typeof Send.Type | typeof Replace.Type
): Changing<boolean> {
  const id = action.type === "send" ? action.message.id : action.id
  const status = site.sessions.inputStatus(session.id, id)
  yield* (yield* Caller).check("prompt", session)
  const isNew = (yield* status) === undefined
  const chat = yield* isNew && action.type === "replace"
    ? loadChatWith(site, session, action.target)
    : loadChat(site, session)
  if (isNew) {
    const act = action.type === "send" ? send(chat, request, action.message) : edit(chat, request, action)
    // Another tab may have sent the same action meanwhile.
    yield* Effect.catchTag(act, "StateConflict", (error) =>
      Effect.flatMap(status, (known) => (known ? Effect.void : error))
    )
  }
  const now = (yield* status)?.status
  if (now === "cancelled") return yield* conflict(chat, (yield* exchangeFor(chat, id)).ending?.reason ?? withdrawn)
  if (now === "pending") yield* liftCrashLoop(chat)
  return now === "pending"
})

const decide = Effect.fnUntraced(function* (
  { sessions }: Site,
  session: Session,
  { approvalId, approved, reason, input, standing }: typeof Decide.Type
): Acting {
  const { check, by } = yield* Caller
  if (!approved && (input ?? standing) !== undefined)
    return yield* refuse("a call that is denied can't be given another input, or a standing approval.")
  yield* check("approve", session, input === undefined ? undefined : "edit")
  yield* approved
    ? sessions.approve(session.id, approvalId, { by, input, standing })
    : sessions.deny(session.id, approvalId, reason, { by })
})

const tooLate = "That call no longer waits for an answer."

const answer = Effect.fnUntraced(function* (
  chat: Chat,
  { messageId, toolCallId, wait, output = null, errorText }: typeof Answer.Type
): Changing {
  const { site, session, transcript } = chat
  const caller = yield* Caller
  yield* caller.check("prompt", session, "answer")
  const exchange = transcript.conversation.exchanges.findLast((each) => answerIdOf(each) === messageId)
  const call = exchange?.steps.flatMap(({ calls }) => calls).find(({ id }) => id === toolCallId)
  if (call === undefined && !isPartOfWait(toolCallId)) return yield* conflict(chat, tooLate)
  const key = call ? answerKeyOf(call, session.waits) : questionShownBy(toolCallId, session.waits)
  const value = errorText ?? output
  if (key === undefined || key !== (wait ?? key)) {
    // A subagent's answer is in the subagent's log, so it is taken for a repeat.
    const isRepeat = wait !== undefined || isDeepStrictEqual(call && questionOf(call)?.answer?.data.value, value)
    return isRepeat ? undefined : yield* conflict(chat, tooLate)
  }
  yield* checkAnswer(site.sessions, caller, session.id, key)
  const answered = site.sessions.answer(session.id, key, value, { by: caller.by, failed: errorText !== undefined })
  yield* Effect.catchTag(answered, "AnswerConflict", () => conflict(chat, tooLate))
})

const stopAny = Effect.fnUntraced(function* (chat: Chat, { messageIds, tasksUpTo = -1 }: typeof Stop.Type): Changing {
  yield* (yield* Caller).check("control", chat.session)
  const unanswered = chat.transcript.conversation.exchanges.filter(({ ending }) => ending === undefined)
  const [oldest] = chat.session.openTasks > 0 ? yield* chat.site.sessions.tasks(chat.session.id, { open: true }) : []
  const hasTasks = oldest !== undefined && oldest.id <= tasksUpTo
  if (hasTasks || unanswered.some((exchange) => messageIds.includes(messageIdOf(exchange)))) yield* stop(chat)
})

const perform = Effect.fnUntraced(function* (site: Site, session: Session, request: ActionRequest): Acting<boolean> {
  const { action } = request
  if (action.type === "send" || action.type === "replace") return yield* admitOnce(site, session, request, action)
  if (action.type === "decide") yield* decide(site, session, action)
  else if (action.type === "stop") yield* stopAny(yield* loadChat(site, session), action)
  else yield* answer(yield* loadChatWith(site, session, inputIdIn(action.messageId)), action)
  return false
})

export const takeAction = Effect.fnUntraced(function* (
  site: Site,
  agent: string,
  id: string
): Effect.fn.Return<
  Outcome,
  ChangeError | ApprovalConflict | SessionExists | BodyTooLarge | Unauthorized,
  Caller | HttpServerRequest
> {
  const request = yield* readJson(ActionRequest, site.maxBodyBytes)
  const { action, tools } = request
  yield* checkOwner(request.owner)
  yield* refuseTools(site, agent, tools)
  // Checked here too, so that a message which is refused makes no session.
  if (action.type === "send") yield* promptIn(action.message)
  const known = yield* openIfExists("read", id)
  // A repeat would otherwise bring a deleted chat back, and have its tools run again.
  const isGone = request.createdAt !== undefined && request.createdAt !== known?.createdAt
  if (isGone || (known === undefined && action.type !== "send")) return yield* new SessionNotFound({ sessionId: id })
  const session = known?.agent === agent ? known : yield* createSession(site, { id, agent, labels: known?.labels })
  // A client that goes away meanwhile must not leave its action half done.
  const isQueued = yield* Effect.uninterruptible(perform(site, session, request))
  const { createdAt, seq } = yield* site.sessions.get(id)
  return { createdAt, seq, isQueued }
})
