// How a command ends when it does not succeed: its message and its exit status.
import * as Data from "effect/Data"

export const ExitStatus = { done: 0, failed: 1, usage: 2, waiting: 3, interrupted: 130 } as const

/** Ends a command with one line on standard error, or none if `message` is empty. The status is 1 by default. */
export class Failure extends Data.TaggedError("Failure")<{ readonly message: string; readonly status?: number }> {}

export const wrongUsage = (message: string): Failure => new Failure({ message, status: ExitStatus.usage })

/** For a command that has already said what there is to say. */
export const exitWith = (status: number): Failure => new Failure({ message: "", status })

export const messageOf = (error: unknown): string =>
  error instanceof Error ? error.message || error.name : typeof error === "string" ? error : JSON.stringify(error)
