// The part of the fold that remembers what calls have done to the world: the keys that they hold, and the calls that
// must not simply be made again.

import type { LeftCall } from "../schema/eventParts.js"
import type { DataOf } from "../schema/events.js"
import type { Took } from "./effects.js"
import { isExempt, isSettledBy, tookEffect } from "./effects.js"
import type { Folding } from "./foldStep.js"
import { callMarkOf, isSame, startedSeqOf } from "./stages.js"
import type { Call, CallMark, Facts, HeldKey, Whose } from "./state.js"
import { callHash } from "./values.js"

/** A key that the event at `seq` has taken, or has given its outcome. */
export interface KeyChange {
  readonly type: "changeKey"
  readonly held: HeldKey
  readonly seq: number
  /** Missing if it is taken. */
  readonly took?: Took | undefined
}

type Starting = Pick<DataOf<"durable/step">, "index" | "task" | "once" | "replay">

export const holdKey = (session: Folding, data: Starting, step?: string): void => {
  if (data.once === undefined) return
  const { state } = session
  const { task } = data
  const isTransactional = data.replay === "transactional" || undefined
  const held = { id: data.once.id, index: data.index, task, step, isTransactional }
  state.onceKeys = [...(state.onceKeys ?? []), held]
  session.keyChanges.push({ type: "changeKey", held, seq: state.seq })
}

/** For the end of a step, or with no `step`, of a whole call or task. That cuts off the steps which are still running. */
export const endKeys = (session: Folding, whose: Whose, step: string | undefined, took: Took): void => {
  const { state } = session
  if (state.onceKeys === undefined) return
  const ended = state.onceKeys.filter((held) => isSame(held, whose) && (step === undefined || held.step === step))
  const left = state.onceKeys.filter((held) => !ended.includes(held))
  state.onceKeys = left.length > 0 ? left : undefined
  for (const held of ended) {
    const own = held.step === step ? took : "unknown"
    session.keyChanges.push({
      type: "changeKey",
      held,
      seq: state.seq,
      took: own === "unknown" && held.isTransactional ? "none" : own
    })
  }
}

/** A key, a subagent's own log or a transaction already keeps the others from happening twice. */
export const markOf = (data: Omit<DataOf<"tool/call">, "awaits">, wasApproved: boolean): CallMark | undefined =>
  isExempt(data) || data.replay === "transactional" || data.once !== undefined || data.child !== undefined
    ? undefined
    : { idempotencyKey: data.idempotencyKey, hash: wasApproved ? callHash(data.name, data.input) : undefined }

type Left = NonNullable<Facts["leftCalls"]>[number]

/** Those that are allowed only lend a repeat their idempotency key, so the oldest can go. */
const maxAllowedKept = 32

const setLeftCalls = (session: Folding, calls: ReadonlyArray<Left>): void => {
  const tooOld = new Set(calls.filter(({ standing }) => standing === "allowed").slice(0, -maxAllowedKept))
  const isRoot = session.facts.parent === undefined
  const kept = calls.filter((call) => !tooOld.has(call) && !(isRoot && call.standing === "over"))
  session.facts = { ...session.facts, leftCalls: kept.length > 0 ? kept : undefined }
}

/** Changes the calls that fit, and drops those for which `change` gives nothing. */
const changeLeftCalls = (
  session: Folding,
  fits: (call: Left) => boolean,
  change: (call: Left) => Left | undefined
): void => {
  const { leftCalls } = session.facts
  if (leftCalls?.some(fits))
    setLeftCalls(
      session,
      leftCalls.flatMap((call) => (fits(call) ? (change(call) ?? []) : call))
    )
}

export const recall = (session: Folding, calls: ReadonlyArray<LeftCall>, since = session.state.seq): void => {
  const keys = new Set(calls.map(({ idempotencyKey }) => idempotencyKey))
  const others = session.facts.leftCalls?.filter(({ idempotencyKey }) => !keys.has(idempotencyKey)) ?? []
  setLeftCalls(session, [...others, ...calls.map((call) => ({ ...call, since }))])
}

export const noteResult = (
  session: Folding,
  { name, hash, stage }: Omit<Call, "repeat">,
  data: DataOf<"tool/result"> | DataOf<"task/ended">
): void => {
  const took = tookEffect(data)
  endKeys(session, data, undefined, took)
  if (data.earlier !== undefined)
    changeLeftCalls(
      session,
      ({ idempotencyKey, standing }) => idempotencyKey === data.earlier && standing === "recorded",
      (call) => ({ ...call, standing: "given" })
    )
  const mark = callMarkOf(stage)
  if (mark === undefined || took === "none") return
  const { idempotencyKey } = mark
  const hashes = [...new Set([hash, mark.hash ?? hash])]
  const isSettled = (call: Left): boolean =>
    call.idempotencyKey === idempotencyKey && isSettledBy(call, startedSeqOf(stage))
  // Whoever interrupts may write again before the call has stopped.
  if (took === "unknown")
    recall(session, [{ name, hashes, idempotencyKey, standing: "unknown" }], session.state.turn?.interrupt?.seq)
  else changeLeftCalls(session, isSettled, (call) => ({ ...call, standing: "over" }))
}

/** For an input that a person wrote at the seq `admitted`. The prompt that follows a rewind only repeats an older one. */
export const noteWritten = (session: Folding, admitted: number): void =>
  changeLeftCalls(
    session,
    ({ standing, since, rewound }) => standing === "unknown" && since < admitted && !rewound,
    (call) => ({ ...call, standing: "allowed" })
  )

/** Ends what a rewind has begun. An unknown outcome stays unknown. */
export const forgetRewound = (session: Folding, fits: (call: Left) => boolean = () => true): void =>
  changeLeftCalls(
    session,
    (call) => call.rewound === true && fits(call),
    (call) =>
      call.standing === "unknown"
        ? { ...call, rewound: undefined, lingers: undefined, since: session.state.seq }
        : undefined
  )

/** The answer that takes a rewound one's place is not whole until its tasks have ended, and their results are answered. */
export const noteCompleted = (session: Folding): void => {
  const { tasks, pending } = session.state
  if (tasks === undefined && pending === 0) forgetRewound(session)
  else
    changeLeftCalls(
      session,
      ({ rewound, lingers }) => rewound === true && !lingers,
      (call) => ({ ...call, lingers: true })
    )
}

/** Replaces the notice with this cause, or removes it. */
export const setNotice = (session: Folding, cause: string, message?: string): void => {
  const others = session.facts.notices?.filter((notice) => notice.cause !== cause) ?? []
  const notices = message === undefined ? others : [...others, { cause, message }]
  session.facts = { ...session.facts, notices: notices.length > 0 ? notices : undefined }
}
