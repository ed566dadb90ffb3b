// Checks each log, and the read tables against it, by rebuilding them in a transaction that is kept only on request.

import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { Database } from "../database/Database.js"
import { makePause } from "../database/pacing.js"
import { EventV2 } from "../log/EventV2.js"
import type { RuntimeError, SessionError } from "../schema/errors.js"
import type { Verification } from "../schema/views.js"
import { pinnedMark } from "../store/pins.js"
import { createReadTables, projectedTables } from "../store/projections.js"
import { SessionProjector } from "../store/SessionProjector.js"
import { SessionStore } from "../store/SessionStore.js"
import type { SessionsService } from "./api.js"
import { makeCommands } from "./commands.js"
import { blamingExtensions } from "./extensions.js"

type Problems = Verification["problems"]

/** Carries what a rebuild found out of its transaction, and so rolls the rebuild back. */
class Findings extends Data.TaggedError("Findings")<{ readonly differences: ReadonlyArray<string> }> {}

export const makeVerify = Effect.gen(function* () {
  const [{ sendIn }, database, events, store, projector] = [
    yield* makeCommands,
    yield* Database,
    yield* EventV2,
    yield* SessionStore,
    yield* SessionProjector
  ]
  const { reader } = database

  const check = (sessionId: string, mend: boolean): Effect.Effect<Problems, RuntimeError> => {
    const problems = (details: ReadonlyArray<string>, mended: boolean): Effect.Effect<Problems> =>
      Effect.succeed(details.map((detail) => ({ sessionId, detail, mended })))
    const rebuilt = database.writeAlone((tx): Effect.Effect<ReadonlyArray<string>, SessionError | Findings> => {
      const found = Effect.flatMap(events.lock(sessionId, tx), (head) =>
        projector.rebuild(head, tx, mend ? "all" : "own")
      )
      return Effect.tap(found, (differences) =>
        mend ? sendIn(tx, sessionId, { type: "clearTrouble" }) : new Findings({ differences })
      )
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

  const verify: SessionsService["verify"] = Effect.fnUntraced(function* ({
    sessionId: only,
    rebuild: mend = false,
    onProgress
  } = {}) {
    const logs = only === undefined ? yield* store.everyMark : [yield* pinnedMark(store, only)]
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
  return verify
})
