// What a plan run's session waits for.
import * as Effect from "effect/Effect"
import { type Session, Sessions } from "rewake"
import type { Run } from "rewake/loop"

type Waiting = Pick<Session, "approvals" | "waits">

const nothing: Waiting = { approvals: [], waits: [] }

/** A run can still be shown if its session is deleted or damaged. */
export const waitingOf = ({ sessionId }: Run): Effect.Effect<Waiting, never, Sessions> =>
  sessionId === undefined
    ? Effect.succeed(nothing)
    : Effect.orElseSucceed(
        Effect.flatMap(Sessions, (sessions) => sessions.get(sessionId)),
        () => nothing
      )
