// For a runtime that runs only its own sessions: which those are. Each is claimed in the transaction that gives it work,
// so that no other worker gets there first.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Transaction } from "../database/Transaction.js"
import { Edit } from "../kernel/Edit.js"
import type { Head } from "../kernel/Head.js"
import { rootOf } from "../kernel/state.js"
import type { RuntimeError, StorageError } from "../schema/errors.js"
import { unfinishedAmong } from "../store/scheduling.js"
import type { Worker } from "./Worker.js"

export interface OwnSessions {
  readonly roots: () => ReadonlyArray<string>
  readonly adopt: (head: Head) => void
  readonly reserve: (sessionId: string, tx: Transaction) => Effect.Effect<void, RuntimeError>
  /** Lets go of the roots that have no work and wait for nothing. */
  readonly forgetFinished: Effect.Effect<void, StorageError>
}

export const makeOwnSessions = Effect.fnUntraced(function* ({
  database,
  events,
  store,
  registry,
  lease
}: Pick<Worker, "database" | "events" | "store" | "registry" | "lease">): Effect.fn.Return<
  OwnSessions,
  never,
  Scope.Scope
> {
  /** Each root, with a mark that is new whenever it is adopted again. */
  const roots = new Map<string, object>()
  const adopt = ({ sessionId, facts }: Head): void => void roots.set(rootOf(sessionId, facts), {})

  const changeClaim = (
    sessionId: string,
    tx: Transaction,
    change: (edit: Edit, head: Head) => void
  ): Effect.Effect<boolean, RuntimeError> =>
    Effect.flatMap(events.lock(sessionId, tx), (head) => {
      const edit = new Edit(head, 0)
      change(edit, head)
      return edit.isChanged ? events.append(edit.finish(), { locked: true }) : Effect.succeed(false)
    }).pipe(Effect.catchTag("SessionNotFound", () => Effect.succeed(false)))

  // Sessions that never got their turn are handed over too.
  const release = Effect.gen(function* () {
    for (const { sessionId, reserved } of yield* store.claimed({ agents: registry.agents }, lease.owner)) {
      if (!reserved) continue
      yield* database.write(sessionId, (tx) =>
        changeClaim(sessionId, tx, (edit) => {
          if (edit.claim.reserved && edit.claim.owner === lease.owner) edit.transferClaim({ owner: null })
        })
      )
    }
  })
  yield* Effect.addFinalizer(() => (roots.size === 0 ? Effect.void : Effect.ignore(release)))

  return {
    adopt,
    roots: () => [...roots.keys()],
    reserve: (sessionId, tx) =>
      Effect.flatMap(
        changeClaim(sessionId, tx, (edit, head) => {
          const { claim, state, facts } = head
          if (registry.resolve(facts.agent) === undefined) return
          tx.onCommit(() => adopt(head))
          if (claim.owner === null && claim.halt === undefined && !state.paused)
            edit.transferClaim({ owner: lease.owner, reserved: true })
        }),
        (reserved) => (reserved ? lease.hold(tx) : Effect.void)
      ),
    forgetFinished: Effect.suspend(() => {
      if (roots.size === 0) return Effect.void
      const before = [...roots]
      return Effect.map(unfinishedAmong(database.reader, [...roots.keys()]), (unfinished) => {
        for (const [id, mark] of before) if (!unfinished.has(id) && roots.get(id) === mark) roots.delete(id)
      })
    })
  }
})
