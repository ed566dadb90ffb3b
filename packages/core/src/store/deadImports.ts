// Removes what a failed or dead import has left.

import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { keepRunning } from "../database/background.js"
import type { DatabaseService } from "../database/Database.js"
import { Database } from "../database/Database.js"
import { makePause } from "../database/pacing.js"
import type { RuntimeError } from "../schema/errors.js"
import { allImports, discardSomeStaged, endImport } from "./importsTable.js"
import { Leases, leaseServices } from "./Lease.js"

/** An import whose process can't be seen from here is given up only after this long. */
const grace = "1 hour"
const lookMillis = 60_000

export const discardImport = Effect.fnUntraced(function* (
  database: DatabaseService,
  id: string
): Effect.fn.Return<void, RuntimeError> {
  const pause = makePause()
  yield* database.writeAlone((tx) => endImport(tx, id))
  while (yield* database.writeAlone((tx) => discardSomeStaged(tx, id))) yield* pause
})

export const discardDeadImports: Effect.Effect<void, RuntimeError, Database> = Effect.gen(function* () {
  const database = yield* Database
  for (const { id } of yield* allImports(database.reader))
    if (!(yield* Leases.isHeld(id, grace))) yield* discardImport(database, id)
})

export const watchForDeadImports: Effect.Effect<void, never, Database | Scope.Scope> = Effect.flatMap(
  leaseServices,
  (services) =>
    keepRunning(
      "Removing what a dead import left",
      Effect.zipRight(Effect.provide(discardDeadImports, services), realSleep(lookMillis))
    )
)
