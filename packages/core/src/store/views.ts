// Makes what a reader gets from what is stored: a session, its waits, and an input's result.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Reader } from "../database/Transaction.js"
import { isEvent } from "../kernel/events.js"
import type { Head } from "../kernel/Head.js"
import { callsOf, jsonIn, textOf } from "../kernel/messages.js"
import { noUsage } from "../kernel/usage.js"
import { copyOf } from "../kernel/values.js"
import { eventAt, findEvent, type ReadError, readEvent } from "../log/eventsTable.js"
import { decodeHead, errorFor, type LogRef } from "../log/headsTable.js"
import type { SessionDamaged, StorageError } from "../schema/errors.js"
import type { EventOf } from "../schema/events.js"
import type { Session, TurnResult, Wait } from "../schema/views.js"
import type { InputRow } from "./inputsTable.js"
import type { SessionRow } from "./listing.js"
import { statusOf } from "./sessionsTable.js"
import { pendingWaits, type WaitRow } from "./waitsTable.js"

const haltReasonOf = ({ claim: { halt }, unreadable }: Head): Head["unreadable"] =>
  (halt?.type === "imported" ? undefined : halt) ?? unreadable

/** The first state that fits, with the reason for `stopped`. */
export const stateOf = (head: Head, ownerIsDead: boolean): Pick<Session, "state" | "reason"> => {
  const reason = haltReasonOf(head)?.detail ?? head.state.stopped ?? (ownerIsDead ? "owner-dead" : undefined)
  if (reason !== undefined) return { state: "stopped", reason }
  const status = statusOf(head.state)
  if (status !== "paused" && head.claim.owner !== null) return { state: "running" }
  return { state: status === "retrying" ? "waiting" : status }
}

/** Fails if the session was set aside, since then nothing that is waited for will come. */
export const unlessHalted = (head: Head): Effect.Effect<undefined, SessionDamaged> => {
  const trouble = haltReasonOf(head)
  return trouble === undefined ? Effect.succeed(undefined) : errorFor(head.sessionId, trouble)
}

const waitView = Effect.fnUntraced(function* (reader: Reader, row: WaitRow): Effect.fn.Return<Wait, ReadError> {
  const event = yield* readEvent(reader, row, row.seq)
  const wait = { key: row.waitKey, kind: row.kind, sessionId: row.sessionId, since: event.time }
  const started = isEvent(event, "wait/started") ? event.data : undefined
  const asked = isEvent(event, "approval/requested") ? event.data : undefined
  const call = isEvent(event, "tool/call") ? event.data : asked
  const { deadline } = started ?? asked ?? {}
  const index = (started ?? call)?.index
  if (index === undefined) return { ...wait, deadline, reason: started?.reason }
  const response = yield* findEvent(reader, row, ["assistant/message"], "upTo", row.seq)
  const part = callsOf(response?.data.content ?? [])[index]
  const { name, input } = call ?? (yield* callAt(reader, row, index, row.seq)) ?? part ?? {}
  const { schema, reason } = started ?? {}
  return {
    ...wait,
    deadline,
    tool: name,
    callId: part?.id,
    input: copyOf(input),
    schema: copyOf(schema),
    ...(reason && { reason })
  }
})

/** The `tool/call` at this position, in the step that is open at the seq `upTo`. */
export const callAt = Effect.fnUntraced(function* (reader: Reader, log: LogRef, index: number, upTo: number) {
  for (let seq = upTo; ; ) {
    const event = yield* findEvent(reader, log, ["tool/call", "step/start"], "upTo", seq)
    if (event === undefined || !isEvent(event, "tool/call")) return undefined
    if (event.data.index === index) return event.data
    seq = event.seq - 1
  }
})

const waitsOf = Effect.fnUntraced(function* (
  reader: Reader,
  head: Head
): Effect.fn.Return<ReadonlyArray<Wait>, StorageError> {
  const waits: Array<Wait> = []
  for (const row of head.state.waits.length === 0 ? [] : yield* pendingWaits(reader, head)) {
    // One that can't be shown can't be answered, and must not hide the others.
    const wait = yield* waitView(reader, row).pipe(
      Effect.catchTag("SessionDamaged", "SessionNotFound", () => Effect.succeed(undefined))
    )
    if (wait !== undefined) waits.push(wait)
  }
  return waits
})

export const sessionView = Effect.fnUntraced(function* (
  reader: Reader,
  row: SessionRow,
  ownerIsDead: boolean
): Effect.fn.Return<Session, StorageError> {
  const head = decodeHead(row)
  const { state, facts, claim } = head
  const due = row.runAt !== null && row.runAt <= (yield* Clock.currentTimeMillis)
  const waits = yield* waitsOf(reader, head)
  const { state: name, reason } = stateOf(head, ownerIsDead)
  return {
    id: row.sessionId,
    state: name,
    ...(reason !== undefined && { reason }),
    runnable: due && claim.halt === undefined && head.unreadable === undefined && (claim.owner === null || ownerIsDead),
    agent: facts.agent || (row.agent ?? ""),
    model: facts.config?.model ?? state.model,
    title: facts.title,
    directory: facts.directory,
    metadata: facts.metadata ?? {},
    labels: facts.labels ?? {},
    parentId: facts.parent?.sessionId,
    forkedFrom: facts.forkedFrom,
    createdAt: facts.createdAt,
    updatedAt: state.time,
    seq: state.seq,
    steps: state.steps,
    pendingInputs: state.pending,
    finishReason: state.finishReason,
    waits,
    approvals: waits
      .filter(({ kind }) => kind === "approval")
      .map(({ key, sessionId, tool = "", input, since }) => ({ id: key, sessionId, tool, input, requestedAt: since })),
    usage: { ...state.usage }
  }
})

/** The result of an input that the event at `seq` has settled. */
export const resultView = Effect.fnUntraced(function* (
  reader: Reader,
  log: LogRef,
  { id: inputId, status }: Pick<InputRow, "id" | "status">,
  seq: number
): Effect.fn.Return<TurnResult, ReadError> {
  const event = yield* readEvent(reader, log, seq)
  const { sessionId } = log
  const { time: endedAt } = event
  if (!isEvent(event, "turn/end")) {
    const finishReason = status === "promoted" ? "aborted" : "cancelled"
    const reason = event.type === "session/forked" ? "forked" : undefined
    return {
      sessionId,
      inputId,
      seq,
      endedAt,
      finishReason,
      reason,
      text: "",
      steps: 0,
      startedAt: endedAt,
      durationMs: 0,
      usage: { ...noUsage }
    }
  }
  const { answer } = event.data
  return turnResult(
    inputId,
    event,
    answer === undefined ? undefined : yield* eventAt(reader, log, answer, "assistant/message")
  )
})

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
  return typed ? { ...result, output: jsonIn(text)?.value } : result
}
