// An event as it is stored, and the way back from that.
import * as Either from "effect/Either"
import type * as Schema from "effect/Schema"
import type { SessionEvent } from "./events.js"
import { EventData, isKnownType } from "./events.js"
import { decode } from "./json.js"

/** An event with its data as JSON. */
export interface EventRow {
  readonly seq: number
  readonly type: string
  readonly time: number
  readonly ignorable: number
  readonly data: string
}

/** Checks stored data against its type's schema. Gives what is wrong with it otherwise. */
export const decodeEvent = (sessionId: string, row: EventRow): Either.Either<SessionEvent, string> => {
  const { seq, type, time } = row
  let data: unknown
  try {
    data = JSON.parse(row.data)
  } catch {
    if (row.ignorable || isKnownType(type)) return Either.left("its data is not JSON.")
  }
  if (row.ignorable) return Either.right({ sessionId, seq, type, time, data, ignorable: true })
  if (!isKnownType(type)) return Either.left(`its type, ${type}, is unknown to this version. Upgrade Rewake.`)
  const schema: Schema.Schema.AnyNoContext = EventData[type]
  const decoded = decode(schema, data, "data")
  if (Either.isLeft(decoded)) return Either.left(decoded.left.message)
  // The compiler can't see that the schema was the one for this type.
  return Either.right({ sessionId, seq, type, time, data: decoded.right } as SessionEvent)
}
