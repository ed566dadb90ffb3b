// The two layers that take something from a folder below their own, and so are put together here. Each class is the same
// service as the tag that it extends.

import type { SqlClient } from "@effect/sql/SqlClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { oneOf, only, required } from "#shared/options"
import { Database as DatabaseTag, makeDatabase } from "./database/Database.js"
import { Driver } from "./database/Driver.js"
import type { Model } from "./model/Model.js"
import { checkedLayer } from "./schema/checkedLayer.js"
import type { InvalidConfig, StorageError } from "./schema/errors.js"
import type { SessionsNeeds } from "./sessions/Sessions.js"
import { makeSessions, Sessions } from "./sessions/Sessions.js"
import type { Migrating } from "./store/migrate.js"
import { migrate } from "./store/migrate.js"
import { SessionExecution } from "./worker/SessionExecution.js"
import {
  makeRunner,
  type RunnerOptions,
  runnerChecks,
  SessionRunner as SessionRunnerTag
} from "./worker/SessionRunner.js"

const databaseLayer = (when: Migrating): Layer.Layer<DatabaseTag | SqlClient, StorageError, Driver> =>
  Layer.scopedContext(Effect.flatMap(Driver, (driver) => Effect.zipRight(migrate(driver, when), makeDatabase(driver))))

/** The migrated database and its writer. */
export class Database extends DatabaseTag {
  /** `migrate` says what to do with a database of an older format. */
  static readonly layerWith = (options: {
    readonly migrate: Migrating
  }): Layer.Layer<Database | SqlClient, StorageError | InvalidConfig, Driver> =>
    checkedLayer(
      "the database",
      only<typeof options>({ migrate: required(oneOf("when-safe", "at-once", "never")) }),
      options,
      () => databaseLayer(options.migrate)
    )

  /** Also provides the `SqlClient` whose transactions the runtime's writes join. */
  static readonly layer: Layer.Layer<Database | SqlClient, StorageError, Driver> = databaseLayer("when-safe")
}

type RunnerNeeds = Exclude<SessionsNeeds, SessionExecution> | Model

const runnerLayer = (options: RunnerOptions): Layer.Layer<SessionRunnerTag, never, RunnerNeeds> =>
  Layer.scoped(
    SessionRunnerTag,
    // Tools and hooks may use `Sessions`.
    makeRunner(options, (execution) =>
      Effect.map(Effect.provideService(makeSessions, SessionExecution, execution), ({ sessions }) =>
        Context.make(Sessions, sessions)
      )
    )
  )

/** Claims sessions, and runs them step by step.  */
export class SessionRunner extends SessionRunnerTag {
  /** With other options than the default ones. */
  static readonly layerWith = (options: RunnerOptions): Layer.Layer<SessionRunner, InvalidConfig, RunnerNeeds> =>
    checkedLayer("SessionRunner.layerWith", only<RunnerOptions>(runnerChecks), options, () => runnerLayer(options))

  static readonly layer: Layer.Layer<SessionRunner, never, RunnerNeeds> = runnerLayer({})
}
