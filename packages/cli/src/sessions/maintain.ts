// `rewake verify`, `rewake backup` and `rewake migrate`.

import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import { Driver, Sessions } from "rewake"
import { ExitStatus, exitWith } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { databaseLayer, readerLayer, readOnlyDriverLayer } from "../runtime/database.js"
import { extendedLayer } from "../runtime/extended.js"
import { count, green, lines, red } from "../terminal/text.js"
import { showProgress } from "./progress.js"

export const verify = (flags: SharedFlags & { readonly sessionId: string | undefined; readonly rebuild: boolean }) =>
  Effect.gen(function* () {
    const onProgress = yield* showProgress("Checking")
    const found = yield* (yield* Sessions).verify({ sessionId: flags.sessionId, rebuild: flags.rebuild, onProgress })
    const left = found.problems.filter(({ mended }) => !mended).length
    const verdict = left > 0 ? count(left, "problem") : found.problems.length > 0 ? "all mended" : "no problems"
    const advice = left > 0 && !flags.rebuild ? " --rebuild mends the read tables." : ""
    yield* (yield* Output).print(
      found,
      lines([
        ...found.problems.map(({ sessionId, detail, mended }) => [
          mended ? green("mended ") : red("problem "),
          `${sessionId}: ${detail}`
        ]),
        `Checked ${count(found.sessions, "session")} and ${count(found.events, "event")}: ${verdict}.${advice}`
      ])
    )
    if (left > 0) yield* exitWith(ExitStatus.failed)
  }).pipe(Effect.provide(flags.rebuild ? extendedLayer(flags) : readerLayer(flags)))

export const backup = (flags: SharedFlags & { readonly file: string }) =>
  Effect.gen(function* () {
    const file = resolve(flags.file)
    yield* (yield* Driver).backup(file)
    yield* (yield* Output).print({ file }, `Backed up to ${file}.`)
  }).pipe(Effect.provide(readOnlyDriverLayer(flags)))

/** Opening the database does the work, and says so. */
export const migrate = (flags: SharedFlags) =>
  Effect.provide(
    Effect.flatMap(Output, (output) => output.print({ migrated: true }, "The database is in the current format.")),
    databaseLayer(flags, { create: false })
  )
