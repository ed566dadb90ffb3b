// Puts recorded calls through today's checks, runs the tools that the user has named, and looks at the calls that wait.

import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { kindOf } from "#shared/waitKinds"
import { describeSchema } from "../agent/schemas.js"
import { decodeInput } from "../agent/toolInput.js"
import { isEvent } from "../kernel/events.js"
import { failure, textOf } from "../kernel/messages.js"
import { isVerdict } from "../kernel/outcomes.js"
import { unparked } from "../kernel/stages.js"
import type { Stage, Task } from "../kernel/state.js"
import { defaultOutputBytes, truncate } from "../kernel/truncate.js"
import { canonical } from "../kernel/values.js"
import type { Outcome, Result, Runnable } from "../kernel/work.js"
import type { SessionError } from "../schema/errors.js"
import type { DataOf, EventOf } from "../schema/events.js"
import type { Checked } from "../step/checkCalls.js"
import { checkCalls } from "../step/checkCalls.js"
import type { RunOptions } from "../step/DurableRun.js"
import type { At, JobContext } from "../step/JobContext.js"
import { runCall, runDurableCall } from "../step/runCall.js"
import { jobForTask, runnableOf } from "../step/runTask.js"
import { pretty, renderPart } from "./compareRequests.js"
import type { Log } from "./recording.js"
import type { Finding } from "./report.js"

type Found = Effect.Effect<Finding | undefined, SessionError>

/** What today's tool and hooks make of a call of the open step. */
const verdictOn = Effect.fnUntraced(function* (
  job: JobContext,
  index: number,
  waiveApprovals = false
): Effect.fn.Return<Checked | undefined, SessionError> {
  const outcomes: Array<Outcome> = []
  const channel = { ...job.channel, report: (outcome: Outcome) => void outcomes.push(outcome) }
  yield* checkCalls({ ...job, channel, options: { ...job.options, waiveApprovals } }, [index])
  return outcomes.find((outcome) => isVerdict(outcome) || outcome.type === "needsCode")
})

/** The first event that shows how a call's check ended: it waited for approval, started, or was refused. */
export type CheckEvent = EventOf<"approval/requested"> | EventOf<"tool/call"> | EventOf<"tool/result">

export const checkEventOf = (step: Log, index: number): CheckEvent | undefined =>
  step
    .filter(
      (event) => isEvent(event, "approval/requested") || isEvent(event, "tool/call") || isEvent(event, "tool/result")
    )
    .find(({ data }) => data.index === index)

const refusalCodes = ["TOOL_UNKNOWN", "TOOL_INVALID_INPUT", "TOOL_BLOCKED"]

const refused = (name: string, { code, content }: Result): Finding => ({
  kind: "call",
  headline: `A recorded call of ${name} would now be refused. ${textOf(content)}`,
  cause: `${code} ${name}`
})

/** Checks a call that the model has just asked for, and compares the verdict with the recorded one. */
export const compareCheck = Effect.fnUntraced(function* (
  job: JobContext,
  recordedCheck: CheckEvent
): Effect.fn.Return<Finding | undefined, SessionError> {
  const { index } = recordedCheck.data
  const { name = "", stage } = job.head.state.step?.calls[index] ?? {}
  const cutOff = stage?.is === "requested" && stage.cutOff
  const change = (what: string, texts?: Finding["texts"]): Finding => ({
    kind: "call",
    headline: `A recorded call of ${name} would now ${what}.`,
    texts,
    cause: `${what} ${name}`
  })
  if (recordedCheck.type === "tool/result") {
    // The kernel refuses some calls by itself, whatever their tools say: those that are cut off, or nest too deep.
    const { code = "", content, earlier } = recordedCheck.data
    const isNested = job.head.facts.parent !== undefined && job.setup.policy.traitsOf(name)?.isSubagent
    // So does the effect gate, by keys that a recording lacks.
    if (!refusalCodes.includes(code) || cutOff || earlier !== undefined || (code === "TOOL_BLOCKED" && isNested))
      return undefined
    const verdict = yield* verdictOn(job, index)
    if (verdict?.type !== "result") return change("be accepted", [textOf(content), ""])
    const texts = [textOf(content), textOf(verdict.result.content)] as const
    const isAlike = verdict.result.code === code && (code !== "TOOL_BLOCKED" || texts[0] === texts[1])
    return isAlike ? undefined : change("be refused for another reason", texts)
  }
  // A worker that waives approvals leaves no trace of that in the log.
  const mayBeWaived =
    recordedCheck.type === "tool/call" && (job.options.waiveApprovals || !!recordedCheck.data.standing)
  const verdict = yield* verdictOn(job, index, mayBeWaived)
  if (verdict === undefined || verdict.type === "lost" || verdict.type === "keyTaken") return undefined
  if (verdict.type === "needsCode") return refused(name, failure("TOOL_UNKNOWN", `There is no tool ${name}.`))
  // A log of an older format has repeats that would now be held back, whatever the agent is like.
  if (verdict.type === "result") return verdict.result.earlier === undefined ? refused(name, verdict.result) : undefined
  if (verdict.type === "ask" && recordedCheck.type === "tool/call") return change("wait for approval")
  if (verdict.type === "run" && recordedCheck.type === "approval/requested") return change("run without approval")
  if (verdict.type === "run" && recordedCheck.type === "tool/call") {
    const { action } = verdict
    const { handoff, background = false } = recordedCheck.data
    const to = action?.is === "handOff" ? action.agent : undefined
    if (to !== handoff) return change(to === undefined ? "keep the session" : `hand the session to ${to}`)
    if ((action?.is === "background") !== background)
      return change(background ? "block its turn" : "run in the background")
  }
  const input = verdict.type === "ask" ? verdict.input : verdict.call.input
  const texts = [pretty(recordedCheck.data.input), pretty(input)] as const
  return texts[0] === texts[1] ? undefined : change("get another input", texts)
})

