// The operations on the history of a session's files: a rewind, its undoing, a fork's copy, and what has changed.

import * as Effect from "effect/Effect"
import { gapOf } from "#shared/fileChanges"
import { Registry } from "../agent/Registry.js"
import type { Opened } from "../agent/workspaces.js"
import { inWorkspace, snapshotsOf } from "../agent/workspaces.js"
import { Database } from "../database/Database.js"
import { holderOf, knownBetween, snapshotAt, snapshotsUpTo } from "../kernel/files.js"
import type { Head } from "../kernel/Head.js"
import type { Asking } from "../kernel/lookups.js"
import { findEvent, look, readable, reject } from "../kernel/lookups.js"
import { answering, ifReadable } from "../log/answering.js"
import { EventV2 } from "../log/EventV2.js"
import type { SessionError } from "../schema/errors.js"
import { FilesUnavailable, InvalidArgument, SessionExists, WaitInTransaction } from "../schema/errors.js"
import { keepingPins, pinnedRead } from "../store/pins.js"
import { SessionStore } from "../store/SessionStore.js"
import { unlessHalted } from "../store/views.js"
import { checkId } from "./arguments.js"
import { makeAwaitChange } from "./awaitChange.js"
import { makeCommands } from "./commands.js"
import type { FileCalls, RestoredFiles } from "./fileCalls.js"

/** What came of the request at `seq`, or nothing while that is not known. */
function* restoredAfter(sessionId: string, seq: number): Asking<RestoredFiles | undefined, "FilesUnavailable"> {
  const head = yield* readable(yield* look("head", sessionId))
  const event = yield* findEvent(head, ["files/restored"], "after", seq)
  if (event === undefined && head.state.stopped !== undefined)
    return yield* reject("FilesUnavailable", { sessionId, detail: `The session is stopped: ${head.state.stopped}.` })
  if (event === undefined) return yield* unlessHalted(head)
  const { restored, kept, unrecorded, error: detail } = event.data
  return detail === undefined
    ? { restored, kept, ...(unrecorded && { unrecorded }) }
    : yield* reject("FilesUnavailable", { sessionId, detail })
}

export const makeFiles = Effect.gen(function* () {
  const [{ send }, awaitChange, database, store, { limits }, { openWorkspace }] = [
    yield* makeCommands,
    yield* makeAwaitChange,
    yield* Database,
    yield* SessionStore,
    yield* EventV2,
    yield* Registry
  ]
  const headOf = (sessionId: string): Effect.Effect<Head, SessionError> =>
    Effect.flatMap(pinnedRead(store, store.head)(sessionId), ifReadable)
  const open = (head: Head, directory = head.facts.directory): Opened | undefined => {
    const holder = holderOf({ ...head, facts: { ...head.facts, directory } })
    return holder && openWorkspace(holder)
  }
  const attempt = <A>({ sessionId }: Head, work: () => Promise<A>): Effect.Effect<A, FilesUnavailable> =>
    Effect.mapError(inWorkspace(work), (detail) => new FilesUnavailable({ sessionId, detail }))
  const outsideTransaction = Effect.flatMap(database.transaction, (tx) => (tx ? new WaitInTransaction() : Effect.void))
  const restored = (sessionId: string, seq: number | undefined) =>
    seq === undefined
      ? Effect.succeed(undefined)
      : awaitChange(sessionId, () => answering(store, () => restoredAfter(sessionId, seq)))

  const calls: Omit<FileCalls, "fork"> = {
    // The overloads add one fact: without files, nothing can go wrong with them.
    rewind: Effect.fnUntraced(function* (...[sessionId, { before, files }]: Parameters<FileCalls["rewind"]>) {
      const inputId = yield* checkId(before, "before", limits)
      if (files) yield* outsideTransaction
      return yield* restored(sessionId, yield* send(sessionId, { type: "rewind", inputId, files }))
    }, keepingPins) as FileCalls["rewind"],

    undoRewind: Effect.fnUntraced(function* (sessionId) {
      yield* outsideTransaction
      return yield* restored(sessionId, yield* send(sessionId, { type: "undoRewind" }))
    }, keepingPins),

    changes: Effect.fnUntraced(function* (sessionId, { from = -1, to, diffs = true } = {}) {
      const head = yield* headOf(sessionId)
      const { spans, unknown } = yield* answering(store, () => knownBetween(head, from, to))
      if (spans.length === 0)
        return unknown === undefined ? [] : yield* new FilesUnavailable({ sessionId, detail: unknown })
      const known = yield* attempt(head, () => snapshotsOf(open(head)).compare(spans, { diffs }))
      return unknown === undefined ? known : [gapOf(unknown), ...known.filter((change) => change.unknown === undefined)]
    })
  }

  const forForks = {
    restored,

    /** Refuses a directory that a fork at `seq` can't be given. */
    check: Effect.fnUntraced(function* (sessionId: string, seq: number | undefined, forkId: string, directory: string) {
      yield* outsideTransaction
      const head = yield* headOf(sessionId)
      if (head.facts.directory === undefined)
        return yield* new InvalidArgument({ path: "directory", detail: "the session has none, so it has no files." })
      const isAtEnd = seq === undefined || seq === head.state.seq
      yield* answering(store, () => snapshotAt(head, seq ?? head.state.seq, isAtEnd))
      const entries = yield* Effect.option(inWorkspace(async () => open(head, directory)?.workspace.list(".")))
      if (entries._tag === "Some" && entries.value?.length) {
        // A request that is sent again finds its own files, and must hear that the fork exists.
        const fork = yield* Effect.option(headOf(forkId))
        return yield* fork._tag === "Some" && fork.value.facts.directory === directory
          ? new SessionExists({ sessionId: forkId, agent: fork.value.facts.agent })
          : new InvalidArgument({ path: "directory", detail: "it must be empty, or not be there yet." })
      }
      return { directory, fills: { sessionId, createdAt: head.facts.createdAt, isAtEnd } }
    }),

    /** Gives a fork the snapshots that its log names, so that they outlive the original's delete. */
    adopt: Effect.fnUntraced(function* (originalId: string, forkId: string) {
      const [original, fork] = [yield* headOf(originalId), yield* headOf(forkId)]
      if (fork.facts.directory === undefined) return
      const snapshots = yield* answering(store, () => snapshotsUpTo(fork, fork.state.seq))
      if (snapshots.length > 0)
        yield* attempt(fork, () => snapshotsOf(open(fork)).adopt(open(original)?.id ?? "", snapshots))
    })
  }
  return { calls, forForks }
})

export type ForForks = Effect.Effect.Success<typeof makeFiles>["forForks"]
