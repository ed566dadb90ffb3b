// What all the executions of one process share.

import type * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import type { RegistryService } from "../agent/Registry.js"
import type { Alarms } from "../database/alarms.js"
import type { DatabaseService } from "../database/Database.js"
import type { RecoveryLimits } from "../kernel/recovery.js"
import type { JobOptions } from "../step/JobContext.js"
import type { SetUp } from "../step/setup.js"
import type { Storage } from "../store/Edits.js"
import type { CodeTrials } from "./CodeTrials.js"
import type { Lease } from "./lease.js"
import type { OwnSessions } from "./ownSessions.js"
import type { SessionCache } from "./SessionCache.js"
import type { Suspects } from "./Suspects.js"

export interface Worker extends Storage {
  readonly database: DatabaseService
  readonly registry: RegistryService
  readonly clock: Clock.Clock
  readonly alarms: Alarms
  readonly lease: Lease
  readonly cache: SessionCache
  readonly suspects: Suspects
  readonly codeTrials: CodeTrials
  /** Set if it runs only its own sessions. */
  readonly own: OwnSessions | undefined
  /** Sessions that it has found too new to read, and leaves to other workers. */
  readonly tooNew: Set<string>
  readonly setUp: SetUp
  readonly jobOptions: JobOptions
  readonly recoveryLimits: RecoveryLimits
  readonly graceMillis: number
  /** Adds the services that tools and hooks get. */
  readonly services: (context: Context.Context<never>) => Context.Context<never>
  readonly tracing: boolean
}

export const nowOn = ({ clock }: Pick<Worker, "clock">): number => Math.floor(clock.unsafeCurrentTimeMillis())
