// Makes what a reader gets from what is stored: a session, its waits, its inputs, its messages and an input's result.

import { kindOf } from "#shared/waitKinds"
import { receiptOf } from "../kernel/commands/inputs.js"
import { catchUp, loadContext } from "../kernel/context.js"
import { isEvent } from "../kernel/events.js"
import { eventsBetween } from "../kernel/files.js"
import type { Head, LogRef } from "../kernel/Head.js"
import { History } from "../kernel/History.js"
import type { Asking, InputRecord, WaitRecord } from "../kernel/lookups.js"
import { damageOf, eventAt, findEvent, look, reject, unlessDamaged } from "../kernel/lookups.js"
import { inParts } from "../kernel/mediaPlaces.js"
import { answerOf, callsOf, invokedPart, jsonIn, textOf } from "../kernel/messages.js"
import { loaded } from "../kernel/readMedia.js"
import { stateOf, troubleOf } from "../kernel/status.js"
import { noUsage } from "../kernel/usage.js"
import { copyOf } from "../kernel/values.js"
import type { DataOf, EventOf } from "../schema/events.js"
import type { AssistantPart, ToolCallPart } from "../schema/Message.js"
import type { PendingInput, Session, StoredMessage, TurnResult, Wait } from "../schema/views.js"

/** Rejects a session that was set aside, since then nothing that is waited for will come. */
export function* unlessHalted(head: Head): Asking<undefined> {
  const trouble = troubleOf(head)
  return trouble && (yield* reject("SessionDamaged", damageOf(head.sessionId, trouble)))
}

type Asked = Pick<ToolCallPart, "id" | "name" | "input"> & { readonly invokedBy?: string | undefined }

/** The calls of a response, and with `index` beyond them, those that their code has made. */
function* callsUpTo(log: LogRef, responseSeq: number, index: number): Asking<ReadonlyArray<Asked>> {
  const calls: Array<Asked> = [...callsOf((yield* eventAt(log, responseSeq, "assistant/message")).data.content)]
  if (index < calls.length) return calls
  const end = yield* findEvent(log, ["step/end"], "after", responseSeq)
  for (const { data } of yield* eventsBetween(log, ["tool/requested"], responseSeq, end?.seq))
    calls[data.index] = { ...invokedPart(data, calls), invokedBy: calls[data.caller]?.name }
  return calls
}

/** `callsAt` has the calls of each response that has been read, since a thousand waits may share one. */
function* waitView(record: WaitRecord, callsAt: Map<string, ReadonlyArray<Asked>>): Asking<Wait> {
  const { seq, index, callSeq, responseSeq, sessionId } = record
  const [began, next] = yield* look("events", record, seq, callSeq === seq + 1 ? callSeq : seq)
  const {
    awaits,
    question,
    url,
    deadline,
    schema,
    reason,
    offers,
    onceKey,
    idempotencyKey,
    earlierInput,
    isSpent,
    keyRefused
  }: Partial<DataOf<"wait/started">> =
    began && (isEvent(began, "wait/started") || isEvent(began, "approval/requested")) ? began.data : {}
  const wait = { key: record.waitKey, kind: record.kind, sessionId, since: began?.time ?? 0, deadline }
  if (index === null && callSeq === null)
    return { ...wait, reason, ...(isSpent && { isSpent }), ...(keyRefused && { keyRefused }) }
  const place = `${record.key} ${responseSeq}`
  if (responseSeq !== null && callsAt.get(place)?.[index ?? 0] === undefined)
    callsAt.set(place, yield* callsUpTo(record, responseSeq, index ?? 0))
  const part = callsAt.get(place)?.[index ?? -1]
  const call = next ?? (callSeq === null ? undefined : (yield* look("events", record, callSeq, callSeq))[0])
  const isCall =
    call && (isEvent(call, "tool/call") || isEvent(call, "approval/requested") || isEvent(call, "task/started"))
  const task = call && isEvent(call, "task/started") ? call : undefined
  const { name, input } = (isCall ? call.data : part) ?? {}
  return {
    ...wait,
    ...(task && { task: { id: task.seq, background: task.data.owner?.index === undefined } }),
    ...(awaits && { awaits: [...awaits.tasks] }),
    ...(part?.invokedBy && { invokedBy: part.invokedBy }),
    ...(question && { question, url }),
    tool: name,
    callId: task?.data.callId ?? part?.id,
    input: copyOf(input),
    schema: copyOf(schema),
    ...(reason && { reason }),
    ...(offers && { offers: offers.map(({ title }) => title) }),
    ...(onceKey && { onceKey, idempotencyKey, earlierInput: copyOf(earlierInput) })
  }
}

/** A wait that can't be shown can't be answered, and must not hide the others. */
export function* waitViews(records: ReadonlyArray<WaitRecord>): Asking<ReadonlyArray<Wait>> {
  const callsAt = new Map<string, ReadonlyArray<Asked>>()
  const waits: Array<Wait> = []
  for (const record of records) {
    const wait = yield* unlessDamaged(waitView(record, callsAt))
    if (wait !== undefined) waits.push(wait)
  }
  return waits
}

