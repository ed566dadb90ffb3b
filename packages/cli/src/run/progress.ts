// How far a session's log has been shown, for whoever must not speak before it.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"

export interface Progress {
  readonly shown: (seq: number) => Effect.Effect<void>
  /** Ends once the event `seq` has been shown. */
  readonly reached: (seq: number) => Effect.Effect<void>
}

export const makeProgress = (after: number): Effect.Effect<Progress> =>
  Effect.map(SubscriptionRef.make(after), (last) => ({
    shown: (seq) => SubscriptionRef.set(last, seq),
    reached: (seq) => Stream.runDrain(Stream.takeUntil(last.changes, (shown) => shown >= seq))
  }))
