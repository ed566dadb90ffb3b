// Opens the text of an export, for a replay to read.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import {
  Driver,
  type DriverService,
  InvalidExport,
  type RuntimeOptions,
  SessionReplay,
  type StorageError
} from "rewake"
import { Rewake } from "rewake/node"

/** A database in memory that holds the export's sessions. */
export const openRecording = Effect.fnUntraced(function* (
  recording: string | Uint8Array,
  limits?: RuntimeOptions<never, never>["limits"]
): Effect.fn.Return<DriverService, InvalidExport | StorageError, Scope.Scope> {
  if (typeof recording !== "string" && !(recording instanceof Uint8Array))
    return yield* new InvalidExport({ line: 1, detail: "A recording is the text of an export, or its bytes." })
  const driver = Context.get(
    yield* Effect.catchTag(Layer.build(Rewake.driver(":memory:")), "InvalidConfig", Effect.die),
    Driver
  )
  yield* Effect.catchAll(SessionReplay.load(driver, Stream.make(recording), limits), (error) => {
    if (error._tag === "InvalidExport" || error._tag === "StorageError") return Effect.fail(error)
    // The database was empty, so the export has this session twice.
    if (error._tag === "SessionExists")
      return new InvalidExport({ line: 1, detail: `It has ${error.sessionId} twice.` })
    return Effect.die(error)
  })
  return driver
})
