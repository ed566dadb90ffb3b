// `rewake rewind` and `rewake changes`.

import * as Effect from "effect/Effect"
import { type FileChange, type RestoredFiles, Sessions, type SessionsService } from "rewake"
import { Failure, wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { loadConfig } from "../runtime/config.js"
import { clientLayer, readerLayer } from "../runtime/database.js"
import { withOwnWorker } from "../runtime/ownWorker.js"
import { workspaceFor } from "../runtime/workspace.js"
import { oneLine } from "../terminal/inputs.js"
import { bold, count, cyan, dim, escapeInvisible, green, lines, red, type Text, yellow } from "../terminal/text.js"
import { hintFor } from "./hint.js"

interface Target extends SharedFlags {
  readonly sessionId: string
}

interface RewindFlags extends Target {
  readonly before: string | undefined
  readonly files: boolean
  readonly undo: boolean
}

const listOf = (heading: Text, paths: ReadonlyArray<string>): ReadonlyArray<Text> =>
  paths.length === 0 ? [] : [heading, ...paths.map((path) => `  ${oneLine(path)}`)]

export const restoredText = ({ restored, kept, unrecorded = [] }: RestoredFiles): ReadonlyArray<Text> => [
  ...(restored.length + kept.length + unrecorded.length === 0 ? ["No file had to change."] : []),
  ...listOf(`Restored ${count(restored.length, "file")}:`, restored),
  ...listOf(yellow(`Kept ${count(kept.length, "file")} that may hold somebody else's work:`), kept),
  ...listOf(yellow("Not restored, because snapshots leave out ignored files and commits:"), unrecorded)
]

/** A worker that takes up a session for its files goes on to its inputs. */
const refuseIfInputIsDue = (flags: Target) =>
  Effect.gen(function* () {
    const [sessions, hint, { sessionId }] = [yield* Sessions, yield* hintFor(flags), flags]
    const { state, runnable } = yield* sessions.get(sessionId)
    const inputs = state === "idle" && runnable ? yield* sessions.inputs(sessionId) : []
    const due = inputs.find(({ held, deliverAt = 0 }) => !held && deliverAt <= Date.now())
    if (due === undefined) return
    const advice = `Let a worker run it, or withdraw it: ${hint("cancel", sessionId, due.id)}`
    return yield* new Failure({ message: `Session ${sessionId} has an input that would start a turn. ${advice}` })
  }).pipe(Effect.provide(clientLayer(flags)))

export const rewind = (flags: RewindFlags) =>
  Effect.gen(function* () {
    const { sessionId, before, files, undo } = flags
    if (undo === (before !== undefined)) return yield* wrongUsage("Give either --before INPUT, or --undo.")
    if (undo && files) return yield* wrongUsage("--undo takes no --files. It brings them back if the rewind took them.")
    const act = (sessions: SessionsService) =>
      Effect.gen(function* () {
        return before === undefined
          ? yield* sessions.undoRewind(sessionId)
          : yield* sessions.rewind(sessionId, { before, files })
      })
    const outcome =
      undo || files
        ? yield* Effect.zipRight(refuseIfInputIsDue(flags), withOwnWorker(flags, act))
        : yield* Effect.provide(Effect.flatMap(Sessions, act), clientLayer(flags))
    const said =
      before === undefined ? `Undid the last rewind of ${sessionId}.` : `Rewound ${sessionId} to before ${before}.`
    yield* (yield* Output).print(
      { sessionId, before, undone: undo || undefined, ...outcome },
      lines([said, ...(outcome === undefined ? ["The files are as they were."] : restoredText(outcome))])
    )
  })

const diffLine = (line: string): Text => {
  const colour = line.startsWith("+") ? green : line.startsWith("-") ? red : line.startsWith("@@") ? cyan : dim
  return colour(escapeInvisible(line))
}

/** Each line of a hunk begins with its mark, so no file's text can pose as a heading. */
const changeText = ({ path, status, diff, uncertain, unknown }: FileChange): Text => {
  if (unknown !== undefined) return yellow(`This list is not complete. ${oneLine(unknown)}`)
  const hunks = diff?.slice(Math.max(0, diff.search(/^@@/m))).replace(/\n$/, "")
  const body = hunks?.startsWith("@@") ? hunks.split("\n").map(diffLine) : []
  const note = diff === undefined ? dim(" (ignored, binary or too large to show)") : ""
  return lines([
    [bold(`${status} ${oneLine(path)}`), uncertain ? dim(" (perhaps by somebody else)") : "", note],
    ...body
  ])
}

export const showChanges = (found: ReadonlyArray<FileChange>): Effect.Effect<void, never, Output> =>
  Effect.flatMap(Output, ({ say, print }) =>
    found.length === 0
      ? say("No file has changed.")
      : Effect.forEach(found, (change) => print(change, changeText(change)), { discard: true })
  )

export const changes = (flags: Target & { readonly from: number | undefined; readonly to: number | undefined }) =>
  Effect.gen(function* () {
    const { sessionId, from, to } = flags
    if (from !== undefined && to !== undefined && from > to) return yield* wrongUsage("--from lies after --to.")
    const workspace = yield* workspaceFor(flags, yield* loadConfig(flags))
    const found = yield* Effect.provide(
      Effect.flatMap(Sessions, (sessions) => sessions.changes(sessionId, { from, to })),
      readerLayer(flags, { workspace })
    )
    yield* showChanges(found)
  })