interface Surroundings {
  readonly waits: ReadonlyArray<Wait>
  /** Whether it has work now. */
  readonly isDue: boolean
  readonly ownerIsDead: boolean
  /** From the read tables, for a head whose facts can't be read. */
  readonly agent: string
}

export const sessionView = (head: Head, { waits, isDue, ownerIsDead, agent }: Surroundings): Session => {
  const { state, facts, claim } = head
  return {
    id: head.sessionId,
    ...stateOf(head, ownerIsDead),
    runnable:
      isDue && claim.halt === undefined && head.unreadable === undefined && (claim.owner === null || ownerIsDead),
    agent: facts.agent || agent,
    ...(facts.firstAgent !== undefined && { firstAgent: facts.firstAgent }),
    model: facts.config?.model ?? state.model,
    title: facts.title,
    directory: facts.directory,
    metadata: copyOf(facts.metadata ?? {}),
    labels: { ...facts.labels },
    parentId: facts.parent?.sessionId,
    forkedFrom: facts.forkedFrom,
    createdAt: facts.createdAt,
    updatedAt: state.time,
    seq: state.seq,
    steps: state.steps,
    pendingInputs: state.pending,
    openTasks: state.tasks?.length ?? 0,
    finishReason: state.finishReason,
    waits,
    approvals: waits
      .filter((wait) => kindOf(wait).takes === "decision")
      .map(({ key, sessionId, tool = "", input, since }) => ({ id: key, sessionId, tool, input, requestedAt: since })),
    ...(facts.standingApprovals && { standingApprovals: [...facts.standingApprovals] }),
    usage: { ...state.usage }
  }
}

export function* inputViews(head: Head): Asking<ReadonlyArray<PendingInput>> {
  const inputs: Array<PendingInput> = []
  for (const { seq } of yield* look("pendingInputs", head)) {
    const event = yield* eventAt(head, seq, "input/admitted")
    const { content, deliverAt, source } = event.data
    inputs.push({ ...receiptOf(event), content, deliverAt, source, held: seq <= head.state.heldThroughSeq })
  }
  return inputs
}

export function* messageViews(head: Head, view: "transcript" | "context"): Asking<ReadonlyArray<StoredMessage>> {
  const { context, seq } = head.state
  const { messages, origins } = yield* view === "context"
    ? loadContext(head, context, seq)
    : catchUp(head, new History(-1, undefined, true), seq)
  return messages.map((message, index) => Object.freeze({ ...message, seq, time: 0, ...origins[index] }))
}

function* filesMadeAt(log: LogRef, seqs: ReadonlyArray<number>): Asking<TurnResult["files"]> {
  const parts: Array<AssistantPart> = []
  for (const seq of seqs) parts.push(...(yield* eventAt(log, seq, "assistant/message")).data.content)
  const files: NonNullable<TurnResult["files"]> = parts.flatMap((part) => (part.type === "file" ? [part] : []))
  return yield* loaded(log, files, inParts)
}

/** The result of an input that the event at `seq` has settled. */
export function* resultView(
  log: LogRef,
  { id: inputId, status }: Pick<InputRecord, "id" | "status">,
  seq: number
): Asking<TurnResult> {
  const [event] = yield* look("events", log, seq, seq)
  if (event !== undefined && isEvent(event, "turn/end")) {
    const { answer, files } = event.data
    const result = turnResult(
      inputId,
      event,
      answer === undefined ? undefined : yield* eventAt(log, answer, "assistant/message")
    )
    return files === undefined ? result : { ...result, files: yield* filesMadeAt(log, files) }
  }
  const endedAt = event?.time ?? 0
  const finishReason = status === "promoted" ? "aborted" : "cancelled"
  const reason =
    event && isEvent(event, "input/cancelled")
      ? event.data.reason
      : event?.type === "session/forked"
        ? "forked"
        : undefined
  const nothing = { text: "", steps: 0, startedAt: endedAt, durationMs: 0, usage: { ...noUsage } }
  return { sessionId: log.sessionId, inputId, seq, endedAt, finishReason, reason, ...nothing }
}

export const turnResult = (
  inputId: string,
  { sessionId, seq, time: endedAt, data }: EventOf<"turn/end">,
  answer: EventOf<"assistant/message"> | undefined
): TurnResult => {
  const { finishReason: how, reason, typed, steps, model, startedAt } = data
  const text = textOf(answer?.data.content ?? [])
  const finishReason = how === "interrupted" || how === "forked" ? "aborted" : how
  const durationMs = Math.max(0, endedAt - startedAt)
  const usage = { ...data.usage }
  const result: TurnResult = {
    sessionId,
    inputId,
    seq,
    endedAt,
    finishReason,
    reason,
    text,
    steps,
    model,
    startedAt,
    usage,
    durationMs
  }
  return typed ? { ...result, output: jsonIn(answerOf(answer?.data))?.value } : result
}
