// Decodes a row of the runs table.
import * as Either from "effect/Either"
import { ArrayFormatter } from "effect/ParseResult"
import * as Schema from "effect/Schema"
import { RunDamaged } from "../errors.js"
import { type Cursor, decodeEach, decodeOrSkip, readCursor } from "./cursor.js"
import { Decision, Phase, type Run, RunState } from "./views.js"

/** A row of the runs table, before anything is known of its values. */
export type Row = Readonly<Record<string, unknown>>

/** A run with what only the loop itself needs. */
export interface StoredRun {
  readonly run: Run
  readonly cursor: Cursor
  /** Its record says `running` or `paused`, and its owner is gone. */
  readonly crashed: boolean
}

// Postgres hands out a BIGINT as a string.
const Time = Schema.Union(Schema.Number, Schema.NumberFromString)
const Text = Schema.NonEmptyString

const required = {
  id: Text,
  plan: Text,
  file: Text,
  branch: Text,
  worktree: Text,
  owner: Schema.String,
  started_at: Time,
  state: RunState
}

export const isOpen = (state: unknown): boolean => state === "running" || state === "paused"

export const ownerGone = "Its process is gone."

export const readRow = (row: Row, hasLiveOwner: boolean): Either.Either<StoredRun, RunDamaged> =>
  Either.mapBoth(Schema.decodeUnknownEither(Schema.Struct(required), { errors: "all" })(row), {
    onLeft: (error) => {
      const columns = new Set(ArrayFormatter.formatErrorSync(error).map(({ path }) => String(path[0])))
      const faults = [...columns].map((name) => `${name} cannot be ${JSON.stringify(row[name])?.slice(0, 80)}`)
      return new RunDamaged({ runId: String(row.id), faults })
    },
    onRight: ({ id, plan, branch, state, started_at, ...place }) => {
      const cursor = readCursor(row.cursor)
      const task = cursor.work?.task
      const crashed = isOpen(state) && !hasLiveOwner
      const run: Run = {
        ...{ id, plan, branch, state: crashed ? "stopped" : state },
        phase: decodeOrSkip(Phase, row.phase) ?? "task",
        reason: crashed ? ownerGone : decodeOrSkip(Text, row.reason),
        task: task && { line: task.line, text: task.text },
        sessionId: cursor.work?.session,
        progress: cursor.progress,
        decisions: decodeEach(Decision, decodeOrSkip(Schema.parseJson(), row.decisions)),
        origin: decodeOrSkip(Text, row.origin),
        pullRequest: cursor.pullRequest,
        ...place,
        startedAt: started_at,
        endedAt: decodeOrSkip(Time, row.ended_at)
      }
      return { run, cursor, crashed }
    }
  })
