// Holds a worker's model calls to the budgets and the rate limits. A call is reserved before it starts, and is counted in
// the commit that stores its usage. A call whose worker dies counts as an estimate of its request, so that crashes can't
// spend without limit. For a session that is under no cap, nothing here reads or writes.

import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Pattern from "effect/RegExp"
import { scopesOf } from "#shared/labels"
import { realSleep } from "#shared/realTime"
import { backoff } from "../database/background.js"
import type { DatabaseService } from "../database/Database.js"
import type { RowWrite } from "../database/statements.js"
import type { Reader, Transaction, WriteMany } from "../database/Transaction.js"
import { allowanceCaps, allowanceMetersOf, onlyCounts } from "../kernel/allowances.js"
import { isEvent } from "../kernel/events.js"
import type { Change, Head } from "../kernel/Head.js"
import type { Admission } from "../kernel/meters.js"
import {
  dayOf,
  isBudgetMeter,
  isRateMeter,
  objectionTo,
  rateCaps,
  rateMeterOf,
  rateSlotOf,
  withCall
} from "../kernel/meters.js"
import type { State } from "../kernel/state.js"
import { noUsage, spentBy, totalTokens } from "../kernel/usage.js"
import { canonical } from "../kernel/values.js"
import { nowBy } from "../log/answering.js"
import type { RateLimit } from "../schema/Budget.js"
import type { RuntimeError, StorageError } from "../schema/errors.js"
import type { Need } from "../schema/eventParts.js"
import type { Labels, SessionEvent } from "../schema/events.js"
import type { Usage } from "../schema/Usage.js"
import type { Shape } from "../store/budgetsTable.js"
import { allShapes, shapesMillis } from "../store/budgetsTable.js"
import type { Reservation, StoredReading } from "../store/metersTable.js"
import {
  findReservation,
  givingBack,
  laneOf,
  readBudgets,
  readMeter,
  reserving,
  spending,
  takeReservation,
  tryToLock
} from "../store/metersTable.js"
import { usageRows, whole } from "../store/usageTable.js"

const admitted: Admission = {}
const noLabels: Labels = {}

interface Spent {
  readonly model?: string | undefined
  readonly usage?: Usage | undefined
  readonly time: number
}

/** A call that a session is about to make. */
export interface Wanted {
  readonly head: Head
  readonly need: Need
}

const endsCall = (event: SessionEvent, before: State): boolean =>
  spentBy(event) !== undefined ||
  isEvent(event, "assistant/attempt") ||
  (isEvent(event, "step/end") && before.step?.responseSeq === undefined)

const spendings = (tx: Transaction, meters: ReadonlyArray<string>, { usage, time }: Spent): ReadonlyArray<RowWrite> => {
  const amounts = { tokens: whole(totalTokens(usage)), usd: usage?.cost ?? 0 }
  return amounts.tokens + amounts.usd === 0
    ? []
    : meters.map((meter) =>
        spending(meter, isRateMeter(meter) ? rateSlotOf(time) : dayOf(time), tx.writer.lane, amounts)
      )
}

export class Meters {
  /** The admissions that were made in the commits which led to these heads. */
  readonly granted = new WeakMap<Head, Admission>()
  /** The meters that have had a call since somebody last emptied this. */
  readonly touched = new Set<string>()
  private readonly rules: ReadonlyArray<{ readonly rule: RateLimit; readonly fits: RegExp }>
  /** This worker's calls in flight, by lane. */
  private readonly reserved = new Map<string, Reservation>()
  private shapes: ReadonlyArray<Shape> = []
  /** Under those shapes. A step asks several times. */
  private metersByLabels = new WeakMap<Labels, ReadonlyArray<string>>()
  private readAt = Number.NEGATIVE_INFINITY

  constructor(
    private readonly database: DatabaseService,
    private readonly clock: Clock.Clock,
    rateLimits: ReadonlyArray<RateLimit>
  ) {
    this.rules = rateLimits.map((rule) => ({
      rule,
      fits: new RegExp(`^${rule.model.split("*").map(Pattern.escape).join(".*")}$`, "s")
    }))
  }

  /** Whether it is sure, with no look at the database, that the session is under no cap. */
  isFree(head: Head): boolean {
    return !this.isStale && this.rules.length === 0 && this.ownMeters(head).length === 0
  }

