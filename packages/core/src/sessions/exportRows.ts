// What an export carries besides the logs: how each part is read from one database, checked, and stored in another.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import type { Reader, Transaction } from "../database/Transaction.js"
import { isStorable } from "../kernel/values.js"
import type { Mark } from "../log/marks.js"
import { Cancellation } from "../schema/Cancellation.js"
import type { ArgumentError, StorageError } from "../schema/errors.js"
import { InvalidExport } from "../schema/errors.js"
import { Labels } from "../schema/events.js"
import { decode } from "../schema/json.js"
import type { Limits } from "../schema/limits.js"
import { Schedule } from "../schema/views.js"
import { addCancellation, allCancellations } from "../store/cancellationsTable.js"
import { checkLabels } from "../store/filters.js"
import { addReset, allResets } from "../store/resetsTable.js"
import { saveSchedule, schedulesIn } from "../store/schedulesTable.js"
import { mergeLedger, readLedger } from "../store/usageTable.js"
import { readSubscriptionStates, restoreSubscription } from "../subscriptions/transfer.js"
import { checkId } from "./arguments.js"
import type { ExportPart } from "./format.js"
import { checkSchedule } from "./schedules.js"

const { Array: List, Literal, NonNegativeInt: Count, Struct, optional } = Schema
const Text = Schema.String.pipe(Schema.filter((text) => isStorable(text) || "it must be well-formed text without NUL"))
const Name = Text.pipe(Schema.maxLength(2048))

const ScheduleRow = Struct({
  ...Schedule.fields,
  nextAt: Schema.Int,
  ifBusy: Schema.optionalWith(Schedule.fields.ifBusy, { default: () => "queue" })
})

const SubscriptionRow = Struct({
  name: Name,
  kind: Literal("handler", "feed"),
  types: optional(List(Text)),
  labels: optional(Labels),
  fed: Count,
  resumed: Count,
  handled: Count,
  /** For each session that it is behind in, the next seq to deliver. */
  backlog: List(Schema.Tuple(Text, Count)),
  /** A feed's positions, each with its session and seq. */
  positions: List(Schema.Tuple(Count, Text, Count))
})

const UsageRow = Struct({
  origin: Name,
  labels: Labels,
  hour: Schema.Int,
  agent: Name,
  model: Name,
  usage: Struct({
    inputTokens: Count,
    outputTokens: Count,
    cacheReadTokens: Count,
    cacheWriteTokens: Count,
    cost: optional(Schema.Finite)
  })
})

const CleanUpRow = Schema.Union(Cancellation, Struct({ projection: Name, sessionId: Name }))

const RowLine = Schema.Union(
  Struct({ part: Literal("schedules"), row: ScheduleRow }),
  Struct({ part: Literal("subscriptions"), row: SubscriptionRow }),
  Struct({ part: Literal("usage"), row: UsageRow }),
  Struct({ part: Literal("cleanUps"), row: CleanUpRow })
)
type RowLine = typeof RowLine.Type
export type ImportedRow = RowLine & { readonly line: number }

/** The rows of one part. `logs` are the sessions that the export has, as far as it has them, by their keys. */
export const readPartRows = Effect.fnUntraced(function* (
  reader: Reader,
  part: ExportPart,
  logs: ReadonlyMap<number, Mark>
): Effect.fn.Return<ReadonlyArray<RowLine>, StorageError> {
  switch (part) {
    case "schedules":
      return (yield* schedulesIn(reader, [...logs.keys()])).map((row) => ({ part, row }))
    case "usage":
      return (yield* readLedger(reader)).map((row) => ({ part, row }))
    case "cleanUps": {
      const cancellations = (yield* allCancellations(reader)).map(({ cancellation }) => cancellation)
      return [...cancellations, ...(yield* allResets(reader))].map((row) => ({ part, row }))
    }
    case "subscriptions":
      return (yield* readSubscriptionStates(reader, logs)).map((row) => ({ part, row }))
  }
})

const problemWith = ({ part, row }: RowLine, limits: Limits): Effect.Effect<unknown, ArgumentError> => {
  if (part === "schedules") return checkSchedule(row, limits, Date.now())
  if (part !== "cleanUps") return checkLabels(row.labels)
  return "call" in row ? checkId(row.call.idempotencyKey, "idempotencyKey", limits) : Either.void
}

export const decodeRowLine = (
  value: unknown,
  line: number,
  limits: Limits
): Effect.Effect<ImportedRow, ArgumentError> =>
  Effect.flatMap(decode(RowLine, value, "line"), (row) => Effect.as(problemWith(row, limits), { ...row, line }))

/** `keys` are the logs that the import has made, by their sessions' ids. */
export const storeRows = Effect.fnUntraced(function* (
  tx: Transaction,
  rows: ReadonlyArray<ImportedRow>,
  keys: ReadonlyMap<string, number>
): Effect.fn.Return<void, StorageError | InvalidExport> {
  for (const { part, row, line } of rows) {
    const refuse = (detail: string): InvalidExport => new InvalidExport({ line, detail })
    if (part === "schedules") {
      const key = keys.get(row.sessionId)
      if (key === undefined)
        return yield* refuse(`The schedule is of session ${row.sessionId}, which is not in the file.`)
      const { sessionId, id, nextAt, cron, timeZone, content, metadata, approvals, ifBusy } = row
      yield* saveSchedule(tx, key, { sessionId, id, nextAt, cron, timeZone, content, metadata, approvals, ifBusy }, 0)
    } else if (part === "subscriptions") {
      yield* Effect.catchTag(restoreSubscription(tx, row, keys), "InvalidArgument", ({ detail }) => refuse(detail))
    } else if (part === "cleanUps") yield* "call" in row ? addCancellation(tx, row, 0) : addReset(tx, row)
  }
  yield* mergeLedger(
    tx,
    rows.flatMap(({ part, row }) => (part === "usage" ? row : []))
  )
})
