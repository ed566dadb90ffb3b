// How a state is made, copied and stored.

import { type State, stateFormat } from "./state.js"
import { noUsage } from "./usage.js"

type EveryField<T> = { readonly [Key in keyof Required<T>]: T[Key] }

/** Naming each field gives all states one shape, and is several times as fast as a spread. */
export const copyState = (state: State): EveryField<State> => ({
  format: state.format,
  seq: state.seq,
  time: state.time,
  paused: state.paused,
  stopped: state.stopped,
  held: state.held,
  pending: state.pending,
  heldThroughSeq: state.heldThroughSeq,
  runRequestedThroughSeq: state.runRequestedThroughSeq,
  resumedThroughSeq: state.resumedThroughSeq,
  turn: state.turn,
  step: state.step,
  waits: state.waits,
  tasks: state.tasks,
  allowances: state.allowances,
  carried: state.carried,
  onceKeys: state.onceKeys,
  retry: state.retry,
  crashed: state.crashed,
  unfinished: state.unfinished,
  cancellations: state.cancellations,
  files: state.files,
  finishReason: state.finishReason,
  lastStep: state.lastStep,
  steps: state.steps,
  usage: state.usage,
  model: state.model,
  headerSeq: state.headerSeq,
  context: state.context,
  tokens: state.tokens,
  tokensCounted: state.tokensCounted,
  compactedTokens: state.compactedTokens,
  compactionRequested: state.compactionRequested,
  keyRefused: state.keyRefused,
  mistakes: state.mistakes,
  repeats: state.repeats,
  unknownFields: state.unknownFields
})

export const emptyState: State = copyState({
  format: stateFormat,
  seq: -1,
  time: 0,
  pending: 0,
  heldThroughSeq: -1,
  runRequestedThroughSeq: -1,
  resumedThroughSeq: -1,
  waits: [],
  lastStep: 0,
  steps: 0,
  usage: noUsage,
  context: { from: 0 },
  tokens: 0
})

/** For a state that was parsed from JSON. */
export const fromStored = (stored: State): State => {
  const isWhole = Object.keys(stored).every((field) => field in emptyState)
  if (isWhole) return copyState(stored)
  const unknownFields = Object.fromEntries(Object.entries(stored).filter(([field]) => !(field in emptyState)))
  return copyState({ ...stored, unknownFields })
}

export const toStored = (state: State): string =>
  JSON.stringify(state.unknownFields ? { ...state, ...state.unknownFields, unknownFields: undefined } : state)
