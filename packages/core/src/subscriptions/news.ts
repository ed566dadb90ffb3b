// Tells a subscriber when to look at its backlog again.

import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Notices } from "../log/notices.js"
import { RuntimeClosed } from "../schema/errors.js"
import type { Filter } from "../store/StoredSubscription.js"

const pollMillis = 200

export interface News {
  readonly hint: () => void
  /** Ends at the first hint since the last time. One comes at every poll, for other processes' commits. */
  readonly next: Effect.Effect<void, RuntimeClosed>
}

export const makeNews = Effect.fnUntraced(function* (
  notices: Notices,
  { types }: Filter
): Effect.fn.Return<News, never, Scope.Scope> {
  const latch = Effect.unsafeMakeLatch(true)
  const hint = (): void => latch.unsafeOpen()
  yield* notices.watchAll((notice) => {
    if (notice.type === "committed" && notice.change.events.some(({ type }) => types?.includes(type) ?? true)) hint()
  })
  yield* Effect.acquireRelease(
    Effect.sync(() => setInterval(hint, pollMillis)),
    (timer) => Effect.sync(() => clearInterval(timer))
  )
  return { hint, next: Effect.flatMap(latch.await, () => (notices.isClosed() ? new RuntimeClosed() : latch.close)) }
})
