// Writes sessions out as JSON Lines. Logs only grow, so their lengths at one instant make a consistent snapshot without
// holding a transaction open.

import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { breathe } from "../database/background.js"
import type { Reader } from "../database/Transaction.js"
import { damagedAt, type ReadError, readPage } from "../log/eventsTable.js"
import { allMarks, lastSeqsAtOnce, type Mark, marksOf, readMark } from "../log/headsTable.js"
import type { SessionDamaged, SessionError, StorageError } from "../schema/errors.js"
import type { EventRow } from "../schema/events.js"
import { familyOf } from "../store/sessionsTable.js"
import type { SessionsService } from "./api.js"
import { readPartRows } from "./exportRows.js"
import type { ExportPart } from "./format.js"
import { exportParts, formatVersion } from "./format.js"
import type { Parts } from "./parts.js"
import { holdTo } from "./pins.js"

const line = (value: unknown): string => `${JSON.stringify(value)}\n`

/** The data goes out as it is stored, with whatever this version doesn't know. */
const eventLine = (log: Mark, { seq, type, time, ignorable, data }: EventRow): Either.Either<string, SessionDamaged> =>
  Either.try({
    try: () =>
      line({
        sessionId: log.sessionId,
        seq,
        type,
        time,
        data: JSON.parse(data),
        ignorable: ignorable ? true : undefined
      }),
    catch: () => damagedAt(log, seq, "its data is not JSON.")
  })

const familyMarks = Effect.fnUntraced(function* (
  reader: Reader,
  sessionId: string
): Effect.fn.Return<ReadonlyArray<Mark>, SessionError> {
  yield* readMark(reader, sessionId)
  const marks = yield* marksOf(reader, yield* familyOf(reader, sessionId))
  // A subagent that was made in between would be called in the export, and not be in it.
  const grew = (yield* familyOf(reader, sessionId)).length > marks.length
  return grew ? yield* familyMarks(reader, sessionId) : marks
})

/** Every log that there is now, with the length that it has now. */
const everyMark = Effect.fnUntraced(function* (reader: Reader): Effect.fn.Return<ReadonlyArray<Mark>, StorageError> {
  const lastSeqs = yield* lastSeqsAtOnce(reader)
  yield* breathe
  return (yield* allMarks(reader)).flatMap((mark) => {
    const seq = lastSeqs[mark.key]
    return seq === undefined ? [] : seq === mark.seq ? mark : { ...mark, seq }
  })
})

/** A session that is deleted meanwhile is left out. If some of it has gone out already, a line takes that back. */
const linesOf = (
  reader: Reader,
  marks: ReadonlyArray<Mark>,
  named: string | undefined,
  otherParts: ReadonlyArray<ExportPart>
): Stream.Stream<string, ReadError> => {
  const counts = { sessions: 0, events: 0, rows: 0 }
  const whole = new Map<number, Mark>()
  type Place = readonly [log: number, seq: number]
  const next = Effect.fnUntraced(function* ([index, from]: Place): Effect.fn.Return<
    readonly [Chunk.Chunk<string>, Option.Option<Place>],
    ReadError
  > {
    const log = marks[index]
    if (log === undefined) return [Chunk.empty(), Option.none()]
    yield* breathe
    const rows = yield* Effect.catchTag(readPage(reader, log, from, log.seq), "SessionNotFound", (error) =>
      log.sessionId === named ? error : Effect.succeed(undefined)
    )
    if (rows === undefined)
      return [from === 0 ? Chunk.empty() : Chunk.of(line({ deleted: log.sessionId })), Option.some([index + 1, 0])]
    counts.sessions += from === 0 ? 1 : 0
    counts.events += rows.length
    if (from + rows.length > log.seq) whole.set(log.key, log)
    const lines = Chunk.unsafeFromArray(yield* Either.all(rows.map((row) => eventLine(log, row))))
    return [lines, Option.some(from + rows.length > log.seq ? [index + 1, 0] : [index, from + rows.length])]
  })
  const rowsOf = (part: ExportPart): Stream.Stream<string, StorageError> =>
    Stream.fromIterableEffect(
      Effect.map(readPartRows(reader, part, whole), (rows) => {
        counts.rows += rows.length
        return rows.map(line)
      })
    )
  return Stream.make(line({ format: "rewake", version: formatVersion })).pipe(
    Stream.concat(Stream.paginateChunkEffect<Place, string, ReadError, never>([0, 0], next)),
    Stream.concat(Stream.flatMap(Stream.fromIterable(otherParts), rowsOf)),
    Stream.concat(Stream.sync(() => line({ end: true, ...counts, rows: counts.rows || undefined })))
  )
}

export const exportSessions = (
  { database: { reader }, pins }: Parts,
  ...[what, { without = [] } = {}]: Parameters<SessionsService["export"]>
): Stream.Stream<string, SessionError> => {
  const named = typeof what === "string" ? what : undefined
  const otherParts = exportParts.filter(
    (part) => !without.includes(part) && (named === undefined || part === "schedules")
  )
  const marks = named === undefined ? everyMark(reader) : familyMarks(reader, named)
  return Stream.unwrap(
    Effect.map(
      Effect.tap(marks, (all) =>
        pins === undefined ? Effect.void : Effect.forEach(all, (mark) => holdTo(pins, mark), { discard: true })
      ),
      (all) => linesOf(reader, all, named, otherParts)
    )
  )
}
