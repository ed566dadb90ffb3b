// Tells what a call itself does from what happens around it. A client's output answers only a call's first act.
import { isEvent, type SessionEvent } from "rewake"
import { kindOf } from "#shared/waitKinds"

interface Act {
  /** The position of the call in the open step. */
  readonly index: number | undefined
  /** Set if it waits for an answer. */
  readonly questionKey?: string | undefined
}

/** The step or wait that an open call's own code begins here. An approval is not one, and nor is anything of a task. */
export const actIn = (event: SessionEvent): Act | undefined => {
  if (isEvent(event, "durable/step") && event.data.task === undefined) return { index: event.data.index }
  if (!isEvent(event, "wait/started") || event.data.task !== undefined) return undefined
  const { isJournalled, takes } = kindOf(event.data)
  return isJournalled && { index: event.data.index, questionKey: takes === "answer" ? event.data.key : undefined }
}
