// Checks a runner's options, and loads the cluster's code only if it is needed.
import type { SqlClient } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { InvalidConfig, type Registry, SessionExecution, type SessionRunner, type StorageError } from "rewake"
import { parseAddress } from "./address.js"

interface Role {
  readonly worker?: boolean | undefined
  readonly sessions?: "all" | "own" | undefined
  readonly concurrency?: number | undefined
}

// Loaded late, because a client or a lone worker needs none of it, and it takes long to load.
const load = Effect.promise(() => import("./execution.js"))

/** The `SessionExecution` of a runner that listens at `listen`. */
export const runnerLayer = (
  listen: string | number,
  role: Role
): Layer.Layer<SessionExecution, InvalidConfig | StorageError, SessionRunner | Registry | SqlClient> =>
  Layer.scoped(
    SessionExecution,
    Effect.gen(function* () {
      if (role.worker === false || role.sessions === "own") {
        const option = role.worker === false ? "worker: false" : 'sessions: "own"'
        return yield* new InvalidConfig({
          detail: `With listen, the cluster gives this process sessions to run, which ${option} forbids. Leave one out.`
        })
      }
      const address = yield* parseAddress(listen)
      return yield* (yield* load).makeClusterExecution(address, role)
    })
  )
