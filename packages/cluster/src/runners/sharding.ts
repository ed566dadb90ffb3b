// Sets up the sharding of @effect/cluster: its socket server, its settings and its tables.
import { MessageStorage, noop } from "@effect/cluster/MessageStorage"
import { RunnerAddress } from "@effect/cluster/RunnerAddress"
import * as RunnerHealth from "@effect/cluster/RunnerHealth"
import * as RunnerServer from "@effect/cluster/RunnerServer"
import { RunnerStorage } from "@effect/cluster/RunnerStorage"
import type { Sharding } from "@effect/cluster/Sharding"
import * as ShardingConfig from "@effect/cluster/ShardingConfig"
import * as SqlRunnerStorage from "@effect/cluster/SqlRunnerStorage"
import { SocketServer } from "@effect/platform/SocketServer"
import { layerClientProtocol } from "@effect/platform-node/NodeClusterSocket"
import * as RpcSerialization from "@effect/rpc/RpcSerialization"
import * as RpcServer from "@effect/rpc/RpcServer"
import { SqlClient } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import type { InvalidConfig, StorageError } from "rewake"
import { protectTables } from "#shared/protectTables"
import { toStorageError } from "../postgres/errors.js"
import type { Address } from "./address.js"
import { serverAt } from "./socketServer.js"

const configFor = (host: string, group: string): Layer.Layer<ShardingConfig.ShardingConfig, never, SocketServer> =>
  Layer.effect(
    ShardingConfig.ShardingConfig,
    Effect.map(SocketServer, ({ address }) => ({
      ...ShardingConfig.defaults,
      runnerAddress: Option.some(RunnerAddress.make({ host, port: "port" in address ? address.port : 0 })),
      availableShardGroups: [group],
      assignedShardGroups: [group],
      shardsPerGroup: 128,
      // A frozen runner's connection stays open, and would keep its advisory locks for good.
      shardLockDisableAdvisory: true,
      // These add up to the time that a dead runner's shards stand still.
      shardLockExpiration: "6 seconds",
      refreshAssignmentsInterval: "500 millis",
      entityMessagePollInterval: "1 second",
      shardLockRefreshInterval: "2 seconds",
      entityMaxIdleTime: "5 seconds",
      entityTerminationTimeout: "1 second"
    }))
  )

const openStorage = Effect.gen(function* () {
  const sql = yield* SqlClient
  // A try that fails must give back the connection that it reserved.
  const scope = yield* Effect.acquireRelease(Scope.make(), Scope.close)
  return yield* SqlRunnerStorage.make({ prefix: "rewake_cluster" }).pipe(
    Scope.extend(scope),
    Effect.tap(() => Effect.forEach(protectTables.postgres, (statement) => sql.unsafe(statement))),
    Effect.onExit((exit) => (exit._tag === "Failure" ? Scope.close(scope, exit) : Effect.void))
  )
})

const adapted = (storage: RunnerStorage["Type"], group: string): RunnerStorage["Type"] => {
  const enqueue = Effect.unsafeMakeSemaphore(1).withPermits(1)
  return {
    ...storage,
    // The cluster knows a runner by its address, and would not notice that it came back with other agents.
    getRunners: Effect.map(storage.getRunners, (all) => all.filter(([runner]) => runner.groups.includes(group))),
    // Shards are released one at a time. They share a connection with the heartbeat, and all at once they would time it out.
    release: (address, shard) => enqueue(storage.release(address, shard))
  }
}

const storageFor = (
  group: string
): Layer.Layer<RunnerStorage, StorageError, SqlClient | ShardingConfig.ShardingConfig> =>
  openStorage.pipe(
    // Runners that start together race to create its two tables, and the loser finds them there on its next try.
    Effect.retry({ times: 4 }),
    Effect.mapError((error) => toStorageError("of the cluster", error)),
    Effect.map((storage) => adapted(storage, group)),
    Layer.scoped(RunnerStorage)
  )

// Messages are hints, so none is stored. Given `noop` itself, the cluster would keep the id of each one for ever.
const messages = Layer.succeed(MessageStorage, { ...noop })

/** Makes this process a runner that shares out the shards of `group` with the others that have that group. */
export const shardingLayer = (
  address: Address,
  group: string
): Layer.Layer<Sharding, InvalidConfig | StorageError, SqlClient> =>
  RunnerServer.layerWithClients.pipe(
    Layer.provide([RpcServer.layerProtocolSocketServer, layerClientProtocol, storageFor(group), messages]),
    // A runner's heartbeat in the database says that it is alive. One whose port can't be reached still does its share.
    Layer.provide([RunnerHealth.layerNoop, RpcSerialization.layerNdjson, configFor(address.host, group)]),
    Layer.provide(serverAt(address)),
    Layer.fresh
  )
