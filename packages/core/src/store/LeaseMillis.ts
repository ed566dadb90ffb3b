// How long a process may be silent before others take its sessions and its subscriptions.
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"

export const leaseMillisIn = (options: { readonly lease?: Duration.DurationInput | undefined }): number =>
  Duration.toMillis(options.lease ?? "15 seconds")

/** The runtime's `lease`, for the layers that take no options. */
export class LeaseMillis extends Context.Reference<LeaseMillis>()("rewake/LeaseMillis", {
  defaultValue: (): number => leaseMillisIn({})
}) {}