/** Checks the input that an approver gave a call, just before the call starts. */
export const compareEdited = (job: JobContext, { index, name }: DataOf<"tool/call">): Found =>
  Effect.map(verdictOn(job, index), (verdict) =>
    verdict?.type === "result" ? refused(name, verdict.result) : undefined
  )

/** A truncated result holds a notice, which alone may be over a tiny limit. So no limit below 64 bytes is applied. */
export const compareSize = ({ setup }: JobContext, { content }: Result): Finding | undefined => {
  const limit = setup.agent.maxToolOutputBytes ?? defaultOutputBytes
  return truncate(content, Math.max(limit, 64)) === content
    ? undefined
    : { kind: "limit", headline: `A recorded result would now be cut to ${limit} bytes.` }
}

/**
 * Runs a started call up to its first outcome. A durable tool gets its recorded steps and answers. Nothing that it
 * reports is ever stored, so it can't start a step that the recording lacks.
 */
const firstOutcome = Effect.fnUntraced(function* (
  job: JobContext,
  call: DataOf<"tool/call">
): Effect.fn.Return<Outcome | undefined, SessionError> {
  const { index, durable } = call
  const tool = job.setup.available.get(call.name)
  const decoded = tool && (yield* Effect.either(decodeInput(tool, call.input)))
  if (decoded === undefined || Either.isLeft(decoded) || !durable !== !tool?.durable) return undefined
  const first = yield* Deferred.make<Outcome, SessionError>()
  const report = (outcome: Outcome): void => {
    if (outcome.type !== "waitAbandoned" && outcome.type !== "taskAbandoned")
      Deferred.unsafeDone(first, Effect.succeed(outcome))
  }
  const channel: JobContext["channel"] = {
    ...job.channel,
    report,
    stored: Effect.never,
    fail: (error) => Deferred.unsafeDone(first, Effect.fail(error)),
    transact: (at, work) =>
      Effect.tap(job.channel.transact(at, work), (draft) => {
        if (draft.type === "tool/result") report({ type: "result", index, result: draft.data })
      })
  }
  const mode = durable ? "retrace" : "start"
  const run = runCall({ ...job, channel }, { type: "run", index, mode, call, decoded: decoded.right })
  return yield* Effect.raceFirst(Effect.zipRight(run, Effect.never), Deferred.await(first))
})

/** The step or wait that a durable tool would begin, and that the recording lacks. */
const unrecordedAction = (outcome: Outcome | undefined): string | undefined => {
  if (outcome?.type === "needsCode") return `stop and wait for other code. ${outcome.reason.slice(0, -1)}`
  if (outcome?.type === "stepStarting") return `start the step "${outcome.step.name}", which the recording lacks`
  if (outcome?.type === "invoking") return `call ${outcome.request.name}, which the recording lacks`
  if (outcome?.type === "delegating") return `delegate "${outcome.request.name}", which the recording lacks`
  return outcome?.type === "waitStarting" ? `wait for "${outcome.wait.key}", which the recording lacks` : undefined
}

const renderResult = ({ code, content }: Result): string =>
  [...(code === undefined ? [] : [`(failed with ${code})`]), ...content.map(renderPart)].join("\n")

/** Really runs a call, and compares its result with the recorded one. */
export const compareResult = (job: JobContext, call: DataOf<"tool/call">, recorded: Result): Found =>
  Effect.map(firstOutcome(job, call), (outcome) => {
    if (outcome === undefined) return undefined
    const { name } = call
    if (outcome.type !== "result")
      return {
        kind: "result",
        headline: `The tool ${name} would now ${unrecordedAction(outcome) ?? "go on waiting"}.`,
        cause: name
      }
    const texts = [renderResult(recorded), renderResult(outcome.result)] as const
    if (texts[0] === texts[1]) return undefined
    return { kind: "result", headline: `The tool ${name} now gives another result.`, texts, cause: name }
  })

