// What a subscription is.
import type { Labels } from "../schema/events.js"

/** Which events a subscription is for. */
export interface Filter<Types extends string = string> {
  /** Only events of these types. */
  readonly types?: ReadonlyArray<Types> | undefined
  /** Only sessions that have all of these. */
  readonly labels?: Labels | undefined
}

/** Options of `Sessions.subscribe` and `Sessions.feed`. The filter takes the place of the one that the name had. */
export interface SubscriptionOptions<Types extends string = string> extends Filter<Types> {
  readonly name: string
  /** Where a new subscription begins: `now` (the default), or at the `start` of every log. */
  readonly from?: "now" | "start" | undefined
}

/** A subscription as it is stored. */
export interface StoredSubscription extends Filter {
  readonly id: number
  readonly name: string
  readonly kind: "handler" | "feed"
}
