// The two layers that take something from a folder below their own, and so are put together here. Each class is the same
// service as the tag that it extends.

import type { SqlClient } from "@effect/sql/SqlClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { only } from "#shared/options"
import type { Registry } from "./agent/Registry.js"
import { Database as DatabaseTag, makeDatabase } from "./database/Database.js"
import { Driver } from "./database/Driver.js"
import { migrate } from "./database/migrations.js"
import type { EventV2 } from "./log/EventV2.js"
import type { Model } from "./model/Model.js"
import { checkedLayer } from "./schema/checkedLayer.js"
import type { InvalidConfig, StorageError } from "./schema/errors.js"
import { makeSessions, Sessions } from "./sessions/Sessions.js"
import { rebuildAll } from "./store/projections.js"
import type { SessionInput } from "./store/SessionInput.js"
import {
  makeRunner,
  type RunnerOptions,
  runnerChecks,
  SessionRunner as SessionRunnerTag
} from "./worker/SessionRunner.js"

/** The migrated database and its writer. */
export class Database extends DatabaseTag {
  /** Also provides the `SqlClient` whose transactions the runtime's writes join. */
  static readonly layer: Layer.Layer<Database | SqlClient, StorageError, Driver> = Layer.scopedContext(
    // A migration folds the logs anew, with the store's projections.
    Effect.flatMap(Driver, (driver) => Effect.zipRight(migrate(driver, rebuildAll), makeDatabase(driver)))
  )
}

type RunnerNeeds = Database | EventV2 | SessionInput | Registry | Model

const runnerLayer = (options: RunnerOptions): Layer.Layer<SessionRunnerTag, never, RunnerNeeds> =>
  Layer.scoped(
    SessionRunnerTag,
    // Tools and hooks may use `Sessions`.
    makeRunner(options, (execution) =>
      Effect.map(makeSessions(execution), ({ sessions }) => Context.make(Sessions, sessions))
    )
  )

/** Claims sessions, and runs them step by step. It reads through the `SessionStore` that it is given, if there is one. */
export class SessionRunner extends SessionRunnerTag {
  /** With other options than the default ones. */
  static readonly layerWith = (options: RunnerOptions): Layer.Layer<SessionRunner, InvalidConfig, RunnerNeeds> =>
    checkedLayer("SessionRunner.layerWith", only<RunnerOptions>(runnerChecks), options, () => runnerLayer(options))

  static readonly layer: Layer.Layer<SessionRunner, never, RunnerNeeds> = runnerLayer({})
}
