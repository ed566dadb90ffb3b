// Lets one subscriber at a time deliver a subscription. The others stand by until it leaves, dies or falls silent.
import * as Effect from "effect/Effect"
import { realSleep } from "#shared/realTime"
import type { DatabaseService } from "../database/Database.js"
import type { RuntimeError } from "../schema/errors.js"
import type { HostService } from "../store/Host.js"
import type { Stored } from "./subscriptionsTable.js"

const leaseMillis = 15_000
const beatMillis = leaseMillis / 10
const standByMillis = 250

interface Row {
  readonly holder: string | null
  readonly identity: string | null
  readonly beat: number
}

export class Holder {
  private readonly id = crypto.randomUUID()
  private renewedAt = Number.NEGATIVE_INFINITY

  constructor(
    private readonly database: DatabaseService,
    private readonly host: HostService,
    private readonly subscription: Stored
  ) {}

  /** False in a process that was frozen or cut off, well before another may take over. */
  get isSure(): boolean {
    return performance.now() - this.renewedAt < leaseMillis / 2
  }

  /** Waits for its turn. False if the subscription is removed first. */
  readonly acquire: Effect.Effect<boolean, RuntimeError> = Effect.gen(this, function* () {
    const { id } = this.subscription
    let silence = { beat: -1, millis: 0 }
    while (true) {
      const [row] = yield* this.database.outside.query<Row>(
        "SELECT holder, identity, beat FROM rewake_subscriptions WHERE id = ?",
        [id]
      )
      if (row === undefined) return false
      const { holder, identity, beat } = row
      silence = { beat, millis: silence.beat === beat ? silence.millis + standByMillis : 0 }
      const isFree = holder === null || holder === this.id || this.host.probe(identity ?? "") === "dead"
      if ((isFree || silence.millis >= leaseMillis) && (yield* this.sign("beat", beat))) {
        // This may be the deploy that mends the handler.
        yield* this.database.write(this.id, (tx) =>
          tx.write("UPDATE rewake_backlog SET due = 0 WHERE subscription = ? AND due > ?", [id, Date.now()])
        )
        return true
      }
      yield* realSleep(standByMillis)
    }
  })

  /** Renews the lease, and ends once it is lost. */
  readonly keep: Effect.Effect<void, RuntimeError> = Effect.gen(this, function* () {
    do yield* realSleep(beatMillis)
    while (yield* this.sign("holder", this.id))
  })

  readonly release: Effect.Effect<void> = Effect.suspend(() =>
    Effect.ignore(
      this.database.write(this.id, (tx) =>
        tx.write("UPDATE rewake_subscriptions SET holder = NULL WHERE id = ? AND holder = ?", [
          this.subscription.id,
          this.id
        ])
      )
    )
  )

  /** Writes this holder in, if `column` still has that value. */
  private sign(column: "beat" | "holder", value: string | number): Effect.Effect<boolean, RuntimeError> {
    const began = performance.now()
    const signed = this.database.write(this.id, (tx) =>
      tx.query(
        `UPDATE rewake_subscriptions SET holder = ?, identity = ?, beat = beat + 1 WHERE id = ? AND ${column} = ? RETURNING id`,
        [this.id, this.host.identity, this.subscription.id, value]
      )
    )
    return Effect.map(signed, (rows) => {
      if (rows.length > 0) this.renewedAt = began
      return rows.length > 0
    })
  }
}
