// What `rewake/testing` and the command need of the core to replay sessions. Its modules load only when it is used.

import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Stream from "effect/Stream"
import { withMembers, withOwnMembers } from "#shared/members"
import type { Agent } from "./agent/Agent.js"
import type { Extension } from "./agent/Extension.js"
import { Driver, type DriverService } from "./database/Driver.js"
import { Database } from "./layers.js"
import type { PlayOptions } from "./replay/play.js"
import { SessionRuntime } from "./SessionRuntime.js"
import type { Limits } from "./schema/limits.js"
import { Sessions } from "./sessions/Sessions.js"

const recordingOf = (source: DriverService) =>
  Effect.flatMap(
    Effect.promise(() => import("./replay/recording.js")),
    ({ recordingIn }) => recordingIn(source)
  )

/** `onEvent` must not run in a replay: it would tell the outside world of each event a second time. */
const withoutListener = <X extends Extension<unknown>>(extension: X): X => ({
  ...withOwnMembers(extension),
  setup: Effect.map(extension.setup, (contributions) => withMembers(contributions, { onEvent: undefined }))
})

interface RunOptions<A, X> extends PlayOptions {
  readonly agents: ReadonlyArray<A>
  readonly extensions?: ReadonlyArray<X> | undefined
  readonly limits?: Partial<Limits> | undefined
}

export const SessionReplay = {
  /** Checks an export as an import does, and stores it in the empty database of `target`. */
  load: <E>(target: DriverService, text: Stream.Stream<string | Uint8Array, E>, limits?: Partial<Limits>) =>
    Effect.flatMap(Sessions, (sessions) => sessions.import(text)).pipe(
      Effect.provide(SessionRuntime.layer({ worker: false, limits })),
      Effect.provide(Layer.fresh(Database.layer)),
      Effect.provideService(Driver, target)
    ),

  /** Plays the sessions in `source`, which it only reads. The `Database` is the one that hooks see, and must be empty. */
  run: <A extends Agent<unknown>, X extends Extension<unknown>>(
    source: DriverService,
    { agents, extensions = [], limits, ...options }: RunOptions<A, X>
  ) =>
    Effect.gen(function* () {
      const { play } = yield* Effect.promise(() => import("./replay/play.js"))
      const recording = yield* recordingOf(source)
      const runtime = SessionRuntime.layer({
        worker: false,
        agents,
        extensions: extensions.map(withoutListener),
        limits
      })
      return yield* Effect.provide(play(recording, options), runtime)
    }),

  /** A model's `call` that gives the responses in `source`. They are all read in advance, so `source` may then be closed. */
  model: (source: DriverService) =>
    Effect.flatMap(
      Effect.promise(() => import("./replay/recordedModel.js")),
      ({ recordedModel }) => Effect.flatMap(recordingOf(source), recordedModel)
    )
}
