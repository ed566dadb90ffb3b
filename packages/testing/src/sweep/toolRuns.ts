// Watches a tool's code and its steps from outside. For a call that the hard model made, it runs neither.

import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import { type DurableCall, OutcomeUnknown, type Tool, type ToolCall } from "rewake"

/** The call that a run is part of. */
export interface CallName {
  readonly sessionId: string
  readonly tool: string
  readonly callId: string
}

/** What a tool or a step has said of itself. */
interface Traits {
  readonly replay?: string | undefined
  readonly transactional?: boolean | undefined
  readonly durable?: boolean | undefined
  readonly inspectable?: boolean | undefined
  readonly once?: unknown
}

/** One start of a tool's `execute`, or of a durable tool's step. */
export interface ToolRun extends CallName {
  readonly step?: string | undefined
  readonly input: unknown
  /** Its idempotency key, and its call's. They differ for a step. */
  readonly key: string
  readonly callKey: string
  readonly traits: Traits
  /** `reconcile` had cleared the call for one more run. */
  readonly isCleared?: boolean
  /** Its code has read its idempotency key. */
  usesKey?: boolean
  /** Missing if it was cut off, or could not tell. `json` is the value as an operator would give it. */
  ending?: { readonly value: unknown; readonly json: unknown } | "failed" | undefined
  /** What a durable tool's waits have given, in order. */
  readonly answers: Array<unknown>
}

export const isSameCall = (a: CallName, b: CallName): boolean =>
  a.sessionId === b.sessionId && a.tool === b.tool && a.callId === b.callId

/** The last run of the same code in another call. */
export const runIn = (runs: ReadonlyArray<ToolRun>, call: CallName, step: string | undefined): ToolRun | undefined =>
  runs.findLast((run) => isSameCall(run, call) && run.step === step)

export interface Watch {
  readonly runs: Array<ToolRun>
  /** For a call of the hard model's: the call that it repeats. */
  readonly originalOf: (callId: string) => CallName | undefined
  /** Whether `reconcile` has cleared a call for this run. */
  readonly takeClearance: (key: string) => boolean
  readonly onKey: () => void
}

const stopped = Effect.fail("The crash sweep has stopped this call.")

const isDurable = (call: Omit<ToolCall, "step">): call is DurableCall => "waitFor" in call

/** The bridge to Effect 4 copies a plain object, but reads an instance only as its user does. */
class Watched {}

/** A copy of `call` reads all its members, which says nothing of their use. */
const notingKeyUse = <Call extends object>(run: ToolRun, call: Call): Call => {
  if (run.traits.replay !== "safe") return call
  let isCopied = false
  return new Proxy(call, {
    getPrototypeOf: () => Watched.prototype,
    ownKeys: (target) => {
      isCopied = true
      return Reflect.ownKeys(target)
    },
    get: (target, name) => {
      if (name === "idempotencyKey" && !isCopied) run.usesKey = true
      return Reflect.get(target, name)
    }
  })
}

const noteEnding = (run: ToolRun, exit: Exit.Exit<unknown, unknown>, schema?: Schema.Schema.AnyNoContext): void => {
  if (Exit.isSuccess(exit)) {
    const { value } = exit
    const json = Either.try(() => JSON.parse(JSON.stringify(schema ? Schema.encodeSync(schema)(value) : value)))
    run.ending = { value, json: Either.getOrUndefined(json) }
  } else if (!Exit.isInterrupted(exit) && !(Cause.squash(exit.cause) instanceof OutcomeUnknown)) run.ending = "failed"
}

const watchedSteps =
  (watch: Watch, whole: ToolRun, step: DurableCall["step"]): DurableCall["step"] =>
  (name, work, options) => {
    const { sessionId, tool, callId, input, callKey } = whole
    const { replay, transactional, once, schema } = options ?? {}
    const traits = { replay, transactional, once, inspectable: whole.traits.inspectable }
    if (once !== undefined) watch.onKey()
    return step(
      name,
      (call) => {
        const key = call.idempotencyKey
        const run: ToolRun = { sessionId, tool, callId, step: name, input, key, callKey, traits, answers: [] }
        watch.runs.push(run)
        const original = watch.originalOf(callId)
        if (original !== undefined) {
          const ending = runIn(watch.runs, original, name)?.ending
          // The value is one that this step has given, so it has the step's type.
          return typeof ending === "object" ? Effect.succeed(ending.value as never) : stopped
        }
        const note = (exit: Exit.Exit<unknown, unknown>): void => noteEnding(run, exit, schema)
        const given = Effect.isEffect(work) ? work : work(notingKeyUse(run, call))
        if (Effect.isEffect(given)) return Effect.onExit(given, (exit) => Effect.sync(() => note(exit)))
        const promise = Promise.resolve(given)
        promise.then(Exit.succeed, Exit.fail).then(note)
        return promise
      },
      options
    )
  }

/** A repeated call gets the answers that its original got, and doesn't sleep. */
const watchedOperations = (
  watch: Watch,
  run: ToolRun,
  { step, waitFor, sleep }: DurableCall
): Pick<DurableCall, "step" | "waitFor" | "sleep"> => {
  const original = watch.originalOf(run.callId)
  const answers = [...((original && runIn(watch.runs, original, undefined))?.answers ?? [])]
  return {
    step: watchedSteps(watch, run, step),
    sleep: original === undefined ? sleep : () => Effect.void,
    waitFor: (...args) =>
      original === undefined
        ? Effect.tap(waitFor(...args), (answer) => void run.answers.push(answer))
        : // The same holds for an answer as for a step's value.
          Effect.suspend(() => (answers.length > 0 ? Effect.succeed(answers.shift() as never) : Effect.orDie(stopped)))
  }
}

export const watchedExecute =
  (watch: Watch, tool: Tool): Tool["execute"] =>
  (input, call) =>
    Effect.suspend(() => {
      const { sessionId, callId, idempotencyKey: key } = call
      const isCleared = watch.takeClearance(key)
      const name = { sessionId, tool: tool.name, callId }
      const run: ToolRun = { ...name, input, key, callKey: key, traits: tool, isCleared, answers: [] }
      watch.runs.push(run)
      if (!isDurable(call) && watch.originalOf(callId) !== undefined) return stopped
      const given = isDurable(call)
        ? Object.assign({}, call, watchedOperations(watch, run, call))
        : notingKeyUse(run, call)
      return Effect.onExit(tool.execute(input, given), (exit) => Effect.sync(() => noteEnding(run, exit)))
    })
