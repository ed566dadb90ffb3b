// Finds the last turn that a person began, and that no rewind has taken back.

import * as Effect from "effect/Effect"

import * as Stream from "effect/Stream"
import { type EventOf, isEvent, type Session, type SessionEvent, Sessions } from "rewake"

type Promoted = EventOf<"input/promoted">["data"]

/** Gives the first of that turn's inputs. */
export const lastTurnOf = ({ id, seq }: Session) =>
  Effect.gen(function* () {
    let [skipTo, isUndone] = [seq, false]
    let earliest: Promoted | undefined
    const isFound = (event: SessionEvent): boolean => {
      if (event.seq > skipTo) return false
      if (isEvent(event, "history/rewound") && !isUndone) skipTo = event.data.toSeq
      if (isEvent(event, "history/rewound") || isEvent(event, "rewind/undone"))
        isUndone = event.type === "rewind/undone"
      if (
        isEvent(event, "input/promoted") &&
        !event.data.automatic &&
        !event.data.silent &&
        event.data.task === undefined
      )
        earliest = event.data
      return isEvent(event, "turn/start") && event.data.continues === undefined && earliest !== undefined
    }
    const events = (yield* Sessions).events(id, { backFrom: seq, media: "stored" })
    yield* Stream.runForEachWhile(events, (event) => Effect.succeed(!isFound(event)))
    return earliest
  })
