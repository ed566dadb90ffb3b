// The job that checks calls against their tools: the schema, `beforeTool` hooks, the effect gate and approval. For a call
// that has started before, it finds out how that can go on.

import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { contextOf } from "../agent/sessionContext.js"
import type { Tool } from "../agent/Tool.js"
import { decodeInput, droppedField, withoutRefusedNulls } from "../agent/toolInput.js"
import { answerAt } from "../kernel/commands/subagentAnswers.js"
import { isEvent } from "../kernel/events.js"
import { eventAt } from "../kernel/lookups.js"
import { failure } from "../kernel/messages.js"
import { isVerdict } from "../kernel/outcomes.js"
import { answeredSeqOf, asDurable, unparked } from "../kernel/stages.js"
import type { Call } from "../kernel/state.js"
import { deepFreeze } from "../kernel/values.js"
import type { KeyTaken, NeedsCode, Result, Verdict } from "../kernel/work.js"
import type { SessionError } from "../schema/errors.js"
import { snapshot } from "../schema/json.js"
import type { ToolCallPart } from "../schema/Message.js"
import { needOf, noNeed } from "./approval.js"
import { passGate, repeatRefused, repeatWarning } from "./effectGate.js"
import { type Found, hasNewOwnTools, invokedToolFor, lacksTool, needsCode, toolFor, wasOffered } from "./findTool.js"
import { askHook } from "./hooks.js"
import type { JobContext } from "./JobContext.js"
import { hooked } from "./results.js"
import { toStart } from "./toStart.js"

const invalid = (tool: Tool, problem: string): Result =>
  failure("TOOL_INVALID_INPUT", `The arguments for ${tool.name} are wrong. ${problem}`)
const blocked = (why: string): Result => failure("TOOL_BLOCKED", `The call was blocked. ${why}`)

export type Checked = Verdict | NeedsCode | KeyTaken

const beforeTool = Effect.fnUntraced(function* (
  job: JobContext,
  name: string,
  original: unknown
): Effect.fn.Return<unknown, Result> {
  let input = original
  for (const extension of job.setup.extensions) {
    const hook = extension.beforeTool
    if (hook === undefined) continue
    const answer = yield* Effect.mapError(
      askHook(extension, "beforeTool", { name, input: deepFreeze(input) }, (call) => hook(call, contextOf(job.head))),
      ({ detail }) => blocked(detail)
    )
    if (Predicate.hasProperty(answer, "block") && answer.block !== undefined)
      return yield* Effect.fail(blocked(String(answer.block)))
    if (!Predicate.hasProperty(answer, "input") || answer.input === undefined) continue
    input = yield* Either.mapLeft(snapshot(answer.input, "input", job.options.limits), (error) =>
      blocked(error.message)
    )
  }
  return input
})

const checkNew = Effect.fnUntraced(function* (
  job: JobContext,
  found: Found,
  part: ToolCallPart,
  index: number
): Effect.fn.Return<Checked, Result | SessionError> {
  const tool = yield* found
  // Some models write `null` where there is nothing to pass.
  const given = part.input ?? {}
  if (part.malformed || !Predicate.isRecord(given)) {
    const written = (typeof given === "string" ? given : JSON.stringify(given)).slice(0, 500)
    return yield* Effect.fail(
      failure(
        "TOOL_INVALID_INPUT",
        `The tool was not run, because its arguments are not a valid JSON object: ${written}`
      )
    )
  }
  const meant = withoutRefusedNulls(tool, given)
  // A workflow's run is a prompt, which `beforeInput` has seen, and no model's call.
  const isRun = job.setup.policy.isWorkflow && tool === job.setup.tools[0]
  const input = job.setup.extensions.length === 0 || isRun ? meant : yield* beforeTool(job, tool.name, meant)
  const decoded = yield* Effect.mapError(decodeInput(tool, input), (problem) => invalid(tool, problem))
  const candidate = { index, tool, asked: given, input, decoded }
  const passage = yield* passGate(job, candidate)
  if (passage.type !== "passed") return passage
  const need =
    tool.approval || tool.needsPerson ? yield* needOf(job, tool, decoded, passage.doubt && repeatWarning) : noNeed
  if (need.is === "none")
    return passage.doubt === undefined
      ? toStart(candidate, passage, part.id, need.standing)
      : yield* Effect.fail(repeatRefused(passage))
  const dropped = yield* droppedField(tool, input, decoded)
  if (dropped !== undefined)
    return yield* Effect.fail(invalid(tool, `It has no parameter ${dropped}. Call it again without that.`))
  const timeoutMillis = tool.approvalTimeout === undefined ? undefined : Duration.toMillis(tool.approvalTimeout)
  return { type: "ask", index, name: tool.name, input, timeoutMillis, reason: need.reason, offers: need.offers }
})

