// `rewake delete` and `rewake prune`.

import * as Effect from "effect/Effect"
import { Sessions } from "rewake"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { labelsFrom } from "../parsing/labels.js"
import { duration } from "../parsing/time.js"
import { readerLayer } from "../runtime/database.js"
import { extendedLayer } from "../runtime/extended.js"
import { count } from "../terminal/text.js"
import { showProgress } from "./progress.js"

export const deleteSession = (flags: SharedFlags & { readonly sessionId: string }) =>
  Effect.gen(function* () {
    const id = flags.sessionId
    yield* (yield* Sessions).delete(id)
    yield* (yield* Output).print({ id, deleted: true }, `Deleted ${id}.`)
  }).pipe(Effect.provide(extendedLayer(flags)))

interface PruneFlags extends SharedFlags {
  readonly olderThan: string
  readonly label: ReadonlyArray<string>
  readonly dryRun: boolean
}

export const prune = (flags: PruneFlags) =>
  Effect.gen(function* () {
    const { dryRun } = flags
    const options = {
      olderThan: yield* duration("--older-than", flags.olderThan),
      labels: yield* labelsFrom(flags.label),
      dryRun,
      onProgress: yield* showProgress(dryRun ? "Counting" : "Pruning")
    }
    const pruned = yield* Effect.provide(
      Effect.flatMap(Sessions, (sessions) => sessions.prune(options)),
      dryRun ? readerLayer(flags) : extendedLayer(flags)
    )
    yield* (yield* Output).print(
      { ...pruned, dryRun },
      `${dryRun ? "Would remove" : "Removed"} ${count(pruned.sessions, "session")}.`
    )
  })
