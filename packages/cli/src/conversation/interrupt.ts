// What Ctrl-C does in a conversation, and an editor's cancel.

import * as Effect from "effect/Effect"
import { Sessions } from "rewake"
import { Output } from "../Output.js"
import { findSession } from "../sessions/admit.js"
import { textOf } from "../terminal/describe.js"
import { brief, dim } from "../terminal/text.js"

/** Stops the session's work, and withdraws those of the person's messages that the model has not seen. Says whether there was any. */
export const interruptWork = (sessionId: string, reason: string, isOwn: (inputId: string) => boolean) =>
  Effect.gen(function* () {
    const [sessions, output, session] = [yield* Sessions, yield* Output, yield* findSession(sessionId)]
    if (session === undefined || (session.state === "idle" && !session.runnable && session.openTasks === 0))
      return false
    yield* sessions.interrupt(sessionId, reason)
    for (const { id, content } of yield* sessions.inputs(sessionId)) {
      if (!isOwn(id)) continue
      const withdrawn = Effect.zipRight(
        sessions.cancel(sessionId, id),
        output.note(dim("Not sent: ", brief(textOf(content), 68)))
      )
      yield* Effect.catchTag(withdrawn, "InputDelivered", () => Effect.void)
    }
    return true
  })
