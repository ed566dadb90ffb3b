// Turns an export into a regression test: it plays the recorded sessions against today's agents.

import type { SqlClient } from "@effect/sql/SqlClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import {
  type Agent,
  type Database,
  type Extension,
  type ExtensionFailed,
  InvalidConfig,
  type InvalidExport,
  type ReplayReport,
  type RuntimeNeeds,
  type RuntimeOptions,
  runtimeChecks,
  type SessionError,
  SessionReplay
} from "rewake"
import { Rewake } from "rewake/node"
import { anything, configFault, listOf, oneOf, only, required, satisfying, text } from "#shared/options"
import { openRecording } from "./recording.js"

interface ReplayOptions<X extends Extension<unknown>, Provided, E, R>
  extends Pick<RuntimeOptions<never, X>, "extensions" | "limits"> {
  /** The text of an export, or its bytes. */
  readonly recording: string | Uint8Array
  readonly agents: ReadonlyArray<Agent<unknown>>
  /** The services that extensions and `realTools` need. Its `SqlClient` is that of an empty database in memory. */
  readonly layer?: Layer.Layer<Provided, E, R> | undefined
  /** The names of tools that really run. Their results are compared with the recorded ones. */
  readonly realTools?: ReadonlyArray<string> | undefined
  /** `ask` says that no worker waived approvals, so a call that ran without one and would now need one is a difference. */
  readonly approvals?: "ask" | undefined
}

type ReplayError = InvalidExport | InvalidConfig | ExtensionFailed | SessionError

const replayOptions = only<ReplayOptions<never, never, unknown, unknown>>({
  recording: anything,
  agents: required(runtimeChecks.agents),
  extensions: runtimeChecks.extensions,
  limits: runtimeChecks.limits,
  layer: satisfying("a Layer", Layer.isLayer),
  realTools: listOf(text),
  approvals: oneOf("ask")
})

function run<X extends Extension<unknown> = never, Provided = never, E = never, R = never>(
  options: ReplayOptions<X, Provided, E, R>
): Effect.Effect<
  ReplayReport,
  ReplayError | E,
  Exclude<RuntimeNeeds<never, X, false>, Provided> | Exclude<R, SqlClient | Database>
>
function run(
  options: ReplayOptions<Extension<unknown>, never, unknown, unknown>
): Effect.Effect<ReplayReport, unknown, unknown> {
  const detail = configFault("the replay", required(replayOptions), options)
  if (detail !== undefined) return Effect.fail(new InvalidConfig({ detail }))
  const { recording, agents, extensions, limits, realTools, approvals, layer = Layer.empty } = options
  return Effect.gen(function* () {
    const source = yield* openRecording(recording, limits)
    const scratch = yield* Layer.build(Rewake.database(":memory:"))
    const own = yield* Effect.provide(Layer.build(layer), scratch)
    const replay = SessionReplay.run(source, { agents, extensions, limits, realTools, approvals })
    // The layer may provide the real database. The scratch one goes last, so that the replay writes only there.
    return yield* Effect.provide(replay, Context.merge(own, scratch))
  }).pipe(Effect.scoped)
}

/** Recorded sessions as a regression test. */
export const Replay = {
  /** Says where today's agents and extensions would ask the model something else, or refuse a recorded call. */
  run
}
