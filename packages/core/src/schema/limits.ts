// The sizes past which the runtime refuses input.
import { atLeast, only } from "#shared/options"
import { LimitExceeded } from "./errors.js"

const MiB = 1024 * 1024

export const defaultLimits = {
  inputBytes: 32 * MiB,
  jsonDepth: 256,
  pendingInputs: 10_000,
  idLength: 256,
  responseBytes: 32 * MiB,
  metadataBytes: 64 * 1024,
  earlyAnswers: 100
}

/** The sizes that a runtime accepts. */
export type Limits = typeof defaultLimits

/** @internal */
export const limitsCheck = only<Partial<Limits>>({
  inputBytes: atLeast(1),
  jsonDepth: atLeast(1),
  pendingInputs: atLeast(1),
  idLength: atLeast(1),
  responseBytes: atLeast(1),
  metadataBytes: atLeast(1),
  earlyAnswers: atLeast(0)
})

export const exceeded = (limits: Limits, limit: LimitExceeded["limit"]): LimitExceeded =>
  new LimitExceeded({ limit, maximum: limits[limit] })

export const byteLength = (text: string): number => Buffer.byteLength(text)
