// The arguments that each method of `Sessions` takes. A call that has any other is refused before it does anything.

import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import {
  anything,
  argumentFault,
  atLeast,
  type Check,
  type Checks,
  callback,
  either,
  flag,
  listOf,
  oneOf,
  only,
  required,
  satisfying,
  text,
  wholeFrom
} from "#shared/options"
import { unwrap } from "#shared/streams"
import { InvalidArgument, RuntimeClosed } from "../schema/errors.js"
import { OnceKey } from "../schema/OnceKey.js"
import { settingsCheck } from "../schema/request.js"
import { SessionState } from "../schema/views.js"
import type { SubscriptionOptions } from "../store/StoredSubscription.js"
import type { ControlOptions, Prompt, SessionsService } from "./api.js"
import { exportParts } from "./format.js"
import type { OnceKeyName } from "./onceKeys.js"

type Methods = Omit<SessionsService, "active">

/** A name and a check for each argument, in order. */
type Signature<Args extends ReadonlyArray<unknown>> = {
  readonly [Index in keyof Args]-?: readonly [name: string, check: Check<Exclude<Args[Index], undefined>>]
}

/** The arguments of the longer overload, where there are two. */
type ArgumentsOf<Method> = Method extends { (...args: infer A): unknown; (...args: infer B): unknown }
  ? Required<A>["length"] extends Required<B>["length"]
    ? B
    : A
  : never

const sessionId = ["sessionId", anything] as const
const inputId = ["inputId", anything] as const
const approvalId = ["approvalId", anything] as const
const reason = ["reason", text] as const
const onlyFrom = listOf(oneOf(...SessionState.literals))
const control = ["options", only<ControlOptions>({ onlyFrom })] as const

const prompt: Checks<Prompt> = {
  id: anything,
  content: anything,
  delivery: anything,
  deliverAt: anything,
  resume: anything,
  approvals: anything,
  metadata: anything,
  output: anything
}

const subscription: Checks<SubscriptionOptions> = { name: anything, types: anything, labels: anything, from: anything }

const oneOrAll = ["what", required(either(text, only<{ all: true }>({ all: required(oneOf(true)) })))] as const
const directory = satisfying<string>("a path", (value) => typeof value === "string" && /^[^\0]{1,4096}$/.test(value))
const media = oneOf("inline", "stored")
const bytes = satisfying<Uint8Array>(
  "a Uint8Array",
  (value) => ArrayBuffer.isView(value) && Reflect.get(value, Symbol.toStringTag) === "Uint8Array"
)
const per = oneOf("day", "month")
const seq = satisfying<number>("a seq, or -1", (value) => Number.isSafeInteger(value) && Number(value) >= -1)
const keyId = ["id", required(text)] as const

const stream = satisfying<Stream.Stream<string | Uint8Array, unknown, unknown>>(
  "a Stream of strings or bytes, such as Stream.make(text)",
  // An Effect is a Stream too, though it lacks the mark.
  (value) => Predicate.hasProperty(value, Stream.StreamTypeId) || Effect.isEffect(value)
)
const effect = satisfying<Effect.Effect<unknown, unknown, unknown>>("an Effect", Effect.isEffect)

