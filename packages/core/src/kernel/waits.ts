// The one way in which a session rests. Approvals, answers, timers, subagents and providers are all kinds of wait, and
// the rest of the runtime knows only that a wait has a key and perhaps a deadline.
//
//   begun ──▶ pending ──┬─ its answer, decision or subagent's result ─▶ answered, approved or denied
//                       ├─ its deadline ──────────────────────────────▶ expired
//                       └─ its call or turn ended some other way ─────▶ withdrawn
import type { Draft, SessionEvent } from "../schema/events.js"
import type { Call, State, Step, Wait } from "./state.js"

interface Kind {
  /** Whether only somebody outside the runtime can end it. */
  readonly needsSomeone?: boolean
  /** Whether the turn is still at work in it, so that a worker is not idle while it lasts. */
  readonly isWork?: boolean
  /** What its deadline appends, if that is not a plain `wait/ended`. */
  readonly onDeadline?: (wait: Wait) => Draft
}

const kinds: Readonly<Record<string, Kind | undefined>> = {
  approval: {
    needsSomeone: true,
    onDeadline: ({ key }) => ({
      type: "approval/decided",
      data: { id: key, approved: false, reason: "Nobody decided in time.", expired: true }
    })
  },
  answer: { needsSomeone: true },
  time: {},
  subagent: {},
  provider: { isWork: true },
  code: {}
}

/** A call waits for a worker whose code fits it. Each worker tries it once, and `resume` has them try again. */
export const waitForCode = (step: number, index: number, reason: string): Draft => ({
  type: "wait/started",
  data: { key: `code:${step}.${index}`, kind: "code", index, reason }
})

export const isForCode = ({ kind }: Pick<Wait, "kind">): boolean => kind === "code"

export const needsSomeone = (wait: Pick<Wait, "kind">): boolean => kinds[wait.kind]?.needsSomeone === true

/** Whether the session only pauses between two tries at its work. An outage is not such a pause: it may last hours. */
export const isBetweenTries = ({ waits }: State): boolean =>
  waits.some((wait) => kinds[wait.kind]?.isWork === true && !wait.endsOnResume)

export const endWait = (wait: Wait, outcome: "answered" | "expired" | "withdrawn", answer?: number): Draft => ({
  type: "wait/ended",
  data: { wait: wait.seq, key: wait.key, outcome, answer }
})

export const isOverdue = (wait: Wait, now: number): boolean => wait.deadline !== undefined && wait.deadline <= now

/** The events that end the waits whose deadlines have passed, earliest first. */
export const expiries = ({ waits }: State, now: number): ReadonlyArray<Draft> =>
  waits
    .filter((wait) => isOverdue(wait, now))
    .sort((a, b) => (a.deadline ?? 0) - (b.deadline ?? 0))
    .map((wait) => kinds[wait.kind]?.onDeadline?.(wait) ?? endWait(wait, "expired"))

export const nextDeadline = ({ waits }: State): number | undefined => {
  let next: number | undefined
  for (const { deadline } of waits)
    if (deadline !== undefined && !(next !== undefined && next < deadline)) next = deadline
  return next
}

/** How a wait ended, given the event that ended it. */
export const outcomeOf = (event: SessionEvent): string => {
  if (event.ignorable) return "withdrawn"
  if (event.type === "wait/ended") return event.data.outcome
  if (event.type !== "approval/decided") return "withdrawn"
  return event.data.expired ? "expired" : event.data.approved ? "approved" : "denied"
}

/** Whether the call can go no further until a wait ends: its own, or that of a call that it must follow. */
export const isResting = (step: Step, call: Call): boolean =>
  call.parked === true || call.behind?.some((index) => step.calls[index]?.result === undefined) === true

/** Whether nothing can happen in the session until a wait ends. */
export const isWaiting = ({ waits, step, turn }: State): boolean =>
  waits.length > 0 &&
  turn?.interrupt === undefined &&
  (step === undefined || step.calls.every((call) => call.result !== undefined || isResting(step, call)))

/** The key that an external tool's call waits under. No other wait ever has it. */
export const externalKey = (idempotencyKey: string): string => idempotencyKey.replaceAll("-", "").slice(0, 12)
