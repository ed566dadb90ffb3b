// The checks of a runtime's options. The other entry points take those options beside their own.

import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type { Checks } from "#shared/options"
import { flag, only, satisfying } from "#shared/options"
import { registryChecks } from "./agent/Registry.js"
import type { AnyOptions, Wrappers } from "./SessionRuntime.js"
import { limitsCheck } from "./schema/limits.js"
import { concurrencyChecks } from "./worker/SessionExecution.js"
import { runnerChecks } from "./worker/SessionRunner.js"

const wrapper = satisfying<unknown>(
  "a function or a Layer",
  (given) => Predicate.isFunction(given) || Layer.isLayer(given)
)

export const runtimeChecks: Checks<AnyOptions> = {
  ...registryChecks,
  ...runnerChecks,
  ...concurrencyChecks,
  worker: flag,
  wrap: only<Partial<Record<keyof Wrappers, unknown>>>({
    SessionProjector: wrapper,
    EventV2: wrapper,
    SessionStore: wrapper,
    SessionInput: wrapper,
    SessionRunner: wrapper,
    SessionExecution: wrapper
  }),
  limits: limitsCheck
}
