// `rewake_cancellations`: each `onCancel` that has yet to run, and can't run in its session. That was deleted, or its
// worker lacked the tool. Times here are real times.

import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Params } from "../database/Driver.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import { isEvent } from "../kernel/events.js"
import type { Head } from "../kernel/Head.js"
import { Journal } from "../kernel/Journal.js"
import { callsOf } from "../kernel/messages.js"
import { metadataOf } from "../kernel/state.js"
import { copyOf } from "../kernel/values.js"
import type { SessionDamaged, StorageError } from "../schema/errors.js"
import type { SessionEvent } from "../schema/events.js"
import { JsonObject } from "../schema/Message.js"
import type { EventSource } from "./history.js"
import { eventFrom } from "./history.js"

/** All that an `onCancel` is given. */
export const Cancellation = Schema.Struct({
  tool: Schema.String,
  input: Schema.Unknown,
  call: Schema.Struct({
    sessionId: Schema.String,
    agent: Schema.String,
    parentId: Schema.optional(Schema.String),
    step: Schema.Number,
    directory: Schema.optional(Schema.String),
    metadata: JsonObject,
    callId: Schema.String,
    idempotencyKey: Schema.String,
    steps: JsonObject
  })
})
export type Cancellation = typeof Cancellation.Type

export interface CancellationRow {
  readonly id: string
  readonly tries: number
  readonly cancellation: Cancellation
}

/** Reads it from the log, for the `tool/call` at `callSeq`. */
export const readCancellation = Effect.fnUntraced(function* <E>(
  source: EventSource<E>,
  head: Head,
  callSeq: number
): Effect.fn.Return<Cancellation, E | SessionDamaged> {
  const { step, index, name: tool, input, idempotencyKey } = (yield* eventFrom(source, head, callSeq, "tool/call")).data
  const later = yield* source.events(head, callSeq, head.state.seq)
  const end = later.findIndex((event) => isEvent(event, "step/end"))
  const { operations } = new Journal(index).catchUp(end === -1 ? later : later.slice(0, end))
  const finished = operations.filter(({ kind, ending }) => kind === "step" && ending?.outcome === "done")
  let response: SessionEvent | undefined
  for (let seq = callSeq - 1; response?.type !== "assistant/message"; seq--)
    [response] = yield* source.events(head, seq, seq)
  const { sessionId, facts } = head
  const call = {
    ...{ sessionId, agent: facts.agent, parentId: facts.parent?.sessionId, directory: facts.directory },
    ...{ step, idempotencyKey, metadata: metadataOf(head) },
    callId: (isEvent(response, "assistant/message") && callsOf(response.data.content)[index]?.id) || "",
    steps: Object.fromEntries(finished.map(({ name, ending }) => [name, ending?.value]))
  }
  return copyOf({ tool, input, call })
})

/** The name by which a worker asks for the calls of one tool. */
export const toolKey = (agent: string, tool: string): string => JSON.stringify([agent, tool])

export const addCancellation = (
  tx: Transaction,
  cancellation: Cancellation,
  dueAt: number
): Effect.Effect<void, StorageError> =>
  tx.write(
    "INSERT INTO rewake_cancellations (id, needs, due_at, tries, data) VALUES (?, ?, ?, 0, ?) ON CONFLICT (id) DO NOTHING",
    [
      cancellation.call.idempotencyKey,
      toolKey(cancellation.call.agent, cancellation.tool),
      dueAt,
      JSON.stringify(cancellation)
    ]
  )

const select = (
  reader: Reader,
  where: string,
  params: Params
): Effect.Effect<ReadonlyArray<CancellationRow>, StorageError> =>
  Effect.map(
    reader.query<{ id: string; tries: number; data: string }>(
      `SELECT id, tries, data FROM rewake_cancellations ${where}`,
      params
    ),
    (rows) => rows.map(({ id, tries, data }) => ({ id, tries, cancellation: JSON.parse(data) }))
  )

export const allCancellations = (reader: Reader): ReturnType<typeof select> => select(reader, "ORDER BY id", [])

export const dueCancellations = (
  reader: Reader,
  tools: ReadonlyArray<string>,
  limit: number
): ReturnType<typeof select> =>
  select(reader, `WHERE needs IN ${reader.dialect.strings} AND due_at <= ? LIMIT ?`, [
    JSON.stringify(tools),
    Date.now(),
    limit
  ])

/** Keeps other workers from it until `until`. False if one of them came first. */
export const takeCancellation = (
  tx: Transaction,
  { id, tries }: CancellationRow,
  until: number
): Effect.Effect<boolean, StorageError> =>
  Effect.map(
    tx.query("UPDATE rewake_cancellations SET due_at = ?, tries = tries + 1 WHERE id = ? AND tries = ? RETURNING id", [
      until,
      id,
      tries
    ]),
    (rows) => rows.length > 0
  )

export const removeCancellation = (tx: Transaction, id: string): Effect.Effect<void, StorageError> =>
  tx.write("DELETE FROM rewake_cancellations WHERE id = ?", [id])
