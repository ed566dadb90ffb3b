import type { SessionsService } from "rewake"
import type { Deliveries } from "./chat/Deliveries.js"
import type { Traffic } from "./http/Traffic.js"

/** What the routes of one server share. */
export interface Site {
  readonly sessions: SessionsService
  readonly traffic: Traffic
  readonly agents: ReadonlyArray<string>
  /** Those of the agents that take a client's tools. */
  readonly clientTools: ReadonlyArray<string>
  readonly hasTool: (agent: string, name: string) => boolean
  readonly deliveries: Deliveries
  /** A real path. */
  readonly root: string | undefined
  readonly maxBodyBytes: number
  readonly ownQueryParameters: ReadonlyArray<string>
  readonly keepAliveMillis: number
}
