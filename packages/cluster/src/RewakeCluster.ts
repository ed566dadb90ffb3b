// The layers of `rewake/cluster`: the runtime, the database and the driver on Postgres.

import type { SqlClient } from "@effect/sql/SqlClient"
import * as Context from "effect/Context"
import * as Layer from "effect/Layer"
import {
  type Agent,
  checkedLayer,
  Database,
  Driver,
  type Extension,
  type InvalidConfig,
  type RuntimeNeeds,
  type RuntimeOptions,
  type RuntimeServices,
  runtimeChecks,
  SessionRuntime,
  type StorageError
} from "rewake"
import { Rewake } from "rewake/node"
import { anything, type Checks, only, pick, text } from "#shared/options"
import { makePostgresDriver } from "./postgres/driver.js"
import { type PostgresOptions, postgresChecks } from "./postgres/server.js"
import { runnerLayer } from "./runners/layer.js"

/** How a worker takes part in a cluster. */
interface ClusterOptions {
  /**
   * `HOST:PORT` at which the other runners reach this one, on a private network. A port alone is on loopback. Without
   * it, a worker joins no cluster, and takes whichever sessions it gets to first.
   */
  readonly listen?: string | number | undefined
}

/** A crash on another host shows only when its lease expires. The cluster takes about this long to move its shards too. */
const defaultLease = "7 seconds"

type Options = RuntimeOptions<Agent<unknown>, Extension<unknown>, boolean>
type OwnOptions = Options & ClusterOptions & { readonly database?: string }

const ownChecks: Checks<OwnOptions> = { database: text, listen: anything, ...runtimeChecks }

const driver = (url: string, options: PostgresOptions = {}): Layer.Layer<Driver, StorageError | InvalidConfig> =>
  checkedLayer("the database", only<PostgresOptions>(postgresChecks), options, () =>
    Layer.scoped(Driver, makePostgresDriver(url, options))
  )

const database = (
  url: string,
  options: PostgresOptions = {}
): Layer.Layer<Database | SqlClient, StorageError | InvalidConfig> =>
  Layer.provide(Layer.fresh(Database.layer), [driver(url, options), Rewake.host])

/** The whole runtime, on the Postgres database at the URL `database`. */
function layer<A extends Agent<unknown> = never, X extends Extension<unknown> = never, Worker extends boolean = true>(
  options: RuntimeOptions<A, X, Worker> & ClusterOptions & PostgresOptions & { readonly database: string }
): Layer.Layer<RuntimeServices<Worker>, StorageError | InvalidConfig, RuntimeNeeds<A, X, Worker>>
/** The whole runtime, on a `Database` that you provide, so that your own services can share its `SqlClient`. */
function layer<A extends Agent<unknown> = never, X extends Extension<unknown> = never, Worker extends boolean = true>(
  options: RuntimeOptions<A, X, Worker> & ClusterOptions
): Layer.Layer<RuntimeServices<Worker>, StorageError | InvalidConfig, Database | RuntimeNeeds<A, X, Worker>>
function layer(options: OwnOptions & PostgresOptions = {}): Layer.Layer<never, unknown, unknown> {
  // A database that the application provides is open already, so its options could have no effect.
  const check =
    options?.database === undefined
      ? only<OwnOptions>(ownChecks)
      : only<typeof options>({ ...ownChecks, ...postgresChecks })
  return checkedLayer("the runtime", check, options, () => {
    const execution = options.listen === undefined ? undefined : runnerLayer(options.listen, options)
    const lease = options.lease ?? defaultLease
    const runtime = Layer.provide(
      SessionRuntime.layer({ ...pick<Options>(runtimeChecks, options), lease }, execution),
      Rewake.host
    )
    if (options.database === undefined) return runtime
    // Without its `SqlClient`, which would hide one of the application's from the runtime's check.
    const own = database(options.database, pick<PostgresOptions>(postgresChecks, options))
    return Layer.provide(runtime, Layer.map(own, Context.pick(Database)))
  })
}

/** Rewake on Postgres, in one process or many. */
export const RewakeCluster = {
  layer,
  /** The `Database` and its `SqlClient`, to build before the services that need them. */
  database,
  /** The Postgres `Driver` alone, to wrap before `Database.layer` gets it. */
  driver
}
