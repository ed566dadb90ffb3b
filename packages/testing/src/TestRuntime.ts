// The real runtime on SQLite in memory.
import type * as Layer from "effect/Layer"
import type {
  Agent,
  Extension,
  InvalidConfig,
  RuntimeNeeds,
  RuntimeOptions,
  RuntimeServices,
  StorageError
} from "rewake"
import { Rewake } from "rewake/node"

/** The real runtime, for tests. */
export const TestRuntime = {
  /** `Rewake.layer` on SQLite in memory. Closing it stops running tools at once. */
  layer: <A extends Agent<unknown> = never, X extends Extension<unknown> = never, Worker extends boolean = true>(
    options: RuntimeOptions<A, X, Worker> = {}
  ): Layer.Layer<RuntimeServices<Worker>, StorageError | InvalidConfig, RuntimeNeeds<A, X, Worker>> =>
    Rewake.layer<A, X, Worker>({ shutdownGrace: 0, ...options, database: ":memory:" })
}
