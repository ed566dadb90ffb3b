// Effect 4 can't yield an error of Effect 3. So each error class of the engine's has a twin, with its tag, fields and message.
import * as Cause3 from "effect/Cause"
import * as Cause from "effect4/Cause"
import * as Data from "effect4/Data"
import { pair, type Rule, up } from "./crossing.js"

type ErrorClass = new (fields: unknown) => Error

const isErrorClass = (value: object): value is ErrorClass =>
  typeof value === "function" && value.prototype instanceof Cause3.YieldableError

const classUp = (Original: ErrorClass): object => {
  class Twin extends Data.Error<Record<string, unknown>> {
    constructor(fields: unknown, original: Error = new Original(fields)) {
      super({ ...original, _tag: Reflect.get(original, "_tag") })
      for (const key of ["name", "message", "stack"] as const)
        Object.defineProperty(this, key, { value: original[key], writable: true, configurable: true })
      pair("up", original, this)
    }
  }
  return Object.defineProperty(Twin, "name", { value: Original.name })
}

export const errors: Rule = {
  up: (value) => {
    if (isErrorClass(value)) return classUp(value)
    if (!(value instanceof Error)) return undefined
    return value instanceof Cause3.YieldableError ? Reflect.construct(up(value.constructor), [undefined, value]) : value
  },
  down: (value) => {
    // The engine tells the model what a promise threw, but finds it only inside Effect 3's `UnknownException`.
    if (Cause.isUnknownError(value)) return new Cause3.UnknownException(value.cause)
    return value instanceof Error ? value : undefined
  }
}
