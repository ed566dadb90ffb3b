// A running session takes one of its worker's slots. While its tool only waits for another session, it lends that out,
// since the other session may need it.
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"

export interface Slot {
  /** Runs a wait without the slot, and takes one again afterwards. */
  readonly lend: <A, E>(wait: Effect.Effect<A, E>) => Effect.Effect<A, E>
}

export const currentSlot = FiberRef.unsafeMake<Slot | undefined>(undefined)

export const withoutSlot = <A, E>(wait: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.withFiberRuntime((fiber) => fiber.getFiberRef(currentSlot)?.lend(wait) ?? wait)
