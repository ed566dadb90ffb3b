// Reads, pauses, resumes, stops and forgets runs, from any process.
import { resolve } from "node:path"
import type { SqlClient } from "@effect/sql/SqlClient"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type {
  DatabaseService,
  HostService,
  InvalidArgument,
  RuntimeError,
  SessionError,
  SessionsService,
  StateConflict,
  StorageError
} from "rewake"
import { Database, Host, Leases } from "rewake"
import { realSleep } from "#shared/realTime"
import { RunConflict, type RunDamaged, RunNotFound } from "../errors.js"
import { keyOfFile, namedKey } from "../git/place.js"
import { pollMillis } from "../retry.js"
import type { Cursor } from "./cursor.js"
import { isOpen, ownerGone, type Row, readRow, type StoredRun } from "./row.js"
import * as Runs from "./runsTable.js"
import { readSteps } from "./stepsTable.js"
import { lockAll, transact } from "./storage.js"
import type { Run, Step } from "./views.js"

/** What the loop is made from. */
export interface Parts {
  readonly sql: SqlClient
  readonly sessions: SessionsService
  readonly host: HostService
  readonly database: DatabaseService
}

type Found<A, E = never> = Effect.Effect<A, StorageError | RunNotFound | E>
type Changed = Found<Run, RunDamaged | RunConflict | RuntimeError>

/** Reading and steering runs, from any process. `run` is a run's id, or a plan's name or path for its last run. */
export interface Controls {
  readonly get: (run: string) => Found<Run, RunDamaged>
  /** Newest first. */
  readonly list: () => Effect.Effect<
    { readonly runs: ReadonlyArray<Run>; readonly damaged: ReadonlyArray<RunDamaged> },
    StorageError
  >
  /** Oldest first. */
  readonly steps: (run: string) => Found<ReadonlyArray<Step>>
  /** Only for a `running` run. It takes hold when the session's step or the running command ends. */
  readonly pause: (run: string) => Changed
  /** Only for a `paused` run. */
  readonly resume: (run: string) => Changed
  /** Ends a `running` or `paused` run, with its session's turn or its command, and waits for its owner to let go. */
  readonly stop: (run: string) => Changed
  /** Releases the plan from its branch, decisions and unfinished work. Its runs stay listed. Refused while one is live. */
  readonly forget: (run: string) => Found<void, RunConflict>
}

const ownerExitMillis = 15_000

/** How long past its lease an owner on another machine counts as alive, since the clocks may differ. */
const grace = "15 seconds"

/** A run from before there were leases has none. */
const hasLiveOwner = ({ database, host }: Parts, { lease }: Row): Effect.Effect<boolean, StorageError> =>
  typeof lease === "string"
    ? Leases.isHeld(lease, grace).pipe(Effect.provideService(Database, database), Effect.provideService(Host, host))
    : Effect.succeed(false)

/** Decodes a row. An unfinished run whose lease is no longer held reads as stopped. */
export const readRun = (parts: Parts, row: Row): Effect.Effect<StoredRun, StorageError | RunDamaged> =>
  Effect.gen(function* () {
    if (!isOpen(row.state) || (yield* hasLiveOwner(parts, row))) return yield* readRow(row, true)
    // The owner may have recorded its end and let go since the row was read.
    return yield* readRow((yield* Runs.runById(parts.sql, String(row.id))) ?? row, false)
  })

export const conflict = ({ id, plan, state }: Run, detail: string): RunConflict =>
  new RunConflict({ runId: id, plan, state, detail })

/** A run can be steered even if its session was deleted, is damaged, or has nothing to change. */
const ignoringSessionErrors = (
  change: Effect.Effect<unknown, SessionError | InvalidArgument | StateConflict>
): Effect.Effect<void, RuntimeError> =>
  Effect.catchTags(Effect.asVoid(change), {
    SessionNotFound: () => Effect.void,
    SessionDamaged: () => Effect.void,
    StateConflict: () => Effect.void,
    InvalidArgument: Effect.die
  })

const busySession = ({ work }: Cursor): string | undefined =>
  work?.next === "wait" || work?.next === "decide" ? work.session : undefined

/** Ends the run and its session's turn. Call it inside a transaction. */
export const stopRun = (
  { sql, sessions }: Parts,
  id: string,
  cursor: Cursor,
  reason: string
): Effect.Effect<void, RuntimeError> =>
  Effect.gen(function* () {
    yield* Runs.endRun(sql, id, "stopped", reason)
    const session = busySession(cursor)
    if (session === undefined) return
    yield* ignoringSessionErrors(
      Effect.gen(function* () {
        yield* sessions.interrupt(session, reason)
        // An interrupt does nothing about an input whose turn has not begun.
        if ((yield* sessions.get(session)).pendingInputs > 0) yield* sessions.pause(session)
      })
    )
  })

