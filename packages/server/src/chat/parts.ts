// A transcript in the AI SDK's own terms: `UIMessage`s and their parts.

import type { Content, Session, Wait } from "rewake"
import type { WireMessage } from "#shared/chatProtocol"
import { isEarlierResult, toolContentOf } from "#shared/effectGate"
import { parseJson } from "#shared/json"
import type { Media } from "#shared/media"
import { inputOf, openQuestionOf, questionOf } from "#shared/transcript/calls"
import type { Call, Ending, Exchange, OutsideCall, Prose, Step } from "#shared/transcript/types"
import { kindOf, needsUser } from "#shared/waitKinds"
import { urlOf } from "../media/addresses.js"
import { answerIdOf, noteOf } from "./ids.js"
import { askedByCode, askedByTasks, forApprover, isShownApart, partOfWait } from "./taskWaits.js"

export interface FilePart {
  readonly type: "file"
  readonly mediaType: string
  readonly url: string
  readonly filename?: string | undefined
}

type ToolMetadata = {
  /** For a subagent's question: its key. One part may show several questions in turn. */
  readonly wait?: string
  /** What the user is asked, a page that they are to open, and what their answer must fit. */
  readonly question?: string
  readonly url?: string | undefined
  readonly schema?: Wait["schema"]
  /** What the approver should know. */
  readonly warning?: string | undefined
  /** The standing approvals that they may give. */
  readonly offers?: ReadonlyArray<string> | undefined
  /** Set if the call was not run, and its output is an earlier call's. */
  readonly earlier?: true
  /** Set if the call waited for somebody, and that ended with no reply. */
  readonly ended?: "expired" | "withdrawn"
  /** The end of what the tool has streamed. */
  readonly progress?: string
}

export interface ToolPart {
  readonly type: `tool-${string}`
  readonly toolCallId: string
  readonly state: "input-available" | "approval-requested" | "output-available" | "output-error" | "output-denied"
  readonly input: unknown
  /** False only while the call waits for the client's output. The client then runs `onToolCall`, and sends that output. */
  readonly providerExecuted: boolean
  readonly toolMetadata?: ToolMetadata | undefined
  readonly approval?:
    | { readonly id: string; readonly approved?: boolean; readonly reason?: string | undefined }
    | undefined
  readonly output?: unknown
  readonly errorText?: string
}

export type Part = (Prose & { readonly state: "done" }) | FilePart | ToolPart

/** What parts depend on, besides the transcript. */
export interface Scene {
  readonly waits: ReadonlyArray<Wait>
  /** What the id of a stored file follows in its URL. */
  readonly folder: string
  /** The exchange that shows what the chat's tasks wait for. */
  readonly last: Exchange | undefined
}

const fileOf = (part: Media, folder: string): FilePart => ({
  type: "file",
  mediaType: part.mediaType,
  url: urlOf(part, folder),
  filename: part.type === "file" ? part.name : undefined
})

/** The first thing that this subagent, or one beneath it, needs the user for. */
const waitOf = (child: string | undefined, waits: ReadonlyArray<Wait>): Wait | undefined =>
  waits
    .filter(({ sessionId }) => sessionId === child)
    .map((wait) => (kindOf(wait).isForChild ? waitOf(wait.key, waits) : wait))
    .find((wait) => wait !== undefined && needsUser(wait))

const shownWaitOf = (call: Call, waits: ReadonlyArray<Wait>): Wait | undefined =>
  waitOf(call.started?.data.child, waits) ?? askedByCode(call, waits)[0]

/** The key of the wait that the client's output for this call would answer. */
export const answerKeyOf = (call: Call, waits: ReadonlyArray<Wait>): string | undefined => {
  const wait = call.result === undefined ? shownWaitOf(call, waits) : undefined
  return wait !== undefined && kindOf(wait).takes === "answer" ? wait.key : openQuestionOf(call)
}

/** The first wait that a page can end. It can't end one in the middle of a durable tool, such as for a webhook. */
export const waitForClient = ({ id, waits }: Session, exchange: Exchange): Wait | undefined => {
  const asked = exchange.steps.at(-1)?.calls.map(openQuestionOf) ?? []
  return waits
    .filter(needsUser)
    .find(
      (wait) =>
        kindOf(wait).takes === "decision" || wait.sessionId !== id || isShownApart(wait) || asked.includes(wait.key)
    )
}

const textIn = (content: ReadonlyArray<Content>): string =>
  content.flatMap((each) => (each.type === "text" ? [each.text] : [])).join("\n")

export const filesIn = (content: ReadonlyArray<Content>, folder: string): ReadonlyArray<FilePart> =>
  content.filter((each) => each.type !== "text").map((each) => fileOf(each, folder))

/** The log stores a result as the text that the model got. Text that is exactly a value's JSON is given as that value. */
const outputOf = (text: string): unknown => {
  const value = parseJson(text)
  return typeof value === "string" || JSON.stringify(value) !== text ? text : value
}

const endedOf = (call: Call): ToolMetadata | undefined => {
  const question = questionOf(call)
  if (call.decided?.data.expired || question?.ended?.data.outcome === "expired") return { ended: "expired" }
  const isUnanswered = (call.asked && !call.decided) || (question && question.ended?.data.outcome !== "answered")
  return isUnanswered ? { ended: "withdrawn" } : undefined
}

const approvalOf = ({ asked, decided }: Call): ToolPart["approval"] =>
  asked && { id: asked.data.id, ...(decided && { approved: decided.data.approved, reason: decided.data.reason }) }

