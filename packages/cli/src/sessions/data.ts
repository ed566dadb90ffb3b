import { open } from "node:fs/promises"
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Database, Sessions } from "rewake"
import { ExitStatus, exitWith, Failure, messageOf, wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { labelsFrom } from "../parsing/labels.js"
import { duration } from "../parsing/time.js"
import { clientLayer, databaseLayer } from "../runtime/database.js"
import { extendedLayer } from "../runtime/extended.js"
import { count, green, lines, red } from "../terminal/text.js"
import { showProgress } from "./progress.js"

export const exportSessions = (
  flags: SharedFlags & { readonly sessionId: string | undefined; readonly all: boolean }
) =>
  Effect.gen(function* () {
    if (flags.all === (flags.sessionId !== undefined)) return yield* wrongUsage("Export either one ID, or --all.")
    const output = yield* Output
    yield* Stream.unwrap(Effect.map(Sessions, (sessions) => sessions.export(flags.sessionId ?? { all: true }))).pipe(
      Stream.runForEach(output.data),
      Effect.raceFirst(output.closed),
      Effect.provide(clientLayer(flags))
    )
  })

const openSource = (file: string) =>
  Effect.gen(function* () {
    const unreadable = (error: unknown): Failure => new Failure({ message: `Cannot read ${file}: ${messageOf(error)}` })
    if (file === "-") return Stream.fromAsyncIterable<Uint8Array, Failure>((yield* Output).stdin(), unreadable)
    const handle = yield* Effect.acquireRelease(
      Effect.tryPromise({ try: () => open(file), catch: unreadable }),
      (opened) => Effect.promise(() => opened.close())
    )
    return Stream.fromAsyncIterable<Uint8Array, Failure>(handle.createReadStream(), unreadable)
  })

export const importSessions = (flags: SharedFlags & { readonly file: string; readonly resume: boolean }) =>
  Effect.gen(function* () {
    const source = yield* openSource(flags.file)
    const onProgress = yield* showProgress("Importing")
    const ids = yield* Effect.provide(
      Effect.flatMap(Sessions, (sessions) => sessions.import(source, { resume: flags.resume, onProgress })),
      extendedLayer(flags, { create: true })
    )
    const output = yield* Output
    for (const id of ids) yield* output.print({ id }, id)
    yield* output.note(`Imported ${count(ids.length, "session")}.`)
  }).pipe(Effect.scoped)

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
  }).pipe(Effect.provide(flags.rebuild ? extendedLayer(flags) : clientLayer(flags)))

export const backup = (flags: SharedFlags & { readonly file: string }) =>
  Effect.gen(function* () {
    const file = resolve(flags.file)
    yield* (yield* Database).backup(file)
    yield* (yield* Output).print({ file }, `Backed up to ${file}.`)
  }).pipe(Effect.provide(databaseLayer(flags, { create: false })))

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
      dryRun ? clientLayer(flags) : extendedLayer(flags)
    )
    yield* (yield* Output).print(
      { ...pruned, dryRun },
      `${dryRun ? "Would remove" : "Removed"} ${count(pruned.sessions, "session")}.`
    )
  })