  /** Whether the change has to be stored together with `settle`. */
  counts({ before, after, events }: Change): boolean {
    if (this.reserved.size > 0 && this.reserved.has(laneOf(before)))
      return before.claim.epoch !== after.claim.epoch || events.some((event) => endsCall(event, before.state))
    return !this.isFree(after) && events.some((event) => spentBy(event) !== undefined)
  }

  /** Reserves a call, in a commit of its own if it needs any. */
  admit(head: Head, need: Need, tries = 0): Effect.Effect<Admission, RuntimeError> {
    return Effect.flatMap(this.refresh(), () => {
      // Calls under one meter go to one writer, where they share its lock.
      const [meter] = this.metersOf(head, need.model)
      if (meter === undefined) return Effect.succeed(admitted)
      return Effect.flatMap(this.database.writeMany(meter, this.admitIn, { head, need }), (admission) =>
        admission
          ? Effect.succeed(admission)
          : Effect.flatMap(realSleep(backoff(tries, 2, 50)), () => this.admit(head, need, tries + 1))
      )
    })
  }

  /** Judges the calls in order. Gives nothing for one if another transaction is admitting calls on one of its meters. */
  readonly admitIn: WriteMany<Wanted, Admission | undefined, StorageError> = (tx, calls) =>
    Effect.gen(this, () => this.admitEach(tx, calls))

  /** Gives back the reservation of the call that the change ends, and counts what it has spent. */
  settle(tx: Transaction, { before, events }: Change): Effect.Effect<void, StorageError> {
    return this.count(
      tx,
      before,
      events.flatMap((event) => (spentBy(event) ? { ...spentBy(event), time: event.time } : []))
    )
  }

  /** For calls that no log will tell of, because their session was deleted or taken over. */
  bill(head: Head, calls: ReadonlyArray<Omit<Spent, "time">>): Effect.Effect<void, RuntimeError> {
    if (calls.length === 0 && !this.reserved.has(laneOf(head))) return Effect.void
    const spent = calls.map((call) => ({ ...call, time: nowBy(this.clock) }))
    return this.database.write(head.sessionId, (tx) =>
      Effect.zipRight(
        tx.writeRows(
          head.sessionId,
          spent.flatMap((call) => usageRows(head, call, call.time, tx))
        ),
        this.count(tx, head, spent)
      )
    )
  }

  /** Writes off the call that was in flight under this claim, whose owner has died, if there was one. */
  writeOffFor(head: Head): Effect.Effect<void, RuntimeError> {
    return Effect.gen(this, function* () {
      yield* this.refresh()
      const meters = [...this.ownMeters(head), ...this.rules.map(({ rule }) => rateMeterOf(rule))]
      const call = meters.length > 0 && (yield* findReservation(this.database.reader, meters, laneOf(head)))
      if (call) yield* this.writeOff(call)
    })
  }

  /** Gives back the reservation of a call that nobody will report, and counts its request, which the provider has charged for. */
  writeOff(call: Reservation): Effect.Effect<void, RuntimeError> {
    const { lane, model, input, facts } = call
    const usage = { ...noUsage, inputTokens: input.tokens, cost: input.usd, estimated: true } as const
    return this.database.write(lane, (tx) =>
      Effect.gen(this, function* () {
        tx.onCommit(() => this.reserved.delete(lane))
        if (!(yield* takeReservation(tx, call))) return
        yield* this.refresh()
        const spent = { model, usage, time: nowBy(this.clock) }
        const meters = new Set([...call.meters, ...this.labelMeters(facts.labels)])
        yield* tx.writeRows(lane, [...usageRows(call, spent, spent.time, tx), ...spendings(tx, [...meters], spent)])
      })
    )
  }

  /** The caps on these meters, as this worker has them, with what they have counted. */
  read(reader: Reader, meters: ReadonlyArray<string>): Effect.Effect<ReadonlyArray<StoredReading>, StorageError> {
    const now = nowBy(this.clock)
    const budgets = readBudgets(reader, meters.filter(isBudgetMeter), now)
    const caps = meters.flatMap((meter) => [
      ...allowanceCaps(meter),
      ...this.rules.flatMap(({ rule }) => (rateMeterOf(rule) === meter ? rateCaps(rule, now) : []))
    ])
    if (caps.length === 0) return budgets
    const others = Effect.forEach(caps, (cap) => readMeter(reader, cap))
    return Effect.zipWith(budgets, others, (first, rest) => [...first, ...rest])
  }

