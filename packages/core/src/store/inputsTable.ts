// `rewake_inputs`: each input's status, the seq of its content, and the seq that settled it.
import * as Effect from "effect/Effect"
import type { Reader, Transaction } from "../database/Transaction.js"
import type { Change, Head } from "../kernel/Head.js"
import type { InboxEntry } from "../kernel/inbox.js"
import { isStorable } from "../kernel/values.js"
import type { StorageError } from "../schema/errors.js"
import type { SessionEvent } from "../schema/events.js"

export interface InputRow {
  readonly id: string
  /** Of its `input/admitted`, which holds the content. */
  readonly seq: number
  readonly status: "pending" | "promoted" | "cancelled"
  /** The seq of the event that gave it its result. */
  readonly settled: number | null
}

const projectEvent = (
  tx: Transaction,
  key: number,
  event: SessionEvent
): Effect.Effect<void, StorageError> | undefined => {
  if (event.ignorable) return undefined
  switch (event.type) {
    case "input/admitted": {
      const { id, delivery, deliverAt, resume } = event.data
      return tx.write(
        "INSERT INTO rewake_inputs (log, id, seq, delivery, deliver_at, wake, status) VALUES (?, ?, ?, ?, ?, ?, 'pending')",
        [key, id, event.seq, delivery, deliverAt ?? null, resume ? 1 : 0]
      )
    }
    case "input/promoted":
      return tx.write("UPDATE rewake_inputs SET status = 'promoted' WHERE log = ? AND id = ?", [key, event.data.id])
    case "input/cancelled":
      return tx.write("UPDATE rewake_inputs SET status = 'cancelled', settled = ? WHERE log = ? AND id = ?", [
        event.seq,
        key,
        event.data.id
      ])
    case "turn/end":
      // After a crash the inputs wait on, for the turn that continues this one.
      if (event.data.finishReason === "interrupted") return undefined
      return tx.write(
        `UPDATE ${inputsBy(tx, "open")} SET settled = ? WHERE log = ? AND settled IS NULL AND status = 'promoted'`,
        [event.seq, key]
      )
    case "session/forked":
      return tx.write(
        `UPDATE rewake_inputs SET settled = ?, status = CASE status WHEN 'pending' THEN 'cancelled' ELSE status END
          WHERE log = ? AND settled IS NULL`,
        [event.seq, key]
      )
    default:
      return undefined
  }
}

/** Left to itself, SQLite reads every input that the session ever had, by the primary key. */
const inputsBy = ({ dialect }: Reader, index: "open" | "waking"): string =>
  dialect.name === "sqlite" ? `rewake_inputs INDEXED BY rewake_inputs_${index}` : "rewake_inputs"

export const projectInputs = (
  { after, events }: Change,
  tx: Transaction
): ReadonlyArray<Effect.Effect<void, StorageError>> =>
  events.flatMap((event) => projectEvent(tx, after.key, event) ?? [])

const columns = "id, seq, status, settled"

export const findInput = (
  reader: Reader,
  key: number,
  id: string
): Effect.Effect<InputRow | undefined, StorageError> =>
  isStorable(id)
    ? Effect.map(
        reader.query<InputRow>(`SELECT ${columns} FROM rewake_inputs WHERE log = ? AND id = ?`, [key, id]),
        (rows) => rows[0]
      )
    : Effect.succeed(undefined)

export const pendingInputs = (reader: Reader, key: number): Effect.Effect<ReadonlyArray<InputRow>, StorageError> =>
  reader.query(
    `SELECT ${columns} FROM ${inputsBy(reader, "open")} WHERE log = ? AND settled IS NULL AND status = 'pending' ORDER BY seq`,
    [key]
  )

/** Among more timers than this that are all due, the one that came due first goes first, and not the oldest. */
const dueTimersCompared = 64

/**
 * The front of the inbox: the first pending input of each sort that the kernel tells apart. With `now`, also the timers
 * that are due and every due steer. Each part has an index that it need not scan, so a long queue costs nothing more.
 */
export const inboxFront = (
  reader: Reader,
  { key, state }: Head,
  now?: number
): Effect.Effect<ReadonlyArray<InboxEntry>, StorageError> => {
  if (state.pending === 0) return Effect.succeed([])
  const [untimed, timed] = ["deliver_at IS NULL", "deliver_at IS NOT NULL"]
  const parts: Array<readonly [index: "open" | "waking", condition: string, limit: number, ...params: Array<number>]> =
    [
      ["open", `delivery = 'steer' AND ${untimed}`, now === undefined ? 1 : state.pending],
      ["open", `delivery = 'queue' AND ${untimed}`, 1],
      ["waking", `wake = 1 AND ${untimed}`, 1],
      ["waking", `wake = 1 AND ${timed}`, 1],
      ["waking", `wake = 0 AND ${timed} AND seq <= ?`, 1, state.resumedThroughSeq]
    ]
  if (now !== undefined) {
    parts.push(["open", "delivery = 'steer' AND deliver_at <= ?", state.pending, now])
    parts.push(["open", "delivery = 'queue' AND deliver_at <= ?", dueTimersCompared, now])
  }
  const selects = parts.map(
    ([index, condition], n) =>
      `SELECT * FROM (SELECT seq, delivery, wake, deliver_at AS "deliverAt" FROM ${inputsBy(reader, index)}
        WHERE log = ? AND status = 'pending' AND settled IS NULL AND seq > ? AND ${condition} ORDER BY deliver_at, seq LIMIT ?) part${n}`
  )
  const found = reader.query<{ seq: number; delivery: string; wake: number; deliverAt: number | null }>(
    `${selects.join(" UNION ")} ORDER BY seq`,
    parts.flatMap(([, , limit, ...params]) => [key, state.heldThroughSeq, ...params, limit])
  )
  // Rows of a later commit belong to a later decision.
  return Effect.map(found, (rows) =>
    rows
      .filter(({ seq }) => seq <= state.seq)
      .map(({ seq, delivery, wake, deliverAt }) => ({
        seq,
        delivery,
        resume: wake === 1,
        deliverAt: deliverAt ?? undefined
      }))
  )
}
