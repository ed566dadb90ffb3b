// The layers of `rewake/node`: the runtime, the database and the driver on SQLite.
import type { SqlClient } from "@effect/sql/SqlClient"
import * as Layer from "effect/Layer"
import {
  type Agent,
  Database,
  Driver,
  type Extension,
  Host,
  type InvalidConfig,
  type RuntimeNeeds,
  type RuntimeOptions,
  type RuntimeServices,
  SessionRuntime,
  type StorageError
} from "rewake"
import { makeHost } from "./host.js"
import { makeSqliteDriver, type SqliteOptions } from "./sqlite.js"

const driver = (path: string, options: SqliteOptions = {}): Layer.Layer<Driver, StorageError> =>
  Layer.scoped(Driver, makeSqliteDriver(path, options))

const database = (path: string, options: SqliteOptions = {}): Layer.Layer<Database | SqlClient, StorageError> =>
  Layer.provide(Layer.fresh(Database.layer), driver(path, options))

const host: Layer.Layer<Host> = Layer.sync(Host, makeHost)

/** The whole runtime, on the SQLite file `database`. It is made if it is missing, and `:memory:` keeps nothing. */
function layer<A extends Agent<unknown> = never, X extends Extension<unknown> = never, Worker extends boolean = true>(
  options: RuntimeOptions<A, X, Worker> & SqliteOptions & { readonly database: string }
): Layer.Layer<RuntimeServices<Worker>, StorageError | InvalidConfig, RuntimeNeeds<A, X, Worker>>
/** The whole runtime, on a `Database` that you provide, so that your own services can share its `SqlClient`. */
function layer<A extends Agent<unknown> = never, X extends Extension<unknown> = never, Worker extends boolean = true>(
  options: RuntimeOptions<A, X, Worker>
): Layer.Layer<RuntimeServices<Worker>, InvalidConfig, Database | RuntimeNeeds<A, X, Worker>>
function layer(
  options: RuntimeOptions<Agent<unknown>, Extension<unknown>, boolean> & SqliteOptions & { readonly database?: string }
): Layer.Layer<never, unknown, unknown> {
  const runtime = Layer.provide(SessionRuntime.layer(options), host)
  return options.database === undefined ? runtime : Layer.provide(runtime, database(options.database, options))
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
