// The effect gate. Every call passes it after its schema and its hooks, and before anybody is asked to approve it.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { hasAll } from "#shared/labels"
import { namesOf } from "../agent/contributions.js"
import { describeCause } from "../agent/describe.js"
import { toEffect } from "../agent/promises.js"
import { contextOf } from "../agent/sessionContext.js"
import type { Tool } from "../agent/Tool.js"
import { ToolContent } from "../agent/Tool.js"
import { decodeInput } from "../agent/toolInput.js"
import type { SettleKey } from "../kernel/commands/onceKeys.js"
import { keptResult } from "../kernel/commands/onceKeys.js"
import type { Repeat } from "../kernel/effects.js"
import { isExempt, repeatOf } from "../kernel/effects.js"
import type { Head } from "../kernel/Head.js"
import { recordedResult } from "../kernel/leftBehind.js"
import { unlessDamaged } from "../kernel/lookups.js"
import { inContent } from "../kernel/mediaPlaces.js"
import { failure, text } from "../kernel/messages.js"
import { isTruncated } from "../kernel/truncate.js"
import { callHash, canonical } from "../kernel/values.js"
import type { KeyTaken, Result, Verdict } from "../kernel/work.js"
import type { SessionError } from "../schema/errors.js"
import type { DataOf } from "../schema/events.js"
import type { Content } from "../schema/Message.js"
import type { OnceKey } from "../schema/OnceKey.js"
import type { JobContext } from "./JobContext.js"
import { load } from "./media.js"
import { keyAndScope, keyStateOf, mayRunAgain } from "./once.js"
import { hooked, resultOf } from "./results.js"
import { askToReconcile } from "./toolCall.js"

/** A call that has passed its schema and its hooks. */
export interface Candidate {
  readonly index: number
  readonly tool: Tool
  /** As the model wrote it. */
  readonly asked: unknown
  readonly input: unknown
  readonly decoded: unknown
}

/** What the call is to start with. */
export interface Passed extends Omit<Repeat, "recorded"> {
  readonly type: "passed"
  readonly once?: DataOf<"tool/call">["once"]
}

type Passage = Passed | KeyTaken | Extract<Verdict, { type: "result" }>

const passed: Passed = { type: "passed" }

const alreadyRunning = ({ idempotencyKey }: OnceKey): Result => ({
  ...failure("TOOL_BLOCKED", "This was not started again: an earlier call that does the same is still running."),
  earlier: idempotencyKey
})

const gone = text("Its result is not stored.")

const earlierResult = (note: string, earlier: string, content: ReadonlyArray<Content>): Result => ({
  content: [...text(`${note}\n\n`), ...content],
  earlier
})

/** Code would take a note, or the ends of a result that was cut for a model, for its value. */
const withheldFromCode = (why: string, earlier: string): Result => ({
  ...failure("TOOL_BLOCKED", `This was not done again, because an earlier call has done it. ${why}`),
  earlier
})

const isInvoked = ({ channel }: JobContext, { index }: Candidate): boolean => channel.history().isInvoked(index)

const notWhole = "That call's result is not stored whole."

const storedContent = (job: JobContext, { result }: OnceKey): ReadonlyArray<Content> => {
  if (result?.value === undefined)
    return result === undefined ? gone : text("A person has confirmed that it took effect.")
  return resultOf(job, result.parts && Array.isArray(result.value) ? new ToolContent(result.value) : result.value)
    .content
}

/** Another session's result has been through that session's hooks, and this one's may hide more. */
const resultOfKey = (job: JobContext, candidate: Candidate, key: OnceKey): Effect.Effect<Result> => {
  const [{ index, tool, input }, stored] = [candidate, storedContent(job, key)]
  if (isInvoked(job, candidate) && (key.result?.value === undefined || isTruncated(stored)))
    return Effect.succeed(withheldFromCode(notWhole, key.idempotencyKey))
  return Effect.map(hooked(job, { name: tool.name, input, index }, { content: stored }), ({ content, code }) => {
    const differs = key.input !== undefined && canonical(key.input) !== canonical(input)
    // A key with other labels is somebody else's.
    const shown = hasAll(key.labels, job.head.facts.labels ?? {}) ? JSON.stringify(key.input) : undefined
    const other = differs
      ? `, with ${shown ? `the input ${shown.slice(0, 1000).toWellFormed()}` : "another input"}`
      : ""
    const note = `This was not done again: an earlier call has done it already${other}. That call's result follows.`
    return { ...earlierResult(note, key.idempotencyKey, content), code }
  })
}