const callParts = (call: Call, { waits, folder }: Scene): ReadonlyArray<Part> => {
  const [approval, result] = [approvalOf(call), call.result?.data]
  const part = { type: `tool-${call.name}`, toolCallId: call.id, input: inputOf(call), providerExecuted: true } as const
  if (result !== undefined) {
    const toolMetadata = isEarlierResult(result) ? ({ earlier: true } as const) : endedOf(call)
    if (approval?.approved === false) return [{ ...part, state: "output-denied", approval, toolMetadata }]
    const done = { ...part, toolMetadata, approval: approval?.approved ? approval : undefined }
    const text = textIn(toolContentOf(result))
    const output = questionOf(call)?.answer?.data.value === text ? text : outputOf(text)
    return [
      result.code === undefined
        ? { ...done, state: "output-available", output }
        : { ...done, state: "output-error", errorText: text },
      ...filesIn(result.content, folder)
    ]
  }
  // While a subagent waits for somebody, its part shows the call that waits. So the client's usual controls answer it.
  const wait = shownWaitOf(call, waits)
  if (wait !== undefined) return [partOfWait(wait, call.id)]
  if (approval && approval.approved === undefined)
    return [{ ...part, state: "approval-requested", approval, toolMetadata: forApprover(call.warning, call.offers) }]
  // A call that waits for earlier calls to finish is not shown yet.
  if (!call.asked && !call.started) return []
  return [{ ...part, state: "input-available", providerExecuted: openQuestionOf(call) === undefined }]
}

const outsideParts = ({ id: toolCallId, name, input, outcome }: OutsideCall, folder: string): ReadonlyArray<Part> => {
  if (outcome === undefined) return []
  const { isError, content, value } = outcome
  const part = { type: `tool-${name}`, toolCallId, input, providerExecuted: true } as const
  const text = value === undefined ? textIn(content) : JSON.stringify(value)
  return [
    isError
      ? { ...part, state: "output-error", errorText: text }
      : { ...part, state: "output-available", output: value === undefined ? outputOf(text) : value },
    ...filesIn(content, folder)
  ]
}

export const partsOf = (parts: Step["parts"], scene: Scene): ReadonlyArray<Part> =>
  parts.flatMap((part) => {
    if (part.type === "call") return callParts(part, scene)
    if (part.type === "file") return [fileOf(part, scene.folder)]
    return part.type === "outside-call" ? outsideParts(part, scene.folder) : [{ ...part, state: "done" } as const]
  })

export const stepsWithParts = ({ steps }: Exchange): ReadonlyArray<Step> =>
  steps.filter(({ parts }) => parts.length > 0)

export const withdrawn = "This message was withdrawn before it was answered, because the chat was stopped or edited."

export const crashLoop =
  "The server failed again and again during this answer, and gave it up. Send a message to go on."

/** Why a message got no answer, or its turn failed. */
export const errorOf = (ending: Ending | undefined): string | undefined => {
  if (ending?.finishReason === "cancelled") return withdrawn
  if (ending === undefined || !["error", "max-steps", "guard"].includes(ending.finishReason)) return undefined
  return ending.reason === "crash-loop" ? crashLoop : (ending.reason ?? `The turn ended as ${ending.finishReason}.`)
}

const pairOf = (
  exchange: Exchange,
  parts: WireMessage["parts"],
  metadata: object | undefined,
  folder: string
): ReadonlyArray<WireMessage> => {
  const note = noteOf(exchange)
  const asked = exchange.content.map((part) =>
    part.type === "text" ? { type: "text", text: part.text } : fileOf(part, folder)
  )
  const question: WireMessage = { id: note.id, role: "user", metadata: note.metadata, parts: asked }
  const answer: WireMessage = { id: answerIdOf(exchange), role: "assistant", metadata, parts }
  return [...(asked.length > 0 ? [question] : []), ...(parts.length > 0 || metadata ? [answer] : [])]
}

export const taskPartsOf = (exchange: Exchange, { waits, last }: Scene): ReadonlyArray<ToolPart> => {
  if (exchange !== last || waits.length === 0) return []
  const inCalls = exchange.steps.at(-1)?.calls.flatMap((call) => askedByCode(call, waits))
  return askedByTasks(waits).flatMap((wait) => (inCalls?.includes(wait) ? [] : partOfWait(wait)))
}

const storedPartsOf = (exchange: Exchange, scene: Scene): WireMessage["parts"] => [
  ...stepsWithParts(exchange).flatMap(({ parts }) => [{ type: "step-start" }, ...partsOf(parts, scene)]),
  ...taskPartsOf(exchange, scene)
]

/** What is stored of an exchange. A response that is still streaming is left to the answer's stream. */
export const messagesOf = (exchange: Exchange, scene: Scene): ReadonlyArray<WireMessage> => {
  const error = errorOf(exchange.ending)
  return pairOf(exchange, storedPartsOf(exchange, scene), error === undefined ? undefined : { error }, scene.folder)
}

/** The same with what is streaming, and with the `finishReason` of an answer that did not complete. */
export const liveMessagesOf = (
  exchange: Exchange,
  draft: ReadonlyArray<Prose>,
  scene: Scene
): ReadonlyArray<WireMessage> => {
  const { steps, ending } = exchange
  const running = new Map(steps.at(-1)?.calls.map(({ id, progress }) => [id, progress]))
  const stored = storedPartsOf(exchange, scene).map((part) => {
    const progress = running.get(part.toolCallId ?? "")
    return progress ? { ...part, toolMetadata: { ...part.toolMetadata, progress } } : part
  })
  const streaming = draft.map((part) => ({ ...part, state: "streaming" }))
  const { finishReason = "completed" } = ending ?? {}
  const metadata = finishReason === "completed" ? undefined : { finishReason, error: errorOf(ending) }
  return pairOf(
    exchange,
    draft.length > 0 ? [...stored, { type: "step-start" }, ...streaming] : stored,
    metadata,
    scene.folder
  )
}
