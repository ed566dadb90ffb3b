// Makes many short transactions one import that is all or none, and removes what a failed or dead import has left.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { breathe, keepRunning, loggingDefects } from "../database/background.js"
import type { Transaction } from "../database/Transaction.js"
import { type RuntimeError, type SessionExists, StorageError } from "../schema/errors.js"
import { Edits } from "../store/Edits.js"
import {
  allImports,
  beginImport,
  continueImport,
  discardSomeStaged,
  endImport,
  stageLogs,
  unstageLogs
} from "../store/importsTable.js"
import { sessionExists } from "./lifecycle.js"
import { makePause } from "./pacing.js"
import { nowIn, type Parts } from "./parts.js"

/** An import that has stored nothing for this long is given up, unless its process is seen to live. */
const maxSilenceMillis = 3_600_000
const lookMillis = 60_000
const logsPerStatement = 512

const discard = Effect.fnUntraced(function* ({ database }: Parts, id: string): Effect.fn.Return<void, RuntimeError> {
  const pause = makePause()
  yield* database.writeAlone((tx) => endImport(tx, id))
  while (yield* database.writeAlone((tx) => discardSomeStaged(tx, id))) yield* pause
})

export const discardDeadImports = Effect.fnUntraced(function* (parts: Parts): Effect.fn.Return<void, RuntimeError> {
  for (const { id, identity, activeAt } of yield* allImports(parts.database.reader)) {
    const verdict = identity === null ? "dead" : parts.host.probe(identity)
    const isSilent = (activeAt ?? 0) < Date.now() - maxSilenceMillis
    if (verdict === "dead" || (verdict === "unknown" && isSilent)) yield* discard(parts, id)
  }
})

/** What a worker does until its scope closes. */
export const watchForDeadImports = (parts: Parts): Effect.Effect<void, never, Scope.Scope> =>
  keepRunning("Removing what a dead import left", Effect.zipRight(discardDeadImports(parts), realSleep(lookMillis)))

export class StagedImport {
  private readonly id = crypto.randomUUID()
  /** The keys of the logs that are committed and hidden. */
  private readonly hidden = new Set<number>()
  private hasBegun = false

  constructor(private readonly parts: Parts) {}

  /** Shows one log inside this transaction, so that it can be written on. `hide` it again before COMMIT. */
  reopen(tx: Transaction, key: number): Effect.Effect<void, RuntimeError | SessionExists> {
    return Effect.zipRight(this.stayActive(tx), this.show(tx, this.hidden.delete(key) ? [key] : []))
  }

  hide(tx: Transaction, keys: ReadonlyArray<number>): Effect.Effect<void, RuntimeError> {
    const active = this.hasBegun ? this.stayActive(tx) : beginImport(tx, this.id, this.parts.host.identity)
    this.hasBegun = true
    for (const key of keys) this.hidden.add(key)
    return Effect.zipRight(active, stageLogs(tx, this.id, keys))
  }

  /** Shows every log. */
  publish(tx: Transaction): Effect.Effect<void, RuntimeError | SessionExists> {
    if (!this.hasBegun) return Effect.void
    return Effect.gen(this, function* () {
      yield* this.stayActive(tx)
      const keys = [...this.hidden]
      this.hidden.clear()
      for (let from = 0; from < keys.length; from += logsPerStatement)
        yield* Effect.zipRight(this.show(tx, keys.slice(from, from + logsPerStatement)), breathe)
      yield* endImport(tx, this.id)
    })
  }

  /** Run this however the import ends. It spares the logs that were published. A closed runtime leaves it to the next. */
  readonly cleanUp: Effect.Effect<void> = Effect.suspend(() =>
    this.hasBegun && !this.parts.events.isClosed()
      ? loggingDefects("Cleaning up after an import", discard(this.parts, this.id))
      : Effect.void
  )

  private stayActive(tx: Transaction): Effect.Effect<void, StorageError> {
    if (!this.hasBegun) return Effect.void
    const detail = "The import stored nothing for an hour, so another process gave it up. Run it again."
    return Effect.flatMap(continueImport(tx, this.id), (goesOn) =>
      goesOn ? Effect.void : new StorageError({ reason: "failed", detail })
    )
  }

  private show(tx: Transaction, keys: ReadonlyArray<number>): Effect.Effect<void, RuntimeError | SessionExists> {
    if (keys.length === 0) return Effect.void
    return Effect.flatMap(unstageLogs(tx, keys), ([taken]) =>
      taken ? sessionExists(new Edits(this.parts, tx, nowIn(this.parts)), taken.sessionId) : Effect.void
    )
  }
}
