// Runs an extension's hook, so that whatever goes wrong in it is a failure that names it.

import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import {
  anything,
  type Check,
  configFault,
  either,
  flag,
  listOf,
  oneOf,
  only,
  recordOf,
  required,
  satisfying,
  text
} from "#shared/options"
import { describeCause } from "../agent/describe.js"
import type { Contributions } from "../agent/Extension.js"
import { toEffect } from "../agent/promises.js"
import type { Reconciliation } from "../agent/Tool.js"

/** An extension's hook failed, threw, or gave something that cannot be used. */
export class HookFailed extends Data.TaggedError("HookFailed")<{ readonly detail: string }> {}

export const runHook = <A>(
  extension: { readonly name: string },
  hook: string,
  run: () => Effect.Effect<A, unknown>
): Effect.Effect<A, HookFailed> =>
  Effect.catchAllCause(
    toEffect<A>(run),
    (cause) => new HookFailed({ detail: `${hook} of the extension ${extension.name} failed: ${describeCause(cause)}` })
  )

type AnsweringHook =
  "briefing" | "beforeInput" | "beforeModel" | "afterModel" | "prepareTurn" | "beforeTool" | "afterTool" | "onMistakes"
type Answer<Hook extends AnsweringHook> = NonNullable<
  Effect.Effect.Success<ReturnType<NonNullable<Contributions[Hook]>>>
>

const time = satisfying<Date | number>(
  "a time",
  (given) => (given instanceof Date || typeof given === "number") && Math.abs(Number(given)) <= 8.64e15
)

const answers: { readonly [Hook in AnsweringHook]: Check<Answer<Hook>> } = {
  briefing: recordOf(text),
  beforeInput: only({ reject: text, content: either(text, listOf(anything)) }),
  beforeModel: only({ stop: text, waitUntil: time }),
  afterModel: only({ content: either(text, listOf(anything)), retry: text, stop: text }),
  prepareTurn: only({ system: text, messages: listOf(anything) }),
  beforeTool: only({ block: anything, input: anything }),
  afterTool: only({ content: either(text, listOf(anything)), isError: flag }),
  onMistakes: only({ guidance: text })
}

/** A hook may spread what it was asked into its answer. What comes back unchanged asks for nothing. */
const changesIn = (answer: unknown, question: object): unknown =>
  Predicate.isObject(answer) && Object.getPrototypeOf(answer) === Object.prototype
    ? Object.fromEntries(Object.entries(answer).filter(([key, value]) => value !== Reflect.get(question, key)))
    : answer

/** Runs a hook whose answer decides something. An answer that can't be understood is a failure, and so never a "go on". */
export const askHook = <Question extends object, A>(
  extension: { readonly name: string },
  hook: AnsweringHook,
  question: Question,
  ask: (question: Question) => Effect.Effect<A, unknown>
): Effect.Effect<A, HookFailed> =>
  runHook(extension, hook, () =>
    Effect.flatMap(
      toEffect<A>(() => ask(question)),
      (answer) => {
        const fault = configFault("the answer", answers[hook], changesIn(answer ?? undefined, question))
        return fault === undefined ? Effect.succeed(answer) : Effect.fail(fault)
      }
    )
  )

const reconciliation = required(
  only<Reconciliation>({ outcome: required(oneOf("done", "unknown", "never-happened")), result: anything })
)

/** What a tool's `reconcile` gave. If that can't be understood, the outcome is unknown. */
export const understood =
  (tool: { readonly name: string }) =>
  (answer: Reconciliation): Effect.Effect<Reconciliation> => {
    const fault = configFault("the answer", reconciliation, answer)
    return fault === undefined
      ? Effect.succeed(answer)
      : Effect.as(Effect.logWarning(`The tool ${tool.name} failed to reconcile a call. ${fault}`), {
          outcome: "unknown"
        })
  }