export const makeControls = (parts: Parts): Controls => {
  const { sql, sessions } = parts

  const find = (run: string): Found<Row> =>
    Effect.gen(function* () {
      if (run.includes("\0")) return yield* new RunNotFound({ run })
      const known = (yield* Runs.runById(sql, run)) ?? (yield* Runs.lastRunOf(sql, namedKey(run)))
      if (known !== undefined) return known
      const key = yield* Effect.orElseSucceed(keyOfFile(resolve(run)), () => "")
      const row = (yield* Runs.lastRunOf(sql, key)) ?? (yield* Runs.lastRunCalled(sql, run, resolve(run)))
      return row ?? (yield* new RunNotFound({ run }))
    })

  const get: Controls["get"] = (run) =>
    Effect.flatMap(find(run), (row) => Effect.map(readRun(parts, row), ({ run }) => run))

  const change = (
    run: string,
    verb: string,
    from: ReadonlyArray<Run["state"]>,
    act: (stored: StoredRun) => Effect.Effect<unknown, RuntimeError>
  ): Changed =>
    Effect.flatMap(find(run), (found) =>
      transact(
        sql,
        Effect.gen(function* () {
          const stored = yield* readRun(parts, (yield* Runs.lockRun(sql, String(found.id))) ?? found)
          if (!from.includes(stored.run.state))
            return yield* conflict(stored.run, `Only a run that is ${from.join(" or ")} can be ${verb}.`)
          yield* act(stored)
          return yield* get(stored.run.id)
        })
      )
    )

  const awaitOwnerExit = (id: string): Effect.Effect<void, StorageError> =>
    Effect.gen(function* () {
      for (let waited = 0; waited < ownerExitMillis; waited += pollMillis) {
        const row = yield* Runs.runById(sql, id)
        if (row === undefined || !(yield* hasLiveOwner(parts, row))) return
        yield* realSleep(pollMillis)
      }
    })

  return {
    get,
    list: () =>
      Effect.gen(function* () {
        const read = yield* Effect.forEach(yield* Runs.allRuns(sql), (row) =>
          readRun(parts, row).pipe(
            Effect.map(({ run }) => Either.right(run)),
            Effect.catchTag("RunDamaged", (error) => Effect.succeed(Either.left(error)))
          )
        )
        return { runs: Arr.getRights(read), damaged: Arr.getLefts(read) }
      }),
    steps: (run) => Effect.flatMap(find(run), ({ id }) => readSteps(sql, String(id))),
    pause: (run) =>
      change(run, "paused", ["running"], ({ run, cursor }) => {
        const session = busySession(cursor)
        const held = session === undefined ? Effect.void : ignoringSessionErrors(sessions.pause(session))
        return Effect.zipRight(Runs.setPaused(sql, run.id, true), held)
      }),
    resume: (run) =>
      change(run, "resumed", ["paused"], ({ run: { id, sessionId } }) => {
        const lifted =
          sessionId === undefined
            ? Effect.void
            : ignoringSessionErrors(sessions.resume(sessionId, { onlyFrom: ["paused"] }))
        return Effect.zipRight(Runs.setPaused(sql, id, false), lifted)
      }),
    stop: (run) =>
      change(run, "stopped", ["running", "paused"], ({ run, cursor }) =>
        stopRun(parts, run.id, cursor, "It was stopped on request.")
      ).pipe(Effect.tap(({ id }) => awaitOwnerExit(id))),
    forget: (run) =>
      Effect.flatMap(find(run), ({ plan_key: key }) =>
        transact(
          sql,
          Effect.gen(function* () {
            yield* lockAll(sql)
            const last = typeof key === "string" ? yield* Runs.lastRunOf(sql, key) : undefined
            if (last === undefined) return undefined
            // This is the way out for a damaged run too, so it asks no more of the row than it must.
            const [runId, plan, state] = [String(last.id), String(last.plan), String(last.state)]
            if (isOpen(state) && (yield* hasLiveOwner(parts, last)))
              return yield* new RunConflict({ runId, plan, state, detail: "Stop it before you forget its plan." })
            yield* Runs.endRun(sql, runId, "stopped", ownerGone)
            return void (yield* Runs.releasePlan(sql, String(key)))
          })
        )
      )
  }
}
