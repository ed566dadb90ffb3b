// Lets one subscriber at a time deliver a subscription. The others stand by until it leaves, dies or falls silent.
// This is not a worker's lease: a subscriber may run in a process that has no worker, or beside another subscriber.
import * as Effect from "effect/Effect"
import { realSleep } from "#shared/realTime"
import type { DatabaseService } from "../database/Database.js"
import type { RuntimeError } from "../schema/errors.js"
import type { HostService } from "../store/Host.js"
import { retryAllNow } from "./backlog.js"
import { readLease, releaseLease, writeLease } from "./subscriptionsTable.js"

const standByMillis = 250
const renewalsInALease = 5

export class SubscriberLease {
  private readonly holder = crypto.randomUUID()
  private beat = 0
  private renewedAt = Number.NEGATIVE_INFINITY

  constructor(
    private readonly database: DatabaseService,
    private readonly host: HostService,
    private readonly subscription: number,
    private readonly leaseMillis: number
  ) {}

  /** Turns false in a process that was frozen or cut off, well before another may take over. */
  get isHeld(): boolean {
    return performance.now() - this.renewedAt < this.leaseMillis / 2
  }

  /** Waits for its turn. False if the subscription is removed first. */
  readonly acquire: Effect.Effect<boolean, RuntimeError> = Effect.gen(this, function* () {
    let silentMillis = 0
    while (true) {
      const row = yield* readLease(this.database.outside, this.subscription)
      if (row === undefined) return false
      const { holder, identity, beat } = row
      if (beat !== this.beat) silentMillis = 0
      this.beat = beat
      const isFree = holder === null || holder === this.holder || this.host.probe(identity ?? "") === "dead"
      if ((isFree || silentMillis >= this.leaseMillis) && (yield* this.renew())) {
        // This may be the deploy that mends the handler.
        yield* this.database.write(this.holder, (tx) => retryAllNow(tx, this.subscription))
        return true
      }
      yield* realSleep(standByMillis)
      silentMillis += standByMillis
    }
  })

  /** Renews the lease, and ends once it is lost. */
  readonly keep: Effect.Effect<void, RuntimeError> = Effect.gen(this, function* () {
    do yield* realSleep(this.leaseMillis / renewalsInALease)
    while (yield* this.renew())
  })

  readonly release: Effect.Effect<void> = Effect.suspend(() =>
    Effect.ignore(this.database.write(this.holder, (tx) => releaseLease(tx, this.subscription, this.holder)))
  )

  /** Writes the next beat, unless another subscriber has written it first. */
  private renew(): Effect.Effect<boolean, RuntimeError> {
    const began = performance.now()
    const lease = { holder: this.holder, identity: this.host.identity, beat: this.beat + 1 }
    return Effect.tap(
      this.database.write(this.holder, (tx) => writeLease(tx, this.subscription, lease)),
      (isWritten) => {
        if (isWritten) this.beat = lease.beat
        this.renewedAt = isWritten ? began : Number.NEGATIVE_INFINITY
      }
    )
  }
}