/** What was approved is what runs. A hook may still block what an approver wrote, but can't change it. */
const checkApproved = Effect.fnUntraced(function* (
  job: JobContext,
  found: Found,
  { id }: ToolCallPart,
  inputSeq: number,
  index: number
): Effect.fn.Return<Checked, Result | SessionError> {
  const tool = yield* found
  const event = job.history.stepEvents.find(({ seq }) => seq === inputSeq)
  const isEdited = event !== undefined && isEvent(event, "approval/decided")
  if (!isEdited && !(event !== undefined && isEvent(event, "approval/requested")))
    return yield* Effect.dieMessage("The history lacks an approval of the open step.")
  const { input } = event.data
  if (isEdited) yield* beforeTool(job, tool.name, input)
  const decoded = yield* Effect.mapError(decodeInput(tool, input), (problem) => invalid(tool, problem))
  const dropped = yield* droppedField(tool, input, decoded)
  if (dropped !== undefined)
    return yield* Effect.fail(invalid(tool, `It was approved with ${dropped}, which it does not take.`))
  const candidate = { index, tool, asked: input, input, decoded }
  const passage = yield* passGate(job, candidate)
  if (passage.type !== "passed") return passage
  // The approver must have been asked after the doubt arose.
  return (passage.doubt?.since ?? -1) < inputSeq
    ? toStart(candidate, passage, id)
    : yield* Effect.fail(repeatRefused(passage))
})

const checkStarted = Effect.fnUntraced(function* (
  job: JobContext,
  startedSeq: number,
  index: number
): Effect.fn.Return<Checked, SessionError> {
  const known = job.history.stepEvents.find(({ seq }) => seq === startedSeq)
  const continued = job.history.stepEvents.flatMap((event) =>
    isEvent(event, "tool/continued") && event.data.index === index ? deepFreeze(event.data) : []
  )[0]
  const { data: call } =
    known && isEvent(known, "tool/call")
      ? deepFreeze(known)
      : yield* job.channel.read(() => eventAt(job.head, startedSeq, "tool/call"))
  const tool = job.setup.available.get(call.name)
  const decoded = tool && (yield* Effect.either(decodeInput(tool, call.input)))
  if (continued !== undefined) {
    if (tool === undefined && job.mayLackTools) return lacksTool(job, index, call.name)
    return tool?.continuation && decoded && Either.isRight(decoded)
      ? { type: "run", index, mode: "retrace", call: { ...call, durable: true }, decoded: decoded.right, continued }
      : { type: "lost", index }
  }
  if (tool === undefined || decoded === undefined || Either.isLeft(decoded) || !call.durable !== !tool.durable) {
    // With its own code, another worker could still get the call's real result.
    const couldGoOn = call.durable || call.reconcilable || (call.replay ?? "never") !== "never"
    if (!couldGoOn) return { type: "lost", index }
    if (decoded === undefined) {
      const gone = `TOOL_OUTCOME_UNKNOWN: The call had begun, and cannot go on because the tool ${call.name} was removed. It may have done part of its work.`
      return hasNewOwnTools(job)
        ? { type: "result", index, result: failure("TOOL_OUTCOME_UNKNOWN", gone) }
        : lacksTool(job, index, call.name)
    }
    const change = Either.isLeft(decoded)
      ? `no longer takes the call's input. ${decoded.left.slice(0, 1000)}`
      : `is ${call.durable ? "no longer" : "now"} durable.`
    return needsCode(index, `The tool ${JSON.stringify(call.name)} ${change}`)
  }
  // A transactional call with no result was rolled back, so it has not happened.
  const mayReplay = call.replay === "transactional" || (call.replay === "safe" && tool.replay === "safe")
  const mode = call.durable ? "retrace" : mayReplay ? "again" : tool.reconcile && "reconcile"
  return mode === undefined ? { type: "lost", index } : { type: "run", index, mode, call, decoded: decoded.right }
})