  private get isStale(): boolean {
    return performance.now() - this.readAt >= shapesMillis
  }

  private refresh(): Effect.Effect<void, StorageError> {
    return Effect.suspend(() => {
      if (!this.isStale) return Effect.void
      const now = performance.now()
      return Effect.map(allShapes(this.database.reader), (shapes) => {
        this.shapes = shapes
        this.metersByLabels = new WeakMap()
        this.readAt = now
      })
    })
  }

  private *admitEach(
    tx: Transaction,
    calls: ReadonlyArray<Wanted>
  ): Effect.fn.Return<ReadonlyArray<Admission | undefined>, StorageError> {
    yield* this.refresh()
    // A session that asks again has ended its last call.
    for (const { head } of calls) if (this.reserved.has(laneOf(head))) yield* this.count(tx, head, [])
    const asked = calls.map(({ head, need }) => ({ head, need, meters: this.metersOf(head, need.model) }))
    const all = [...new Set(asked.flatMap(({ meters }) => meters))]
    if (all.length > 0) yield* tryToLock(tx, all)
    let readings = yield* this.read(tx, all)
    const admissions: Array<Admission | undefined> = []
    for (const { head, need, meters } of asked) {
      const own = readings.filter(({ meter }) => meters.includes(meter))
      // Calls that others are admitting can only add to a reading, so an objection holds without the lock.
      const objection = objectionTo(
        need,
        own.filter(({ meter }) => !onlyCounts(head, meter))
      )
      const starts = objection === undefined && own.every(({ locked }) => locked)
      admissions.push(starts ? admitted : objection && { objection })
      if (!starts) continue
      yield* this.reserve(tx, head, need, new Set(own.map(({ meter }) => meter)))
      readings = readings.map((reading) => (own.includes(reading) ? withCall(reading, need) : reading))
    }
    return admissions
  }

  private reserve(
    tx: Transaction,
    head: Head,
    need: Need,
    meters: ReadonlySet<string>
  ): Effect.Effect<void, StorageError> {
    if (meters.size === 0) return Effect.void
    const { model, input } = need
    const facts = { labels: head.facts.labels, agent: head.facts.agent }
    const call = { lane: laneOf(head), meters: [...meters], model, input, facts }
    tx.onCommit(() => this.reserved.set(call.lane, call))
    const writes = call.meters.flatMap((meter) => {
      this.touched.add(meter)
      return isRateMeter(meter)
        ? [
            reserving(meter, head, need.rateTokens, 0, call),
            spending(meter, rateSlotOf(nowBy(this.clock)), "", { requests: 1 })
          ]
        : [reserving(meter, head, need.tokens, need.usd ?? 0, call)]
    })
    return tx.writeRows(head.sessionId, writes)
  }

  private count(tx: Transaction, head: Head, calls: ReadonlyArray<Spent>): Effect.Effect<void, StorageError> {
    return Effect.flatMap(this.refresh(), () => {
      const writes = calls.flatMap((spent) => spendings(tx, this.metersOf(head, spent.model ?? ""), spent))
      const call = this.reserved.get(laneOf(head))
      if (call !== undefined) tx.onCommit(() => this.reserved.delete(call.lane))
      return tx.writeRows(head.sessionId, call ? [givingBack(call), ...writes] : writes)
    })
  }

  private metersOf(head: Head, model: string): ReadonlyArray<string> {
    return [...this.ownMeters(head), ...this.rateMeters(model)]
  }

  private rateMeters(model: string): ReadonlyArray<string> {
    return [...new Set(this.rules.flatMap(({ rule, fits }) => (fits.test(model) ? rateMeterOf(rule) : [])))]
  }

  /** Those of each shape that the labels fit, whether they have a budget or not. */
  private labelMeters(labels: Labels = noLabels): ReadonlyArray<string> {
    if (this.shapes.length === 0) return []
    const meters = this.metersByLabels.get(labels) ?? scopesOf(labels, this.shapes).map(canonical)
    this.metersByLabels.set(labels, meters)
    return meters
  }

  private ownMeters(head: Head): ReadonlyArray<string> {
    const [byLabels, allowances] = [this.labelMeters(head.facts.labels), allowanceMetersOf(head)]
    return allowances.length === 0 ? byLabels : [...byLabels, ...allowances]
  }
}
