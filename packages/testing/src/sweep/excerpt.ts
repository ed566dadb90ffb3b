// Prints the events around each crash, for the message of a failed sweep.
import * as Effect from "effect/Effect"
import type { SessionEvent, SessionsService } from "rewake"
import { allSessions, logOf } from "./guarantees.js"

/** How far each session's log had got at a crash. */
export type Marks = ReadonlyMap<string, number>

const eventsAround = 8
const dataLength = 110

const lineOf = ({ seq, type, data }: SessionEvent): string => {
  // JSON escapes the first block of control characters, and a terminal obeys the second too.
  const json = JSON.stringify(data).replace(/\p{Cc}/gu, "\uFFFD")
  return `${String(seq).padStart(5)}  ${type.padEnd(20)}${json.length > dataLength ? `${json.slice(0, dataLength)}…` : json}`
}

const around = (log: ReadonlyArray<SessionEvent>, marks: ReadonlyArray<number>): ReadonlyArray<string> => {
  const crashesAt = (seq: number): Array<string> =>
    marks.filter((mark) => mark === seq).map(() => "       ---- crash ----")
  const centres = marks.length > 0 ? marks : [log.length - 1 - eventsAround]
  const shown = (seq: number): boolean =>
    centres.some((mark) => seq > mark - eventsAround && seq <= mark + eventsAround)
  return [
    ...crashesAt(-1),
    ...log.flatMap((event) =>
      shown(event.seq)
        ? [lineOf(event), ...crashesAt(event.seq)]
        : event.seq === 0 || shown(event.seq - 1)
          ? ["       …"]
          : []
    )
  ]
}

/** Each session's events around the crashes, or its last ones if there was no crash. */
export const excerpt = (sessions: SessionsService, crashes: ReadonlyArray<Marks>): Effect.Effect<string> =>
  Effect.gen(function* () {
    const lines: Array<string> = []
    for (const { id } of yield* allSessions(sessions)) {
      const marks = crashes.map((crash) => crash.get(id) ?? -1)
      lines.push(`Session ${id}`, ...around(yield* logOf(sessions, id), marks))
    }
    return lines.join("\n")
  }).pipe(Effect.catchAll((error) => Effect.succeed(`The log cannot be read: ${error}`)))