/** An answer is checked against its wait's stored schema, and then against today's. */
const compareAnswer = (job: JobContext, name: string, index: number): Finding["texts"] => {
  const { answer } = job.setup.available.get(name) ?? {}
  const wait = job.head.state.waits.find((each) => each.index === index && kindOf(each).takes === "answer")
  const started = job.history.stepEvents.find(({ seq }) => seq === wait?.seq)
  if (answer === undefined || started === undefined || !isEvent(started, "wait/started")) return undefined
  const today = Either.getOrUndefined(describeSchema(answer, "allow"))?.jsonSchema
  return canonical(today) === canonical(started.data.schema) ? undefined : [pretty(started.data.schema), pretty(today)]
}

/** A mismatch is waited out once. The other calls that show the same one need no second proof. */
export const makePatience = (): RunOptions["patienceMillis"] => {
  const seen = new Map<string, number>()
  const millis = 2000
  return (mismatch) => {
    const since = seen.get(mismatch) ?? performance.now()
    seen.set(mismatch, since)
    return performance.now() - since < millis ? millis : 20
  }
}

/** Runs a durable call's code as far as its journal goes. No step's work runs. */
const mismatchOf = Effect.fnUntraced(function* (
  job: JobContext,
  runnable: Runnable,
  patienceMillis: RunOptions["patienceMillis"],
  at?: At
): Effect.fn.Return<string | undefined> {
  const tool = job.setup.available.get(runnable.call.name)
  let mismatch: string | undefined
  const report = (outcome: Outcome): void => {
    if (outcome.type === "needsCode") mismatch = outcome.reason
  }
  const checking = { ...job, channel: { ...job.channel, report } }
  if (tool !== undefined)
    yield* Effect.exit(runDurableCall(checking, tool, runnable, { patienceMillis, onlyChecks: true }, at))
  return mismatch
})

/** Says why today's agent could not finish a durable tool's task that is open where the log ends. */
export const compareTask = Effect.fnUntraced(function* (
  given: JobContext,
  { id, name }: Task,
  patienceMillis: RunOptions["patienceMillis"]
): Effect.fn.Return<Finding | undefined, SessionError> {
  const found = yield* jobForTask(given, id)
  if (Either.isRight(found) && found.right.task.subagent !== undefined) return undefined
  const mismatch = yield* Effect.merge(
    Effect.flatMap(found, (job) =>
      Effect.flatMap(runnableOf(job), ({ runnable }) =>
        mismatchOf(job, runnable, patienceMillis, { step: job.task.step, index: job.task.index, task: id })
      )
    )
  )
  if (mismatch === undefined) return undefined
  const { sessionId, facts } = given.head
  const headline = `Its task ${id} of ${name} could not go on. ${mismatch}`
  return { kind: "waiting", headline, cause: `${sessionId} task ${id}`, rootId: facts.parent?.rootId }
})

/** A subagent answers its call whether the tool is there or not, and an ordinary tool that has started doesn't wait. */
const waitsForItsTool = (stage: Stage): boolean => {
  const active = unparked(stage)
  if (active.is === "durable") return (active.child ?? active.awaits) === undefined
  if (active.is === "decided") return active.approved
  return (
    stage.is === "parked" ||
    active.is === "awaitingApproval" ||
    (active.is === "requested" && active.behind !== undefined)
  )
}

/** Says why today's agent could not finish a call that has no result where the log ends. */
export const compareWaiting = Effect.fnUntraced(function* (
  job: JobContext,
  index: number,
  patienceMillis: RunOptions["patienceMillis"]
): Effect.fn.Return<Finding | undefined, SessionError> {
  const call = job.head.state.step?.calls[index]
  if (call === undefined || !waitsForItsTool(call.stage)) return undefined
  const { name } = call
  const breaks = (what: string, texts?: Finding["texts"]): Finding => ({
    kind: "waiting",
    headline: `Its waiting call of ${name} ${what}`,
    texts,
    cause: `${job.head.sessionId} ${index}`,
    rootId: job.head.facts.parent?.rootId
  })
  const verdict = yield* verdictOn(job, index)
  if (verdict?.type === "result" && verdict.result.earlier === undefined)
    return breaks(`would fail. ${textOf(verdict.result.content)}`)
  if (verdict?.type === "needsCode") return breaks(`could not go on. ${verdict.reason}`)
  const schemas = compareAnswer(job, name, index)
  if (schemas !== undefined) return breaks("would fail on an answer that fits only the recorded schema.", schemas)
  if (verdict?.type !== "run" || verdict.mode !== "retrace") return undefined
  const mismatch = yield* mismatchOf(job, verdict, patienceMillis)
  return mismatch === undefined ? undefined : breaks(`could not go on. ${mismatch}`)
})
