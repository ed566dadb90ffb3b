// A tool's `approval` function may be asynchronous, but code that reads `tool.approval` expects a boolean from it.
import type * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { toEffect } from "./promises.js"

type Check<Context, Result> = (input: unknown, context: Context) => Result

/** Keyed by the function and not by the tool, so that a copy of the tool keeps it, and a new `approval` replaces it. */
const originals = new WeakMap<object, Check<never, unknown>>()

/** A decision that has not been made yet counts as "ask". */
export const toSynchronous = <Context>(check: Check<Context, unknown>): Check<Context, boolean> => {
  const synchronous: Check<Context, boolean> = (input, context) => {
    const decision = check(input, context)
    // Nobody awaits this promise, so its rejection would end the process.
    if (Predicate.isPromiseLike(decision)) decision.then(undefined, () => {})
    return decision !== false
  }
  originals.set(synchronous, originals.get(check) ?? check)
  return synchronous
}

/** Runs the function that the tool was made with, and awaits its decision. */
export const decideApproval = <Context>(
  check: Check<Context, boolean>,
  input: unknown,
  context: Context
): Effect.Effect<unknown, unknown> =>
  toEffect(() => Reflect.apply(originals.get(check) ?? check, undefined, [input, context]))
