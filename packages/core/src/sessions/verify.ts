// Checks each log, and the read tables against it, by rebuilding them in a transaction that is kept only on request.

import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type { Transaction } from "../database/Transaction.js"
import { Edit } from "../kernel/Edit.js"
import { allMarks } from "../log/headsTable.js"
import type { RuntimeError, SessionError } from "../schema/errors.js"
import type { Verification } from "../schema/views.js"
import { createReadTables, projectedTables } from "../store/projections.js"
import type { SessionsService } from "./api.js"
import { blamingExtensions } from "./extensions.js"
import { makePause } from "./pacing.js"
import type { Parts } from "./parts.js"
import { markOf } from "./parts.js"

type Problems = Verification["problems"]

/** Carries what a rebuild found out of its transaction, and so rolls the rebuild back. */
class Findings extends Data.TaggedError("Findings")<{ readonly differences: ReadonlyArray<string> }> {}

const mendSession = Effect.fnUntraced(function* (
  { events, projector }: Parts,
  sessionId: string,
  tx: Transaction
): Effect.fn.Return<ReadonlyArray<string>, SessionError> {
  const head = yield* events.lock(sessionId, tx)
  const differences = yield* projector.rebuild(head, tx, "all")
  if (head.claim.halt === undefined || head.claim.halt.type === "imported") return differences
  // The log has just been read whole, so whatever stopped the session is gone.
  const edit = new Edit(yield* events.lock(sessionId, tx), 0)
  edit.transferClaim({ halt: undefined })
  yield* events.append(edit.finish(), { locked: true })
  return differences
})

export const makeVerify = (parts: Parts): SessionsService["verify"] => {
  const { database, events, projector } = parts
  const { reader } = database

  const check = (sessionId: string, mend: boolean): Effect.Effect<Problems, RuntimeError> => {
    const problems = (details: ReadonlyArray<string>, mended: boolean): Effect.Effect<Problems> =>
      Effect.succeed(details.map((detail) => ({ sessionId, detail, mended })))
    const rebuilt = database.writeAlone((tx): Effect.Effect<ReadonlyArray<string>, SessionError | Findings> => {
      if (mend) return mendSession(parts, sessionId, tx)
      const differences = Effect.flatMap(events.lock(sessionId, tx), (head) => projector.rebuild(head, tx, "own"))
      return Effect.flatMap(differences, (differences) => new Findings({ differences }))
    })
    return Effect.catchTags(
      Effect.flatMap(blamingExtensions(rebuilt), (differences) => problems(differences, true)),
      {
        Findings: ({ differences }) => problems(differences, false),
        SessionNotFound: () => problems([], false),
        SessionDamaged: ({ detail }) => problems([`Its log is damaged: ${detail}`], false),
        ExtensionFailed: ({ message }) => problems([message], false)
      }
    )
  }

  return Effect.fnUntraced(function* ({ sessionId: only, rebuild: mend = false, onProgress } = {}) {
    const logs = only === undefined ? yield* allMarks(reader) : [yield* markOf(parts, only)]
    const totals = { sessions: logs.length, events: logs.reduce((sum, log) => sum + log.seq + 1, 0) }
    if (mend) yield* database.writeAlone(createReadTables)
    for (const table of projectedTables) {
      if ((yield* reader.query(reader.dialect.hasTable, [table])).length > 0) continue
      const detail = `The table ${table} is missing.`
      return { ...totals, problems: logs.map(({ sessionId }) => ({ sessionId, detail, mended: false })) }
    }
    const pause = makePause()
    const problems: Array<Problems[number]> = []
    for (const [index, { sessionId }] of logs.entries()) {
      problems.push(...(yield* check(sessionId, mend)))
      onProgress?.({ done: index + 1, total: logs.length })
      yield* pause
    }
    return { ...totals, problems }
  })
}
