// Calls that wait for code. Nothing says which code a worker has, so each worker finds out by trying each call once.

import * as Effect from "effect/Effect"
import { kindOf } from "#shared/waitKinds"
import { isEvent } from "../kernel/events.js"
import type { Change, Head } from "../kernel/Head.js"
import type { StorageError } from "../schema/errors.js"
import type { WorkerScope, WorkReads } from "../store/scheduling.js"

/** A deploy takes longer than this anyway. */
const lookMillis = 1000

/** A call that is forgotten is only tried once more. */
const maxRemembered = 1_000_000

export class CodeTrials {
  /** The keys of the waits that this worker has begun itself, by their logs. */
  private readonly tried = new Map<number, Set<string>>()
  private lookedAt = Number.NEGATIVE_INFINITY

  constructor(private readonly store: WorkReads) {}

  triedIn({ key }: Head): ReadonlySet<string> | undefined {
    return this.tried.get(key)
  }

  /** Gives why, for each call that this worker's change has left waiting for code. */
  note({ after, events }: Change): ReadonlyArray<string> {
    return events.flatMap((event) => {
      if (!isEvent(event, "wait/started") || !kindOf(event.data).isForCode) return []
      this.tried.set(after.key, new Set(this.tried.get(after.key)).add(event.data.key))
      const [oldest] = this.tried.keys()
      if (oldest !== undefined && this.tried.size > maxRemembered) this.tried.delete(oldest)
      return event.data.reason ?? ""
    })
  }

  /** The sessions that have a call for this worker to try. */
  untried(scope: WorkerScope): Effect.Effect<ReadonlyArray<string>, StorageError> {
    if (performance.now() - this.lookedAt < lookMillis) return Effect.succeed([])
    return Effect.map(this.store.waitingForCode(scope), (waits) => {
      const found = waits.filter(({ key, waitKey }) => !this.tried.get(key)?.has(waitKey))
      if (found.length === 0) this.lookedAt = performance.now()
      return found.map(({ sessionId }) => sessionId)
    })
  }
}
