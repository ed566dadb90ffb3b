// Whether the server answers. The polls find that out, and the rest of the page follows it.
import { Store } from "../Store.js"

const unanswered = new Set<object>()

/** False while any poll's last request has had no answer. */
export const online = new Store(true)

export const reportAnswer = (poll: object, answered: boolean): void => {
  if (answered) unanswered.delete(poll)
  else unanswered.add(poll)
  online.set(unanswered.size === 0)
}

/** A poll that has stopped no longer counts as unanswered. */
export const forgetPoll = (poll: object): void => void unanswered.delete(poll)

/** Returns a function that unsubscribes. */
export const onReconnect = (listener: () => void): (() => void) => online.subscribe((now) => now && listener())
