// How somebody outside ends a wait: by deciding on an approval, or by answering. Each is checked before it is stored.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { describeCause } from "../agent/describe.js"
import { describeSchema } from "../agent/schemas.js"
import type { Tool } from "../agent/Tool.js"
import { decodeInput, droppedField } from "../agent/toolInput.js"
import type { Edit } from "../kernel/Edit.js"
import { isEvent } from "../kernel/events.js"
import type { Wait } from "../kernel/state.js"
import { canonical, copyOf } from "../kernel/values.js"
import { endWait, externalKey, isOverdue } from "../kernel/waits.js"
import { eventAt, type ReadError, readEvent } from "../log/eventsTable.js"
import {
  AnswerConflict,
  ApprovalConflict,
  ApprovalNotFound,
  type ArgumentError,
  InvalidArgument,
  type SessionError
} from "../schema/errors.js"
import type { DataOf } from "../schema/events.js"
import { accept, decode, snapshot } from "../schema/json.js"
import { checkerFor } from "../schema/jsonSchema.js"
import { JsonObject } from "../schema/Message.js"
import type { Edits } from "../store/Edits.js"
import { eventFrom } from "../store/history.js"
import { callAt } from "../store/views.js"
import { findWaits, type WaitRow } from "../store/waitsTable.js"
import type { AnswerStatus, SessionsService } from "./api.js"
import { briefReason, checkId } from "./arguments.js"
import { askToRun, type Parts, update } from "./parts.js"

/** An early answer that no wait has taken by then makes room for newer ones. */
const earlyAnswerMillis = 7 * 86_400_000

interface Found {
  readonly row: WaitRow
  readonly edit: Edit
  /** Set while it is pending and its deadline has not passed. */
  readonly open: Wait | undefined
}

/** The waits with this key, of the session or beneath it, with their logs locked: the pending ones, or else the latest. */
const lockWaits = Effect.fnUntraced(function* (
  edits: Edits,
  named: Edit,
  key: string
): Effect.fn.Return<ReadonlyArray<Found>, SessionError> {
  const rows = yield* findWaits(edits.tx, named, key)
  const pending = rows.filter(({ status }) => status === "pending")
  const found: Array<Found> = []
  for (const seen of pending.length > 0 ? pending : rows.slice(0, 1)) {
    const edit = yield* edits.open(seen.sessionId)
    // Read again, now that the subagent's log is locked too.
    const row =
      edit === named ? seen : ((yield* findWaits(edits.tx, edit, key)).find(({ seq }) => seq === seen.seq) ?? seen)
    const wait = edit.state.waits.find(({ seq }) => seq === row.seq)
    const isLate = wait !== undefined && isOverdue(wait, edit.now)
    found.push({ row: isLate ? { ...row, status: "expired" } : row, edit, open: isLate ? undefined : wait })
  }
  return found
})

/** The tool that a wait with this key is in, as far as this process knows it. Its code runs outside any transaction. */
const toolWaitingFor = Effect.fnUntraced(function* ({ store, registry }: Parts, sessionId: string, key: string) {
  const wait = (yield* store.get(sessionId)).waits.find((each) => each.key === key)
  if (wait?.tool === undefined) return undefined
  const head = yield* store.head(wait.sessionId)
  return { name: wait.tool, head, tool: registry?.resolve(head.facts.agent)?.available.get(wait.tool) }
})

const problemWithInput = (tool: Tool, input: unknown): Effect.Effect<string | undefined> =>
  Effect.matchEffect(decodeInput(tool, input), {
    onFailure: Effect.succeed,
    onSuccess: (decoded) =>
      Effect.map(droppedField(tool, input, decoded), (field) => field && `the tool has no parameter ${field}.`)
  })

/** A process without the tool goes by the JSON Schema that the model was shown. */
const checkEditedInput = Effect.fnUntraced(function* (
  parts: Parts,
  sessionId: string,
  approvalId: string,
  given: unknown
): Effect.fn.Return<JsonObject, SessionError | ArgumentError> {
  const input = yield* accept(JsonObject, given, "input", parts.events.limits)
  const { name, head, tool } = (yield* toolWaitingFor(parts, sessionId, approvalId)) ?? {}
  if (head?.state.headerSeq === undefined) return input
  const { tools } = (yield* eventFrom(parts.store, head, head.state.headerSeq, "request/header")).data
  const shown = tools.find((offered) => offered.name === name)?.parameters ?? {}
  const detail = tool === undefined ? checkerFor(shown)(input) : yield* parts.provide(problemWithInput(tool, input))
  return detail === undefined ? input : yield* new InvalidArgument({ path: "input", detail })
})