const checkAnswer = Effect.fnUntraced(function* (
  job: JobContext,
  startedSeq: number,
  answerSeq: number,
  index: number
): Effect.fn.Return<Checked, SessionError> {
  const { channel, head } = job
  const { data: call } = yield* channel.read(() => eventAt(head, startedSeq, "tool/call"))
  const answer = yield* channel.read(() => answerAt(head, call.child ?? "", answerSeq))
  return { type: "result", index, result: yield* hooked(job, call, answer) }
})

const check = (
  job: JobContext,
  part: ToolCallPart,
  call: Call | undefined,
  index: number
): Effect.Effect<Checked, SessionError> => {
  const stage = call && unparked(call.stage)
  if (stage !== undefined && "startedSeq" in stage) {
    const [{ startedSeq }, answerSeq] = [stage, answeredSeqOf(asDurable(stage))]
    return answerSeq === undefined
      ? checkStarted(job, startedSeq, index)
      : checkAnswer(job, startedSeq, answerSeq, index)
  }
  const { setup } = job
  const caller =
    call?.caller === undefined ? undefined : setup.available.get(job.history.calls[call.caller]?.name ?? "")
  // The worker that made the request had the tool. If tools may change, it is more likely gone for all.
  const mayBeElsewhere = setup.changing === undefined ? !hasNewOwnTools(job) : job.mayLackTools
  const isApproved = stage !== undefined && "inputSeq" in stage
  if (!setup.available.has(part.name) && (isApproved || wasOffered(job, part.name)) && mayBeElsewhere)
    return Effect.succeed(lacksTool(job, index, part.name))
  if (call?.caller !== undefined && caller === undefined)
    return Effect.succeed(lacksTool(job, index, job.history.calls[call.caller]?.name ?? ""))
  const found = caller === undefined ? toolFor(job, part.name, isApproved) : invokedToolFor(job, caller, part.name)
  return asVerdict(
    index,
    isApproved ? checkApproved(job, found, part, stage.inputSeq, index) : checkNew(job, found, part, index)
  )
}

const asVerdict = (
  index: number,
  checked: Effect.Effect<Checked, Result | SessionError>
): Effect.Effect<Checked, SessionError> =>
  Effect.catchAll(checked, (result) =>
    "content" in result ? Effect.succeed({ type: "result", index, result } as const) : Effect.fail(result)
  )

/** For a call that code is about to make. Gives nothing if the check must see it in the log, or needs its position. */
export const checkInvocation = (
  job: JobContext,
  caller: Tool,
  name: string,
  input: unknown
): Effect.Effect<Verdict | undefined, SessionError> => {
  const current = { ...job, head: job.channel.latest() }
  const found = invokedToolFor(current, caller, name)
  const isHooked = job.setup.extensions.some(({ beforeTool }) => beforeTool !== undefined)
  if (
    isHooked ||
    current.head.facts.leftCalls !== undefined ||
    Either.isLeft(found) ||
    (found.right.once ?? found.right.background) !== undefined
  )
    return Effect.succeed(undefined)
  const checked = asVerdict(0, checkNew(current, found, { type: "tool-call", id: "", name, input }, 0))
  return Effect.map(checked, (verdict) => (isVerdict(verdict) ? verdict : undefined))
}

/** No call starts before all have been checked, so that they start in order. */
const reportAll = (
  job: JobContext,
  checks: ReadonlyArray<Effect.Effect<Checked, SessionError>>
): Effect.Effect<void, SessionError> => {
  const [only] = checks
  if (only !== undefined && checks.length === 1) return Effect.map(only, (verdict) => job.channel.report(verdict))
  return Effect.map(Effect.all(checks), (verdicts) => verdicts.forEach((verdict) => void job.channel.report(verdict)))
}

/** For a response that is not in the log yet. */
export const checkNewCalls = (job: JobContext, parts: ReadonlyArray<ToolCallPart>): Effect.Effect<void, SessionError> =>
  reportAll(
    job,
    parts.map((part, index) => check(job, part, undefined, index))
  )

export const checkCalls = (job: JobContext, indexes: ReadonlyArray<number>): Effect.Effect<void, SessionError> =>
  reportAll(
    job,
    indexes.map((index) => {
      const part = job.history.calls[index]
      return part
        ? check(job, part, job.head.state.step?.calls[index], index)
        : Effect.dieMessage("The history lacks a call of the open step.")
    })
  )
