// `rewake fork`, `rewake request` and `rewake compact`.

import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import { Sessions, type SessionsService } from "rewake"
import { wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { clientLayer, readerLayer } from "../runtime/database.js"
import { extendedLayer } from "../runtime/extended.js"
import { resolveModel } from "../runtime/models.js"

interface Target extends SharedFlags {
  readonly sessionId: string
}

interface ForkFlags extends Target {
  readonly at: number | undefined
  readonly to: string | undefined
  readonly directory: string | undefined
}

export const fork = (flags: ForkFlags) =>
  Effect.gen(function* () {
    if (flags.directory === "") return yield* wrongUsage("--directory is empty.")
    const directory = flags.directory && resolve(flags.directory)
    const act = (sessions: SessionsService) => sessions.fork(flags.sessionId, { at: flags.at, id: flags.to, directory })
    const copy =
      directory === undefined
        ? yield* Effect.provide(Effect.flatMap(Sessions, act), extendedLayer(flags))
        : yield* (yield* Effect.promise(() => import("../runtime/ownWorker.js"))).withOwnWorker(flags, act)
    yield* (yield* Output).print(copy, copy.id)
  })

export const request = (flags: Target & { readonly seq: number }) =>
  Effect.gen(function* () {
    const given = yield* (yield* Sessions).request(flags.sessionId, flags.seq)
    yield* (yield* Output).print(given, JSON.stringify(given, null, 2))
  }).pipe(Effect.provide(readerLayer(flags)))

interface CompactFlags extends Target {
  readonly instructions: string | undefined
}

/** Needs no worker: this process calls the model, for this session alone. */
const compactHere = (flags: CompactFlags) =>
  Effect.gen(function* () {
    const { openApplication } = yield* Effect.promise(() => import("../runtime/application.js"))
    const application = yield* openApplication(flags, { create: false })
    return yield* Effect.gen(function* () {
      const sessions = yield* Sessions
      const model = yield* resolveModel(application, yield* sessions.get(flags.sessionId), application.chosenModel)
      if (model !== undefined) yield* sessions.configure(flags.sessionId, { model })
      return yield* sessions.compact(flags.sessionId, { instructions: flags.instructions })
    }).pipe(Effect.provide(application.worker({ sessions: "own" })))
  }).pipe(Effect.scoped)

export const compactionText = (sessionId: string, outcome: "compacted" | "unchanged" | "scheduled"): string =>
  ({
    compacted: `Compacted ${sessionId}.`,
    unchanged: `${sessionId} has nothing to summarise.`,
    scheduled: `${sessionId} has work under way. It will be compacted before its next step.`
  })[outcome]

export const compact = (flags: CompactFlags) =>
  Effect.gen(function* () {
    const { sessionId, instructions } = flags
    const scheduled = yield* Effect.gen(function* () {
      const sessions = yield* Sessions
      const { state, pendingInputs, runnable } = yield* sessions.get(sessionId)
      // Taking up a session that has other work would start that work too.
      const isBusy = state !== "idle" || (runnable && pendingInputs > 0)
      return isBusy ? yield* sessions.compact(sessionId, { wait: false, instructions }) : undefined
    }).pipe(Effect.provide(clientLayer(flags)))
    const outcome = scheduled ?? (yield* compactHere(flags))
    yield* (yield* Output).print({ sessionId, outcome }, compactionText(sessionId, outcome))
  })
