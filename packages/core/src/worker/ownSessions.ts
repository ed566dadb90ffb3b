// For a runtime that runs only its own sessions: which those are. Each is claimed in the transaction that gives it work,
// so that no other worker gets there first.

import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Transaction } from "../database/Transaction.js"
import type { Head } from "../kernel/Head.js"
import { rootOf } from "../kernel/state.js"
import { unlessMissing } from "../log/answering.js"
import type { RuntimeError, StorageError } from "../schema/errors.js"
import type { Worker } from "./Worker.js"

export interface OwnSessions {
  readonly roots: () => ReadonlyArray<string>
  readonly adopt: (head: Head) => void
  readonly reserve: (sessionId: string, tx: Transaction) => Effect.Effect<void, RuntimeError>
  /** Lets go of the roots that have no work and wait for nothing. */
  readonly forgetFinished: Effect.Effect<void, StorageError>
}

export const makeOwnSessions = Effect.fnUntraced(function* ({
  events,
  gate,
  store,
  registry,
  lease
}: Pick<Worker, "events" | "gate" | "store" | "registry" | "lease">): Effect.fn.Return<
  OwnSessions,
  never,
  Scope.Scope
> {
  /** Each root, with a mark that is new whenever it is adopted again. */
  const roots = new Map<string, object>()
  const adopt = ({ sessionId, facts }: Head): void => void roots.set(rootOf(sessionId, facts), {})

  const { owner } = lease

  // Sessions that never got their turn are handed over too.
  const release = Effect.gen(function* () {
    for (const { sessionId, reserved } of yield* store.claimed({ agents: registry.agents }, lease.owner)) {
      if (reserved) yield* unlessMissing(gate.write(sessionId, { type: "unreserve", owner }))
    }
  })
  yield* Effect.addFinalizer(() => (roots.size === 0 ? Effect.void : Effect.ignore(release)))

  return {
    adopt,
    roots: () => [...roots.keys()],
    reserve: Effect.fnUntraced(
      function* (sessionId, tx) {
        const head = yield* events.lock(sessionId, tx)
        if (registry.resolve(head.facts.agent) === undefined) return
        tx.onCommit(() => adopt(head))
        if ((yield* gate.carryOut(tx, head, { type: "reserve", owner })).value) yield* lease.hold(tx)
      },
      Effect.catchTag("SessionNotFound", "SessionDamaged", () => Effect.void)
    ),
    forgetFinished: Effect.suspend(() => {
      if (roots.size === 0) return Effect.void
      const before = [...roots]
      return Effect.map(store.unfinishedAmong([...roots.keys()]), (unfinished) => {
        for (const [id, mark] of before) if (!unfinished.has(id) && roots.get(id) === mark) roots.delete(id)
      })
    })
  }
})
