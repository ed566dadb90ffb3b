// Sends each wake of a session to the runner that owns its shard.
import { createHash } from "node:crypto"
import * as ClusterSchema from "@effect/cluster/ClusterSchema"
import * as Entity from "@effect/cluster/Entity"
import * as EntityId from "@effect/cluster/EntityId"
import { Sharding } from "@effect/cluster/Sharding"
import * as Rpc from "@effect/rpc/Rpc"
import type { SqlClient } from "@effect/sql/SqlClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import {
  type ExecutionService,
  type InvalidConfig,
  Registry,
  SessionExecution,
  type SessionRunner,
  type StorageError
} from "rewake"
import { realClock } from "#shared/realTime"
import type { Address } from "./address.js"
import { shardingLayer } from "./sharding.js"

/**
 * Every runner's poll finds every runnable session, many times a second. So a runner forwards at most one wake for a session
 * in this time, and at most `maxForwarded` in all. A session's own runner finds the others in the database.
 */
const forwardingMillis = 2000
const maxForwarded = 100

/** Runners with the same agents share their sessions out, so that none lands where it can't be run. */
const groupFor = (agents: ReadonlyArray<string>): string =>
  createHash("sha256").update(JSON.stringify(agents.toSorted())).digest("hex").slice(0, 16)

/**
 * The cluster decides where an execution starts. A running execution stays there, even if its shard moves. Moving it would
 * cut off model calls and tools whenever a runner joins or the database restarts.
 */
const join = Effect.fnUntraced(function* (local: ExecutionService, address: Address, group: string) {
  const sharding = Context.get(yield* Layer.build(shardingLayer(address, group)), Sharding)
  const session = Entity.make("RewakeSession", [Rpc.make("Wake")])
    .annotate(ClusterSchema.ShardGroup, () => group)
    .annotate(ClusterSchema.ClientTracingEnabled, false)
  yield* sharding.registerEntity(
    session,
    Effect.succeed(session.of({ Wake: (sent) => local.wake(sent.address.entityId) }))
  )
  const clientFor = yield* sharding.makeClient(session)
  const fork = yield* FiberSet.makeRuntime()
  const forwarded = new Set<string>()

  const forward = (sessionId: string): void => {
    if (forwarded.has(sessionId) || forwarded.size >= maxForwarded) return
    forwarded.add(sessionId)
    fork(
      clientFor(sessionId)
        .Wake()
        .pipe(
          Effect.tapDefect((cause) => Effect.logError("A wake could not be passed on to its runner.", cause)),
          Effect.exit,
          Effect.zipRight(Effect.never),
          Effect.timeoutOption(forwardingMillis),
          Effect.ensuring(Effect.sync(() => forwarded.delete(sessionId)))
        )
    )
  }
  const isHere = (sessionId: string): boolean =>
    sharding.hasShardId(sharding.getShardId(EntityId.make(sessionId), group))
  const begin: ExecutionService["begin"] = (head, input, tx) =>
    (isHere(head.sessionId) && local.begin?.(head, input, tx)) || Effect.succeed(undefined)

  const wake: ExecutionService["wake"] = (sessionId, options) =>
    Effect.suspend(() =>
      options?.claimedHere || isHere(sessionId) ? local.wake(sessionId) : Effect.sync(() => forward(sessionId))
    )
  // Another runner reads an interrupt from the log, wherever the session's entity is by now.
  return SessionExecution.of({ ...local, wake, resume: wake, begin })
})

/** `SessionExecution` on @effect/cluster. On closing, it leaves the cluster first and then hands its sessions over. */
export const makeClusterExecution = (
  address: Address,
  { concurrency, concurrencyBy }: Parameters<typeof SessionExecution.layerWith>[0]
): Effect.Effect<ExecutionService, InvalidConfig | StorageError, SessionRunner | Registry | SqlClient | Scope.Scope> =>
  Effect.gen(function* () {
    const local = Context.get(
      yield* Layer.build(SessionExecution.layerWith({ concurrency, concurrencyBy })),
      SessionExecution
    )
    // Membership concerns other processes, whose time a `TestClock` doesn't move.
    return yield* join(local, address, groupFor((yield* Registry).agents)).pipe(
      Effect.withClock(realClock),
      Effect.withTracerEnabled(false)
    )
  })