/** Asks the tool about the earlier call, with that call's input. */
const reconcileKey = Effect.fnUntraced(function* (
  job: JobContext,
  candidate: Candidate,
  { input = candidate.input, idempotencyKey, mayStillRun }: OnceKey
): Effect.fn.Return<SettleKey | undefined> {
  const { tool, index } = candidate
  if (tool.replay === "safe") return yield* mayRunAgain
  const decoded = yield* Effect.orElseSucceed(decodeInput(tool, input), () => candidate.decoded)
  const answer = yield* askToReconcile(job, tool, index, idempotencyKey, decoded)
  if (answer?.outcome === "never-happened" && !mayStillRun) return { outcome: answer.outcome }
  if (answer?.outcome !== "done") return undefined
  const result = yield* hooked(job, { name: tool.name, input }, resultOf(job, answer.result))
  // The key may belong to another session, which lacks this one's files.
  return { outcome: answer.outcome, result: keptResult(yield* load(job, result, inContent)) }
})

const byKey = Effect.fnUntraced(function* (
  job: JobContext,
  candidate: Candidate,
  once: NonNullable<Tool["once"]>
): Effect.fn.Return<Passage, SessionError> {
  const { index, tool, decoded } = candidate
  const context = contextOf(job.head)
  const name = yield* toEffect(() => once.key(decoded, context)).pipe(
    Effect.catchAllCause((cause) => Effect.fail(`The key of its once failed: ${describeCause(cause)}`)),
    Effect.flatMap((key) => keyAndScope(job.head.facts.labels ?? {}, { key, per: once.per })),
    Effect.either
  )
  if (Either.isLeft(name))
    return { type: "result", index, result: failure("TOOL_BLOCKED", `The call was not run. ${name.left}`) }
  const state = yield* keyStateOf(job, name.right, { tools: namesOf(tool) }, (key) => reconcileKey(job, candidate, key))
  if (state.is === "free") return { type: "passed", once: state.once, idempotencyKey: state.idempotencyKey }
  // The conversation must go on beside that call, as it would have beside this one.
  if (tool.background && state.key.status === "running")
    return { type: "result", index, result: alreadyRunning(state.key) }
  return state.is === "taken"
    ? { type: "keyTaken", whose: { index }, key: state.key }
    : { type: "result", index, result: yield* resultOfKey(job, candidate, state.key) }
})

/** For a tool that says nothing of itself, the same input means the same effect. */
const byInput = Effect.fnUntraced(function* (
  job: JobContext,
  candidate: Candidate,
  head: Head
): Effect.fn.Return<Passage, SessionError> {
  const { index, tool, asked, input } = candidate
  const hashes = namesOf(tool).flatMap((name) => [callHash(name, asked), callHash(name, input)])
  const { recorded, doubt, idempotencyKey } = repeatOf(head.facts, hashes, tool.loopDetection === false)
  if (recorded !== undefined) {
    const content = (yield* job.channel.read(() => unlessDamaged(recordedResult(head, recorded)))) ?? gone
    // A loop would get the last result for ever.
    const isUsedUp = recorded.standing === "given"
    if (isInvoked(job, candidate) && (isUsedUp || content === gone || isTruncated(content))) {
      const why = isUsedUp
        ? "It was made before the conversation was taken back, and its result has been given."
        : notWhole
      return { type: "result", index, result: withheldFromCode(why, recorded.idempotencyKey) }
    }
    const note =
      "This was not done again: you made the same call before the conversation was taken back. That call's result follows."
    return { type: "result", index, result: earlierResult(note, recorded.idempotencyKey, content) }
  }
  // No model repeats a workflow's call. Each prompt asks for a run of its own, unless a rewind has taken the first back.
  const isNewRun =
    job.setup.policy.isWorkflow &&
    !head.facts.leftCalls?.some((call) => call.rewound && call.idempotencyKey === idempotencyKey)
  return isNewRun ? passed : { type: "passed", doubt, idempotencyKey }
})

export const passGate = (job: JobContext, candidate: Candidate): Effect.Effect<Passage, SessionError> => {
  const { tool } = candidate
  if (tool.once !== undefined) return byKey(job, candidate, tool.once)
  const head = job.channel.latest()
  return head.facts.leftCalls === undefined || isExempt(tool) ? Effect.succeed(passed) : byInput(job, candidate, head)
}

export const repeatWarning = "An earlier call with the same input may or may not have taken effect."

export const repeatRefused = ({ idempotencyKey }: Passed): Result => ({
  ...failure(
    "TOOL_BLOCKED",
    `The call was not run. ${repeatWarning} It can't be repeated until a person has written to you, so don't get around this with other arguments. Check what happened if you can, say what is in doubt, and go on with whatever doesn't depend on it.`
  ),
  earlier: idempotencyKey
})
