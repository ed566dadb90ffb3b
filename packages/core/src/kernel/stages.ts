// Questions about how far a call or a task has got.
import type { Call, CallMark, Stage, State, Step, Task, Whose } from "./state.js"

/** The stage that a parked one goes on from. */
export const unparked = (stage: Stage): Exclude<Stage, { is: "parked" }> => (stage.is === "parked" ? stage.from : stage)

export const isDone = ({ stage }: Call): boolean => stage.is === "done"

/** Whether an ordinary tool was started, and nothing says how it ended. */
export const isInFlight = ({ stage }: Call): boolean => unparked(stage).is === "running"

export const startedSeqOf = (stage: Stage): number | undefined => {
  const active = unparked(stage)
  return "startedSeq" in active ? active.startedSeq : undefined
}

export const callMarkOf = (stage: Stage): CallMark | undefined => {
  const active = unparked(stage)
  return "mark" in active ? active.mark : undefined
}

export type DurableStage = Extract<Stage, { is: "durable" }>

export const asDurable = (stage: Stage | undefined): DurableStage | undefined => {
  const active = stage && unparked(stage)
  return active?.is === "durable" ? active : undefined
}

/** The seq at which a subagent gave the answer that hooks have yet to see. It has ended, though its call is still open. */
export const answeredSeqOf = (stage: DurableStage | undefined): number | undefined =>
  typeof stage?.hooked === "number" ? stage.hooked : undefined

/** The subagent of this work, unless it has answered. */
export const workingChildOf = (stage: DurableStage | undefined): string | undefined =>
  answeredSeqOf(stage) === undefined ? stage?.child : undefined

/** Gives nothing for a task that has ended. */
export const taskOf = ({ tasks }: State, task: number): Task | undefined => tasks?.find(({ id }) => id === task)

/** Gives nothing for a task that has ended, or a call of another step. */
export const workOf = (state: State, { index, task }: Whose): Call | Task | undefined =>
  task === undefined ? state.step?.calls[index ?? -1] : taskOf(state, task)

/** The span that a task's work belongs under, or else the turn's. */
export const traceparentOf = (state: State, { task }: Whose = {}): string | undefined =>
  (task === undefined ? (state.turn ?? state.crashed?.turn) : taskOf(state, task))?.traceparent

export const isOpen = (state: State, whose: Whose): boolean => (workOf(state, whose)?.stage.is ?? "done") !== "done"

/** An interrupt leaves it to the owner to end a call. A task that it ends is over at once. */
export const mayGoOn = (state: State, whose: Whose): boolean =>
  isOpen(state, whose) && (whose.task !== undefined || state.turn?.interrupt === undefined)

export const isSame = (a: Whose, b: Whose): boolean =>
  a.task === b.task && (a.task !== undefined || a.index === b.index)

/** With no `whose`, it tells whether the task is a background one. */
export const isOwnedBy = ({ owner }: Pick<Task, "owner">, whose: Whose | undefined): boolean =>
  owner === undefined || whose === undefined ? owner === whose : isSame(owner, whose)

/** All the durable work that has not ended, whether the open step waits for it or not. */
export const durableWork = ({
  step,
  tasks = []
}: State): ReadonlyArray<DurableStage & Whose & Pick<Task, "owner" | "queued">> =>
  [
    ...(step?.calls ?? []).map(({ stage }, index) => [asDurable(stage), { index }] as const),
    ...tasks.map(({ stage, id, owner, queued }) => [asDurable(stage), { task: id, owner, queued }] as const)
  ].flatMap(([stage, whose]) => (stage === undefined ? [] : { ...stage, ...whose }))

/** Whether the call can go no further until a wait ends: its own, or that of a call that it must follow. */
export const isResting = (step: Step, { stage }: Call): boolean =>
  stage.is === "parked" ||
  stage.is === "awaitingApproval" ||
  ("behind" in stage && stage.behind?.some((index) => step.calls[index]?.stage.is !== "done") === true)