const decide = (
  parts: Parts,
  sessionId: string,
  decision: DataOf<"approval/decided">
): Effect.Effect<void, SessionError | ApprovalNotFound | ApprovalConflict> =>
  update(parts, sessionId, (named, edits) =>
    Effect.gen(function* () {
      const approvalId = decision.id
      const found = (yield* lockWaits(edits, named, approvalId)).find(({ row }) => row.kind === "approval")
      if (found === undefined) return yield* new ApprovalNotFound({ sessionId, approvalId })
      const { row, edit, open } = found
      const asked = canonical((yield* eventAt(edits.tx, edit, row.seq, "approval/requested")).data.input)
      const inputOf = ({ input }: DataOf<"approval/decided">): string =>
        input === undefined ? asked : canonical(input)
      if (open !== undefined) {
        edit.append({
          type: "approval/decided",
          data: inputOf(decision) === asked ? { ...decision, input: undefined } : decision
        })
      } else {
        const { status, ended } = row
        const agrees = ended !== null && status === (decision.approved ? "approved" : "denied")
        const first = agrees ? yield* eventAt(edits.tx, edit, ended, "approval/decided") : undefined
        if (first === undefined || inputOf(first.data) !== inputOf(decision)) {
          return yield* new ApprovalConflict({
            sessionId,
            approvalId,
            status: agrees ? "approved with another input" : status
          })
        }
      }
      return yield* askToRun(parts, edits, edit)
    })
  )

type Answer = DataOf<"answer/received">

const isRepeatOf = (
  { tx }: Edits,
  edit: Edit,
  seq: number,
  { value, failed }: Answer
): Effect.Effect<boolean, ReadError> =>
  Effect.map(
    eventAt(tx, edit, seq, "answer/received"),
    ({ data }) => data.failed === failed && canonical(data.value) === canonical(value)
  )

const keepEarly = Effect.fnUntraced(function* (
  parts: Parts,
  edits: Edits,
  edit: Edit,
  answer: Answer
): Effect.fn.Return<AnswerStatus, SessionError | ArgumentError | AnswerConflict> {
  const { key } = answer
  const { limits } = parts.events
  const kept = edit.facts.earlyAnswers ?? []
  const same = kept.find((early) => early.key === key)
  if (same !== undefined) {
    return (yield* isRepeatOf(edits, edit, same.seq, answer))
      ? "kept"
      : yield* new AnswerConflict({ sessionId: edit.sessionId, key, status: "answered" })
  }
  const [oldest] = kept
  if (kept.length >= limits.earlyAnswers) {
    if (oldest === undefined || oldest.time > edit.now - earlyAnswerMillis)
      return yield* new InvalidArgument({
        path: "key",
        detail: `no wait has it, and the session keeps ${limits.earlyAnswers} early answers already (limits.earlyAnswers). Send it again once its wait has begun.`
      })
    edit.append({
      type: "answer/discarded",
      data: { answer: oldest.seq, key: oldest.key, reason: "No wait took it in 7 days." }
    })
  }
  edit.append({ type: "answer/received", data: { ...answer, early: true } })
  return "kept"
})

/** Whether a call is under way, in the session or beneath it, that has not had a wait with this key and may yet begin one. */
const mayWaitAgain = Effect.fnUntraced(function* (
  edits: Edits,
  edit: Edit,
  key: string
): Effect.fn.Return<boolean, SessionError> {
  const { tx } = edits
  for (const [index, { result, child, durable, startedSeq = -1 }] of (edit.state.step?.calls ?? []).entries()) {
    if (result !== undefined) continue
    const subagent = child === undefined ? undefined : yield* edits.openIfSound(child)
    if (subagent !== undefined && (yield* mayWaitAgain(edits, subagent, key))) return true
    if (!durable) continue
    const own = externalKey((yield* eventAt(tx, edit, startedSeq, "tool/call")).data.idempotencyKey)
    const since = (yield* findWaits(tx, edit, key)).filter((row) => row.key === edit.key && row.seq > startedSeq)
    const starts = yield* Effect.forEach(since, ({ seq }) => readEvent(tx, edit, seq))
    const hasHadIt = starts.some((event) => isEvent(event, "wait/started") && event.data.index === index)
    if (!hasHadIt && !edit.state.waits.some((wait) => wait.key === own)) return true
  }
  return false
})

const isExternal = Effect.fnUntraced(function* (
  { tx }: Edits,
  { row, edit }: Found
): Effect.fn.Return<boolean, ReadError> {
  const { index = -1 } = (yield* eventAt(tx, edit, row.seq, "wait/started")).data
  return externalKey((yield* callAt(tx, edit, index, row.seq))?.idempotencyKey ?? "") === row.waitKey
})

