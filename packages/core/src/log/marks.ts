// How far logs have got, without the cost of reading their states.

import * as Effect from "effect/Effect"
import { breathe } from "../database/background.js"
import type { Reader } from "../database/Transaction.js"
import type { LogRef } from "../kernel/Head.js"
import { isStorable } from "../kernel/values.js"
import type { StorageError } from "../schema/errors.js"
import { SessionNotFound } from "../schema/errors.js"

/** How far a log has got. */
export interface Mark extends LogRef {
  readonly seq: number
  readonly epoch: number
  /** Of its last event. */
  readonly time: number
}

export const notFound = (sessionId: string): SessionNotFound => new SessionNotFound({ sessionId: String(sessionId) })

/** The id is the statement's last parameter. */
export const selectById = <Row>(
  reader: Reader,
  sql: string,
  sessionId: string,
  ...more: ReadonlyArray<string | null>
): Effect.Effect<Row, StorageError | SessionNotFound> =>
  isStorable(sessionId)
    ? Effect.flatMap(reader.queryOf<Row>(sessionId, sql, [...more, sessionId]), ([row]) =>
        row ? Effect.succeed(row) : notFound(sessionId)
      )
    : notFound(sessionId)

export const stillExists = (reader: Reader, { key }: LogRef): Effect.Effect<boolean, StorageError> =>
  Effect.map(reader.query("SELECT 1 FROM rewake_logs WHERE log = ?", [key]), (rows) => rows.length > 0)

const selectMarks = `SELECT log AS "key", id AS "sessionId", seq, epoch, time FROM rewake_logs`

export const readMark = (reader: Reader, sessionId: string): Effect.Effect<Mark, StorageError | SessionNotFound> =>
  selectById(reader, `${selectMarks} WHERE id = ?`, sessionId)

/** How far each of these logs has got, all at one instant. */
export const marksOf = (reader: Reader, ids: ReadonlyArray<string>): Effect.Effect<ReadonlyArray<Mark>, StorageError> =>
  reader.query(`${selectMarks} WHERE id IN ${reader.dialect.strings} ORDER BY log`, [JSON.stringify(ids)])

/** Each log's last seq by its key, all at one instant. It comes as one value, which is many times quicker than a row each. */
const lastSeqsAtOnce = (reader: Reader): Effect.Effect<Partial<Record<number, number>>, StorageError> =>
  Effect.map(
    reader.query<{ pairs: string | null }>(
      `SELECT string_agg('"' || log || '":' || seq, ',') AS pairs FROM rewake_logs`
    ),
    ([row]) => JSON.parse(`{${row?.pairs ?? ""}}`)
  )

/** Every log, oldest first, but not at one instant. It reads a page at a time, so that a large database doesn't hold up the event loop. */
export const allMarks = Effect.fnUntraced(function* (
  reader: Reader
): Effect.fn.Return<ReadonlyArray<Mark>, StorageError> {
  const marks: Array<Mark> = []
  while (true) {
    const page = yield* reader.query<Mark>(`${selectMarks} WHERE log > ? ORDER BY log LIMIT 1024`, [
      marks.at(-1)?.key ?? 0
    ])
    if (page.length === 0) return marks
    marks.push(...page)
    yield* breathe
  }
})

/** Every log that there is now, with the length that it has now. */
export const everyMark = Effect.fnUntraced(function* (
  reader: Reader
): Effect.fn.Return<ReadonlyArray<Mark>, StorageError> {
  const lastSeqs = yield* lastSeqsAtOnce(reader)
  yield* breathe
  return (yield* allMarks(reader)).flatMap((mark) => {
    const seq = lastSeqs[mark.key]
    return seq === undefined ? [] : seq === mark.seq ? mark : { ...mark, seq }
  })
})
