import type { SessionsService } from "rewake"
import type { Traffic } from "./http/Traffic.js"

/** What the routes of one server share. */
export interface Site {
  readonly sessions: SessionsService
  readonly traffic: Traffic
  readonly agents: ReadonlyArray<string>
  /** A real path. */
  readonly root: string | undefined
  readonly maxBodyBytes: number
  readonly ownQueryParameters: ReadonlyArray<string>
  readonly keepAliveMillis: number
}
