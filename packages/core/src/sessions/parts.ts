// What the operations of `Sessions` are made from, and the two things that most of them do: change logs in a
// transaction, and ask for a run.

import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { RegistryService } from "../agent/Registry.js"
import type { DatabaseService } from "../database/Database.js"
import type { Transaction } from "../database/Transaction.js"
import type { Edit } from "../kernel/Edit.js"
import { rootOf } from "../kernel/state.js"
import type { Mark } from "../log/headsTable.js"
import { readMark } from "../log/headsTable.js"
import type { SessionError, SessionNotFound, StorageError } from "../schema/errors.js"
import { Edits, type Storage } from "../store/Edits.js"
import type { InputService } from "../store/SessionInput.js"
import type { ProjectorService } from "../store/SessionProjector.js"
import { familyOf } from "../store/sessionsTable.js"
import type { ExecutionService } from "../worker/SessionExecution.js"
import { holdTo } from "./pins.js"

export interface Parts extends Storage {
  readonly database: DatabaseService
  readonly projector: ProjectorService
  readonly inbox: InputService
  readonly execution: ExecutionService
  readonly clock: Clock.Clock
  readonly leaseMillis: number
  /** Set inside `Sessions.pinned`. */
  readonly pins?: Map<string, number> | undefined
  /** A process that only admits and reads may have none. */
  readonly registry: RegistryService | undefined
  /** Gives an extension's code the services that it asked for, and `Sessions`. */
  readonly provide: <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, E>
}

export const nowIn = ({ clock }: Parts): number => Math.floor(clock.unsafeCurrentTimeMillis())

/** The log that an id names, without a lock. */
export const markOf = (
  { database, pins }: Parts,
  sessionId: string
): Effect.Effect<Mark, StorageError | SessionNotFound> =>
  Effect.flatMap(readMark(database.reader, sessionId), (mark) => holdTo(pins, mark))

/** Runs `body` on the logs that it opens, and then saves them. */
export const withEdits =
  <A, E, R>(parts: Parts, body: (edits: Edits) => Effect.Effect<A, E, R>) =>
  (tx: Transaction): Effect.Effect<A, E | SessionError, R> => {
    const edits = new Edits(parts, tx, nowIn(parts))
    return Effect.flatMap(body(edits), (result) => Effect.as(edits.save(), result))
  }

/** Locks a log, lets `body` decide, and saves whatever it changed. It commits in a group. */
export const update = <A, E>(
  parts: Parts,
  sessionId: string,
  body: (edit: Edit, edits: Edits) => Effect.Effect<A, E>
): Effect.Effect<A, E | SessionError> =>
  parts.database.write(
    sessionId,
    withEdits(parts, (edits) => Effect.flatMap(edits.open(sessionId), (edit) => body(edit, edits)))
  )

/** Parents and subagents wait for each other, so an imported family goes on as one. */
const releaseImported = Effect.fnUntraced(function* (
  edits: Edits,
  { sessionId, facts }: Edit
): Effect.fn.Return<void, SessionError> {
  for (const id of new Set([sessionId, ...(yield* familyOf(edits.tx, rootOf(sessionId, facts)))])) {
    const member = yield* edits.openIfSound(id)
    if (member?.claim.halt?.type !== "imported") continue
    member.transferClaim({ halt: undefined })
    edits.wake(id)
  }
})

/** Saves the edits, and asks for a run once the outermost transaction has committed. Change the session no further. */
export const askToRun = (
  { execution }: Parts,
  edits: Edits,
  edit: Edit,
  how: "wake" | "resume" = "wake"
): Effect.Effect<void, SessionError> => {
  const { sessionId } = edit
  const { reserve } = execution
  edits.tx.afterCommit(Effect.suspend(() => execution[how](sessionId)))
  const saved =
    edit.claim.halt?.type === "imported"
      ? Effect.flatMap(releaseImported(edits, edit), () => edits.save())
      : edits.save()
  return reserve === undefined ? saved : Effect.flatMap(saved, () => reserve(sessionId, edits.tx))
}
