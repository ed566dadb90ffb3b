// Makes a layer refuse its options before it builds anything.
import * as Layer from "effect/Layer"
import { type Check, configFault } from "#shared/options"
import { InvalidConfig } from "./errors.js"

/** @internal `subject` names the layer in the error. */
export const checkedLayer = <A, E, R>(
  subject: string,
  check: Check<never>,
  options: unknown,
  build: () => Layer.Layer<A, E, R>
): Layer.Layer<A, E | InvalidConfig, R> => {
  const detail = configFault(subject, check, options)
  return detail === undefined
    ? build()
    : Layer.unwrapEffect<A, E, R, InvalidConfig, never>(new InvalidConfig({ detail }))
}
