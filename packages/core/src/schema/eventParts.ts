// What several types of event have in common.
import * as Schema from "effect/Schema"
import { openEnum } from "./Message.js"

const { Array: List, Boolean: Flag, Number: Num, String: Text, Struct, optional } = Schema

/** A call is known by its step and its position among that step's calls. */
export const call = { step: Num, index: Num }

/** Set on the events of a task that no step waits for: the seq of its `task/started`. */
export const task = { task: optional(Num) }

/** With tracing on: the span that the work belongs under, as a W3C `traceparent`. */
export const traced = { traceparent: optional(Text) }

/** Where a durable tool's code was when it asked for a step or a wait. */
export const place = {
  /** The seq of the last result or end of a wait that it had been given, or 0. */
  after: optional(Num),
  /** The step inside whose work it was asked for, if any. */
  within: optional(Text)
}

/** The key that a call or a step has taken with `once`. `scope` names the labels that it holds for. `again` if an earlier try had it. */
export const once = { once: optional(Struct({ id: Text, key: Text, scope: List(Text), again: optional(Flag) })) }

export const ending = {
  /** Whether it took effect, where its code or outcome would mislead: as after a timeout, or if a hook withheld its result.
   * `repeatable` if it has a key, and may have done only what is safe to repeat under its idempotency key. */
  effect: optional(openEnum(["done", "none", "repeatable", "unknown"], "unknown")),
  /** Set if nothing ran because of the earlier call or step with this idempotency key. */
  earlier: optional(Text)
}

/** A call that must not simply be made again. */
export const LeftCall = Struct({
  name: Text,
  /** Of its name with the model's input, and with the approver's. */
  hashes: List(Text),
  idempotencyKey: Text,
  /**
   * - `unknown`: its outcome is unknown, so a repeat is refused.
   * - `allowed`: the same, but a person has written since.
   * - `recorded`: a rewind has left it behind, so a repeat gets its result. `given`: one has.
   * - `over`: a subagent's repeat has settled it, which the parent has yet to hear.
   */
  standing: openEnum(["unknown", "allowed", "recorded", "given", "over"], "unknown"),
  /** Set until a turn completes after the rewind that left it behind. */
  rewound: optional(Flag),
  /** Its `tool/result`, in this session or a related one. */
  result: optional(Struct({ sessionId: Text, seq: Num }))
})
export type LeftCall = typeof LeftCall.Type

/** The worst case of a model call. `rateTokens` is what it will likely use. A model with no price has no `usd`. */
export const Need = Struct({
  model: Text,
  tokens: Num,
  rateTokens: Num,
  usd: optional(Num),
  /** An estimate of the request alone, which is what the call counts as if it is lost. */
  input: Struct({ tokens: Num, usd: optional(Num) })
})
export type Need = typeof Need.Type

/** What was left of a session's `tokenBudget`. If that is a turn's, `fromStep` is the first step that it counts. */
export const Allowance = Struct({ id: Text, tokens: Num, fromStep: optional(Num) })
export type Allowance = typeof Allowance.Type

/** The call that a subagent answers. With a directory, `root` has what it takes to share the root's workspace. */
export const Parent = Struct({
  sessionId: Text,
  rootId: Text,
  depth: Num,
  ...call,
  ...task,
  allowances: optional(List(Allowance)),
  root: optional(Struct({ agent: Text, createdAt: Num }))
})

/** A standing approval that a person may give with a decision. A later call needs all that one of its own offers `covers`. */
export const Offer = Struct({ title: Text, covers: List(Text) })
export type Offer = typeof Offer.Type

/** `cause` is `rewind`, `fork`, `restore`, `files`, `jobs`, `tasks` or `briefing/NAME`. */
export const Notice = Struct({ cause: Text, message: Text })

/** Set if the session's title came from an input that a worker's hook has changed or rejected. */
export const retitling = { wasTitle: optional(Flag) }
