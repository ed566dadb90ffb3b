// Makes many short transactions one import that is all or none.

import * as Effect from "effect/Effect"
import { breathe } from "../database/background.js"
import type { Transaction } from "../database/Transaction.js"
import type { RuntimeError } from "../schema/errors.js"
import { SessionExists, StorageError } from "../schema/errors.js"
import { beginImport, continueImport, endImport, stageLogs, unstageLogs } from "../store/importsTable.js"

const logsPerStatement = 512

export class StagedImport {
  /** The keys of the logs that are committed and hidden. */
  private readonly hidden = new Set<number>()
  private hasBegun = false

  /** `id` is that of the import's lease. `agentOf` is for the error if a session's id turns out to be taken. */
  constructor(
    private readonly id: string,
    private readonly agentOf: (sessionId: string) => Effect.Effect<string>
  ) {}

  /** Shows one log inside this transaction, so that it can be written on. `hide` it again before COMMIT. */
  reopen(tx: Transaction, key: number): Effect.Effect<void, RuntimeError | SessionExists> {
    return Effect.zipRight(this.stayActive(tx), this.show(tx, this.hidden.delete(key) ? [key] : []))
  }

  hide(tx: Transaction, keys: ReadonlyArray<number>): Effect.Effect<void, RuntimeError> {
    const active = this.hasBegun ? this.stayActive(tx) : beginImport(tx, this.id)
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

  private stayActive(tx: Transaction): Effect.Effect<void, StorageError> {
    if (!this.hasBegun) return Effect.void
    const detail = "The import was silent for an hour, so another process gave it up. Run it again."
    return Effect.flatMap(continueImport(tx, this.id), (goesOn) =>
      goesOn ? Effect.void : new StorageError({ reason: "failed", detail })
    )
  }

  private show(tx: Transaction, keys: ReadonlyArray<number>): Effect.Effect<void, RuntimeError | SessionExists> {
    if (keys.length === 0) return Effect.void
    return Effect.flatMap(unstageLogs(tx, keys), ([taken]) =>
      taken
        ? Effect.flatMap(
            this.agentOf(taken.sessionId),
            (agent) => new SessionExists({ sessionId: taken.sessionId, agent })
          )
        : Effect.void
    )
  }
}
