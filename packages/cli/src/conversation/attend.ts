// Stays with a session across its turns, for a person at a terminal or in an editor.

import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { type Session, Sessions, type Wait } from "rewake"
import { isHeld } from "#shared/effectGate"
import { kindOf, needsKey, needsSomeone } from "#shared/waitKinds"
import { Output } from "../Output.js"
import type { Listener } from "../run/follow.js"
import { makeProgress } from "../run/progress.js"
import type { Hint } from "../sessions/hint.js"
import { heldText } from "../sessions/operator.js"
import { type Text, yellow } from "../terminal/text.js"
import { waitText } from "../terminal/waits.js"

/** A subagent's wait, and the death of another process, put nothing in the session's own log. */
const lookAgain = "250 millis"

/** Nothing happens to such a session without an event. */
const isAtRest = ({ state, runnable, openTasks }: Session): boolean => state === "idle" && !runnable && openTasks === 0

const obstacleOf = (session: Session, hint: Hint): Text | undefined => {
  if (isHeld(session)) return heldText(session.id, hint)
  const stuck = session.waits.find((wait) => kindOf(wait).isForCode || needsKey(wait))
  const why = stuck ? `waits for ${waitText(stuck)}` : session.state === "paused" ? "is paused." : undefined
  const stop =
    session.reason === undefined || session.reason === "owner-dead" ? undefined : `is stopped: ${session.reason}.`
  return (why ?? stop) && [yellow(`The session ${why ?? stop}`), " To go on: /resume"]
}

/** Has this process run what the session has left to do. A turn that a person has interrupted stays as it is. */
const takeUp = ({ id, state, reason, runnable, openTasks }: Session) =>
  Effect.flatMap(Sessions, (sessions) =>
    reason === "owner-dead" || state === "waiting" || (state === "idle" && (runnable || openTasks > 0))
      ? Effect.catchTag(sessions.resume(id, { onlyFrom: [state] }), "StateConflict", () => Effect.void)
      : Effect.void
  )

/** Gives `listen` the session's events after the seq `after`, for as long as the scope lasts. */
export const attend = (sessionId: string, after: number, listen: Listener) =>
  Effect.gen(function* () {
    const [sessions, output] = [yield* Sessions, yield* Output]
    const progress = yield* makeProgress(after)
    const following = yield* sessions.events(sessionId, { after, follow: true, deltas: true }).pipe(
      Stream.runForEach((item) =>
        Effect.zipRight(listen(item), "seq" in item ? progress.shown(item.seq) : Effect.void)
      ),
      Effect.forkScoped
    )
    const reached = (seq: number) => Effect.raceFirst(progress.reached(seq), Fiber.join(following))

    return {
      /** Ends once the event `seq` has been shown. */
      reached,
      /** Goes on with the session's work, and has `settle` end each wait for a person. It ends only by failing. */
      serve: <E, R>(hint: Hint, settle: (wait: Wait) => Effect.Effect<unknown, E, R>) =>
        Effect.gen(function* () {
          let told: string | undefined
          yield* takeUp(yield* sessions.get(sessionId))
          while (true) {
            const session = yield* sessions.get(sessionId)
            yield* reached(session.seq)
            if (session.reason === "owner-dead") yield* takeUp(session)
            const obstacle = obstacleOf(session, hint)
            if (obstacle !== undefined && JSON.stringify(obstacle) !== told) yield* output.note(obstacle)
            told = JSON.stringify(obstacle)
            const wait = session.waits.find(needsSomeone)
            if (wait !== undefined) yield* settle(wait)
            else if (isAtRest(session)) yield* reached(session.seq + 1)
            else yield* Effect.timeoutOption(reached(session.seq + 1), lookAgain)
          }
        })
    }
  })
