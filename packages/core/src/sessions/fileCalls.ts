// The part of `Sessions` that goes back in a session's history, and tells what it did to its files.

import type * as Effect from "effect/Effect"
import type * as E from "../schema/errors.js"
import type { Session } from "../schema/views.js"
import type { FileChange } from "../schema/Workspace.js"

type Result<A, Error> = Effect.Effect<A, E.SessionError | E.InvalidArgument | E.FilesUnavailable | Error>

/** What a rewind, or its undoing, has done to the files. */
export interface RestoredFiles {
  readonly restored: ReadonlyArray<string>
  /** These are left as they are, because they hold, or may hold, work that is not the session's. */
  readonly kept: ReadonlyArray<string>
  /** The session has changed these too, but snapshots leave them out, as they do ignored files. `.git/` stands for commits. */
  readonly unrecorded?: ReadonlyArray<string> | undefined
}

type CannotRewind = E.InputNotFound | E.ArgumentError | E.StateConflict
type CannotFork = E.ArgumentError | E.SessionExists | E.ExtensionFailed

interface ForkOptions {
  readonly at?: number | undefined
  readonly id?: string | undefined
}

export interface FileCalls {
  /**
   * Takes an input, and every message after it, out of the context and the transcript. The log keeps them, and the model is
   * told what took effect. Refused during a turn. Doing it twice is harmless.
   */
  readonly rewind: {
    (
      sessionId: string,
      options: { readonly before: string; readonly files?: false | undefined }
    ): Effect.Effect<undefined, E.SessionError | CannotRewind>
    /** `files` also takes back what the session has done to its files since, and waits until a worker has done that. */
    (
      sessionId: string,
      options: { readonly before: string; readonly files?: boolean | undefined }
    ): Result<RestoredFiles | undefined, CannotRewind | E.WaitInTransaction>
  }
  /** Makes an idle copy of the session as it was at the seq `at`, by default its last. */
  readonly fork: {
    (
      sessionId: string,
      options?: ForkOptions & { readonly directory?: undefined }
    ): Effect.Effect<Session, E.SessionError | CannotFork>
    /** `directory` is a new or empty one, which a worker fills with the files as they were then. Without it, both share one. */
    (
      sessionId: string,
      options?: ForkOptions & { readonly directory?: string | undefined }
    ): Result<Session, CannotFork | E.WaitInTransaction>
  }
  /** Brings back what the last rewind took out, its files too. Refused once the session has gone on. Doing it twice is harmless. */
  readonly undoRewind: (sessionId: string) => Result<RestoredFiles | undefined, E.StateConflict | E.WaitInTransaction>
  /** What the session and its subagents have done to the files after the seq `from`, up to the seq `to`. By default, all of it. */
  readonly changes: (
    sessionId: string,
    options?: {
      readonly from?: number | undefined
      readonly to?: number | undefined
      /** `false` gives only the paths. */
      readonly diffs?: boolean | undefined
    }
  ) => Result<ReadonlyArray<FileChange>, never>
}
