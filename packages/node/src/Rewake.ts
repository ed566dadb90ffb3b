// The layers of `rewake/node`: the runtime, the database and the driver on SQLite.

import type { SqlClient } from "@effect/sql/SqlClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import {
  type Agent,
  checkedLayer,
  Database,
  Driver,
  type Extension,
  Host,
  type InvalidConfig,
  type RuntimeNeeds,
  type RuntimeOptions,
  type RuntimeServices,
  runtimeChecks,
  SessionRuntime,
  type StorageError
} from "rewake"
import { only, pick, text } from "#shared/options"
import { makeHost } from "./host.js"
import { makeSqliteDriver, type SqliteOptions, sqliteChecks } from "./sqlite.js"

type Options = RuntimeOptions<Agent<unknown>, Extension<unknown>, boolean>
type FileOptions = Options & SqliteOptions & { readonly database?: string }

/** The application's own `Host` comes first. */
const host: Layer.Layer<Host> = Layer.effect(
  Host,
  Effect.map(Effect.context<never>(), (given) =>
    given.unsafeMap.has(Host.key) ? Context.get(given, Host) : makeHost()
  )
)

const driver = (path: string, options: SqliteOptions = {}): Layer.Layer<Driver, StorageError | InvalidConfig> =>
  checkedLayer("the database", only<SqliteOptions>(sqliteChecks), options, () =>
    Layer.scoped(Driver, makeSqliteDriver(path, options))
  )

const database = (
  path: string,
  options: SqliteOptions = {}
): Layer.Layer<Database | SqlClient, StorageError | InvalidConfig> =>
  Layer.provide(Layer.fresh(Database.layer), [driver(path, options), host])

/** The whole runtime, on the SQLite file `database`. It is made if it is missing, and `:memory:` keeps nothing. */
function layer<A extends Agent<unknown> = never, X extends Extension<unknown> = never, Worker extends boolean = true>(
  options: RuntimeOptions<A, X, Worker> & SqliteOptions & { readonly database: string }
): Layer.Layer<RuntimeServices<Worker>, StorageError | InvalidConfig, RuntimeNeeds<A, X, Worker>>
/** The whole runtime, on a `Database` that you provide, so that your own services can share its `SqlClient`. */
function layer<A extends Agent<unknown> = never, X extends Extension<unknown> = never, Worker extends boolean = true>(
  options: RuntimeOptions<A, X, Worker>
): Layer.Layer<RuntimeServices<Worker>, InvalidConfig, Database | RuntimeNeeds<A, X, Worker>>
function layer(options: FileOptions = {}): Layer.Layer<never, unknown, unknown> {
  // A database that the application provides is open already, so its options could have no effect.
  const check =
    options?.database === undefined
      ? only<Options & { readonly database?: string }>({ database: text, ...runtimeChecks })
      : only<FileOptions>({ database: text, ...runtimeChecks, ...sqliteChecks })
  return checkedLayer("the runtime", check, options, () => {
    const runtime = Layer.provide(SessionRuntime.layer(pick<Options>(runtimeChecks, options)), host)
    if (options.database === undefined) return runtime
    // Without its `SqlClient`, which would hide one of the application's from the runtime's check.
    const own = database(options.database, pick<SqliteOptions>(sqliteChecks, options))
    return Layer.provide(runtime, Layer.map(own, Context.pick(Database)))
  })
}

/** Rewake on Node and SQLite. */
export const Rewake = {
  layer,
  /** The `Database` and its `SqlClient`, to build before the services that need them. */
  database,
  /** The SQLite `Driver` alone, to wrap before `Database.layer` gets it. */
  driver,
  /** This process's identity, for a runtime that you compose by hand. */
  host
}
