import type { Session } from "rewake"
import type { Log } from "../log/Log.js"

/** What each view of a session is given. */
export interface ViewProps {
  readonly log: Log
  readonly session: Session
  readonly forks: ReadonlyArray<Session>
  /** The seq that is shown. Without one, the present. */
  readonly at: number | undefined
  /** The subagent whose call the reader has come back to. */
  readonly subagent: string | undefined
  /** Grows each time that the view should scroll to its end. */
  readonly endRequests: number
  readonly onTravel: (seq: number) => void
}
