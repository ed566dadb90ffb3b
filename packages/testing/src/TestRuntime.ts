// The real runtime on SQLite in memory.

import type * as Layer from "effect/Layer"
import {
  type Agent,
  checkedLayer,
  type Extension,
  type InvalidConfig,
  type RuntimeNeeds,
  type RuntimeOptions,
  type RuntimeServices,
  runtimeChecks,
  type StorageError
} from "rewake"
import { Rewake } from "rewake/node"
import { definedMembers } from "#shared/members"
import { only } from "#shared/options"

/** The real runtime, for tests. */
export const TestRuntime = {
  /** `Rewake.layer` on SQLite in memory. Closing it stops running tools at once. */
  layer: <A extends Agent<unknown> = never, X extends Extension<unknown> = never, Worker extends boolean = true>(
    options: RuntimeOptions<A, X, Worker> = {}
  ): Layer.Layer<RuntimeServices<Worker>, StorageError | InvalidConfig, RuntimeNeeds<A, X, Worker>> =>
    checkedLayer("the test runtime", only<RuntimeOptions<never, never>>(runtimeChecks), options, () =>
      Rewake.layer<A, X, Worker>({ shutdownGrace: 0, ...definedMembers(options), database: ":memory:" })
    )
}