/** `anything` leaves a value to its method, which checks it against the limits as it copies it. */
const signatures: { readonly [Name in keyof Methods]: Signature<ArgumentsOf<Methods[Name]>> } = {
  get: [sessionId],
  inputs: [sessionId, ["options", only({ media })]],
  inputStatus: [sessionId, ["inputId", required(text)]],
  metrics: [],
  messages: [sessionId, ["options", only({ view: oneOf("transcript", "context"), media })]],
  request: [sessionId, ["seq", anything], ["options", only({ media })]],
  // `SessionStore` checks these two, since an application can call it too.
  list: [["options", anything]],
  usage: [["options", anything]],

  create: [
    [
      "options",
      only({
        id: anything,
        agent: anything,
        directory: anything,
        metadata: anything,
        labels: anything,
        messages: anything,
        ifRejected: oneOf("fail", "omit")
      })
    ]
  ],
  prompt: [sessionId, ["input", required(only({ ...prompt, commit: effect }))]],
  ask: [sessionId, ["input", required(only(prompt))]],
  upload: [sessionId, ["file", required(only({ mediaType: required(text), bytes: required(bytes), name: text }))]],
  readMedia: [sessionId, ["id", required(text)]],
  cancel: [sessionId, inputId],
  wait: [sessionId, inputId, ["options", only({ tasks: flag })]],
  resultOrWaits: [sessionId, inputId, ["options", only({ tasks: flag })]],
  tasks: [sessionId, ["options", only({ open: flag })]],
  cancelTask: [sessionId, ["task", required(wholeFrom(0))]],
  events: [
    sessionId,
    ["options", only({ after: atLeast(-1), backFrom: atLeast(-1), follow: flag, deltas: flag, media })]
  ],
  ingest: [sessionId, ["event", required(only({ type: anything, data: anything, input: only(prompt) }))]],
  command: [sessionId, ["name", anything], ["input", anything]],

  interrupt: [sessionId, reason, ["options", only({ onlyFrom, keepTasks: flag })]],
  pause: [sessionId, control],
  resume: [sessionId, control],
  setBudget: [
    [
      "budget",
      required(
        only({ labels: required(anything), usd: anything, tokens: anything, per, ifExists: oneOf("replace", "keep") })
      )
    ]
  ],
  budgets: [["options", only({ labels: anything })]],
  removeBudget: [["which", required(only({ labels: required(anything), per, unit: oneOf("usd", "tokens") }))]],
  hold: [],
  proceed: [oneOrAll],
  onceKeys: [
    [
      "options",
      only({
        labels: anything,
        tool: text,
        status: oneOf(...OnceKey.fields.status.literals),
        sessionId: text,
        limit: anything,
        cursor: anything
      })
    ]
  ],
  onceKey: [
    [
      "which",
      required(
        either(text, only<OnceKeyName>({ tool: required(text), step: text, key: required(anything), labels: anything }))
      )
    ]
  ],
  settleOnceKey: [
    keyId,
    ["settling", required(only({ outcome: required(oneOf("done", "never-happened")), result: anything }))],
    ["options", only({ by: anything, version: text })]
  ],
  releaseOnceKey: [keyId, ["options", only({ version: text })]],
  pruneOnceKeys: [
    ["options", required(only({ olderThan: anything, labels: anything, scope: anything, tool: text, dryRun: flag }))]
  ],
  approve: [sessionId, approvalId, ["options", only({ by: anything, input: anything, standing: text })]],
  deny: [sessionId, approvalId, reason, ["options", only({ by: anything })]],
  answer: [sessionId, ["key", anything], ["value", anything], ["options", only({ by: anything, failed: anything })]],
  configure: [
    sessionId,
    [
      "changes",
      required(
        only({
          directory,
          model: anything,
          settings: settingsCheck,
          addTools: listOf(text),
          removeTools: listOf(text),
          revokeApprovals: flag,
          externalTools: listOf(only({ name: anything, description: anything, parameters: anything }))
        })
      )
    ]
  ],

  fork: [sessionId, ["options", only({ at: anything, id: anything, directory })]],
  compact: [
    sessionId,
    [
      "options",
      only({
        wait: flag,
        instructions: satisfying(
          "a text of up to 16,384 characters",
          (value) => typeof value === "string" && value.length <= 16_384
        )
      })
    ]
  ],
  clear: [sessionId],
  restore: [sessionId, ["messages", anything], ["options", only({ ifRejected: oneOf("fail", "omit") })]],
  rewind: [sessionId, ["options", required(only({ before: anything, files: flag }))]],
  undoRewind: [sessionId],
  changes: [sessionId, ["options", only({ from: seq, to: seq, diffs: flag })]],

  export: [oneOrAll, ["options", only({ without: listOf(oneOf(...exportParts)) })]],
  import: [
    ["source", required(stream)],
    ["options", only({ resume: flag, onProgress: callback })]
  ],
  verify: [["options", only({ sessionId: text, rebuild: flag, onProgress: callback })]],
  delete: [sessionId],
  prune: [["options", required(only({ olderThan: anything, labels: anything, dryRun: flag, onProgress: callback }))]],

  subscribe: [
    ["options", required(only({ ...subscription, transactional: anything, concurrency: anything, media }))],
    ["handler", required(callback)]
  ],
  feed: [["options", required(only({ ...subscription, after: anything, follow: anything, acknowledge: flag, media }))]],
  subscriptions: [],
  unsubscribe: [["name", anything]],

  schedule: [
    sessionId,
    [
      "schedule",
      required(
        only({
          id: anything,
          cron: anything,
          timeZone: anything,
          content: anything,
          metadata: anything,
          approvals: anything,
          ifBusy: oneOf("queue", "skip"),
          ifExists: oneOf("replace", "fail")
        })
      )
    ]
  ],
  schedules: [["options", only({ sessionId: text, labels: anything })]],
  unschedule: [sessionId, ["id", anything]]
}

type StreamName = {
  [Name in keyof Methods]: ReturnType<Methods[Name]> extends Effect.Effect<unknown, unknown, unknown> ? never : Name
}[keyof Methods]

const givesStream: Record<StreamName, true> = { events: true, export: true, feed: true }

const noOptions = only<object>({})

const faultIn = (
  signature: ReadonlyArray<readonly [string, Check<never>]>,
  args: ReadonlyArray<unknown>
): ReturnType<typeof argumentFault> => {
  let index = 0
  for (const [name, check] of signature) {
    const fault = argumentFault(name, check, args[index++])
    if (fault !== undefined) return fault
  }
  // Only an object counts as options that the method lacks. `Effect.forEach(ids, sessions.get)` passes an index too.
  return Predicate.isRecord(args[index]) ? argumentFault("options", noOptions, args[index]) : undefined
}

export const withCheckedArguments = (operations: SessionsService, isClosed: () => boolean): SessionsService => {
  const unlessClosed = <A, E, R>(call: () => Effect.Effect<A, E, R>): Effect.Effect<A, E | RuntimeClosed, R> =>
    Effect.suspend((): Effect.Effect<A, E | RuntimeClosed, R> => (isClosed() ? new RuntimeClosed() : call()))
  const checked = Object.entries(signatures).map(([name, signature]) => [
    name,
    (...args: ReadonlyArray<unknown>) => {
      const fault = faultIn(signature, args)
      const refusal = fault && new InvalidArgument(fault)
      const call = () => Reflect.get(operations, name)(...args)
      return name in givesStream
        ? unwrap(unlessClosed(() => refusal ?? Effect.sync(call)))
        : unlessClosed(() => refusal ?? call())
    }
  ])
  return { ...Object.fromEntries(checked), active: unlessClosed(() => operations.active) }
}