const deliver = Effect.fnUntraced(function* (
  parts: Parts,
  edits: Edits,
  named: Edit,
  answer: Answer
): Effect.fn.Return<AnswerStatus, SessionError | ArgumentError | AnswerConflict> {
  const { key } = answer
  const all = yield* lockWaits(edits, named, key)
  const found = all.filter(({ row }) => row.kind === "answer")
  const [latest = all.find(({ open }) => open)] = found
  if (latest === undefined) return yield* keepEarly(parts, edits, named, answer)
  const { row, edit } = latest
  if (row.kind !== "answer") {
    const instead = row.kind === "approval" ? "Approve or deny it." : "It takes no answer."
    return yield* new InvalidArgument({ path: "key", detail: `${key} is a wait of the kind ${row.kind}. ${instead}` })
  }
  if (!found.some(({ open }) => open)) {
    // It may as well be a late repeat of the last answer, which must not be kept for the calls of some later step.
    if ((yield* mayWaitAgain(edits, named, key)) && !(yield* isExternal(edits, latest)))
      return yield* keepEarly(parts, edits, named, { ...answer, step: named.state.lastStep })
    const ended =
      row.status === "answered" && row.ended !== null
        ? yield* eventAt(edits.tx, edit, row.ended, "wait/ended")
        : undefined
    const first = ended?.data.answer
    if (first === undefined || !(yield* isRepeatOf(edits, edit, first, answer))) {
      return yield* new AnswerConflict({ sessionId: named.sessionId, key, status: row.status })
    }
  }
  for (const { edit, open } of found) {
    if (open === undefined) continue
    const { schema = {} } = (yield* eventAt(edits.tx, edit, open.seq, "wait/started")).data
    const detail = answer.failed ? undefined : checkerFor(schema)(answer.value)
    if (detail !== undefined) return yield* new InvalidArgument({ path: "value", detail })
    edit.append(endWait(open, "answered", edit.append({ type: "answer/received", data: answer })))
  }
  for (const each of new Set(found.map(({ edit }) => edit))) yield* askToRun(parts, edits, each)
  return "delivered"
})

/** An external tool's own schema may know more than the JSON Schema that is stored with its wait. */
const checkWithTool = Effect.fnUntraced(function* (
  parts: Parts,
  sessionId: string,
  { key, value }: Answer
): Effect.fn.Return<void, SessionError | InvalidArgument> {
  const tool = (yield* toolWaitingFor(parts, sessionId, key))?.tool
  const schema =
    tool?.durable && tool.answer !== undefined ? Either.getOrUndefined(describeSchema(tool.answer)) : undefined
  if (schema === undefined) return
  yield* Effect.catchAllCause(
    schema.decode(copyOf(value)),
    (cause) => new InvalidArgument({ path: "value", detail: describeCause(cause) })
  )
})

export const makeAnswers = (parts: Parts): Pick<SessionsService, "approve" | "deny" | "answer"> => {
  const { limits } = parts.events
  const checkBy = (by: unknown): Either.Either<string | undefined, ArgumentError> =>
    by === undefined ? Either.right(undefined) : checkId(by, "by", limits)

  const approve = Effect.fnUntraced(function* (
    sessionId: string,
    id: string,
    options: { by?: string | undefined; input?: unknown } = {}
  ) {
    const by = yield* checkBy(options.by)
    const input = options.input === undefined ? undefined : yield* checkEditedInput(parts, sessionId, id, options.input)
    return yield* decide(parts, sessionId, { id, approved: true, by, input })
  })
  const deny = Effect.fnUntraced(function* (
    sessionId: string,
    id: string,
    reason?: string,
    options: { by?: string | undefined } = {}
  ) {
    const by = yield* checkBy(options.by)
    return yield* decide(parts, sessionId, { id, approved: false, reason: briefReason(reason), by })
  })

  return {
    // The overloads add one fact: without options, there is no argument to refuse.
    approve: approve as SessionsService["approve"],
    deny: deny as SessionsService["deny"],
    answer: Effect.fnUntraced(function* (sessionId, key, value, options = {}) {
      const by = yield* checkBy(options.by)
      const failed = (yield* decode(Schema.Boolean, options.failed ?? false, "failed")) || undefined
      const answer = {
        key: yield* checkId(key, "key", limits),
        value: yield* snapshot(value, "value", limits),
        by,
        failed
      }
      yield* failed ? decode(Schema.String, value, "value") : checkWithTool(parts, sessionId, answer)
      return yield* update(parts, sessionId, (named, edits) => deliver(parts, edits, named, answer))
    })
  }
}
