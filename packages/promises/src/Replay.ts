// `Replay` from `rewake/testing`, with a promise.
import * as Runtime from "effect/Runtime"
import type { ReplayReport } from "rewake"
import type * as Testing from "rewake/testing"
import { toPromise } from "./calls.js"
import type { Extension } from "./Extension.js"

type Options = Parameters<typeof Testing.Replay.run<Extension, never, unknown>>[0]

/** Recorded sessions as a regression test. */
export const Replay = {
  /** Says where today's agents and extensions would ask the model something else, or refuse a recorded call. */
  run: async (options: Options): Promise<ReplayReport> => {
    // Loaded here, so that an application's start does not pay for the test kit.
    const testing = await import("rewake/testing")
    return toPromise(Runtime.defaultRuntime, testing.Replay.run(options))
  }
}
