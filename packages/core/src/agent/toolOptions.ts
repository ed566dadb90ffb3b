// The options that each kind of tool takes.

import * as Predicate from "effect/Predicate"
import type { Check } from "#shared/options"
import {
  anything,
  type Checks,
  callback,
  duration,
  either,
  flag,
  listOf,
  oneOf,
  only,
  required,
  satisfying,
  text
} from "#shared/options"
import { isLabelName } from "../store/filters.js"
import type { HandoffOptions, SubagentOptions } from "./Agent.js"
import type { Basics, DurableBehaviour, ExternalOptions, Once, Tool, ToolBehaviour } from "./Tool.js"

type WithParameters<Options> = Options & { readonly parameters?: unknown }

const basics: Checks<Basics> = {
  name: text,
  description: text,
  formerNames: listOf(text),
  approvalTimeout: duration,
  exclusive: flag,
  access: oneOf("read", "write"),
  exactWrites: flag,
  loopDetection: flag,
  inspectable: flag,
  deferred: flag
}

const approval = either(flag, callback)

const tools = either(oneOf("all"), listOf(anything))

const common = { ...basics, approval, parameters: anything, timeout: duration }

const once: Check<Once<unknown>> = only<Once<unknown>>({
  key: required(satisfying("a function", Predicate.isFunction)),
  per: listOf(satisfying("the name of a label", isLabelName))
})

const plain: Checks<WithParameters<ToolBehaviour<never, unknown, unknown, unknown>>> = {
  ...common,
  once,
  needsPerson: callback,
  offers: callback,
  execute: callback,
  replay: oneOf("safe", "never"),
  reconcile: callback,
  transactional: flag
}

export const toolOptions = {
  make: only<WithParameters<ToolBehaviour<never, unknown, unknown, unknown>>>(plain),
  durable: only<WithParameters<DurableBehaviour<never, unknown, unknown, unknown, unknown, unknown>>>({
    ...common,
    background: flag,
    agents: listOf(anything),
    tools,
    once,
    needsPerson: callback,
    offers: callback,
    execute: callback,
    onCancel: callback
  }),
  external: only<ExternalOptions>({ ...common, answer: anything }),
  subagent: only<SubagentOptions>({ ...basics, approval, output: anything, background: flag }),
  handoff: only<HandoffOptions>({
    name: text,
    description: text,
    formerNames: listOf(text),
    approval: flag,
    approvalTimeout: duration,
    parameters: anything,
    remote: flag
  }),
  /** An application may spread a tool that was made, and change it. */
  made: only<Tool>({
    ...plain,
    decode: callback,
    subagent: anything,
    background: flag,
    agents: listOf(anything),
    tools,
    continuation: callback,
    mayEndEarly: flag,
    handoff: anything,
    action: callback,
    durable: flag,
    onCancel: callback,
    answer: anything
  })
}
