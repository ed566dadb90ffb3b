import type { Action } from "../server/useAction.js"

/** What the inbox gives each thing that waits in it. */
export interface Card {
  readonly sessionId: string
  /** False while a change is under way, and just after the cards have moved. */
  readonly ready: boolean
  /** Makes a change. If it fails, the inbox says so even after the card is gone. */
  readonly run: (...change: Parameters<Action["run"]>) => void
}
