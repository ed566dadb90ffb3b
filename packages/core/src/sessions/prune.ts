// Removes old sessions that have no work, a few at a time. Each is looked at again under its lock.
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { breathe } from "../database/background.js"
import { allOf } from "../database/statements.js"
import type { Reader } from "../database/Transaction.js"
import type { Head } from "../kernel/Head.js"
import { hasWorkAt } from "../kernel/inbox.js"
import { isBusy } from "../kernel/state.js"
import { type LogRef, readHead } from "../log/headsTable.js"
import type { RuntimeError, SessionNotFound, StorageError } from "../schema/errors.js"
import { Edits } from "../store/Edits.js"
import { checkLabels, onlyOptions, refuse } from "../store/filters.js"
import { hasLabel } from "../store/labelsTable.js"
import { childrenOf } from "../store/sessionsTable.js"
import { lagOf } from "../subscriptions/backlog.js"
import { allSubscriptions } from "../subscriptions/subscriptionsTable.js"
import type { SessionsService } from "./api.js"
import { blamingExtensions } from "./extensions.js"
import { removeFamily, scrub } from "./lifecycle.js"
import { nowIn, type Parts } from "./parts.js"

const batchSize = 16

const isNeeded = Effect.fnUntraced(function* (
  reader: Reader,
  { key, state, claim, unreadable }: Head,
  cutoff: number
): Effect.fn.Return<boolean, StorageError> {
  const hasWork = isBusy(state) || state.pending > 0 || state.waits.length > 0 || typeof hasWorkAt(state) === "number"
  if (unreadable !== undefined || state.time >= cutoff || claim.owner !== null || hasWork) return true
  for (const subscription of yield* allSubscriptions(reader))
    if ((yield* lagOf(reader, subscription, key)).lag > 0) return true
  return (yield* reader.query("SELECT 1 FROM rewake_schedules WHERE log = ? LIMIT 1", [key])).length > 0
})

/** The size of a session's family, or 0 if any of it has to stay. */
const prunable = Effect.fnUntraced(
  function* (
    reader: Reader,
    headOf: (sessionId: string) => Effect.Effect<Head, StorageError | SessionNotFound>,
    root: LogRef,
    cutoff: number
  ) {
    const family = new Set([root.sessionId])
    for (const id of family) {
      const head = yield* headOf(id)
      // Its id may have gone to another tenant's session since it was found.
      if ((id === root.sessionId && head.key !== root.key) || (yield* isNeeded(reader, head, cutoff))) return 0
      for (const child of yield* childrenOf(reader, id)) family.add(child)
    }
    return family.size
  },
  Effect.catchTag("SessionNotFound", () => Effect.succeed(0))
)

export const makePrune = (parts: Parts): SessionsService["prune"] =>
  Effect.fnUntraced(function* (options) {
    const { database, events } = parts
    const { reader } = database
    const {
      olderThan,
      labels,
      dryRun = false,
      onProgress
    } = yield* onlyOptions(options, ["olderThan", "labels", "dryRun", "onProgress"])
    // A negative age would be read as none, and every session would go.
    const age = /^\s*(-|NaN)/.test(String(olderThan))
      ? undefined
      : Option.getOrUndefined(Duration.decodeUnknown(olderThan))
    if (age === undefined) return yield* refuse("olderThan", 'it must be a duration, such as "30 days".')
    if (typeof dryRun !== "boolean") return yield* refuse("dryRun", "it must be true or false.")
    const cutoff = Math.max(Math.floor(nowIn(parts) - Duration.toMillis(age)) + 1, Number.MIN_SAFE_INTEGER)
    const [isOld, ...params] = allOf([
      ["l.time < ?", cutoff],
      ...Object.entries(yield* checkLabels(labels)).map(hasLabel)
    ])

    const remove =
      (roots: ReadonlyArray<LogRef>) =>
      (edits: Edits): Effect.Effect<ReadonlyArray<number>, RuntimeError> =>
        Effect.forEach(roots, (root) =>
          Effect.tap(
            prunable(edits.tx, (id) => events.lock(id, edits.tx), root, cutoff),
            (size) => (size > 0 ? removeFamily(parts, edits, root.sessionId) : Effect.void)
          )
        )

    let sessions = 0
    for (let after = 0; ; ) {
      // A subagent goes with its parent. One that was imported without it goes by itself.
      const roots = yield* reader.query<LogRef>(
        `SELECT l.log AS "key", l.id AS "sessionId" FROM rewake_logs l JOIN rewake_sessions s ON s.log = l.log
          WHERE l.log > ? AND ${isOld} AND NOT EXISTS (SELECT 1 FROM rewake_logs p WHERE p.id = s.parent_id)
          ORDER BY l.log LIMIT ${batchSize}`,
        [after, ...params]
      )
      const last = roots.at(-1)
      if (last === undefined) break
      after = last.key
      const sizes = yield* dryRun
        ? Effect.forEach(roots, (root) => prunable(reader, (id) => readHead(reader, id), root, cutoff))
        : blamingExtensions(database.writeAlone((tx) => remove(roots)(new Edits(parts, tx, nowIn(parts)))))
      for (const size of sizes) sessions += size
      onProgress?.({ done: sessions })
      yield* breathe
    }
    if (!dryRun && sessions > 0) yield* scrub(parts)
    return { sessions }
  })
